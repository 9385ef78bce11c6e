package keelson

import (
	"context"
	"errors"
	"slices"
)

// lifetime stops a server's parts in the reverse of the order in which they were started, so that none
// loses what it depends on: requests drain while the store still commits.
type lifetime struct {
	// ctx ends when the server is to stop: at its caller's wish, or because a part has failed.
	ctx  context.Context
	stop context.CancelFunc

	steps []func() error
	done  chan struct{}
	err   error
}

func newLifetime(ctx context.Context) *lifetime {
	l := &lifetime{done: make(chan struct{})}
	l.ctx, l.stop = context.WithCancel(ctx)
	return l
}

// onStop adds a step to the way down.
func (l *lifetime) onStop(step func() error) { l.steps = append(l.steps, step) }

// run starts a part that works until its context ends.
func (l *lifetime) run(part func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(l.ctx))
	result := make(chan error, 1)
	go func() {
		result <- part(ctx)
		l.stop()
	}()
	l.onStop(func() error {
		cancel()
		return <-result
	})
}

// unwind waits for the signal to stop, and takes the way down.
func (l *lifetime) unwind() {
	<-l.ctx.Done()
	for _, step := range slices.Backward(l.steps) {
		l.err = errors.Join(l.err, step())
	}
	close(l.done)
}

func (l *lifetime) wait() error {
	<-l.done
	return l.err
}
