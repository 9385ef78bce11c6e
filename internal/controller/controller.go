// Package controller is what the built-in controllers share: a client, discovery, one metadata watch for
// each resource, a work queue, and the election of one replica. Each controller is a package below it.
//
// Controllers use only the public HTTP API. They keep no objects. An event merely tells a controller where
// to look; it then reads what is live, and writes on the condition that this has not changed. So a watch
// that lags can delay a controller but not mislead it, and a second copy of it does no harm.
package controller

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/keelson-io/keelson/internal/tenantlog"
)

// Controller keeps one thing about a cluster true. Each workspace has a value of its own, which is to be small, and to do
// its work in a Queue, so that it has no goroutine while there is none.
type Controller interface {
	// Watches reports whether the controller wants the events of a resource.
	Watches(*Resource) bool
	// Observe takes one event, which it must not keep. It is on the path of every write, so it must be
	// quick and send no request. Events of different resources come concurrently, in no common order.
	Observe(*Event)
}

// Env is what a controller works with.
type Env struct {
	*Client
	Discovery *Discovery
	Logger    *slog.Logger
	// Workspace is the name of the one that the Client's paths lead to, and empty for the root.
	Workspace string

	crew *crew
}

// Constructor makes a controller that knows nothing yet.
type Constructor func(Env) Controller

// Run runs controllers against all workspaces of a server until ctx ends, and leaves no goroutine.
func Run(ctx context.Context, server http.Handler, logger *slog.Logger, constructors ...Constructor) {
	client, all := &Client{server: server}, new(staff)
	defer all.running.Wait()
	w := &watches{Env: Env{Client: client, Discovery: newDiscovery(client), Logger: logger, crew: &crew{staff: all}}}
	for _, construct := range constructors {
		w.controllers = append(w.controllers, construct(w.Env))
	}
	below := &tenants{root: w.Env, constructors: constructors, logger: tenantlog.New(logger)}
	below.wanted = sync.OnceFunc(func() { all.running.Go(func() { below.run(ctx) }) })
	w.controllers = append(w.controllers, below)

	w.crew.begin(ctx)
	defer w.crew.halt()
	for _, s := range w.crew.selections {
		all.running.Go(func() { s.follow(ctx, w.Env) })
	}
	w.run(ctx)
}
