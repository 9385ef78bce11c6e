package state

import (
	"sync"
	"sync/atomic"
)

// Cache bounds the memory of everything that is derived from objects. The values hang on their objects,
// so that finding one takes no lock; the cache only decides which to drop, by second chance.
type Cache struct {
	forms atomic.Uint64
	// made counts the bytes of all encodings, kept or not. It is their clock.
	made        atomic.Uint64
	bytesPerAge uint64

	mu     sync.Mutex
	free   int
	filled []filling // oldest first
}

type filling struct {
	slot *slot
	size int
}

// slot is the place of one form on one object. It points to neither, and so keeps neither alive.
type slot struct {
	form  uint64
	value atomic.Pointer[any]
	used  atomic.Bool
	// next is the object's next slot. It changes under the cache's lock.
	next atomic.Pointer[slot]
}

// slotOverhead is about what a slot, its boxed value and its place in the cache take.
const slotOverhead = 112

// NewCache returns a cache that holds about that many bytes.
func NewCache(bytes int) *Cache {
	return &Cache{free: bytes, bytesPerAge: uint64(max(bytes/agesPerCache, 1))}
}

// Form is another shape of stored objects, such as their protobuf encoding, made once for each version.
type Form[T any] struct {
	id    uint64
	cache *Cache
	build func(*Object) (value T, size int, err error)
}

// NewForm returns a form whose values come from build, which also says how many bytes each takes.
func NewForm[T any](cache *Cache, build func(*Object) (value T, size int, err error)) *Form[T] {
	return &Form[T]{id: cache.forms.Add(1), cache: cache, build: build}
}

// Of returns the form of an object. The value is shared and must not be modified.
func (f *Form[T]) Of(obj *Object) (T, error) {
	if value, ok := f.Cached(obj); ok {
		return value, nil
	}
	value, size, err := f.build(obj)
	if err == nil {
		f.Keep(obj, value, size)
	}
	return value, err
}

// Cached returns the form of an object if it is there.
func (f *Form[T]) Cached(obj *Object) (value T, ok bool) {
	for s := obj.forms.Load(); s != nil; s = s.next.Load() {
		if s.form != f.id {
			continue
		}
		if held := s.value.Load(); held != nil {
			if !s.used.Load() {
				s.used.Store(true)
			}
			return *(*held).(*T), true
		}
	}
	return value, false
}

// Keep offers the cache a value that the caller has made. A form that is only used so needs no build.
func (f *Form[T]) Keep(obj *Object, value T, size int) {
	// In one allocation, a reader finds the value beside the pointer to it.
	held := &struct {
		boxed any
		value T
	}{value: value}
	held.boxed = &held.value
	s := &slot{form: f.id}
	s.value.Store(&held.boxed)

	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	if obj.attach(s) {
		f.cache.add(s, size+slotOverhead)
	}
}

// attach adds a slot, unless its form has a value already. It drops the empty ones, whose forms may be gone for good.
func (o *Object) attach(added *slot) bool {
	link := &o.forms
	for s := link.Load(); s != nil; s = s.next.Load() {
		switch {
		case s.value.Load() == nil:
			link.Store(s.next.Load())
		case s.form == added.form:
			return false
		default:
			link = &s.next
		}
	}
	link.Store(added)
	return true
}

// dropForms frees the values of a version that is unlikely to be read again.
func (o *Object) dropForms() {
	for s := o.forms.Swap(nil); s != nil; s = s.next.Load() {
		s.value.Store(nil)
		s.used.Store(false)
	}
}

func (c *Cache) add(s *slot, size int) {
	c.filled = append(c.filled, filling{s, size})
	c.free -= size
	for chances := len(c.filled); c.free < 0; chances-- {
		oldest := popFront(&c.filled)
		if chances > 0 && oldest.slot.used.Swap(false) {
			c.filled = append(c.filled, oldest)
			continue
		}
		oldest.slot.value.Store(nil)
		c.free += oldest.size
	}
}

// popFront takes the first item of a queue, and leaves no reference to it in the queue's array.
func popFront[T any](queue *[]T) T {
	var zero T
	first := (*queue)[0]
	(*queue)[0] = zero
	*queue = (*queue)[1:]
	return first
}
