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

// registry holds the names that have been given out.
type registry map[claim]bool

func (r registry) take(group string, names *v1.CustomResourceDefinitionNames) {
	for _, name := range append([]string{names.Plural, names.Singular}, names.ShortNames...) {
		r[claim{group, name, false}] = name != ""
	}
	for _, name := range []string{names.Kind, names.ListKind} {
		r[claim{group, name, true}] = name != ""
	}
}

// grant returns the names that a definition has once it is given those of the wanted ones that are free. If some
// are not, it also returns the last of them, and the reason to report. Short names go all together or not at all.
func (r registry) grant(
	group string, wanted, had *v1.CustomResourceDefinitionNames,
) (has v1.CustomResourceDefinitionNames, name, reason string) {
	free := func(why string, isType bool, names ...string) bool {
		i := slices.IndexFunc(names, func(name string) bool { return r[claim{group, name, isType}] })
		if i >= 0 {
			name, reason = names[i], why
		}
		return i < 0
	}
	has = *wanted
	if !free("PluralConflict", false, wanted.Plural) {
		has.Plural = had.Plural
	}
	if !free("SingularConflict", false, wanted.Singular) {
		has.Singular = had.Singular
	}
	if !free("ShortNamesConflict", false, wanted.ShortNames...) {
		has.ShortNames = had.ShortNames
	}
	if !free("KindConflict", true, wanted.Kind) {
		has.Kind = had.Kind
	}
	if !free("ListKindConflict", true, wanted.ListKind) {
		has.ListKind = had.ListKind
	}
	return has, name, reason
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
		granted, _, reason := taken.grant(o.Spec.Group, &o.Spec.Names, &o.Status.AcceptedNames)
		taken.take(o.Spec.Group, &granted)
		refused[o] = reason != ""
	}
	return slices.DeleteFunc(slices.Clone(outlines), func(o *Outline) bool { return refused[o] })
}

// Settle returns the status that a definition should have, given the names that the others have been granted.
// It is established once it has all its names, and then stays so.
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
	granted, name, reason := taken.grant(def.Spec.Group, &def.Spec.Names, &def.Status.AcceptedNames)
	if status.AcceptedNames = granted; reason == "" {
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

// Waiting returns the status of a definition whose deletion waits for its objects, and whether that is news.
func Waiting(def *v1.CustomResourceDefinition, now time.Time) (status v1.CustomResourceDefinitionStatus, changed bool) {
	status = *def.Status.DeepCopy()
	setCondition(&status, now, v1.Terminating, v1.ConditionTrue, "InstanceDeletionInProgress", "its objects wait for their finalizers")
	return status, !equality.Semantic.DeepEqual(status, def.Status)
}

func findCondition(
	status *v1.CustomResourceDefinitionStatus, what v1.CustomResourceDefinitionConditionType,
) *v1.CustomResourceDefinitionCondition {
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
