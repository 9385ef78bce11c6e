package rest

import (
	"slices"
	"testing"
)

func TestRepeatedAttemptsPayForTheDearestOfThem(t *testing.T) {
	var paid int64
	var charged []int64
	for _, due := range []int64{100, 100, 30, 250, 100} {
		charged = append(charged, topUp(&paid, due))
	}
	if !slices.Equal(charged, []int64{100, 0, 0, 150, 0}) {
		t.Errorf("charged %v", charged)
	}
}
