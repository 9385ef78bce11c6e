package service

import (
	"hash/fnv"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
)

// diceOf returns random numbers that go by a Service's uid. So a write that starts again picks what it picked
// before, and what its webhooks have seen, if that is still free.
func diceOf(s *corev1.Service) *rand.Rand {
	seed := fnv.New64a()
	seed.Write([]byte(s.UID))
	return rand.New(rand.NewPCG(seed.Sum64(), 0))
}

// pool is the numbers from 0 up to size. The lowest, up to reserved, are by convention for those who name
// a value, as a cluster's DNS does: they are handed out only when no other is left.
type pool struct{ size, reserved uint64 }

// newPool reserves the share 1/divisor of a pool, but at least 16 numbers and no more than most. A pool
// too small for that reserves nothing.
func newPool(size, divisor, most uint64) pool {
	p := pool{size: size, reserved: min(max(size/divisor, 16), most)}
	if p.reserved >= size {
		p.reserved = 0
	}
	return p
}

// pick returns a free number, if there is one. It starts at random, so that concurrent writers seldom
// choose the same, and asks about no more numbers than are taken, plus one.
func (p pool) pick(dice *rand.Rand, free func(uint64) bool) (uint64, bool) {
	for _, band := range []struct{ first, size uint64 }{{p.reserved, p.size - p.reserved}, {0, p.reserved}} {
		if band.size == 0 {
			continue
		}
		start := dice.Uint64N(band.size)
		for i := range band.size {
			if n := band.first + (start+i)%band.size; free(n) {
				return n, true
			}
		}
	}
	return 0, false
}
