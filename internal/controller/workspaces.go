package controller

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/recent"
)

const (
	// everywhere is the one stream of the metadata of all objects below the root.
	everywhere = "/clusters/*/keelson/v1/metadata"
	// closed is the type of the event that a workspace's deletion has begun.
	closed EventType = "CLOSED"
	// everywhereGather is gatherTime for that stream. It is short, since the stream also has what users wait for.
	everywhereGather = 5 * time.Millisecond
	// startingWorkers is about how many workers may be busy while the workspaces that were there at the start get theirs.
	startingWorkers = 16
)

// tenants runs the controllers of all workspaces below the root. Each workspace has its own values of them, so none can
// mix two up, or have its workers held up by another's webhook. They are a few empty maps until there is something to
// remember, and have no goroutine until there is work.
//
// As a Controller of the root it learns of the first Workspace, and until then does nothing.
type tenants struct {
	root         Env
	constructors []Constructor
	// logger is for the failures within workspaces.
	logger *slog.Logger
	// wanted starts run, once.
	wanted     func()
	discovered recent.Map[*Discovery, discovered]

	// These belong to the stream.
	byName    map[string]*tenant
	resources map[Resource]*Resource
	synced    bool
}

// tenant is one workspace's controllers.
type tenant struct {
	env         Env
	controllers []Controller
	// resources has those of which the controllers have been told.
	resources map[schema.GroupResource]*Resource
}

func (t *tenants) Watches(r *Resource) bool { return r.Is("keelson.dev", "workspaces") }

func (t *tenants) Observe(e *Event) {
	if e.Name != "" {
		t.wanted()
	}
}

func (t *tenants) run(ctx context.Context) {
	var failed failures
	for ctx.Err() == nil {
		err := t.serve(ctx)
		if t.synced {
			failed = 0
		}
		sleep(ctx, failed.add(ctx, t.root.Logger, "watch the workspaces", err), nil)
	}
}

// serve follows one stream, and forgets all at its end: the next begins with what there is.
func (t *tenants) serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	t.byName, t.resources, t.synced = map[string]*tenant{}, map[Resource]*Resource{}, false
	defer func() {
		stop()
		for _, w := range t.byName {
			w.env.crew.halt()
		}
	}()
	query := url.Values{}
	for _, s := range t.root.crew.selections {
		for _, required := range s.selector.Requirements() {
			query.Add("field", required.Field)
		}
	}
	s := &stream{gather: everywhereGather}
	s.divert = func(e *wireEvent) {
		s.batch++
		t.take(ctx, e)
	}
	if _, err := t.root.send(ctx, request{method: http.MethodGet, path: everywhere + "?" + query.Encode(), accept: plainJSON}, s); err != nil {
		return err
	}
	return errors.Join(s.err, fmt.Errorf("%s has ended", everywhere))
}

func (t *tenants) take(ctx context.Context, e *wireEvent) {
	w := t.byName[e.Workspace]
	switch {
	case e.Workspace == "":
		t.synced = true
		waiting := slices.Collect(maps.Values(t.byName))
		t.root.crew.staff.running.Go(func() { t.begin(ctx, waiting) })
	case e.Type == closed && w != nil:
		w.env.crew.halt()
		delete(t.byName, e.Workspace)
	case e.Type != closed:
		if w == nil {
			w = t.admit(e.Workspace)
		}
		if t.tell(w, e); t.synced {
			w.env.crew.begin(ctx)
		}
	}
}

// begin spreads out the first work of many workspaces. One in which something changes does not wait for its turn.
func (t *tenants) begin(ctx context.Context, waiting []*tenant) {
	for _, w := range waiting {
		for range 10 {
			if t.root.crew.staff.busy.Load() >= startingWorkers {
				sleep(ctx, firstRetry, nil)
			}
		}
		w.env.crew.begin(ctx)
	}
}

func (t *tenants) admit(name string) *tenant {
	client := &Client{server: t.root.server, prefix: "/clusters/" + name}
	w := &tenant{resources: map[schema.GroupResource]*Resource{}, env: Env{
		Client: client, Discovery: &Discovery{client: client, kept: &t.discovered},
		Logger: t.logger.With("workspace", name), Workspace: name, crew: &crew{staff: t.root.crew.staff},
	}}
	for _, construct := range t.constructors {
		w.controllers = append(w.controllers, construct(w.env))
	}
	w.env.crew.foreign.controllers = w.controllers
	t.byName[name] = w
	return w
}

// tell passes an event on as a watch of its resource would, which for the controllers begins now if it is the first.
func (t *tenants) tell(w *tenant, e *wireEvent) {
	name := schema.ParseGroupResource(e.Resource)
	r, known := w.resources[name]
	if e.Kind != "" {
		r = t.intern(Resource{name, e.Version, e.Kind, e.Namespaced, true, true})
		w.resources[name] = r
	}
	if r == nil {
		return // Its definition came and went unseen.
	}
	if definesResources(r) {
		w.env.Discovery.Doubt()
	}
	if !known {
		w.observe(&Event{Type: Reset, Resource: r})
	}
	if !known || e.Type == Synced {
		w.observe(&Event{Type: Synced, Resource: r})
	}
	if e.Type == Synced {
		return
	}
	event := &Event{Type: e.Type, Resource: r, Meta: e.Object.Meta}
	w.observe(event)
	for _, s := range w.env.crew.selections {
		if s.resource.GroupResource != name {
			continue
		}
		selectable := fields.Set{"metadata.namespace": event.Namespace, "metadata.name": event.Name}
		if maps.Copy(selectable, e.Fields); s.selector.Matches(selectable) {
			s.observe(event)
		}
	}
}

// intern returns one pointer for a resource that many workspaces have.
func (t *tenants) intern(r Resource) *Resource {
	const most = 4096
	if len(t.resources) > most {
		clear(t.resources)
	}
	if t.resources[r] == nil {
		t.resources[r] = new(r)
	}
	return t.resources[r]
}

func (w *tenant) observe(e *Event) {
	for _, c := range w.controllers {
		if c.Watches(e.Resource) {
			c.Observe(e)
		}
	}
}
