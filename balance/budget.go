package balance

import (
	"sync"
	"sync/atomic"
	"time"
)

// Retries may be a fifth of the requests, and ten a second besides. At most a hundred can be saved up.
const (
	requestsPerRetry = 5
	retriesPerSecond = 10
	maxSavedRetries  = 100
)

// budget keeps retries from multiplying the load on servers that are in trouble. The zero value is full.
type budget struct {
	requests atomic.Int64

	mu      sync.Mutex
	spent   float64
	settled time.Time
}

func (b *budget) earn() { b.requests.Add(1) }

// spend takes one retry from the budget, if it has one.
func (b *budget) spend(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent -= float64(b.requests.Swap(0)) / requestsPerRetry
	if now.After(b.settled) {
		b.spent -= now.Sub(b.settled).Seconds() * retriesPerSecond
		b.settled = now
	}
	if b.spent = max(b.spent, 0); b.spent+1 > maxSavedRetries {
		return false
	}
	b.spent++
	return true
}
