package storagetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/storage"
)

func randomOperations(s *subject) {
	for seed := range uint64(3) {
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
	case n < 60:
		batch := make([]storage.Txn, 1+w.IntN(1+w.IntN(40)))
		for i := range batch {
			batch[i] = w.txn()
		}
		w.append(batch...)
	case n < 72:
		w.checkFollow(w.revision())
	case n < 88:
		w.checkVersions(storage.Query{Scope: w.scope(), After: w.revision(), Through: w.revision() + 50, Limit: 1 + w.IntN(20)})
	case n < 92:
		w.checkSnapshot()
	case n < 98:
		w.compactSome()
	default:
		w.restart()
	}
}

func (w *walk) scope() storage.Scope {
	return storage.Scope{Workspace: w.Int64N(2), Resource: []string{"pods", "deployments.apps"}[w.IntN(2)]}
}

func (w *walk) key() storage.Key {
	return storage.Key{Scope: w.scope(), Namespace: []string{"", "default"}[w.IntN(2)], Name: fmt.Sprint(w.IntN(8))}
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
	if _, live := w.model.live[key]; live && w.IntN(4) == 0 {
		return at(w.now, w.remove(key))
	}
	txn := at(w.now, w.put(key, strings.Repeat(fmt.Sprint(w.IntN(1000)), w.IntN(1<<w.IntN(14)))))
	if w.IntN(4) == 0 {
		txn.Changes[0].Valid = w.now.Add(-time.Duration(w.Int64N(int64(time.Hour))))
	}
	return txn
}

func (w *walk) compactSome() {
	retentions := map[storage.Scope]storage.Retention{}
	for range 3 {
		retentions[w.scope()] = storage.Retention{
			Since: w.now.Add(-time.Duration(w.Int64N(int64(5 * time.Minute)))),
			Bytes: w.Int64N(1 << w.IntN(22)),
		}
	}
	w.compact(func(scope storage.Scope) storage.Retention {
		if retention, ok := retentions[scope]; ok {
			return retention
		}
		return storage.Retention{Bytes: math.MaxInt64}
	})
	w.checkAll()
}
