package state

import "github.com/keelson-io/keelson/storage"

// Impact is the work that changes cause once they are made.
type Impact struct {
	// Stored is the bytes of the objects that they leave or remove.
	Stored int64
	// Events is how many watchers get one, and Sent the bytes of all those.
	Events, Sent int64
}

// Impact returns that of the transaction's writes so far.
func (t *Txn) Impact() (sum Impact) {
	for i := range t.txn.Changes {
		c := &t.txn.Changes[i]
		var obj *Object
		if c.Deleted || IsWhiteout(c) {
			obj = t.View.Get(c.Key)
		} else {
			_, fields, _ := cutSized(c.Index)
			obj = &Object{Namespace: c.Namespace, Name: c.Name, body: c.Body, fields: Pairs(fields)}
		}
		if obj != nil {
			one := t.store.Impact(c.Scope, obj)
			sum = Impact{sum.Stored + one.Stored, sum.Events + one.Events, sum.Sent + one.Sent}
		}
	}
	return sum
}

// Impact returns that of a change to an object.
func (s *Store) Impact(scope storage.Scope, obj *Object) Impact {
	size, watchers := int64(obj.Size()), int64(s.For(scope.Resource).feed.audience(scope, obj))
	return Impact{Stored: size, Events: watchers, Sent: watchers * size}
}

// audience returns how many watchers a change to an object wakes.
func (f *feed) audience(scope storage.Scope, obj *Object) (watchers int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.rings[scope]; r != nil {
		for field, buckets := range r.watchers {
			watchers += len(buckets[obj.Field(field)])
		}
	}
	return watchers
}
