package balance

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxHeldRequest is the largest body that is read into memory, so that its request can be sent again. It is
// above the API's own limit.
const maxHeldRequest = 4 << 20

// shape is what the balancer knows of a request from its method and URL.
type shape struct {
	// repeatable says that doing the request twice does no harm.
	repeatable bool
	// stream says that the answer may go on for ever.
	stream bool
	// object says that it reads objects of the API, and watch that it watches them.
	object, watch bool
	// eviction says that a 429 is about a disruption budget, not about the server.
	eviction bool
}

func shapeOf(r *http.Request) shape {
	if isUpgrade(r) {
		return shape{stream: true}
	}
	steps, api := resourceSteps(r.URL.Path)
	if r.Method != http.MethodGet && r.Method != "" {
		// The header is net/http's own way to mark a request as safe to repeat.
		_, marked := r.Header["Idempotency-Key"]
		return shape{repeatable: marked || r.Method == http.MethodHead, eviction: api && subresource(steps) == "eviction"}
	}
	s := shape{repeatable: true}
	switch sub := subresource(steps); {
	case !api:
	case len(steps) > 0 && steps[0] == "watch":
		s.stream, s.watch = true, true
	case sub != "" && sub != "status" && sub != "scale": // An aggregated server's may be anything.
		s.stream = true
	case strings.Contains(r.URL.RawQuery, "watch") && isSet(r.URL.Query(), "watch"):
		// With a name in the path, the answer is one object and no events.
		s.stream, s.watch = true, len(outsideNamespace(steps)) == 1
	default:
		s.object = true
	}
	return s
}

func isUpgrade(r *http.Request) bool { return len(r.Header["Upgrade"]) > 0 }

// resourceSteps returns what follows the group and version in a path of the API, under whatever prefix.
func resourceSteps(path string) (steps []string, api bool) {
	steps = strings.Split(strings.Trim(path, "/"), "/")
	for i, step := range steps {
		switch {
		case i > 0 && steps[i-1] == "clusters":
		case step == "api":
			return steps[min(i+2, len(steps)):], true
		case step == "apis":
			return steps[min(i+3, len(steps)):], true
		}
	}
	return nil, false
}

func outsideNamespace(steps []string) []string {
	if len(steps) > 1 && steps[0] == "namespaces" {
		return steps[2:]
	}
	return steps
}

func subresource(steps []string) string {
	steps = outsideNamespace(steps)
	if len(steps) < 3 {
		return ""
	}
	return steps[2]
}

// isSet reads a boolean parameter as an API server does.
func isSet(query url.Values, name string) bool {
	return query.Has(name) && !slices.Contains([]string{"0", "false"}, strings.ToLower(query.Get(name)))
}

func withQuery(r *http.Request, query url.Values) *http.Request {
	changed, address := *r, *r.URL
	address.RawQuery = query.Encode()
	changed.URL = &address
	return &changed
}

// current turns a request for any revision into one for the present. A server that lags may answer the first
// with something older than the client has seen on another.
func current(r *http.Request) *http.Request {
	if !strings.Contains(r.URL.RawQuery, "resourceVersion=0") {
		return r
	}
	query := r.URL.Query()
	if query.Get("resourceVersion") != "0" || query.Get("resourceVersionMatch") == "Exact" {
		return r
	}
	query.Del("resourceVersion")
	if !query.Has("sendInitialEvents") {
		query.Del("resourceVersionMatch")
	}
	return withQuery(r, query)
}

// rewindable returns a request whose body can be had again, if it is small enough.
func rewindable(r *http.Request) (*http.Request, error) {
	if canRewind(r) || r.ContentLength > maxHeldRequest {
		return r, nil
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, maxHeldRequest+1))
	if err != nil {
		_ = r.Body.Close()
		return nil, err
	}
	held := *r
	if len(data) > maxHeldRequest {
		held.Body = readCloser{io.MultiReader(bytes.NewReader(data), r.Body), r.Body}
		return &held, nil
	}
	held.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	held.Body = io.NopCloser(bytes.NewReader(data))
	return &held, r.Body.Close()
}

func canRewind(r *http.Request) bool {
	return r.Body == nil || r.Body == http.NoBody || r.GetBody != nil
}

// rewound returns a request with its body at the start, or nil if that cannot be done.
func rewound(r *http.Request) *http.Request {
	if !canRewind(r) {
		return nil
	}
	again := *r
	if r.GetBody != nil {
		var err error
		if again.Body, err = r.GetBody(); err != nil {
			return nil
		}
	}
	return &again
}

type readCloser struct {
	io.Reader
	io.Closer
}
