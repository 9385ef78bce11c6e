package state

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/keelson-io/keelson/storage"
)

// keyLocks has a fair lock for every key that is being written.
type keyLocks struct {
	mu   sync.Mutex
	held map[storage.Key]*keyLock
}

type keyLock struct {
	turn  chan struct{} // full while someone holds the lock
	users int           // holder and waiters
}

// lock takes the keys of all changes, in one global order so that two writers cannot wait for each other.
func (l *keyLocks) lock(ctx context.Context, changes []storage.Change) (unlock func(), err error) {
	keys := make([]storage.Key, len(changes))
	for i := range changes {
		keys[i] = changes[i].Key
	}
	slices.SortFunc(keys, func(a, b storage.Key) int {
		return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Resource, b.Resource),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for i, key := range keys {
		select {
		case l.join(key).turn <- struct{}{}:
		case <-ctx.Done():
			l.leave(keys[i:i+1], false)
			l.leave(keys[:i], true)
			return nil, ctx.Err()
		}
	}
	return func() { l.leave(keys, true) }, nil
}

func (l *keyLocks) join(key storage.Key) *keyLock {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock := l.held[key]
	if lock == nil {
		lock = &keyLock{turn: make(chan struct{}, 1)}
		l.held[key] = lock
	}
	lock.users++
	return lock
}

func (l *keyLocks) leave(keys []storage.Key, holding bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		lock := l.held[key]
		if holding {
			<-lock.turn
		}
		if lock.users--; lock.users == 0 {
			delete(l.held, key)
		}
	}
}
