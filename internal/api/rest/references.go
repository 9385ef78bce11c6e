package rest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/refs"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// maxNewReferences bounds the questions that one write can cause an authorizer to be asked.
const maxNewReferences = 1000

// checkReferences holds the references that a write adds to their declarations. Those that the object had already
// pass, so that it can be changed and released after their targets have gone. The built-in kinds' are not checked.
func (w *write) checkReferences(obj, old kind.Object) error {
	e := w.request.Endpoint
	stored := e.Kind.StoredAs()
	if len(stored.References) == 0 || !stored.JSONOnly || obj == nil || e.Body != e.Kind || w.request.Exempt {
		return nil
	}
	added, err := w.addedReferences(obj, old)
	if err != nil {
		return err
	}
	if len(added) > maxNewReferences {
		return badRequest("the write adds %d references, and the limit is %d; add them in steps", len(added), maxNewReferences)
	}
	var errs field.ErrorList
	for _, found := range added {
		problem, err := w.checkReference(&found)
		if err != nil {
			return err
		}
		if problem != nil {
			errs = append(errs, problem)
		}
	}
	if len(errs) > 0 {
		return invalid(stored.GroupVersionKind().GroupKind(), obj.GetName(), errs)
	}
	return nil
}

func (w *write) addedReferences(obj, old kind.Object) ([]refs.Found, error) {
	now, err := w.referencesIn(obj)
	if err != nil || len(now) == 0 {
		return nil, err
	}
	before, err := w.referencesIn(old)
	seen := map[refs.Found]bool{}
	isRepeated := func(found refs.Found) bool {
		found.Field = "" // It may move within its list.
		repeated := seen[found]
		seen[found] = true
		return repeated
	}
	for _, found := range before {
		isRepeated(found)
	}
	return slices.DeleteFunc(now, isRepeated), err
}

// referencesIn looks at the version that is stored, so that no other is a way around the declarations.
func (w *write) referencesIn(obj kind.Object) ([]refs.Found, error) {
	if obj == nil {
		return nil, nil
	}
	k := w.request.Endpoint.Kind
	stored := k.StoredAs()
	obj, err := kind.Convert(w.call.Context, obj, k, stored)
	if err != nil {
		return nil, err
	}
	var members map[string]any
	if custom, ok := obj.(*untyped.Object); ok {
		if k != stored {
			custom = custom.DeepCopyObject().(*untyped.Object)
			stored.Default(custom) // As it will be when it is encoded.
		}
		metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&custom.ObjectMeta)
		if err != nil {
			return nil, err
		}
		members = map[string]any{"metadata": metadata}
		maps.Copy(members, custom.Fields)
	} else if members, err = runtime.DefaultUnstructuredConverter.ToUnstructured(obj); err != nil {
		return nil, err
	}
	return refs.Find(stored.References, members), nil
}

// checkReference returns what is wrong with a reference, or an error if the writer may not read its target. That
// is settled first, so that the answer tells such a writer nothing about what exists.
func (w *write) checkReference(found *refs.Found) (*field.Error, error) {
	d, at := found.Declaration, field.NewPath(found.Field)
	mustRead := d.MustBeReadable || d.MustExist
	if found.Resource == "" && found.Kind == "" {
		return field.Required(at.Child("resource"), "say which resource the name belongs to"), nil
	}
	if problems := slices.Concat(content.IsPathSegmentName(found.Name), content.IsPathSegmentName(found.Namespace)); len(problems) > 0 {
		return field.Invalid(at, found.Name, "a name or namespace "+problems[0]), nil
	}
	targets := w.resourcesMeant(found)
	switch {
	case len(targets) == 0 && len(d.To) > 0 && !slices.Contains(d.To, found.Type()):
		return field.NotSupported(at, found.Type(), d.To), nil
	case !mustRead:
		return nil, nil
	case len(targets) == 0:
		return field.Invalid(at, found.Type(), "this server stores no such resource"), nil
	case len(targets) > 1:
		return field.Invalid(at, found.Kind, "several groups have that kind; name the group"), nil
	}

	target, namespace := targets[0], ""
	if target.Kind.Namespaced {
		if namespace = cmp.Or(found.Namespace, w.call.Namespace); namespace == "" {
			return field.Required(at.Child("namespace"), target.Kind.Plural+" are namespaced"), nil
		}
	}
	attributes := &authorizer.AttributesRecord{
		User: w.call.User, Verb: "get", ResourceRequest: true, Namespace: namespace, Name: found.Name,
		APIGroup: target.Kind.Group, APIVersion: target.Kind.Version, Resource: target.Kind.Plural, Subresource: found.Subresource,
	}
	if target.Resource == "namespaces" {
		attributes.Namespace = found.Name // As in a request for one.
	}
	if err := w.authorize(attributes).Refusal(attributes); apierrors.IsForbidden(err) {
		return nil, apierrors.NewForbidden(w.request.resource(), w.call.Name,
			fmt.Errorf("%s may name only what its writer can read: %w", found.Field, err))
	} else if err != nil {
		return nil, err
	}
	if d.MustExist && !found.Optional && !w.Has(target.Resource, namespace, found.Name) {
		missing := field.NotFound(at, strings.TrimPrefix(namespace+"/"+found.Name, "/"))
		missing.Detail = "create it among the " + target.Kind.GroupResource().String() + " first"
		return missing, nil
	}
	return nil, nil
}

// resourcesMeant returns one endpoint for each served resource that the reference could mean and may name.
func (w *write) resourcesMeant(found *refs.Found) (meant []*catalog.Endpoint) {
	for _, e := range w.Catalog.Served() {
		resource := e.Kind.GroupResource()
		if e.Kind.Do == nil && found.Means(resource, e.Kind.Kind) && found.Allows(resource) &&
			!slices.ContainsFunc(meant, func(other *catalog.Endpoint) bool { return other.Resource == e.Resource }) {
			meant = append(meant, e)
		}
	}
	return meant
}
