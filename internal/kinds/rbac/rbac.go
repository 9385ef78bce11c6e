// Package rbac defines roles and their bindings. What they permit is decided in guard/authz, and who may
// write them in guard/admit.
package rbac

import (
	"cmp"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

const (
	roleKind        = "Role"
	clusterRoleKind = "ClusterRole"
)

// Kinds returns the kinds of rbac.authorization.k8s.io.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(names(roleKind, true), roleRules(func(at check.At, role, _ *rbacv1.Role) {
			checkRules(at.Field("rules"), role.Rules, true)
		})),
		kind.Stored(names(clusterRoleKind, false), roleRules(func(at check.At, role, _ *rbacv1.ClusterRole) {
			checkRules(at.Field("rules"), role.Rules, false)
			checkAggregation(at.Field("aggregationRule"), role.AggregationRule)
		})),
		kind.Stored(names("RoleBinding", true), bindingRules(func(b *rbacv1.RoleBinding) binding {
			return binding{role: &b.RoleRef, subjects: b.Subjects, namespaced: true}
		})),
		kind.Stored(names("ClusterRoleBinding", false), bindingRules(func(b *rbacv1.ClusterRoleBinding) binding {
			return binding{role: &b.RoleRef, subjects: b.Subjects}
		})),
	}
}

func names(kindName string, namespaced bool) kind.Names {
	return kind.Names{
		GroupVersion: rbacv1.SchemeGroupVersion, Kind: kindName, Plural: strings.ToLower(kindName) + "s", Namespaced: namespaced,
	}
}

// validName allows all that fits in a URL, such as "system:node".
func validName(name string, _ bool) []string { return content.IsPathSegmentName(name) }

func roleRules[T kind.Object](validate func(at check.At, role, old T)) kind.Rules[T] {
	return kind.Rules[T]{ValidName: validName, Validate: check.With(validate), Traits: quirk.Traits{CreateOnUpdate: true}}
}

// binding points into a RoleBinding or a ClusterRoleBinding.
type binding struct {
	role       *rbacv1.RoleRef
	subjects   []rbacv1.Subject
	namespaced bool
}

func bindingRules[T interface {
	kind.Object
	comparable
}](view func(T) binding) kind.Rules[T] {
	subjects := func(title, subjectKind string) kind.Column[T] {
		return kind.Column[T]{
			Name: title, Description: "The subjects of the kind " + subjectKind + ".", Wide: true,
			Cell: func(obj T, _ time.Time) any { return view(obj).list(subjectKind) },
		}
	}
	return kind.Rules[T]{
		ValidName: validName,
		Default:   func(obj T) { view(obj).setDefaults() },
		Validate: check.With(func(at check.At, obj, old T) {
			view(obj).check(at)
			var none T
			if role := *view(obj).role; old != none && role != *view(old).role {
				at.Field("roleRef").Invalid(role, "cannot change roleRef")
			}
		}),
		Columns: []kind.Column[T]{
			kind.NameColumn[T](),
			{Name: "Role", Description: "The role that is granted.", Cell: func(obj T, _ time.Time) any {
				return view(obj).role.Kind + "/" + view(obj).role.Name
			}},
			kind.AgeColumn[T](),
			subjects("Users", rbacv1.UserKind),
			subjects("Groups", rbacv1.GroupKind),
			subjects("ServiceAccounts", rbacv1.ServiceAccountKind),
		},
		Traits: quirk.Traits{CreateOnUpdate: true},
	}
}

func (b binding) setDefaults() {
	b.role.APIGroup = cmp.Or(b.role.APIGroup, rbacv1.GroupName)
	for i := range b.subjects {
		if subject := &b.subjects[i]; subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			subject.APIGroup = cmp.Or(subject.APIGroup, rbacv1.GroupName)
		}
	}
}

func (b binding) list(subjectKind string) string {
	var found []string
	for _, subject := range b.subjects {
		if subject.Kind != subjectKind {
			continue
		}
		if subjectKind == rbacv1.ServiceAccountKind {
			subject.Name = subject.Namespace + "/" + subject.Name
		}
		found = append(found, subject.Name)
	}
	return strings.Join(found, ", ")
}
