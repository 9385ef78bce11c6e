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
	Offer(what watch.EventType, stored *state.Object, last *render.LastEvent) (sent bool)
	// Push may be called at any time.
	Push()
}

// deputy sends a watch's event in the plain case: there is one, and nothing has to be asked of anyone. Whatever
// it declines, the watch reads again and deals with in full.
type deputy struct {
	ctx   context.Context
	watch *Watch
	sink  QuickSink
	// A watch in a workspace ends with that, and one of a custom kind with its definition. Others end with their sink.
	inWorkspace, custom bool
}

// appoint returns nil for a watch that can have no deputy.
func (w *Watch) appoint(ctx context.Context, sink Sink) state.Deputy {
	quick, ok := sink.(QuickSink)
	if !ok || w.request.converts() {
		return nil
	}
	w.deputy = deputy{ctx: ctx, watch: w, sink: quick, inWorkspace: w.request.Workspace != 0, custom: w.request.Endpoint.Origin != nil}
	return &w.deputy
}

func (d *deputy) Take(events []*state.Event, round *state.Round) (taken bool) {
	// A fault recurs in the watch's own goroutine, where it is logged and ends only that request.
	defer func() { _ = recover() }()
	w := d.watch
	if !w.standing.holds(round.Began) || d.inWorkspace && d.ctx.Err() != nil || d.custom && (w.undefined() || w.checkDefinition() != nil) {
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
	if round.Memo == nil {
		round.Memo = new(render.LastEvent)
	}
	return only == nil || d.sink.Offer(what, only, round.Memo.(*render.LastEvent))
}

func (d *deputy) Flush() { d.sink.Push() }
