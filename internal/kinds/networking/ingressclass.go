package networking

import (
	"cmp"
	"time"

	v1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const maxControllerName = 250

func ingressClasses() *kind.Kind {
	names := kind.Names{GroupVersion: v1.SchemeGroupVersion, Kind: "IngressClass", Plural: "ingressclasses"}
	return kind.Stored(names, kind.Rules[*v1.IngressClass]{
		Default: func(c *v1.IngressClass) {
			if p := c.Spec.Parameters; p != nil {
				p.Scope = cmp.Or(p.Scope, new(v1.IngressClassParametersReferenceScopeCluster))
			}
		},
		Validate:      check.With(checkClass),
		NewGeneration: func(c, old *v1.IngressClass) bool { return !equality.Semantic.DeepEqual(c.Spec, old.Spec) },
		Columns: []kind.Column[*v1.IngressClass]{
			kind.NameColumn[*v1.IngressClass](),
			{
				Name: "Controller", Description: "The controller that serves the class.",
				Cell: func(c *v1.IngressClass, _ time.Time) any { return c.Spec.Controller },
			},
			{Name: "Parameters", Description: "The object that configures the controller.", Cell: parametersCell},
			kind.AgeColumn[*v1.IngressClass](),
		},
	})
}

func checkClass(at check.At, class, old *v1.IngressClass) {
	controller := at.Field("spec", "controller")
	controller.MaxBytes(len(class.Spec.Controller), maxControllerName)
	controller.Add(validation.IsDomainPrefixedPath(controller.Path(), class.Spec.Controller)...)
	if old != nil {
		controller.Immutable(class.Spec.Controller, old.Spec.Controller)
	}
	if class.Spec.Parameters != nil {
		checkParameters(at.Field("spec", "parameters"), class.Spec.Parameters)
	}
}

func checkParameters(at check.At, p *v1.IngressClassParametersReference) {
	const cluster, namespace = v1.IngressClassParametersReferenceScopeCluster, v1.IngressClassParametersReferenceScopeNamespace
	checkReference(at, p.APIGroup, p.Kind, p.Name)
	scope := ptr.Deref(p.Scope, "")
	check.Enum(at.Field("scope"), scope, cluster, namespace)
	switch {
	case scope == namespace && at.Field("namespace").Present(p.Namespace != nil):
		at.Field("namespace").Is(*p.Namespace, validation.IsDNS1123Label)
	case scope == cluster && p.Namespace != nil:
		at.Field("namespace").Forbidden("needs the scope Namespace")
	}
}

func parametersCell(class *v1.IngressClass, _ time.Time) any {
	p := class.Spec.Parameters
	if p == nil {
		return "<none>"
	}
	return schema.GroupKind{Group: ptr.Deref(p.APIGroup, ""), Kind: p.Kind}.String() + "/" + p.Name
}
