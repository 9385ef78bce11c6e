// Package controllertest runs controllers against a real server, and waits for what they do. Only tests import it.
package controllertest

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/servertest"
)

// patience is how long a test waits for what should take milliseconds.
const patience = 30 * time.Second

// Cluster is a running server.
type Cluster struct {
	*servertest.Server
	t testing.TB
}

// Start runs a server with the named built-in controllers until the test ends. Its Pods need no service account.
func Start(t testing.TB, controllers ...string) *Cluster {
	t.Helper()
	return StartWith(t, keelson.Config{Controllers: controllers, DisabledAdmission: []string{"ServiceAccount"}})
}

// StartWith runs a server until the test ends.
func StartWith(t testing.TB, config keelson.Config) *Cluster {
	t.Helper()
	return &Cluster{servertest.Start(t, config), t}
}

// With returns the cluster as other credentials or another workspace show it.
func (c *Cluster) With(s *servertest.Server) *Cluster { return &Cluster{s, c.t} }

// Proxy returns a handler that passes requests on to the server as its administrator.
func (c *Cluster) Proxy() http.Handler {
	target, err := url.Parse(c.URL())
	if err != nil {
		c.t.Fatal(err)
	}
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: c.Client.Transport, ErrorLog: log.New(io.Discard, "", 0),
	}
}

// Run runs controllers from outside the server, through a handler that ends in Proxy, until the test ends.
func (c *Cluster) Run(through http.Handler, controllers ...controller.Constructor) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx, through, slog.New(slog.NewTextHandler(c.t.Output(), nil)), controllers...) })
	c.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
}

// Create posts an object, given in YAML or JSON, to a collection.
func (c *Cluster) Create(path, object string) servertest.Reply {
	c.t.Helper()
	return c.Must(http.StatusCreated, http.MethodPost, path, object, "Content-Type: application/yaml")
}

// Definitions is the collection of CustomResourceDefinitions.
const Definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

// Define defines a namespaced kind in example.com/v1, and returns the path of the definition.
func (c *Cluster) Define(plural, kind string) string {
	c.t.Helper()
	c.Create(Definitions, fmt.Sprintf(`{metadata: {name: %s.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {plural: %[1]s, kind: %s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`,
		plural, kind))
	return Definitions + "/" + plural + ".example.com"
}

// Patch sends a merge patch.
func (c *Cluster) Patch(path, patch string) servertest.Reply {
	c.t.Helper()
	return c.Must(http.StatusOK, http.MethodPatch, path, patch, "Content-Type: application/merge-patch+json")
}

// Get reads something that must exist.
func (c *Cluster) Get(path string) servertest.Reply {
	c.t.Helper()
	return c.Must(http.StatusOK, http.MethodGet, path, "")
}

// Delete deletes something that must exist.
func (c *Cluster) Delete(path string) {
	c.t.Helper()
	c.Must(http.StatusOK, http.MethodDelete, path, "")
}

// Await waits until the answer at a path has a value in a field. See servertest.Reply.At.
func (c *Cluster) Await(path, field, want string) {
	c.t.Helper()
	Until(c.t, path+" "+field, want, func() string { return c.Do(http.MethodGet, path, "").At(field) })
}

// AwaitGone waits until objects do not exist.
func (c *Cluster) AwaitGone(paths ...string) {
	c.t.Helper()
	for _, path := range paths {
		c.Await(path, "reason", "NotFound")
	}
}

// Until waits until look returns what is wanted, and ends the test if it never does.
func Until[T comparable](t testing.TB, what string, want T, look func() T) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		got := look()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s is still\n%v\nwant\n%v", what, got, want)
		}
		time.Sleep(pause)
	}
}

// IsWatch reports whether a request watches a resource in all namespaces.
func IsWatch(r *http.Request, resource string) bool {
	return r.URL.Query().Has("watch") && strings.HasSuffix(r.URL.Path, "/"+resource)
}
