package state

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// remoteLog is one server's way to a shared log. Answers take a while to come back, and a call that meets the
// black hole never returns by itself.
type remoteLog struct {
	storage.Log
	headDelay, followDelay time.Duration

	blackhole atomic.Bool
	heads     atomic.Int64
	rewind    atomic.Int64
}

func (*remoteLog) Shared() bool { return true }

func (l *remoteLog) travel(ctx context.Context, delay time.Duration, err error) error {
	if pause(ctx, delay); l.blackhole.Load() {
		<-ctx.Done()
	}
	return errors.Join(err, ctx.Err())
}

func (l *remoteLog) Head(ctx context.Context) (int64, error) {
	l.heads.Add(1)
	head, err := l.Log.Head(ctx)
	return head - l.rewind.Load(), l.travel(ctx, l.headDelay, err)
}

func (l *remoteLog) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	changes, err := l.Log.Follow(ctx, after)
	return changes, l.travel(ctx, l.followDelay, err)
}

func (l *remoteLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	if err := l.travel(ctx, 0, nil); err != nil {
		return nil, err
	}
	return l.Log.Append(ctx, batch)
}

func TestSyncSeesAWriteThatCameAfterTheQuestionUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memory.New()
		writer, _ := start(t, log, Options{})
		remote := &remoteLog{Log: log, headDelay: 10 * time.Millisecond, followDelay: 200 * time.Millisecond}
		reader, _ := start(t, remote, Options{})

		var readers sync.WaitGroup
		readers.Go(func() { _ = reader.Sync(t.Context()) })
		synctest.Wait()
		put(t, writer, key("", "a"), "v")
		for range 100 {
			readers.Go(func() {
				if err := reader.Sync(t.Context()); err != nil || reader.View().Get(key("", "a")) == nil {
					t.Errorf("after Sync, with error %v, the write is not in the view", err)
				}
			})
		}
		readers.Wait()
		if heads := remote.heads.Load(); heads != 2 {
			t.Errorf("101 readers asked for the head %d times, want 2", heads)
		}
	})
}

type soleLog struct{ *remoteLog }

func (soleLog) Shared() bool { return false }

func TestALogThatIsNotSharedIsNeverAskedForItsHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := soleLog{&remoteLog{Log: memory.New()}}
		s, _ := start(t, log, Options{})
		put(t, s, key("", "a"), "v")
		time.Sleep(time.Minute)
		if err := errors.Join(s.Sync(t.Context()), s.SyncFor(t.Context(), things.Resource)); err != nil || log.heads.Load() != 0 {
			t.Errorf("got %v after %d questions", err, log.heads.Load())
		}
	})
}

func TestABlackHoleFailsRequestsQuicklyAndTheServerCatchesUpPastCompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memory.New()
		writer, _ := start(t, log, Options{Retention: Retention{Bytes: 1}})
		put(t, writer, key("", "revoked"), "v")
		remote := &remoteLog{Log: log}
		s, _ := start(t, remote, Options{})
		before := s.View()
		early, late := s.Watch(things, Interest{}, before.Revision), s.Watch(things, Interest{}, before.Revision)
		_, _ = drain(t, late)

		remote.blackhole.Store(true)
		began := time.Now()
		_, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
			txn.Put(key("", "lost"), Content{})
			return nil
		})
		if took := time.Since(began); !errors.Is(err, storage.ErrUnavailable) || took > heartbeat+patience {
			t.Errorf("a write under way got %v after %s", err, took)
		}
		began = time.Now()
		if err := s.Ping(t.Context()); !errors.Is(err, ErrAway) || time.Since(began) > 0 {
			t.Errorf("the next request got %v after %s", err, time.Since(began))
		}
		if _, err := drain(t, early); err != nil {
			t.Errorf("a watcher did not outlast a short absence: %v", err)
		}

		if _, _, err := writer.Update(t.Context(), Author{}, func(txn *Txn) error {
			txn.Delete(key("", "revoked"))
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(callLimit)
		if _, err := drain(t, early); !errors.Is(err, ErrStranded) {
			t.Errorf("after a long absence a watcher got %v", err)
		}

		remote.blackhole.Store(false)
		time.Sleep(callLimit + patience)
		if err := s.Sync(t.Context()); err != nil || s.View().Get(key("", "revoked")) != nil {
			t.Fatalf("after the black hole Sync got %v, and the deleted object is %q", err, describe(s.View().Get(key("", "revoked"))))
		}
		if was, is := before.Collection(things).Changed, s.View().Collection(things).Changed; is <= was {
			t.Errorf("the emptied collection changed at %d, and before at %d", is, was)
		}
		if _, err := drain(t, late); !errors.Is(err, storage.ErrCompacted) {
			t.Errorf("a watcher that missed the deletion got %v", err)
		}
		put(t, s, key("", "a"), "v")
	})
}

func TestAQuestionOutlastsItsAskersSoThatTheDriverFindsItsDeadConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := &remoteLog{Log: memory.New(), headDelay: 2 * patience}
		s, _ := start(t, remote, Options{})
		began := time.Now()
		if err := s.Sync(t.Context()); !errors.Is(err, ErrAway) || time.Since(began) != patience {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		if time.Sleep(patience - time.Millisecond); remote.heads.Load() != 1 {
			t.Errorf("the first question was given up: there have been %d", remote.heads.Load())
		}
	})
}

func TestALogThatGoesBackStopsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		remote := &remoteLog{Log: memory.New()}
		s, err := Open(t.Context(), remote, slog.New(slog.DiscardHandler), Options{})
		if err != nil {
			t.Fatal(err)
		}
		remote.rewind.Store(1)
		if err := s.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "has gone back") {
			t.Errorf("got %v", err)
		}
		if err := s.Sync(t.Context()); !errors.Is(err, ErrAway) {
			t.Errorf("Sync got %v", err)
		}
	})
}

func TestNoTransactionSpansStores(t *testing.T) {
	s, _ := start(t, memory.New(), Options{Apart: map[string]Apart{things.Resource: {Log: memory.New()}}})
	apart := s.For(things.Resource)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = apart.Run(ctx) })
	if err := apart.Attached(ctx); err != nil {
		t.Fatal(err)
	}
	other := storage.Key{Scope: storage.Scope{Resource: "others"}, Name: "a"}
	for _, store := range []*Store{s, apart} {
		_, _, err := store.Update(ctx, Author{}, func(txn *Txn) error {
			txn.Put(key("", "a"), Content{})
			txn.Put(other, Content{})
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "no transaction spans stores") {
			t.Errorf("got %v", err)
		}
	}
	put(t, apart, key("", "a"), "v")
	put(t, s, other, "v")
	if s.View().Get(key("", "a")) == nil || apart.View().Get(other) == nil {
		t.Error("the stores' views do not show each other's objects")
	}
}

// muteLog stores what it is given, and loses the reply.
type muteLog struct{ *remoteLog }

func (l muteLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	_, err := l.remoteLog.Append(ctx, batch)
	return nil, errors.Join(err, storage.ErrUnavailable)
}

func TestOnlyAWriteThatWasSentIsToldThatItMayTakeEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := muteLog{&remoteLog{Log: memory.New()}}
		s, _ := start(t, log, Options{})
		for _, sent := range []bool{true, false} {
			_, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
				txn.Put(key("", "a"), Content{})
				return nil
			})
			if !errors.Is(err, storage.ErrUnavailable) || strings.Contains(err.Error(), "may still take effect") != sent {
				t.Errorf("sent is %v, and the error %v", sent, err)
			}
			log.blackhole.Store(true)
			time.Sleep(heartbeat + 2*patience)
		}
	})
}
