package main

import (
	"runtime"
	"testing"
	"time"
)

const mib = 1 << 20

func TestMemoryIsReleasedOnceAfterABurstAndNeverDuringOne(t *testing.T) {
	var b burst
	for i, look := range []struct {
		allocated, live uint64
		over            bool
	}{
		{30 * mib, 10 * mib, false}, {30 * mib, 10 * mib, true}, {60 * mib, 10 * mib, false}, {60 * mib, 10 * mib, false},
		{200 * mib, 10 * mib, false}, {201 * mib, 10 * mib, false}, {201 * mib, 10 * mib, true}, {201 * mib, 10 * mib, false},
		{400 * mib, 900 * mib, false}, {400 * mib, 900 * mib, false},
	} {
		if _, got := b.look(look.allocated, look.live); got != look.over {
			t.Errorf("look %d: got %v", i, got)
		}
	}
}

func TestAHeapGrowsByMoreThanHalfOnlyWhereCollectingIsDear(t *testing.T) {
	for _, c := range []struct {
		live, scanned uint64
		perSecond     float64
		want          int
	}{
		{10 * mib, mib, 0, 50}, {10 * mib, mib, 40 * mib, 100}, {10 * mib, mib, 4000 * mib, 640}, {0, 0, 4000 * mib, 800},
		{1000 * mib, 100 * mib, 4000 * mib, 50}, {1000 * mib, 400 * mib, 0, 80}, {1000 * mib, 900 * mib, 0, 100},
	} {
		if got := growth(c.live, c.scanned, c.perSecond); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestACollectionIsNoticed(t *testing.T) {
	collected := nextCollection()
	runtime.GC()
	select {
	case <-collected:
	case <-time.After(time.Minute):
		t.Fatal("it was not")
	}
}
