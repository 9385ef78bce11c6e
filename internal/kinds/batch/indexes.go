package batch

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// indexes is a set of completion indexes, as spans that ascend and do not overlap.
type indexes []span

type span struct{ first, last int32 }

// parseIndexes reads a list such as "1,3-5,7", all of whose indexes must be below end.
func parseIndexes(text string, end int32) (indexes, error) {
	if text == "" {
		return nil, nil
	}
	var set indexes
	previous := int32(-1)
	for item := range strings.SplitSeq(text, ",") {
		bounds := strings.SplitN(item, "-", 2)
		var s span
		for i, bound := range bounds {
			index, err := strconv.ParseInt(bound, 10, 32)
			switch {
			case err != nil:
				return nil, fmt.Errorf("%q is neither an index nor a range such as 3-5", item)
			case int32(index) <= previous:
				return nil, fmt.Errorf("%q is out of order: the indexes must ascend", item)
			case int32(index) >= end:
				return nil, fmt.Errorf("%q is beyond the Job's %d completions", item, end)
			}
			previous, s.last = int32(index), int32(index)
			if i == 0 {
				s.first = s.last
			}
		}
		set = append(set, s)
	}
	return set, nil
}

// checkIndexes requires a list of indexes below end, and returns it; or none, if it is not one.
func checkIndexes(at check.At, text string, end int32) indexes {
	set, err := parseIndexes(text, end)
	if err != nil {
		at.Invalid(text, err.Error())
	}
	return set
}

func (set indexes) count() (n int32) {
	for _, s := range set {
		n += s.last - s.first + 1
	}
	return n
}

func (set indexes) overlaps(other indexes) bool {
	for len(set) > 0 && len(other) > 0 {
		switch {
		case set[0].last < other[0].first:
			set = set[1:]
		case other[0].last < set[0].first:
			other = other[1:]
		default:
			return true
		}
	}
	return false
}
