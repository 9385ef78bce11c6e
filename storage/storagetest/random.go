package storagetest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/storage"
)

func randomOperations(s *subject) {
	for seed := range 1 + s.driver.MoreSeeds {
		s.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &walk{subject: newSubject(t, s.driver), Rand: rand.New(rand.NewPCG(seed, 0)), now: epoch()}
			for range 300 {
				w.step()
			}
			w.checkAll()
		})
	}
}

// walk makes up operations on few keys, so that they often meet.
type walk struct {
	*subject
	*rand.Rand
	now time.Time
}

func (w *walk) step() {
	switch n := w.IntN(100); {
	case n < 40:
		batch := make([]storage.Txn, 1+w.IntN(1+w.IntN(40)))
		for i := range batch {
			batch[i] = w.txn()
		}
		w.append(batch...)
	case n < 45:
		w.checkFollow(w.revision())
	case n < 62:
		w.checkVersions(w.query())
	case n < 78:
		w.checkAt(w.selection(), w.revision())
	case n < 81:
		w.checkWhen(storage.Moment{Revision: w.revision()})
		w.checkWhen(storage.Moment{Recorded: w.time()})
	case n < 83:
		w.checkSnapshot()
	case n < 86:
		w.checkShelves(storage.ShelfQuery{Workspace: w.Int64N(3) - 1, Trimmable: w.IntN(2) == 0})
	case n < 93:
		w.tidy(w.revision(), w.now.Add(-time.Duration(w.Int64N(int64(10*time.Minute)))))
	case n < 95:
		w.purge(w.key(), w.revision())
	case n < 98:
		w.compactSome()
	default:
		w.restart()
	}
}

func (w *walk) scope() storage.Scope {
	return storage.Scope{Workspace: w.Int64N(2), Resource: []string{"pods", "deployments.apps"}[w.IntN(2)]}
}

// key has some namespaces with so few keys that they are often empty, and favours some names, so that those get long lives.
func (w *walk) key() storage.Key {
	if w.IntN(12) == 0 {
		return storage.Key{Scope: w.scope(), Namespace: fmt.Sprint("brief-", w.IntN(3)), Name: "0"}
	}
	return storage.Key{Scope: w.scope(), Namespace: []string{"", "default"}[w.IntN(2)], Name: fmt.Sprint(w.IntN(1 + w.IntN(8)))}
}

func (w *walk) selection() storage.Key {
	key := w.key()
	if w.IntN(2) == 0 {
		key.Name = ""
	}
	return key
}

func (w *walk) query() storage.Query {
	key := w.selection()
	q := storage.Query{Scope: key.Scope, Namespace: key.Namespace, Name: key.Name, After: w.revision(), Limit: 1 + w.IntN(20)}
	if q.Through = w.revision() + w.Int64N(400); w.IntN(4) == 0 {
		q.BackdatedTo = w.time()
	}
	return q
}

// time is often exactly that of a change.
func (w *walk) time() time.Time {
	exact := w.model.when(storage.Moment{Revision: w.revision()}).Recorded
	if exact.IsZero() {
		return epoch()
	}
	return exact.Add(time.Duration(w.IntN(3)-1) * time.Duration(w.Int64N(1<<w.IntN(36))))
}

// revision favours recent ones, since old ones are soon compacted.
func (w *walk) revision() int64 {
	return w.model.head - w.Int64N(1+w.Int64N(1+w.model.head-w.model.base))/(1+w.Int64N(8))
}

func (w *walk) txn() (txn storage.Txn) {
	seen := map[storage.Key]bool{}
	for range 1 + w.IntN(1+w.IntN(4)) {
		key := w.key()
		if seen[key] {
			continue
		}
		seen[key] = true
		part := w.change(key)
		if w.IntN(20) == 0 && !part.Changes[0].Deleted {
			part.Conditions[0].Revision = w.Int64N(2) * w.revision()
		}
		if len(txn.Changes) > 0 && w.IntN(3) == 0 {
			part.Changes = nil // a key that is only read
		}
		txn = join(txn, part)
	}
	return txn
}

func (w *walk) change(key storage.Key) storage.Txn {
	// The clock mostly advances, but at times steps back.
	w.now = w.now.Add(time.Duration(w.Int64N(int64(time.Second))) - 200*time.Millisecond)
	if _, live := w.model.live[key]; live && (w.IntN(12) == 0 || strings.HasPrefix(key.Namespace, "brief")) {
		return at(w.now, w.remove(key))
	}
	txn := at(w.now, w.put(key, w.body(string(w.model.live[key].Body))))
	if c := &txn.Changes[0]; w.IntN(4) == 0 {
		c.Valid, c.Subresource = w.now.Add(time.Second/8-time.Duration(w.Int64N(1<<(24+w.IntN(18))))), "status"
	}
	return txn
}

// body is mostly the one before with a few edits.
func (w *walk) body(before string) string {
	if before == "" || w.IntN(6) == 0 {
		return strings.Repeat(fmt.Sprint(w.Uint64()), w.IntN(1<<w.IntN(11)))
	}
	for range w.IntN(4) {
		from := w.IntN(len(before))
		before = before[:from] + fmt.Sprint(w.Uint32()) + before[min(from+w.IntN(20), len(before)):]
	}
	return before
}

func (w *walk) compactSome() {
	retention := map[storage.Shelf]storage.Retention{}
	for range 12 {
		retention[w.key().Shelf()] = storage.Retention{
			Since: w.now.Add(-time.Duration(w.Int64N(1 << (32 + w.IntN(8))))),
			Bytes: w.Int64N(1 << (8 + w.IntN(16))), Forget: w.IntN(2) == 0,
		}
	}
	w.compact(retention)
	w.checkAll()
}
