package transfer

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// The ranks of kinds, in the order in which their objects are imported.
const (
	// rankGround is for what other objects cannot be stored without.
	rankGround = iota
	// rankAssumed is for what admission looks up when an object without a uid is created.
	rankAssumed
	rankOrdinary
	// rankGuard is for what has a say in other requests, and often relies on Pods that do not run yet.
	rankGuard
)

func rank(kind schema.GroupKind) int {
	switch kind.String() {
	case definitionKind, namespaceKind, rangeKind:
		return rankGround
	case "ServiceAccount", "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io":
		return rankAssumed
	}
	if kind.Group == "admissionregistration.k8s.io" || kind.String() == apiServiceKind {
		return rankGuard
	}
	return rankOrdinary
}

// waves sorts objects by rank, and within one owners before their dependents, as far as cycles allow. The objects of
// a wave may be imported in any order. This order only saves writes: it is not what keeps dependents safe.
func waves(objects []*object) [][]*object {
	byUID := map[types.UID]*object{}
	for _, o := range objects {
		byUID[o.Meta.UID] = o
	}
	// No chain of owners is longer than a few. The limit also ends a cycle.
	const deepest = 8
	depth := map[*object]int{}
	for range deepest {
		for _, o := range objects {
			for _, ref := range o.Meta.Owners {
				if owner := byUID[ref.UID]; owner != nil {
					depth[o] = min(max(depth[o], depth[owner]+1), deepest)
				}
			}
		}
	}
	byWave := map[int][]*object{}
	for _, o := range objects {
		wave := rank(o.groupKind())*(deepest+1) + depth[o]
		byWave[wave] = append(byWave[wave], o)
	}
	var all [][]*object
	for _, wave := range slices.Sorted(maps.Keys(byWave)) {
		slices.SortStableFunc(byWave[wave], func(a, b *object) int {
			return cmp.Or(definitionsFirst(a.groupKind(), b.groupKind()),
				cmp.Compare(a.Meta.Namespace, b.Meta.Namespace), cmp.Compare(a.Meta.Name, b.Meta.Name))
		})
		all = append(all, byWave[wave])
	}
	return all
}
