package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// discoveryPeriod is how often discovery is checked when nothing hints at a change.
	discoveryPeriod = time.Minute
	// stalePeriod takes its place while some version's resources are unknown.
	stalePeriod = 2 * time.Second
	// discoveryGap is the least time between checks that hints ask for.
	discoveryGap = 100 * time.Millisecond
)

// watches keeps one watch on each resource that a controller wants, as resources come and go.
type watches struct {
	Env
	controllers []Controller
	// only, if set, narrows the resources, and changed hears when those may have changed.
	only    func(*Resource) bool
	changed func()

	running sync.WaitGroup
	mu      sync.Mutex
	watched map[schema.GroupResource]bool
}

func (w *watches) run(ctx context.Context) {
	w.watched = map[schema.GroupResource]bool{}
	defer w.running.Wait()
	w.running.Go(func() { w.discover(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.Discovery.changed:
			if w.changed != nil {
				w.changed()
			}
			w.startMissing(ctx)
		}
	}
}

func (w *watches) discover(ctx context.Context) {
	var failed failures
	for ctx.Err() == nil {
		if _, err := w.Discovery.Refresh(ctx); err != nil {
			sleep(ctx, failed.add(ctx, w.Logger, "read discovery", err), nil)
			continue
		}
		failed = 0
		sleep(ctx, discoveryGap, nil)
		if w.Discovery.last().Stale != nil {
			// A server that was slow to describe itself does so with no change to its APIService.
			sleep(ctx, stalePeriod, w.Discovery.doubted)
			continue
		}
		sleep(ctx, discoveryPeriod, w.Discovery.doubted)
	}
}

func (w *watches) startMissing(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.Discovery.last().Resources {
		if w.watched[r.GroupResource] || !r.Watchable || w.only != nil && !w.only(r) {
			continue
		}
		audience := slices.DeleteFunc(slices.Clone(w.controllers), func(c Controller) bool { return !c.Watches(r) })
		if len(audience) > 0 || definesResources(r) {
			w.watched[r.GroupResource] = true
			w.running.Go(func() { w.follow(ctx, r.GroupResource, audience) })
		}
	}
}

// definesResources holds for the resources whose changes are changes of discovery.
func definesResources(r *Resource) bool {
	return r.IsDefinitions() || r.Is("apiregistration.k8s.io", "apiservices")
}

// follow watches a resource for as long as it is served. It is the server that ends the last watch, so the
// deletion of the last objects is not missed.
func (w *watches) follow(ctx context.Context, name schema.GroupResource, audience []Controller) {
	s := &stream{observe: func(e *Event) {
		for _, c := range audience {
			c.Observe(e)
		}
		if definesResources(e.Resource) {
			w.Discovery.Doubt()
		}
	}}
	var failed failures
	for ctx.Err() == nil && w.aim(s, name) {
		if err := s.watch(ctx, w.Client); err != nil {
			w.Discovery.Doubt()
			sleep(ctx, failed.add(ctx, w.Logger, "watch "+name.String(), err), nil)
		} else {
			failed = 0
			sleep(ctx, firstRetry, nil)
		}
	}
}

// aim points a stream at a resource as it is served now, or ends it and returns false.
func (w *watches) aim(s *stream, name schema.GroupResource) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.Discovery.last().Resource(name)
	if r == nil || !r.Watchable {
		if s.resource != nil {
			s.tell(Reset, Meta{})
		}
		delete(w.watched, name)
		return false
	}
	if s.resource == nil || *s.resource != *r {
		s.resource, s.path, s.version = r, r.Path("", ""), ""
		// A user who has made one of these is waiting to use it.
		if !r.Is("", "namespaces") && !r.IsDefinitions() {
			s.gather = gatherTime
		}
	}
	return true
}
