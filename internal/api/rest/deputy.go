package rest

import (
	"context"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/state"
)

// QuickSink is a Sink that another goroutine can use without ever waiting, while the watch's own has flushed and waits.
type QuickSink interface {
	// Offer sends an event with the next Push, or declines it and changes nothing.
	Offer(what watch.EventType, item render.Item) (sent bool)
	// Push may be called at any time.
	Push()
}

// deputy sends a watch's event in the plain case: there is one, and nothing has to be asked of anyone. Whatever
// it declines, the watch reads again and deals with in full.
type deputy struct {
	ctx   context.Context
	watch *Watch
	sink  QuickSink
}

// deputy returns nil for a watch that can have none.
func (w *Watch) deputy(ctx context.Context, sink Sink) state.Deputy {
	if quick, ok := sink.(QuickSink); ok && !w.request.converts() {
		return &deputy{ctx: ctx, watch: w, sink: quick}
	}
	return nil
}

func (d *deputy) Take(events []*state.Event) (taken bool) {
	// A fault recurs in the watch's own goroutine, where it is logged and ends only that request.
	defer func() { _ = recover() }()
	w := d.watch
	if d.ctx.Err() != nil || !w.standing.holds() || w.undefined() || w.checkDefinition() != nil {
		return false
	}
	var what watch.EventType
	var only *state.Object
	for _, e := range events {
		if change, obj := w.see(e); obj != nil {
			if only != nil {
				return false
			}
			what, only = change, obj
		}
	}
	return only == nil || d.sink.Offer(what, render.Item{Stored: only})
}

func (d *deputy) Flush() { d.sink.Push() }
