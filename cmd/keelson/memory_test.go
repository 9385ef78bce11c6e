package main

import "testing"

func TestMemoryIsReleasedOnceAfterABurstAndNeverDuringOne(t *testing.T) {
	const mib = 1 << 20
	var b burst
	for i, look := range []struct {
		allocated, live uint64
		over            bool
	}{
		{30 * mib, 10 * mib, false}, {30 * mib, 10 * mib, false},
		{200 * mib, 10 * mib, false}, {201 * mib, 10 * mib, false}, {201 * mib, 10 * mib, true}, {201 * mib, 10 * mib, false},
		{400 * mib, 900 * mib, false}, {400 * mib, 900 * mib, false},
	} {
		if got := b.isOver(look.allocated, look.live); got != look.over {
			t.Errorf("look %d: got %v", i, got)
		}
	}
}
