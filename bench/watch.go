package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// deliveryLimit is how long watchers may wait for a write before the event counts as lost.
const deliveryLimit = time.Minute

// broadcast is a series of creates that every watcher must see, once each and in order. The first
// shows that all are watching, and the last that nothing came twice at the end; neither is measured.
type broadcast struct {
	client  *client
	writes  []request
	serials [][]byte
	// sent and received[watcher] hold a time for each write.
	sent     []time.Time
	received [][]time.Time
	// waiting counts the watchers that lack each write; delivered closes when there is none.
	waiting   []atomic.Int64
	delivered []chan struct{}
}

func newBroadcast(c *client, watchers, writes int) *broadcast {
	b := &broadcast{client: c, sent: make([]time.Time, writes), waiting: make([]atomic.Int64, writes)}
	for i := range writes {
		b.writes = append(b.writes, c.create(collection(watchedNamespace, "configmaps"), configMap(i)).expecting(serial(i), 1))
		b.serials = append(b.serials, []byte(serial(i)))
		b.delivered = append(b.delivered, make(chan struct{}))
		b.waiting[i].Store(int64(watchers))
	}
	for range watchers {
		b.received = append(b.received, make([]time.Time, writes))
	}
	return b
}

// watch measures the delivery of events. An event's latency runs from the sending of its write.
func (s *session) watch(ctx context.Context, w workload) error {
	b := newBroadcast(s.user, s.watchers, s.writes+2)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	follow := get(collection(watchedNamespace, "configmaps?watch=true"))
	for watcher := range s.watchers {
		events, err := s.user.open(ctx, watcher, follow, s.user.encoding.mediaType)
		if err != nil {
			return err
		}
		watchers.Go(func() {
			defer events.Close()
			if err := b.receive(events, watcher); err != nil {
				fail(fmt.Errorf("watcher %d: %w", watcher, err))
			}
		})
	}
	if err := b.send(ctx, 0, 0, 0); err != nil {
		return err
	}
	delays := make([]time.Duration, 0, s.watchers*s.writes)
	err := s.measure(ctx, w, false, func() ([]time.Duration, error) {
		if err := b.send(ctx, 1, s.writes, time.Second/time.Duration(s.rate)); err != nil {
			return nil, err
		}
		for _, received := range b.received {
			for i := 1; i <= s.writes; i++ {
				delays = append(delays, received[i].Sub(b.sent[i]))
			}
		}
		return delays, nil
	})
	if err != nil {
		return err
	}
	return b.send(ctx, s.writes+1, s.writes+1, 0)
}

// send makes the writes from first to last, one an interval, and waits until every watcher has them.
// A server that cannot keep up gets them late, which shows in its throughput.
func (b *broadcast) send(ctx context.Context, first, last int, interval time.Duration) error {
	due := time.Now()
	for i := first; i <= last; i++ {
		due = due.Add(interval)
		time.Sleep(time.Until(due))
		b.sent[i] = time.Now()
		if err := b.client.do(ctx, 0, b.writes[i]); err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
	select {
	case <-b.delivered[last]:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(deliveryLimit):
		return fmt.Errorf("%d watchers lack write %d after %v", b.waiting[last].Load(), last, deliveryLimit)
	}
}

func (b *broadcast) receive(events io.Reader, watcher int) error {
	reader := bufio.NewReaderSize(events, 8<<10)
	for next := 0; next < len(b.writes); {
		event, err := b.client.encoding.nextEvent(reader)
		if err != nil {
			return fmt.Errorf("wait for write %d: %w", next, err)
		}
		if !bytes.Contains(event, b.serials[next]) || !bytes.Contains(event, []byte("ADDED")) {
			// Keelson's controllers put this ConfigMap in every namespace.
			if bytes.Contains(event, []byte("kube-root-ca.crt")) {
				continue
			}
			return fmt.Errorf("want the addition of %s, got %.400q", b.serials[next], event)
		}
		b.received[watcher][next] = time.Now()
		if b.waiting[next].Add(-1) == 0 {
			close(b.delivered[next])
		}
		next++
	}
	return nil
}
