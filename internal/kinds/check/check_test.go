package check_test

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func TestOnlyAFaultyObjectPaysForPaths(t *testing.T) {
	validate := check.With(func(at check.At, counts, _ []int32) {
		for i, count := range counts {
			check.AtLeast(at.Field("spec", "counts").Index(i).Key("k"), count, 0)
		}
	})
	if errs := validate([]int32{1, -1}, nil); len(errs) != 1 || errs[0].Field != "spec.counts[1][k]" {
		t.Errorf("got %v, want one error at spec.counts[1][k]", errs)
	}
	valid := make([]int32, 100)
	if allocations := testing.AllocsPerRun(10, func() { validate(valid, nil) }); allocations > 1 {
		t.Errorf("a valid object took %v allocations", allocations)
	}
}
