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
)

// Controller keeps one thing about a cluster true.
type Controller interface {
	// Watches reports whether the controller wants the events of a resource.
	Watches(*Resource) bool
	// Observe takes one event, which it must not keep. It is on the path of every write, so it must be
	// quick and send no request. Events of different resources come concurrently, in no common order.
	Observe(*Event)
	// Run works until ctx ends.
	Run(ctx context.Context)
}

// Env is what a controller works with.
type Env struct {
	*Client
	Discovery *Discovery
	Logger    *slog.Logger
}

// Constructor makes a controller that knows nothing yet.
type Constructor func(Env) Controller

// Run runs controllers against a server until ctx ends, and leaves no goroutine.
func Run(ctx context.Context, server http.Handler, logger *slog.Logger, constructors ...Constructor) {
	client := &Client{server}
	w := &watches{Env: Env{Client: client, Discovery: newDiscovery(client), Logger: logger}}
	var running sync.WaitGroup
	for _, construct := range constructors {
		c := construct(w.Env)
		w.controllers = append(w.controllers, c)
		running.Go(func() { c.Run(ctx) })
	}
	w.run(ctx)
	running.Wait()
}
