package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-io/keelson/storage"
)

// A past is made up from one Pod that a real server has stored. Four in five changes are reports on the status of
// Pods that stay, one Pod for each hundred changes. The others are of Pods that come, get two reports, and go.
const (
	leastChanges  = 1000
	changesPerPod = 100
	briefShare    = 5
	briefAtOnce   = 100
	pastLength    = 6 * 24 * time.Hour
	fillBatch     = 500
)

// specimen is what a server has stored for the benchmark's namespaces, and for Pod 0 after a report.
type specimen struct {
	surroundings []storage.Change
	pod          storage.Change
	uid          string
}

// version returns Pod i as of its n'th report, with all that differs between real ones: the uid, the address, the
// container's id, the times and the count of restarts.
func (s *specimen) version(namespace string, i, n int, at time.Time) storage.Change {
	own, report := sha256.Sum256(fmt.Append(nil, i)), sha256.Sum256(fmt.Append(nil, i, " ", n))
	c := s.pod
	c.Namespace, c.Name, c.Recorded, c.Valid = namespace, objectName(i), at, time.Time{}
	for _, r := range [][2]string{
		{objectName(0), c.Name},
		{serial(0), serial(i)},
		{`"namespace":"` + mainNamespace + `"`, `"namespace":"` + namespace + `"`},
		{s.uid, fmt.Sprintf("%x-%x-%x-%x-%x", own[:4], own[4:6], own[6:8], own[8:10], own[10:16])},
		{"10.128.0.0", podIP(i)},
		{containerID(0), fmt.Sprintf("containerd://%x", report)},
		{"2026-01-02T03:04:05Z", at.UTC().Format(time.RFC3339)},
		{`"restartCount":0`, fmt.Sprint(`"restartCount":`, n)},
	} {
		c.Body = bytes.ReplaceAll(c.Body, []byte(r[0]), []byte(r[1]))
	}
	if n == 0 {
		c.Verb, c.Subresource = "create", ""
	}
	return c
}

// writer gives each of its changes to add.
type writer func(add func(storage.Change) error) error

// filler writes a past straight to a store.
type filler struct {
	log  storage.Log
	live map[storage.Key]int64
	// batch changes no key twice, since the second's condition would not be known.
	batch   []storage.Txn
	inBatch map[storage.Key]bool
}

func newFiller(log storage.Log) *filler {
	return &filler{log: log, live: map[storage.Key]int64{}, inBatch: map[storage.Key]bool{}}
}

func (f *filler) add(ctx context.Context, c storage.Change) error {
	if f.inBatch[c.Key] || len(f.batch) == fillBatch {
		if err := f.flush(ctx); err != nil {
			return err
		}
	}
	f.inBatch[c.Key] = true
	f.batch = append(f.batch, storage.Txn{Conditions: []storage.Condition{{Key: c.Key, Revision: f.live[c.Key]}}, Changes: []storage.Change{c}})
	return nil
}

func (f *filler) flush(ctx context.Context) error {
	results, err := f.log.Append(ctx, f.batch)
	for i, result := range results {
		if result.Err != nil {
			return result.Err
		}
		c := &f.batch[i].Changes[0]
		if f.live[c.Key] = result.Revisions[0]; c.Deleted {
			delete(f.live, c.Key)
		}
	}
	f.batch = nil
	clear(f.inBatch)
	return err
}

// fill has write add changes, and meanwhile tidies the log as a server would. It calls upkeep now and then.
func (f *filler) fill(ctx context.Context, upkeep func(context.Context) error, write writer) error {
	const tidyChanges, tidiesPerUpkeep = 1024, 12
	due := make(chan struct{}, 8)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		defer close(due)
		added := 0
		err := write(func(c storage.Change) error {
			if added++; added%tidyChanges == 0 {
				select {
				case due <- struct{}{}:
				case <-ctx.Done():
				}
			}
			return f.add(ctx, c)
		})
		return errors.Join(err, f.flush(ctx))
	})
	parts.Go(func() error {
		for round, more := 1, true; more; round++ {
			_, more = <-due
			head, err := f.log.Head(ctx)
			if err == nil {
				err = f.log.Tidy(ctx, head, time.Time{})
			}
			if err == nil && (round%tidiesPerUpkeep == 0 || !more) {
				err = upkeep(ctx)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return parts.Wait()
}

// madePast says what there is to ask about.
type madePast struct {
	began   time.Time
	changes int
	// Pods from 0 stay, and those that follow are brief.
	staying, brief int
	// bytes is the size of the objects that were written.
	bytes int64
}

func newPast(changes int) *madePast {
	return &madePast{began: time.Now().Add(-pastLength - time.Hour), changes: changes, staying: max(changes/changesPerPod, 1)}
}

func (p *madePast) timeOf(change int) time.Time {
	return p.began.Add(pastLength / time.Duration(p.changes) * time.Duration(change))
}

// briefPods is how many of those exist at any time after the start, give or take one.
func (p *madePast) briefPods() int { return min(briefAtOnce, p.staying) }

func (p *madePast) write(s *specimen, add func(storage.Change) error) error {
	for _, c := range s.surroundings {
		c.Recorded, c.Valid = p.began, time.Time{}
		if err := add(c); err != nil {
			return err
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	order, reports := random.Perm(p.staying), make([]int, p.staying)
	type life struct{ pod, changes int }
	lives := make([]life, p.briefPods())
	for n, staid := 0, 0; n < p.changes; n++ {
		var c storage.Change
		if n%briefShare != 0 {
			i := order[staid%p.staying]
			c, reports[i], staid = s.version(mainNamespace, i, reports[i], p.timeOf(n)), reports[i]+1, staid+1
			// Each round has an order of its own, so that neighbours in the store do not change together.
			if staid%p.staying == 0 {
				random.Shuffle(len(order), func(a, b int) { order[a], order[b] = order[b], order[a] })
			}
		} else {
			l := &lives[random.IntN(len(lives))]
			if l.changes == 0 {
				l.pod, p.brief = p.staying+p.brief, p.brief+1
			}
			if c = s.version(loneNamespace, l.pod, l.changes, p.timeOf(n)); l.changes == 3 {
				c.Deleted, c.Verb, c.Subresource, c.Body, c.Index = true, "delete", "", nil, nil
			}
			l.changes = (l.changes + 1) % 4
		}
		p.bytes += int64(len(c.Body))
		if err := add(c); err != nil {
			return err
		}
	}
	return nil
}
