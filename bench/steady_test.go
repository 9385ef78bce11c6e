package main

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAServerStartsOnceTheDiskHasStoppedStalling(t *testing.T) {
	const length = 3 * time.Second
	for name, c := range map[string]struct {
		usual, stallsFor, took time.Duration
		steady                 bool
	}{
		"a steady disk":    {usual: time.Millisecond, took: length, steady: true},
		"a slow one":       {usual: 2 * stallTime, took: length, steady: true},
		"stalls that end":  {usual: time.Millisecond, stallsFor: 9 * time.Second, took: 8*time.Second + length, steady: true},
		"stalls that last": {usual: time.Millisecond, stallsFor: time.Hour, took: steadyLimit + length},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, nextStall := time.Now(), 2*time.Second
			steady, err := awaitSteady(t.Context(), length, func() error {
				if time.Sleep(c.usual); time.Since(began) > nextStall && nextStall < c.stallsFor {
					time.Sleep(100 * time.Millisecond)
					nextStall += 2 * time.Second
				}
				return nil
			})
			if took := time.Since(began).Round(time.Second); steady != c.steady || took != c.took || err != nil {
				t.Errorf("%s: %t and %v after %v, want %t after %v", name, steady, err, took, c.steady, c.took)
			}
		})
	}
}
