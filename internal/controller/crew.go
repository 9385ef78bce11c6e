package controller

import (
	"context"
	"sync"
	"sync/atomic"
)

// staff is all the goroutines of one set of controllers.
type staff struct {
	running sync.WaitGroup
	busy    atomic.Int32
}

func (s *staff) hire(work func()) {
	s.busy.Add(1)
	s.running.Go(func() {
		defer s.busy.Add(-1)
		work()
	})
}

// crew is the queues of one workspace's controllers. They are enlisted while those are constructed, take keys from
// then on, and work between begin and halt.
type crew struct {
	staff  *staff
	queues []shift
	// selections are what the controllers Follow.
	selections []selection
	foreign    foreignWatches

	once   sync.Once
	cancel context.CancelFunc
}

// shift is a Queue of any type of key.
type shift interface {
	begin(context.Context)
	halt()
}

// begin may be called again, also after halt, and then does nothing.
func (c *crew) begin(ctx context.Context) {
	c.once.Do(func() {
		ctx, c.cancel = context.WithCancel(ctx)
		for _, q := range c.queues {
			q.begin(ctx)
		}
	})
}

// halt does not wait for the work that it ends.
func (c *crew) halt() {
	c.once.Do(func() { c.cancel = func() {} })
	c.cancel()
	for _, q := range c.queues {
		q.halt()
	}
}
