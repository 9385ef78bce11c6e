package state

import (
	"cmp"
	"context"

	"github.com/keelson-io/keelson/storage"
)

// Content returns the object as it was given to Put, for another process that keeps a view of it.
func (o *Object) Content() Content {
	return Content{APIVersion: o.APIVersion(), JSON: o.JSON(), Labels: o.labels.unpack(), Fields: o.fields.unpack()}
}

// ContentOf returns what a change stores, or nil for a deletion.
func ContentOf(c *storage.Change) (*Content, error) {
	obj, err := unpack(c)
	if obj == nil {
		return nil, err
	}
	return new(obj.Content()), nil
}

func (p *Pairs) unpack() map[string]string {
	pairs := map[string]string{}
	for rest := string(*p); rest != ""; {
		var key string
		key, rest, _ = cutSized(rest)
		pairs[key], rest, _ = cutSized(rest)
	}
	return pairs
}

// WatchPurges is Watch for the events of which Purged tells, for another process that keeps recent changes.
func (s *Store) WatchPurges(after int64) *Watcher {
	return s.Watch(storage.Scope{Resource: placements}, Interest{}, after)
}

// Purged returns the key whose purge an event of WatchPurges begins or ends, if it does.
func Purged(e *Event) (key storage.Key, purged bool) {
	record := cmp.Or(e.New, e.Old)
	if record.Namespace != orderNamespace {
		return key, false
	}
	o, err := orderIn(record)
	return o.Key, err == nil
}

// ReadPast lends the log's past, for the questions of another process's Store. read must not change it.
func (s *Store) ReadPast(ctx context.Context, read func(context.Context, storage.History) error) error {
	return s.bound(ctx, callLimit, func(ctx context.Context) error { return read(ctx, s.log) })
}
