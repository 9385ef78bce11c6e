// Package expiry deletes each Event an hour after it was last written.
package expiry

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/internal/controller"
)

const (
	life = time.Hour
	// period is how often the known Events are looked through. That takes no request.
	period = time.Minute
)

type reaper struct {
	controller.Env
	clock  clock.WithDelayedExecution
	due    *controller.Queue[types.NamespacedName]
	rounds *controller.Queue[struct{}]

	mu       sync.Mutex
	events   map[types.NamespacedName]entry
	reminded bool
}

// entry says when an Event was last written.
type entry struct {
	written time.Time
	// version is that write. It is empty for an Event that is older than the watch, of which only the
	// time of creation is known so far.
	version string
}

// New returns the controller that expires Events.
func New(env controller.Env, clock clock.WithDelayedExecution) controller.Controller {
	r := &reaper{Env: env, clock: clock, events: map[types.NamespacedName]entry{}}
	r.due = controller.NewQueue(env, controller.Work[types.NamespacedName]{
		Task: "expire an Event", Do: r.expire, Workers: 8,
	})
	r.rounds = controller.NewQueue(env, controller.Work[struct{}]{Task: "look through the Events", Do: r.round, Workers: 1})
	return r
}

func (r *reaper) Watches(resource *controller.Resource) bool { return resource.Is("", "events") }

func (r *reaper) Observe(e *controller.Event) {
	name := types.NamespacedName{Namespace: e.Namespace, Name: e.Name}
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.remind()
	switch {
	case e.Type == controller.Synced:
		r.findDue()
	case e.Type == controller.Reset:
		clear(r.events)
	case e.Type == controller.Deleted, e.Deletion != nil:
		delete(r.events, name)
	case e.Type == controller.Existing, e.Type == controller.Added && r.Workspace != "":
		r.events[name] = entry{written: e.Created}
	default:
		r.events[name] = entry{r.clock.Now(), e.ResourceVersion}
	}
}

// remind has the Events looked through in a while, and again for as long as there are any.
func (r *reaper) remind() {
	if r.reminded || len(r.events) == 0 {
		return
	}
	r.reminded = true
	r.clock.AfterFunc(period, func() { r.rounds.Add(struct{}{}) })
}

func (r *reaper) round(context.Context, struct{}) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reminded = false
	r.remind()
	r.findDue()
	return nil
}

func (r *reaper) findDue() {
	limit := r.clock.Now().Add(-life)
	for name, e := range r.events {
		if !e.written.After(limit) {
			r.due.Add(name)
		}
	}
}

func (r *reaper) expire(ctx context.Context, name types.NamespacedName) error {
	path := controller.Core("events").Path(name.Namespace, name.Name)
	var live metav1.PartialObjectMetadata
	if err := r.Get(ctx, path, &live); err != nil || !r.expired(name, &live) {
		return controller.IgnoreNotFound(err)
	}
	seen := &controller.Meta{UID: live.UID, ResourceVersion: live.ResourceVersion}
	return controller.IgnoreNotFound(r.Delete(ctx, path, seen, metav1.DeletePropagationBackground))
}

// expired reports whether the live version of an Event is an hour old. For a write that no watch saw it
// goes by managedFields, which has the server's times, and not by the Event's own, which are its sender's.
func (r *reaper) expired(name types.NamespacedName, live *metav1.PartialObjectMetadata) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, known := r.events[name]
	now := r.clock.Now()
	if known && e.version == "" {
		e = entry{live.CreationTimestamp.Time, live.ResourceVersion}
		for _, managed := range live.ManagedFields {
			if at := managed.Time; at != nil && at.After(e.written) && !at.After(now) {
				e.written = at.Time
			}
		}
		r.events[name] = e
	}
	return e.version == live.ResourceVersion && now.Sub(e.written) >= life
}
