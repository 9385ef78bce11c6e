package state

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Author says who makes a transaction's changes, and by which kind of request.
type Author struct{ User, Verb, Subresource string }

// Txn collects writes that are stored together or not at all. Each holds only if its key is still as
// View shows it. A later write to a key replaces an earlier one.
type Txn struct {
	View *View
	Now  time.Time
	// Patient lets the flush wait a moment for other writers.
	Patient bool

	author Author
	txn    storage.Txn

	store *Store
	// unlock is set while the writer has its turn at its keys.
	unlock  func()
	yielded bool
	// exempt is a workspace that the transaction may write to although it is not open.
	exempt  int64
	limiter Limiter
	need    Need
}

// Yield lets the other writers of the transaction's keys pass. An attempt calls it before it waits for another
// process, which may well be one of them.
func (t *Txn) Yield() {
	t.yielded = true
	if t.unlock != nil {
		t.unlock()
		t.unlock = nil
	}
}

// Advance makes View the latest, unless one of the given keys has changed. The transaction's conditions stay as they
// are. The attempt must not rest on anything else that it has read.
func (t *Txn) Advance(unchanged ...storage.Key) {
	latest := t.store.View()
	if !slices.ContainsFunc(unchanged, func(key storage.Key) bool { return latest.revisionAt(key) != t.View.revisionAt(key) }) {
		t.View = latest
	}
}

// Require makes the transaction depend on a key that it only reads. For a key in another store, see Fence.
func (t *Txn) Require(key storage.Key) {
	if t.View.holder(key.Resource) != nil {
		return
	}
	if !slices.ContainsFunc(t.txn.Conditions, func(c storage.Condition) bool { return c.Key == key }) {
		t.txn.Conditions = append(t.txn.Conditions, storage.Condition{Key: key, Revision: t.View.revisionAt(key)})
	}
}

// Put stores content under a key.
func (t *Txn) Put(key storage.Key, content Content) {
	body, index := content.pack()
	t.change(storage.Change{Key: key, Body: body, Index: index})
}

// Copy stores under a key what an object has, and shares its bytes.
func (t *Txn) Copy(key storage.Key, obj *Object) {
	index := append(append(binary.AppendUvarint(nil, uint64(len(obj.labels))), obj.labels...), obj.fields...)
	t.change(storage.Change{Key: key, Body: obj.body, Index: index})
}

// Delete removes a key, if View has it.
func (t *Txn) Delete(key storage.Key) {
	switch {
	case t.View.Get(key) == nil:
	case t.View.Inherited(key) != nil:
		t.change(storage.Change{Key: key, Body: []byte{whiteout}})
	default:
		t.change(storage.Change{Key: key, Deleted: true})
	}
}

func (t *Txn) change(c storage.Change) {
	t.Require(c.Key)
	c.Recorded, c.User, c.Verb, c.Subresource = t.Now, t.author.User, t.author.Verb, t.author.Subresource
	t.txn.Changes = slices.DeleteFunc(t.txn.Changes, func(earlier storage.Change) bool { return earlier.Key == c.Key })
	t.txn.Changes = append(t.txn.Changes, c)
}

// Discard drops the writes so far.
func (t *Txn) Discard() { t.txn = storage.Txn{} }

func (t *Txn) checkOneStore() error {
	for i := range t.txn.Changes {
		if resource := t.txn.Changes[i].Resource; t.View.holder(resource) != nil {
			return fmt.Errorf("the request would also change %s, which are in another store, and no transaction spans stores", resource)
		}
	}
	return nil
}

func (t *Txn) holdsIn(view *View) bool {
	return view == t.View || !slices.ContainsFunc(t.txn.Conditions, func(c storage.Condition) bool {
		return view.revisionAt(c.Key) != c.Revision
	})
}

// revisionAt returns the revision that the log has for a key, or 0.
func (v *View) revisionAt(key storage.Key) int64 { return revisionOf(v.stored(key)) }

func revisionOf(obj *Object) int64 {
	if obj == nil {
		return 0
	}
	return obj.Revision
}

// Update runs attempt against the current view and stores what it writes, starting again whenever another
// writer was first. It returns the last change as it was stored: the object, or nil for a deletion, and its
// revision, which is 0 if attempt wrote nothing. An error of attempt is returned as it is. After any other
// error the outcome is unknown.
func (s *Store) Update(ctx context.Context, author Author, attempt func(*Txn) error) (*Object, int64, error) {
	t := new(Txn)
	defer t.Yield()
	for {
		if err := ctx.Err(); err != nil {
			return nil, 0, err
		}
		*t = Txn{View: s.View(), Now: time.Now(), author: author, store: s, unlock: t.unlock}
		if s.apart != nil {
			if err := s.beginApart(ctx, t); err != nil {
				return nil, 0, err
			}
		}
		if err := attempt(t); err != nil || len(t.txn.Changes) == 0 {
			return nil, 0, err
		}
		if err := cmp.Or(t.checkOneStore(), t.requireOpen()); err != nil {
			return nil, 0, err
		}
		// The log's conditions alone keep writes correct. The locks make the writers of a busy key take
		// turns, so that each needs two attempts and none starves.
		// Each has a flush of its own, so one that has had to wait for its turn is not patient.
		patient := t.Patient && t.unlock == nil
		if t.unlock == nil {
			var err error
			if t.unlock, err = s.locks.lock(ctx, t.txn.Changes); err != nil {
				return nil, 0, err
			}
		}
		if !t.holdsIn(s.View()) {
			continue
		}
		reservation, err := t.reserve(ctx)
		if err != nil {
			return nil, 0, err
		}
		// A change is recorded as of when it is made, not as of before a long wait.
		for i := 0; t.yielded && i < len(t.txn.Changes); i++ {
			t.txn.Changes[i].Recorded = time.Now()
		}
		revisions, err := s.submit(ctx, t.txn, reservation, patient)
		if errors.Is(err, storage.ErrConflict) {
			continue
		}
		if err != nil {
			return nil, 0, err
		}
		last := t.txn.Changes[len(revisions)-1]
		last.Revision = revisions[len(revisions)-1]
		obj, err := unpack(&last)
		return obj, last.Revision, err
	}
}
