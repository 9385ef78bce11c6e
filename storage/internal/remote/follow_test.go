package remote

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/storage"
)

func TestHowSoonAFollowerHasAChange(t *testing.T) {
	const token = 1
	for name, c := range map[string]struct {
		listens bool
		tell    func(*Handle)
		delay   time.Duration
		reads   int64
	}{
		"announced":               {true, func(h *Handle) { h.announce(Position{1, token}) }, 0, 1},
		"seen by Head":            {false, func(h *Handle) { h.Observe(Position{1, token}, 0) }, 0, 1},
		"its own":                 {true, func(h *Handle) { h.Appended([]storage.Change{{Revision: 1}}, h.NewToken()) }, 0, 0},
		"the announcement lost":   {true, func(*Handle) {}, slowPoll, 1},
		"with nothing to hear by": {false, func(*Handle) {}, quickPoll, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var written atomic.Bool
			var reads atomic.Int64
			h := NewHandle(Driver{
				Read: func(*Call, int64) ([]storage.Change, error) {
					if !written.Load() {
						return nil, nil
					}
					reads.Add(1)
					return []storage.Change{{Revision: 1}}, nil
				},
				Listen: func(ctx context.Context, ready func(), _ func(Position)) error {
					if c.listens {
						ready()
						<-ctx.Done()
					}
					return ctx.Err()
				},
			}, time.Minute, nil)
			defer h.Close()
			start := time.Now().Add(quickPoll)
			go func() {
				time.Sleep(quickPoll)
				synctest.Wait() // for the first poll
				written.Store(true)
				c.tell(h)
			}()
			changes, err := h.Follow(t.Context(), 0)
			if err != nil || len(changes) != 1 || time.Since(start) != c.delay || reads.Load() != c.reads {
				t.Errorf("%s: got %v, %v after %v and %d reads", name, changes, err, time.Since(start), reads.Load())
			}
		})
	}
}

func TestOnlyTheStoresSilenceCountsTowardsTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, start := NewHandle(Driver{}, time.Second, nil), time.Now()
		err := h.Do(t.Context(), func(call *Call) error {
			call.Aside(func() { time.Sleep(time.Minute) })
			<-call.Done()
			return call.Err()
		})
		if !errors.Is(err, storage.ErrUnavailable) || errors.Is(err, context.Canceled) || time.Since(start) != time.Minute+time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
