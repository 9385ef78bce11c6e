package state

import "bytes"

// Encoding is a form of objects as bytes that are appended to an answer. Making them costs a few times what copying
// them does, so they are kept only when they are wanted again so soon that the cache would still have them. A pass over
// more objects than it holds therefore does not fill it over and over.
type Encoding struct {
	kept  *Form[[]byte]
	build func(dst []byte, obj *Object) ([]byte, error)
}

// NewEncoding returns an encoding whose bytes come from build, which must always append the same for one object.
func NewEncoding(cache *Cache, build func(dst []byte, obj *Object) ([]byte, error)) *Encoding {
	return &Encoding{kept: NewForm[[]byte](cache, nil), build: build}
}

// made is what an object remembers of the last encoding that was made of it: the form, the cache's age, and the size.
type made uint64

const (
	sizeBits, ageBits = 24, 8
	// A cache ages by one whenever an eighth of what it holds has been made. keptAge leaves room for its overhead.
	agesPerCache, keptAge = 8, 6
)

func (m made) form() uint64 { return uint64(m) >> (sizeBits + ageBits) }
func (m made) age() uint8   { return uint8(m >> sizeBits) }
func (m made) size() int    { return int(m & (1<<sizeBits - 1)) }

// Kept returns the encoding of an object if the cache has it, or else nil. The bytes are shared.
func (e *Encoding) Kept(obj *Object) []byte {
	data, _ := e.kept.Cached(obj)
	return data
}

// Append appends the encoding of an object.
func (e *Encoding) Append(dst []byte, obj *Object) ([]byte, error) {
	if data, ok := e.kept.Cached(obj); ok {
		return append(dst, data...), nil
	}
	start := len(dst)
	dst, again, err := e.make(dst, obj)
	if again {
		e.keep(obj, dst[start:])
	}
	return dst, err
}

// Size returns how much Append will append, once so many bytes of others have been. The first time it has to make the
// bytes, and uses the room after buffer for that. It returns buffer with the same content.
func (e *Encoding) Size(buffer []byte, obj *Object, others int) (int, []byte, error) {
	if last := made(obj.made.Load()); last.form() == e.kept.id {
		return last.size(), buffer, nil
	}
	if data, ok := e.kept.Cached(obj); ok {
		return len(data), buffer, nil
	}
	longer, _, err := e.make(buffer, obj)
	if err != nil {
		return 0, buffer, err
	}
	data := longer[len(buffer):]
	if uint64(others+len(data)) < keptAge*e.kept.cache.bytesPerAge {
		e.keep(obj, data)
	}
	return len(data), longer[:len(buffer)], nil
}

func (e *Encoding) keep(obj *Object, data []byte) {
	data = bytes.Clone(data)
	e.kept.Keep(obj, data, cap(data))
}

// make builds an encoding, and reports whether that was also done a short while ago.
func (e *Encoding) make(dst []byte, obj *Object) (_ []byte, again bool, err error) {
	start, cache := len(dst), e.kept.cache
	if dst, err = e.build(dst, obj); err != nil {
		return dst, false, err
	}
	size := uint64(len(dst) - start)
	if size >= 1<<sizeBits || e.kept.id >= 1<<(64-sizeBits-ageBits) {
		return dst, false, nil
	}
	age := uint8(cache.made.Add(size+slotOverhead) / cache.bytesPerAge)
	last := made(obj.made.Swap(e.kept.id<<(sizeBits+ageBits) | uint64(age)<<sizeBits | size))
	return dst, last.form() == e.kept.id && age-last.age() <= keptAge, nil
}
