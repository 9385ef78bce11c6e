package httpapi

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/refs"
)

// Path is a route that is no resource. Like every request, one for a Path is authorized first: as a
// non-resource URL, with its method in lower case as the verb.
type Path struct {
	// Pattern is a whole path, such as "/keelson/v1/backup". One that ends with a slash stands for all below it.
	Pattern string
	// Methods are those that it takes. The default is GET and HEAD.
	Methods []string
	// Serve answers, or returns an error. The client gets that as a Status, or else the answer is broken off.
	Serve func(w http.ResponseWriter, r *http.Request, c Caller) error
	// RootOnly is set for a route that is about the whole server. No other workspace has it.
	RootOnly bool
}

// Caller is who asks, and where.
type Caller struct {
	User user.Info
	// Workspace is the id of the one that the request is for, and WorkspaceName its name. The root has 0 and none.
	Workspace     int64
	WorkspaceName string
	// Wait comes before a route waits for news or for another process, during which it holds up no other request. The
	// context ends when the server begins to stop.
	Wait func() (stopping context.Context)
	// Ticket is for a route that has other goroutines work for it.
	Ticket *flow.Ticket
}

// Prefix returns what precedes the paths of the workspace in a URL.
func (c Caller) Prefix() string {
	if c.Workspace == 0 {
		return ""
	}
	return workspacePrefix + c.WorkspaceName
}

// path is a row of the table of routes that are no resource. The answer at "/" lists the table, and with
// it the discovery documents, which are all the other paths.
type path struct {
	pattern string
	methods []string
	// serve gets what follows the pattern.
	serve    func(x *exchange, below string) error
	rootOnly bool
}

func reading() []string { return []string{http.MethodGet, http.MethodHead} }

func (h *Handler) standardPaths() []path {
	openAPI := func(x *exchange, _ string) error {
		h.describe(x).openAPI.ServeHTTP(x.w, x.r)
		return nil
	}
	paths := []path{
		{"/openapi/v2", reading(), openAPI, false},
		{"/openapi/v3", reading(), openAPI, false},
		{"/openapi/v3/", reading(), openAPI, false},
		{refs.Path, reading(), serveReferences, false},
		{profilePrefix, reading(), h.serveProfile, true},
		{"/metrics", reading(), func(x *exchange, _ string) error {
			h.metrics.handler().ServeHTTP(x.w, x.r)
			return nil
		}, true},
	}
	for _, probe := range []string{"healthz", "livez", "readyz"} {
		serve := func(x *exchange, check string) error { return h.serveHealth(x, probe, check) }
		paths = append(paths, path{"/" + probe, reading(), serve, false}, path{"/" + probe + "/", reading(), serve, false})
	}
	return append(paths, h.historyPaths()...)
}

// Handle adds routes to a Handler that is not yet serving. Several may share a pattern, with other methods.
func (h *Handler) Handle(paths ...Path) {
	for _, p := range paths {
		if p.Methods == nil {
			p.Methods = reading()
		}
		serve := func(x *exchange, _ string) error {
			wait := func() context.Context {
				x.longRunning()
				return h.draining
			}
			return p.Serve(x.w, x.r, Caller{x.User, x.workspace, x.workspaceName, wait, &x.ticket})
		}
		h.paths = append(h.paths, path{p.Pattern, p.Methods, serve, p.RootOnly})
	}
}

func (h *Handler) patterns(workspace int64) (patterns []string) {
	for _, p := range h.paths {
		if workspace == 0 || !p.rootOnly {
			patterns = append(patterns, p.pattern)
		}
	}
	return patterns
}

// servePath answers a request that is not for a resource.
func (h *Handler) servePath(x *exchange) error {
	x.noteCode()
	asked, known := "/"+strings.Trim(x.Path, "/"), false
	for _, p := range h.paths {
		if p.rootOnly && x.workspace != 0 {
			continue
		}
		if below, found := strings.CutPrefix(asked, p.pattern); found && (below == "" || strings.HasSuffix(p.pattern, "/")) {
			if known = true; slices.Contains(p.methods, x.r.Method) {
				return p.serve(x, below)
			}
		}
	}
	if known || !slices.Contains(reading(), x.r.Method) {
		return methodNotAllowed()
	}
	return h.serveDiscovery(x, asked)
}

// noteCode keeps x.code true for a handler that writes its answer by itself.
func (x *exchange) noteCode() {
	if _, noting := x.w.(codeNoter); !noting {
		x.w = codeNoter{x.w, x}
	}
}

type codeNoter struct {
	http.ResponseWriter
	x *exchange
}

func (n codeNoter) WriteHeader(code int) {
	if code >= http.StatusOK || code == http.StatusSwitchingProtocols {
		n.x.code = code
		n.x.auditStart(code)
	}
	n.ResponseWriter.WriteHeader(code)
}

func (n codeNoter) Write(data []byte) (int, error) {
	if n.x.code == 0 {
		n.WriteHeader(http.StatusOK)
	}
	if n.x.tolled {
		if err := n.x.toll(len(data)); err != nil {
			return 0, err
		}
	}
	return n.ResponseWriter.Write(data)
}

// Unwrap is for http.ResponseController.
func (n codeNoter) Unwrap() http.ResponseWriter { return n.ResponseWriter }
