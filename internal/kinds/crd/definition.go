// Package crd is the kind CustomResourceDefinition, and the kinds that such definitions define. The rules for
// schemas are those of the apiextensions libraries; this package puts them in the order of a write.
package crd

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

const (
	// Resource is the name under which definitions are stored.
	Resource = "customresourcedefinitions." + v1.GroupName
	// ownGroup is Keelson's. Some of its resources are stored but not served, and no definition may reach those.
	ownGroup = "keelson.dev"
)

type definition = *v1.CustomResourceDefinition

// Kind returns CustomResourceDefinition. No definition may take the name of one of the built-in kinds. One may have
// that of a kind which the program has added, and then rests until the server runs without that.
func Kind(builtIn, added []*kind.Kind) *kind.Kind {
	taken := map[string]bool{Resource: true}
	for _, k := range builtIn {
		taken[k.GroupResource().String()], taken[k.GroupVersionKind().GroupKind().String()] = true, true
	}
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions",
		ShortNames: []string{"crd", "crds"}, Categories: []string{"api-extensions"},
	}
	// Checking a definition's rules holds megabytes, and more checks at once than there are cores end no sooner.
	checking := make(chan struct{}, runtime.GOMAXPROCS(0))
	return kind.Stored(names, kind.Rules[definition]{
		Default: setDefaults,
		Prepare: prepare,
		Validate: func(obj, old definition) field.ErrorList {
			checking <- struct{}{}
			defer func() { <-checking }()
			return slices.Concat(validate(obj, old), validateSupport(obj, taken), validateResting(obj, added), validateReferences(obj))
		},
		Warn:          func(obj, _ definition) []string { return warnOfResting(obj, added) },
		NewGeneration: func(obj, old definition) bool { return !equality.Semantic.DeepEqual(obj.Spec, old.Spec) },
		Parts: []kind.Part[definition]{{
			Name: "status", Prepare: prepareStatus, Validate: validateStatus, Unowned: []string{"metadata"},
		}},
		Terminate: func(obj definition) {
			obj.DeletionGracePeriodSeconds = nil
			// If its kind has become built in, the objects are no longer this definition's to delete.
			if !taken[obj.Name] && replacement(obj, added) == nil && !slices.Contains(obj.Finalizers, v1.CustomResourceCleanupFinalizer) {
				obj.Finalizers = append(obj.Finalizers, v1.CustomResourceCleanupFinalizer)
			}
			setCondition(&obj.Status, obj.DeletionTimestamp.Time, v1.Terminating, v1.ConditionTrue,
				"InstanceDeletionPending", "the definition goes once its objects have been deleted")
		},
		Traits: quirk.Traits{UpdateNeedsVersion: true, AnyFinalizer: true, IgnoresPropagation: true, Compressed: true},
	})
}

func setDefaults(obj definition) { v1.SetObjectDefaults_CustomResourceDefinition(obj) }

func prepare(_ *kind.Call, obj, _ definition) error {
	if version, err := apihelpers.GetCRDStorageVersion(obj); err == nil && !slices.Contains(obj.Status.StoredVersions, version) {
		obj.Status.StoredVersions = append(slices.Clone(obj.Status.StoredVersions), version)
	}
	return nil
}

func prepareStatus(_ *kind.Call, obj, old definition) error {
	record := obj.ManagedFields
	obj.ObjectMeta, obj.ManagedFields = old.ObjectMeta, record
	return nil
}

// forLibrary returns a definition, which may be nil, in the form that the library checks.
func forLibrary(obj definition) (*apiextensions.CustomResourceDefinition, field.ErrorList) {
	if obj == nil {
		return nil, nil
	}
	converted := &apiextensions.CustomResourceDefinition{}
	err := v1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(obj.DeepCopy(), converted, nil)
	if err != nil {
		return nil, field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())}
	}
	// The library crashes on selectable fields without a sound schema. Without them it reports the schema.
	for i, version := range converted.Spec.Versions {
		if given := cmp.Or(version.Schema, converted.Spec.Validation); given == nil || !isStructural(given.OpenAPIV3Schema) {
			converted.Spec.SelectableFields, converted.Spec.Versions[i].SelectableFields = nil, nil
		}
	}
	return converted, nil
}

func isStructural(props *apiextensions.JSONSchemaProps) bool {
	structure, err := structural.NewStructural(props)
	return structure != nil && err == nil
}

func validate(obj, old definition) field.ErrorList {
	now, errs := forLibrary(obj)
	before, _ := forLibrary(old)
	switch {
	case errs != nil:
		return errs
	case before == nil:
		return validation.ValidateCustomResourceDefinition(context.Background(), now)
	}
	return validation.ValidateCustomResourceDefinitionUpdate(context.Background(), now, before)
}

func validateStatus(obj, old definition) field.ErrorList {
	now, errs := forLibrary(obj)
	if errs != nil {
		return errs
	}
	before, _ := forLibrary(old)
	return validation.ValidateUpdateCustomResourceDefinitionStatus(context.Background(), now, before)
}

// validateSupport refuses valid definitions that this server could not serve truthfully.
func validateSupport(obj definition, builtIn map[string]bool) (errs field.ErrorList) {
	spec := field.NewPath("spec")
	if builtIn[obj.Name] {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), obj.Name, "is the name of a built-in resource"))
	}
	if name := obj.Spec.Names.Kind; builtIn[name+"."+obj.Spec.Group] {
		errs = append(errs, field.Invalid(spec.Child("names", "kind"), name, "is a built-in kind of this group"))
	}
	if group := obj.Spec.Group; group == ownGroup || strings.HasSuffix(group, "."+ownGroup) {
		errs = append(errs, field.Invalid(spec.Child("group"), group, "is reserved; use a domain of your own"))
	}
	if name, scripted := obj.Annotations[keelsonv1.ConversionScriptAnnotation]; scripted {
		at := field.NewPath("metadata", "annotations").Key(keelsonv1.ConversionScriptAnnotation)
		if len(content.IsDNS1123Subdomain(name)) > 0 {
			errs = append(errs, field.Invalid(at, name, "must be the name of a Script"))
		}
		if conversion := obj.Spec.Conversion; conversion != nil && conversion.Strategy == v1.WebhookConverter {
			errs = append(errs, field.Forbidden(at, "a definition converts by a script or by a webhook, not both"))
		}
	}
	return errs
}
