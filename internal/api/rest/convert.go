package rest

import (
	"context"
	"iter"
	"slices"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// A kind with a conversion webhook has its objects converted here, where there is a context and an error can
// still be the answer.

// converts reports whether a request has to ask a converter. The last reader of a definition that is going
// needs only names and finalizers, and must not depend on a converter that has gone before it.
func (r *Request) converts() bool {
	return r.Endpoint.Codec.Remote() && (!r.MetadataOnly || !r.Endpoint.Origin.Terminating)
}

// convertAll replaces stored objects, which may be nil, by what the request's version shows.
func (r *Request) convertAll(ctx context.Context, objects []*state.Object) error {
	if !r.converts() {
		return nil
	}
	r.Ticket.Pause()
	defer r.Ticket.Resume()
	return r.Endpoint.Codec.Convert(ctx, objects)
}

func (r *Request) convert(ctx context.Context, stored *state.Object) (*state.Object, error) {
	if !r.converts() {
		return stored, nil
	}
	objects := []*state.Object{stored}
	err := r.convertAll(ctx, objects)
	return objects[0], err
}

// readBack makes a custom object that a write leaves unstored, as a dry run or for want of a change, what a read
// would show of it: without the fields that the storage version has no place for.
func (w *write) readBack(obj kind.Object) error {
	k := w.request.Endpoint.Kind
	if k.Definition == nil || k.Conversion == nil {
		return nil
	}
	var shown kind.Object
	var err error
	if !w.stored {
		_, shown, err = w.live()
	} else if shown, err = kind.Convert(w.call.Context, obj, k, k.StoredAs()); err == nil {
		codec.Trim(k.StoredAs(), shown)
		k.StoredAs().Default(shown)
		shown, err = kind.Convert(w.call.Context, shown, k.StoredAs(), k)
	}
	if err == nil {
		codec.Trim(k, shown)
		*obj.(*untyped.Object) = *shown.(*untyped.Object)
	}
	return err
}

// convertsFirst reports whether the selector looks at what a converter may change: labels, or the kind's own fields.
func (s *selector) convertsFirst() bool {
	return s.request.converts() && (s.labels != nil || len(s.byIdentity().fields) < len(s.fields))
}

// byIdentity returns the selector without its demands on anything but namespace and name.
func (s *selector) byIdentity() *selector {
	wide := &selector{request: s.request, namespace: s.namespace}
	for _, wanted := range s.fields {
		if wanted.Field == nameField || wanted.Field == namespaceField {
			wide.fields = append(wide.fields, wanted)
		}
	}
	return wide
}

// scanConverted is scan for any kind. It converts objects only if it must, to select them. It stops at an error,
// which it leaves in failure.
func (s *selector) scanConverted(ctx context.Context, c state.Collection, from position, failure *error) iter.Seq[*state.Object] {
	if !s.convertsFirst() {
		return s.scan(c, from)
	}
	return func(yield func(*state.Object) bool) {
		var batch []*state.Object
		flush := func() bool {
			*failure = s.request.convertAll(ctx, batch)
			more := *failure == nil && !slices.ContainsFunc(batch, func(obj *state.Object) bool { return s.matches(obj) && !yield(obj) })
			batch = batch[:0]
			return more
		}
		for obj := range s.byIdentity().scan(c, from) {
			if batch = append(batch, obj); len(batch) == codec.ReviewObjects && !flush() {
				return
			}
		}
		flush()
	}
}

// sendConverted is send for a batch of events that a converter has to see first.
func (w *Watch) sendConverted(ctx context.Context, sink Sink, events []*state.Event) error {
	// Each event has two places: the state that it left, and the one that it made.
	objects := make([]*state.Object, 2*len(events))
	identity, judged := w.selector.byIdentity(), w.selector.convertsFirst()
	for i, e := range events {
		if identity.matches(e.New) {
			objects[2*i+1] = e.New
		}
		if identity.matches(e.Old) && (judged || e.New == nil) {
			objects[2*i] = e.Old
		}
	}
	if err := w.request.convertAll(ctx, objects); err != nil {
		return err
	}
	for i, e := range events {
		before, after := objects[2*i], objects[2*i+1]
		if before == nil && after != nil {
			before = e.Old // Only its name is looked at.
		}
		if err := w.send(sink, &state.Event{Revision: e.Revision, Old: before, New: after}); err != nil {
			return err
		}
	}
	return nil
}
