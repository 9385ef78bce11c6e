package patch

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/keelson-io/keelson/internal/api/plainjson"
)

// The directives that act on the list whose name follows.
const (
	orderPrefix  = "$setElementOrder/"
	deletePrefix = "$deleteFromPrimitiveList/"
)

// maxMergedItems is the length of the longest list, old and new items together, that one strategic patch
// may merge. The time that takes grows with the square of the length, so several lists share its square.
const maxMergedItems = 3000

// fewItems is a number of items that cannot cost as much, however they are arranged.
const fewItems = 100

// Strategic applies a strategic merge patch. prototype points to the Go struct whose tags say how lists merge.
func Strategic(current, patch []byte, prototype any) (result []byte, err error) {
	// The library panics on some malformed patches, such as a merge key whose value is an object.
	defer func() {
		if cause := recover(); cause != nil {
			result, err = nil, malformed(cause)
		}
	}()

	target, changes, err := decodeBoth(current, patch, plainjson.Native)
	if err != nil {
		return nil, err
	}
	rules, err := strategicpatch.NewPatchMetaFromStruct(prototype)
	if err != nil {
		return nil, malformed(err)
	}
	if countItems(target)+countItems(changes) > fewItems && mergeCost(target, changes, rules) > maxMergedItems*maxMergedItems {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"a strategic merge patch can merge lists of up to %d items; use a merge patch or an update", maxMergedItems))
	}
	merged, err := strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(target, changes, rules)
	if err != nil {
		return nil, malformed(err)
	}
	return encode(object(merged), len(current)+len(patch))
}

func malformed(cause any) error {
	return apierrors.NewBadRequest(fmt.Sprintf("the strategic merge patch cannot be applied: %v", cause))
}

// mergeCost bounds the number of comparisons between list items that a patch causes.
func mergeCost(target, patch object, rules strategicpatch.LookupPatchMeta) (cost int) {
	for key, change := range patch {
		switch change := change.(type) {
		case object:
			if old, ok := target[key].(object); ok {
				if inner, _, err := rules.LookupPatchMetadataForStruct(key); err == nil {
					cost += mergeCost(old, change, inner)
				}
			}
		case []any:
			name := strings.TrimPrefix(strings.TrimPrefix(key, orderPrefix), deletePrefix)
			old, _ := target[name].([]any)
			_, list, err := rules.LookupPatchMetadataForSlice(name)
			switch {
			case name != key:
				added, _ := patch[name].([]any)
				cost += listCost(slices.Concat(old, added), nil, "") + len(change)*len(change)
			case err != nil:
			case slices.Contains(list.GetPatchStrategies(), "merge") || patch[orderPrefix+name] != nil:
				cost += listCost(old, change, list.GetPatchMergeKey())
			}
		}
	}
	return cost
}

// listCost counts the two lists, and then for each new item the lists within all the items that share its key.
func listCost(old, added []any, mergeKey string) int {
	both := slices.Concat(old, added)
	keyOf := func(item any) string {
		members, _ := item.(object)
		return fmt.Sprint(members[mergeKey])
	}
	within := map[string]int{}
	for _, item := range both {
		if n := countItems(item); n > 0 {
			within[keyOf(item)] += n
		}
	}
	cost := len(both) * len(both)
	if len(within) > 0 {
		for _, item := range added {
			n := within[keyOf(item)]
			cost += n * n
		}
	}
	return cost
}

// countItems returns the length of all the lists in a tree.
func countItems(tree any) (n int) {
	switch value := tree.(type) {
	case object:
		for _, member := range value {
			n += countItems(member)
		}
	case []any:
		for _, item := range value {
			n += 1 + countItems(item)
		}
	}
	return n
}
