//go:build scenario

package stores

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
)

// backend is a running server, for the faults that both kinds must bear.
type backend struct {
	service *launch.Service
	// url names a store on the server, reached at an address.
	url func(store, address string) string
	// save copies a store, and returns the function that puts the copy back.
	save func(t *testing.T, store string) (restore func())
}

func (b backend) run(t *testing.T) {
	for i, test := range []struct {
		name string
		run  func(t *testing.T, store string)
	}{
		{"calls fail while the store is away, and work again after", b.outages},
		{"a connection that its callers gave up on is not kept", b.impatience},
		{"a write whose reply is lost is written once, and is no conflict", b.lostReply},
		{"a distant handle gets to write beside a busy one", b.distance},
		{"a rollback is noticed, and no revision is given out again", b.rollback},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, fmt.Sprint("store", i)) })
	}
}

// pause waits until the signal has reached every thread of the store.
func pause(t *testing.T, service *launch.Service, log storage.Log) {
	service.Pause()
	for err := error(nil); err == nil; {
		_, err = log.Head(t.Context())
	}
}

func (b backend) outages(t *testing.T, store string) {
	proxy := newProxy(t, b.service.Address)
	log := open(t, b.url(store, proxy.Address)+"&timeout=1s")
	for name, fault := range map[string]struct{ begin, end func() }{
		"cut":         {proxy.Cut, proxy.Heal},
		"black-holed": {proxy.Blackhole, proxy.Heal},
		"paused":      {func() { pause(t, b.service, log) }, b.service.Resume},
		"killed":      {b.service.Kill, func() { testenv.Must(t, b.service.Restart(t.Context())) }},
	} {
		t.Log(name)
		before := write(t, log)
		wantFollowed(t, log, 0, before)
		fault.begin()
		wantUnavailable(t, log, before)
		fault.end()
		wantFollowed(t, log, 0, write(t, open(t, b.url(store, b.service.Address))))
		if after := write(t, log); after <= before || after > before+10 {
			t.Fatalf("the log went from revision %d to %d", before, after)
		}
	}
}

func (b backend) impatience(t *testing.T, store string) {
	proxy := newProxy(t, b.service.Address)
	log := open(t, b.url(store, proxy.Address)+"&timeout=1h")
	proxy.Blackhole()
	brief, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	if _, err := log.Head(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	proxy.Heal()
	write(t, log)
}

// lostReply cuts the connection as soon as another handle sees the write, while its reply is still on the way.
func (b backend) lostReply(t *testing.T, store string) {
	proxy := newProxy(t, b.service.Address)
	log, witness := open(t, b.url(store, proxy.Address)+"&timeout=1m"), open(t, b.url(store, b.service.Address))
	for head, lost := write(t, log), false; !lost; head++ {
		proxy.Delay(200 * time.Millisecond)
		outcome := make(chan error)
		go func() {
			results, err := log.Append(t.Context(), create(fmt.Sprint(head)))
			if err == nil {
				err = results[0].Err
			}
			outcome <- err
		}()
		wantFollowed(t, witness, head, head+1)
		proxy.Cut()
		proxy.Heal()
		proxy.Delay(0)
		err := <-outcome
		if lost = errors.Is(err, storage.ErrUnavailable); !lost {
			testenv.Must(t, err)
		}
		if head++; write(t, log) != head+1 {
			t.Fatal("the write was applied twice")
		}
	}
}

func (b backend) distance(t *testing.T, store string) {
	proxy := newProxy(t, b.service.Address)
	near, far := open(t, b.url(store, b.service.Address)), open(t, b.url(store, proxy.Address))
	proxy.Delay(5 * time.Millisecond)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		for i := 0; ctx.Err() == nil; i++ {
			_, _ = near.Append(ctx, create(fmt.Sprint(i))) // The revisions below show that it works.
		}
	}()
	first, last := write(t, far), int64(0)
	for range 10 {
		last = write(t, far)
	}
	if others := last - first - 10; others == 0 || others > 2000 {
		t.Errorf("the busy handle wrote %d times for the distant one's 10", others)
	}
}

func (b backend) rollback(t *testing.T, store string) {
	// A server that starts after the rollback cannot know of it, and may write past the old head.
	for _, overtaking := range []int{0, 2, 3} {
		store := fmt.Sprint(store, "_", overtaking)
		url := b.url(store, b.service.Address)
		log, other := open(t, url), open(t, url)
		write(t, log)
		restore := b.save(t, store)
		write(t, other)
		lost := write(t, log)
		restore()
		for newcomer := open(t, url); overtaking > 0; overtaking-- {
			write(t, newcomer)
		}

		if _, err := log.Head(t.Context()); !errors.Is(err, storage.ErrUnavailable) || !strings.Contains(err.Error(), "rolled back") {
			t.Fatalf("got %v, want word of the rollback", err)
		}
		for _, log := range []storage.Log{log, other} {
			if _, err := log.Follow(t.Context(), lost); !errors.Is(err, storage.ErrCompacted) {
				t.Errorf("a follower from a lost revision got %v", err)
			}
		}
		if first, second := write(t, other), write(t, log); first < lost+1000 || second != first+1 || second >= 1<<53 {
			t.Errorf("got revisions %d and %d after losing %d", first, second, lost)
		}
	}
}
