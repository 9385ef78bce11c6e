package balance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// maxDiscarded is how much of an unwanted answer is read, so that its connection can be used again.
const maxDiscarded = 16 << 10

// pinned is the key of a context value: the *endpoint that a request must go to.
type pinned struct{}

// checkHealth keeps one checker running for each endpoint.
func (b *Balancer) checkHealth(ctx context.Context) {
	var checkers sync.WaitGroup
	defer checkers.Wait()
	running := map[*endpoint]context.CancelFunc{}
	for {
		wanted := map[*endpoint]context.CancelFunc{}
		endpoints := b.pool.all()
		if len(endpoints) == 1 && b.options.SpareLoneServer {
			endpoints = nil
		}
		for _, e := range endpoints {
			if wanted[e] = running[e]; wanted[e] == nil {
				checking, stop := context.WithCancel(ctx)
				wanted[e] = stop
				checkers.Go(func() { b.keepChecking(checking, e) })
			}
			delete(running, e)
		}
		for _, stop := range running {
			stop()
		}
		running = wanted
		select {
		case <-b.pool.changed:
		case <-ctx.Done():
			return
		}
	}
}

func (b *Balancer) keepChecking(ctx context.Context, e *endpoint) {
	for {
		began := time.Now()
		err := b.check(ctx, e)
		switch now := time.Now(); {
		case ctx.Err() != nil:
			return
		case err == nil:
			b.pool.admit(e, now)
		default:
			b.pool.eject(e, now, err)
			b.pool.vacate(e, now, now.Sub(began) >= b.pace.answer)
		}
		if !pause(ctx, b.pace.ask) {
			return
		}
	}
}

// check asks /readyz. A server that will not tell this client, or has no such path, has at least answered.
func (b *Balancer) check(ctx context.Context, e *endpoint) error {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, pinned{}, e), b.pace.answer)
	defer cancel()
	response, err := b.get(ctx, "/readyz", "")
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("/readyz did not answer within %v", b.pace.answer)
	} else if err != nil {
		return err
	}
	discard(response)
	if response.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("/readyz answered %s", response.Status)
	}
	return nil
}

// get makes a request of the balancer's own.
func (b *Balancer) get(ctx context.Context, path, query string) (*http.Response, error) {
	address := b.root.JoinPath(path)
	address.RawQuery = query
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	return b.self.RoundTrip(request)
}

func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, maxDiscarded)
	_ = response.Body.Close()
}

// pause waits between half of an interval and all of it, so that clients do not fall into step. It reports
// whether ctx is still alive.
func pause(ctx context.Context, interval time.Duration) bool {
	timer := time.NewTimer(interval - rand.N(interval/2))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
