package crd

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// claim is one name that a definition wants. Within a group, names of resources must differ, and names of types.
type claim struct {
	group, name string
	isType      bool
}

// claims returns the names in a list, each with the reason that a conflict over it is reported under.
func claims(group string, names *v1.CustomResourceDefinitionNames) map[claim]string {
	all := map[claim]string{}
	for _, name := range names.ShortNames {
		all[claim{group, name, false}] = "ShortNamesConflict"
	}
	all[claim{group, names.Singular, false}] = "SingularConflict"
	all[claim{group, names.Plural, false}] = "PluralConflict"
	all[claim{group, names.ListKind, true}] = "ListKindConflict"
	all[claim{group, names.Kind, true}] = "KindConflict"
	return all
}

// registry holds the names that have been given out.
type registry map[claim]bool

func (r registry) take(group string, names *v1.CustomResourceDefinitionNames) {
	for c := range claims(group, names) {
		r[c] = c.name != ""
	}
}

// conflict returns a name that is wanted but taken, and the reason to report.
func (r registry) conflict(group string, names *v1.CustomResourceDefinitionNames) (name, reason string) {
	for c, why := range claims(group, names) {
		if r[c] && (reason == "" || cmp.Or(cmp.Compare(why, reason), cmp.Compare(c.name, name)) < 0) {
			name, reason = c.name, why
		}
	}
	return name, reason
}

// InForce returns the definitions to serve, in their order: the established ones, and those not yet judged
// that Settle will accept. So a definition can be used before its status says so.
func InForce(outlines []*Outline) []*Outline {
	taken, refused := registry{}, map[*Outline]bool{}
	var pending []*Outline
	for _, o := range outlines {
		taken.take(o.Spec.Group, &o.Status.AcceptedNames)
		switch condition := findCondition(&o.Status, v1.Established); {
		case condition == nil:
			pending = append(pending, o)
		case condition.Status != v1.ConditionTrue:
			refused[o] = true
		}
	}
	slices.SortFunc(pending, func(a, b *Outline) int { return cmp.Compare(a.Revision, b.Revision) })
	for _, o := range pending {
		if _, reason := taken.conflict(o.Spec.Group, &o.Spec.Names); reason != "" {
			refused[o] = true
		} else {
			taken.take(o.Spec.Group, &o.Spec.Names)
		}
	}
	return slices.DeleteFunc(slices.Clone(outlines), func(o *Outline) bool { return refused[o] })
}

// Settle returns the status that a definition should have, given the names that the others have been granted.
// Its names are granted all together or not at all, and once established it stays so.
func Settle(def *v1.CustomResourceDefinition, others []*v1.CustomResourceDefinition, now time.Time) (
	status v1.CustomResourceDefinitionStatus, changed bool,
) {
	taken := registry{}
	for _, other := range others {
		if other.Name != def.Name {
			taken.take(other.Spec.Group, &other.Status.AcceptedNames)
		}
	}
	status = *def.Status.DeepCopy()
	if name, reason := taken.conflict(def.Spec.Group, &def.Spec.Names); reason == "" {
		status.AcceptedNames = def.Spec.Names
		setCondition(&status, now, v1.NamesAccepted, v1.ConditionTrue, "NoConflicts", "no other definition has these names")
		setCondition(&status, now, v1.Established, v1.ConditionTrue, "InitialNamesAccepted", "the kind is served")
	} else {
		setCondition(&status, now, v1.NamesAccepted, v1.ConditionFalse, reason, fmt.Sprintf("%q is already in use", name))
		if findCondition(&status, v1.Established) == nil {
			setCondition(&status, now, v1.Established, v1.ConditionFalse, "NotAccepted", "the kind is not served until its names are free")
		}
	}
	if apihelpers.IsProtectedCommunityGroup(def.Spec.Group) {
		approved, reason := v1.ConditionFalse, "UnapprovedAnnotation"
		state, message := apihelpers.GetAPIApprovalState(def.Annotations)
		if state == apihelpers.APIApproved {
			approved, reason = v1.ConditionTrue, "ApprovedAnnotation"
		}
		setCondition(&status, now, v1.KubernetesAPIApprovalPolicyConformant, approved, reason, message)
	}
	return status, !equality.Semantic.DeepEqual(status, def.Status)
}

func findCondition(status *v1.CustomResourceDefinitionStatus, what v1.CustomResourceDefinitionConditionType) *v1.CustomResourceDefinitionCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == what {
			return &status.Conditions[i]
		}
	}
	return nil
}

func setCondition(status *v1.CustomResourceDefinitionStatus, now time.Time,
	what v1.CustomResourceDefinitionConditionType, value v1.ConditionStatus, reason, message string,
) {
	condition := findCondition(status, what)
	if condition == nil {
		status.Conditions = append(status.Conditions, v1.CustomResourceDefinitionCondition{Type: what})
		condition = &status.Conditions[len(status.Conditions)-1]
	}
	if condition.Status != value {
		condition.LastTransitionTime = metav1.NewTime(now)
	}
	condition.Status, condition.Reason, condition.Message = value, reason, message
}
