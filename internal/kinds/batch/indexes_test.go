package batch

import (
	"slices"
	"testing"
)

func TestIndexListsMustAscendWithinTheCompletions(t *testing.T) {
	for text, count := range map[string]int32{"": 0, "0": 1, "1,3-5,9": 5} {
		if set, err := parseIndexes(text, 10); err != nil || set.count() != count {
			t.Errorf("%q has %d indexes and the error %v, want %d", text, set.count(), err, count)
		}
	}
	for _, text := range []string{"10", "2,1", "1,1", "3-3", "1-2-3", "1--2", "-1", "1,", " 1", "a", "4294967296"} {
		if _, err := parseIndexes(text, 10); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func FuzzIndexListsBehaveAsSets(f *testing.F) {
	f.Add("1,3-5,9", "0,2,6-8")
	f.Add("1-9", "9")
	members := func(set indexes) (all []int32) {
		for _, s := range set {
			for i := s.first; i <= s.last; i++ {
				all = append(all, i)
			}
		}
		return all
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		a, _ := parseIndexes(first, 100)
		b, _ := parseIndexes(second, 100)
		shared := slices.ContainsFunc(members(a), func(i int32) bool { return slices.Contains(members(b), i) })
		if int(a.count()) != len(members(a)) || a.overlaps(b) != shared {
			t.Errorf("%q has %d indexes; it overlaps %q: %t", first, a.count(), second, a.overlaps(b))
		}
	})
}
