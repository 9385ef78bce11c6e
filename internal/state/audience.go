package state

import "github.com/keelson-io/keelson/storage"

// Audience returns how many watchers a change to an object wakes.
func (s *Store) Audience(scope storage.Scope, obj *Object) (watchers int) {
	f := s.For(scope.Resource).feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.rings[scope]; r != nil {
		for field, buckets := range r.watchers {
			watchers += len(buckets[obj.Field(field)])
		}
	}
	return watchers
}

// Size returns the bytes of the object's content, uncompressed.
func (o *Object) Size() int { return unpackedSize(o.body) }
