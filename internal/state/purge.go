package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// A purge begins with an order, which is a record in the store of its key, and ends by deleting that. So every server
// that follows the store learns of it, and one that is cut short is finished by whichever server next finds the order.
// Orders are among the placements, since that is the resource which every store may hold.
const (
	orderNamespace = "purge"
	orderFormat    = 1

	// purgeGrace lets other servers follow the log up to an order. One that has not must load its objects anew.
	purgeGrace = 500 * time.Millisecond
	// scrubRest times as long as a scrub has held up the store must pass before the next.
	scrubRest = 4
)

// errErased ends a watch or a list that needs a version which has been purged.
var errErased = fmt.Errorf("%w: a version has been purged", storage.ErrCompacted)

// order is the content of such a record.
type order struct {
	Format int         `json:"format"`
	Key    storage.Key `json:"key"`
}

// purger is what a Store needs for purges.
type purger struct {
	// seen counts the beginnings and ends of purges. Only the main store's is used.
	seen atomic.Int64
	// turn is held to carry out orders, and guards the rest.
	turn     chan struct{}
	restEnds time.Time
	// unscrubbed says why the store's files still have what was last purged.
	unscrubbed error
}

func orderIn(obj *Object) (o order, _ error) {
	if err := json.Unmarshal(obj.JSON(), &o); err != nil {
		return o, errors.New("the record of a purge is damaged; restore the store from a backup")
	}
	if o.Format > orderFormat {
		return o, fmt.Errorf("the record of a purge has format %d, and this program reads up to %d; use a newer keelson", o.Format, orderFormat)
	}
	return o, nil
}

// Purge erases every version of a key but the live one: from the log, from the store's files, and from the feed of
// every server. Once it has begun it is finished even if it fails, unless the error matches errors.ErrUnsupported:
// then only the files are left, and the error says how to clean them.
func (s *Store) Purge(ctx context.Context, key storage.Key) error {
	s = s.For(key.Resource)
	data, _ := json.Marshal(order{Format: orderFormat, Key: key}) // Numbers and strings always encode.
	record := storage.Key{Scope: storage.Scope{Resource: placements}, Namespace: orderNamespace, Name: rand.Text()}
	if _, _, err := s.Update(ctx, Author{Verb: "purge"}, func(t *Txn) error {
		t.Put(record, Content{APIVersion: placementVersion, JSON: data})
		return nil
	}); err != nil {
		return err
	}
	select {
	case s.purger.turn <- struct{}{}:
		defer func() { <-s.purger.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.carryOutPurges(ctx); err != nil {
		return fmt.Errorf("the purge has begun, and the server will go on trying to finish it: %w", err)
	}
	return s.purger.unscrubbed
}

// Purges returns a number that changes, on every server, when a purge begins and when it ends. What has been read of
// the past must not be kept beyond that.
func (s *Store) Purges() int64 { return s.For("").purger.seen.Load() }

// resumePurges finishes those that were cut short.
func (s *Store) resumePurges(ctx context.Context) error {
	select {
	case s.purger.turn <- struct{}{}:
		defer func() { <-s.purger.turn }()
		return s.carryOutPurges(ctx)
	default:
		return nil
	}
}

// carryOutPurges deals with all orders that there are, so that many purges share one scrub. The caller has the turn.
func (s *Store) carryOutPurges(ctx context.Context) error {
	if len(s.orders()) == 0 {
		return nil
	}
	pause(ctx, time.Until(s.purger.restEnds))
	orders := s.orders()
	if s.Shared() {
		pause(ctx, purgeGrace)
	}
	for _, obj := range orders {
		o, err := orderIn(obj)
		if err == nil {
			err = s.log.Purge(ctx, o.Key, obj.Revision)
		}
		if err != nil {
			return err
		}
	}
	began := time.Now()
	err := s.log.Scrub(ctx)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if s.purger.restEnds, s.purger.unscrubbed = time.Now().Add(scrubRest*time.Since(began)), err; err != nil {
		s.logger.Warn("a purge could not clean the store's files", "error", err)
	}
	_, _, err = s.Update(ctx, Author{Verb: "purge"}, func(t *Txn) error {
		for _, obj := range orders {
			t.Delete(storage.Key{Scope: storage.Scope{Resource: placements}, Namespace: obj.Namespace, Name: obj.Name})
		}
		return nil
	})
	return err
}

// orders returns the oldest that one transaction can delete.
func (s *Store) orders() (orders []*Object) {
	const most = 900
	for obj := range s.feed.view.Load().Collection(storage.Scope{Resource: placements}).From(orderNamespace, "") {
		if obj.Namespace != orderNamespace {
			break
		}
		orders = append(orders, obj)
	}
	slices.SortFunc(orders, func(a, b *Object) int { return int(a.Revision - b.Revision) })
	return orders[:min(len(orders), most)]
}

// heedPurges is the follower's part. It has just published the events.
func (s *Store) heedPurges(events []*Event) error {
	for _, e := range events {
		if e.scope.Resource != placements {
			continue
		}
		if e.New != nil && e.New.Namespace == orderNamespace {
			o, err := orderIn(e.New)
			if err != nil {
				return err
			}
			s.feed.forget(o.Key, e.Revision)
		} else if e.Old == nil || e.Old.Namespace != orderNamespace {
			continue
		}
		s.For("").purger.seen.Add(1)
	}
	return nil
}

// forget cuts a key's ring after the last event of that key up to a revision. A watcher that has not come so far turns
// to the log.
func (f *feed) forget(key storage.Key, through int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r, cut := f.peek(key.Scope), 0
	r.emptyInboxes()
	for i, e := range r.events {
		if e.Revision <= through && e.Old != nil && e.Old.Name == key.Name && e.Old.Namespace == key.Namespace {
			cut = i + 1
		}
	}
	f.order = slices.DeleteFunc(f.order, func(of *ring) bool {
		if of != r || cut == 0 {
			return false
		}
		cut--
		f.dropFirst(r)
		return true
	})
}
