//go:build scenario

package faults

import (
	"context"
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/e2e/faults/history"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
)

func TestTheHarnessCatchesBrokenDrivers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		defect, store string
		replicas      int
		breaks        history.Guarantee
	}{
		{"stale-head", "postgres", 2, history.Linearizable},
		{"repeated-append", "sqlite", 1, history.Linearizable},
		{"skipped-change", "postgres", 2, history.Complete},
		{"hidden-horizon", "sqlite", 1, history.Resumable},
	} {
		t.Run(c.defect, func(t *testing.T) {
			t.Parallel()
			self, err := os.Executable()
			testenv.Must(t, err)
			l := startLoad(startCluster(t, startStore(t, c.store, 0), self, slices.Repeat([][]string{{"--defect", c.defect}}, c.replicas)...))
			l.awaitWrites(l.allBut(-1)...)
			early := l.latest.Load()
			for range 8 {
				l.awaitWrites(l.allBut(-1)...)
			}
			l.awaitWatchers()
			if c.defect == "hidden-horizon" {
				l.whileKilled(0, func() { l.dropPast(0) })
				l.awaitWrites(0)
				l.watch(0, early)
			}
			if found := l.finish(); found[c.breaks] == "" {
				t.Errorf("the harness did not find that the history is not %s, only not %v", c.breaks, slices.Sorted(maps.Keys(found)))
			}
		})
	}
}

// serveBroken is this test's own program as a stand-in for "keelson serve", on a driver with a defect.
func serveBroken(args []string) (err error) {
	var config keelson.Config
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	flags.StringVar(&config.DataDir, "data-dir", "", "")
	flags.StringVar(&config.Listen, "listen", "", "")
	url, defect := flags.String("storage", "", ""), flags.String("defect", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	log, err := openLog(context.Background(), *url, config.DataDir)
	if err != nil {
		return err
	}
	config.Storage = map[string]storage.Log{
		"stale-head": &staleHead{Log: log}, "repeated-append": &repeatedAppend{Log: log},
		"skipped-change": &skippedChange{Log: log}, "hidden-horizon": hiddenHorizon{log},
	}[*defect]
	server, err := keelson.Start(context.Background(), config)
	if err != nil {
		return err
	}
	return server.Wait()
}

// staleHead takes what its follower has for the head, as a driver would that reads from a standby.
type staleHead struct {
	storage.Log
	followed atomic.Int64
	// loaded is set once the clients have begun, so that the server gets as far as that.
	loaded bool
}

func (l *staleHead) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	changes, err := l.Log.Follow(ctx, after)
	l.loaded = l.loaded || slices.ContainsFunc(changes, func(c storage.Change) bool { return strings.HasPrefix(c.Name, "k0-") })
	if err == nil && l.loaded {
		time.Sleep(20 * time.Millisecond)
		l.followed.Store(changes[len(changes)-1].Revision)
	}
	return changes, err
}

func (l *staleHead) Head(ctx context.Context) (int64, error) {
	if followed := l.followed.Load(); followed != 0 {
		return followed, nil
	}
	return l.Log.Head(ctx)
}

// repeatedAppend now and then sends a batch again, as a driver would that retries when a reply is lost.
type repeatedAppend struct {
	storage.Log
	appends int
}

func (l *repeatedAppend) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	if l.appends++; l.appends%5 == 0 {
		_, _ = l.Log.Append(ctx, batch)
	}
	return l.Log.Append(ctx, batch)
}

// skippedChange passes over a change of an object that has changed again since, as a driver would that reads
// only the latest versions. The view stays right.
type skippedChange struct{ storage.Log }

func (l *skippedChange) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	time.Sleep(30 * time.Millisecond)
	changes, err := l.Log.Follow(ctx, after)
	var latest []storage.Change
	for i, c := range changes {
		if !slices.ContainsFunc(changes[i+1:], func(later storage.Change) bool { return later.Key == c.Key }) {
			latest = append(latest, c)
		}
	}
	return latest, err
}

// hiddenHorizon shows a compacted past as an empty one.
type hiddenHorizon struct{ storage.Log }

func (l hiddenHorizon) Versions(ctx context.Context, query storage.Query) ([]storage.Version, error) {
	versions, err := l.Log.Versions(ctx, query)
	if errors.Is(err, storage.ErrCompacted) {
		return nil, nil
	}
	return versions, err
}
