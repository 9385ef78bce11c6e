package state

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Cache bounds the memory of everything that is derived from objects. The values hang on their objects,
// so that finding one takes no lock; the cache only decides which to drop, by second chance.
type Cache struct {
	forms atomic.Uint64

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
}

// slotOverhead is about what a slot, its boxed value and its place in the cache take.
const slotOverhead = 112

// NewCache returns a cache that holds about that many bytes.
func NewCache(bytes int) *Cache { return &Cache{free: bytes} }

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
	s := obj.slot(f.id)
	held := s.value.Load()
	if held == nil {
		return value, false
	}
	if !s.used.Load() {
		s.used.Store(true)
	}
	return (*held).(T), true
}

// Keep offers the cache a value that the caller has made. A form that is only used so needs no build.
func (f *Form[T]) Keep(obj *Object, value T, size int) {
	if s := obj.slot(f.id); s.value.CompareAndSwap(nil, new(any(value))) {
		f.cache.add(s, size+slotOverhead)
	}
}

// slot finds or adds the place of a form. Adding one drops the empty ones, whose forms may be gone for good.
func (o *Object) slot(form uint64) *slot {
	for {
		var slots []*slot
		held := o.forms.Load()
		if held != nil {
			slots = *held
		}
		for _, s := range slots {
			if s.form == form {
				return s
			}
		}
		added := &slot{form: form}
		kept := slices.DeleteFunc(slices.Clone(slots), func(s *slot) bool { return s.value.Load() == nil })
		if o.forms.CompareAndSwap(held, new(append(kept, added))) {
			return added
		}
	}
}

// dropForms frees the values of a version that is unlikely to be read again.
func (o *Object) dropForms() {
	if held := o.forms.Swap(nil); held != nil {
		for _, s := range *held {
			s.value.Store(nil)
			s.used.Store(false)
		}
	}
}

func (c *Cache) add(s *slot, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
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
