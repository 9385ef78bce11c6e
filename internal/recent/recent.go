// Package recent keeps what is derived for a workspace only while that workspace is in use.
package recent

import (
	"sync"
	"sync/atomic"
	"time"
)

// period is how often entries are looked at. One goes after a whole period in which no one has asked for it.
const period = 30 * time.Second

// Map has a T for each key that was asked for lately. An empty Map has no timer, and none has a goroutine. The zero
// value is ready, and safe for concurrent use.
type Map[K comparable, T any] struct {
	entries sync.Map // K to *entry[T]
	due     atomic.Bool
}

type entry[T any] struct {
	value T
	idle  atomic.Bool
}

// Of returns the T of a key, which is a zero T at first and after an idle spell. Callers share it.
func (m *Map[K, T]) Of(key K) *T {
	found, ok := m.entries.Load(key)
	if !ok {
		found, _ = m.entries.LoadOrStore(key, new(entry[T]))
		m.schedule()
	}
	e := found.(*entry[T])
	if e.idle.Load() {
		e.idle.Store(false)
	}
	return &e.value
}

func (m *Map[K, T]) schedule() {
	if m.due.CompareAndSwap(false, true) {
		time.AfterFunc(period, m.sweep)
	}
}

func (m *Map[K, T]) sweep() {
	m.due.Store(false)
	for key, e := range m.entries.Range {
		if e.(*entry[T]).idle.Swap(true) {
			m.entries.Delete(key)
		} else {
			m.schedule()
		}
	}
}

// ByWorkspace is a Map by the ids of workspaces. It keeps the root's T for good, and finds it at no cost.
type ByWorkspace[T any] struct {
	root   T
	others Map[int64, T]
}

// Of returns the T of a workspace.
func (b *ByWorkspace[T]) Of(workspace int64) *T {
	if workspace == 0 {
		return &b.root
	}
	return b.others.Of(workspace)
}
