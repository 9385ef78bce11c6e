package controller

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// foreignWatches are the watches of one workspace below the root on the objects that other servers keep. Those are not
// in the store, and so not in the stream of all workspaces.
type foreignWatches struct {
	controllers []Controller
	versions    []schema.GroupVersion
	stop        func()
}

// WatchAggregated has the controllers told of the objects of these versions, in place of those of the last call, until ctx
// ends. Calls must not overlap. The root's watches follow discovery, and need no such word.
func (e Env) WatchAggregated(ctx context.Context, versions []schema.GroupVersion) {
	f := &e.crew.foreign
	if e.Workspace == "" || slices.Equal(f.versions, versions) {
		return
	}
	if f.stop != nil {
		f.stop()
	}
	if f.versions, f.stop = versions, nil; len(versions) == 0 {
		return
	}
	w := &watches{Env: e, controllers: f.controllers, only: func(r *Resource) bool {
		return slices.Contains(versions, schema.GroupVersion{Group: r.Group, Version: r.Version})
	}}
	w.Discovery, w.changed = newDiscovery(e.Client), e.Discovery.Doubt
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	f.stop = func() {
		cancel()
		<-done
	}
	e.crew.staff.running.Go(func() {
		defer close(done)
		w.run(ctx)
	})
}
