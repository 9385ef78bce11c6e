package aggregate

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/openapi"
)

const (
	// documentsEach counts discovery and the two versions of OpenAPI.
	documentsEach    = 3
	maxDocumentBytes = 16 << 20

	// fetchTimeout bounds one request of the server's own.
	fetchTimeout = 5 * time.Second
	// firstWait is how long clients wait for a document that has never been fetched. They never wait for a newer one.
	firstWait = 2 * time.Second
	// A document is fetched again when it is asked for at this age, or at the shorter one after a failure.
	goodFor, badFor = 30 * time.Second, time.Second
)

type documentKey struct {
	workspace  int64
	name, path string
}

// document is what a backend last said at one path, while its APIService had one resourceVersion.
type document struct {
	version string
	// known is closed once there is an outcome, and impatient is when to stop waiting for that.
	known     chan struct{}
	impatient time.Time

	// Guarded by Servers.mu. due is zero during a fetch, and value nil after a failure.
	value any
	due   time.Time
}

// learn returns what parse makes of each backend's document, or the zero T for one that is away or slow. The backends
// are asked side by side.
func learn[T any](ctx context.Context, backends []*Backend, path func(*Backend) string, parse func(*Backend, []byte) (T, error)) []T {
	documents, values := make([]*document, len(backends)), make([]T, len(backends))
	for i, b := range backends {
		if b.Available() {
			documents[i] = b.refresh(path(b), func(data []byte) (any, error) { return parse(b, data) })
		}
	}
	for i, d := range documents {
		if d == nil {
			continue
		}
		select {
		case <-d.known:
		case <-time.After(time.Until(d.impatient)):
		case <-ctx.Done():
		}
		s := backends[i].servers
		s.mu.Lock()
		values[i], _ = d.value.(T)
		s.mu.Unlock()
	}
	return values
}

// refresh returns a document at once, and has it fetched if that is due.
func (b *Backend) refresh(path string, parse func([]byte) (any, error)) *document {
	s, key, now := b.servers, documentKey{b.cluster.Workspace, b.Name, path}, time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, _ := s.documents.Get(key)
	d, _ := kept.(*document)
	first := d == nil || d.version != b.ResourceVersion
	if first {
		d = &document{version: b.ResourceVersion, known: make(chan struct{}), impatient: now.Add(firstWait)}
		s.documents.Add(key, d)
	} else if d.due.IsZero() || now.Before(d.due) {
		return d
	}
	d.due = time.Time{}
	go func() {
		var value any
		data, err := b.fetch(s.lifetime, path)
		if err == nil {
			value, err = parse(data)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if d.value, d.due = value, time.Now().Add(goodFor); err != nil {
			d.value, d.due = nil, time.Now().Add(badFor)
		}
		if first {
			close(d.known)
		}
	}()
	return d
}

// fetch reads a path as the user that aggregated servers expect of an aggregator. Its errors are in the reference's words.
func (b *Backend) fetch(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	address := (&url.URL{Scheme: "https", Host: b.host(), Path: path}).String()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header, _ = identity(&user.DefaultInfo{Name: "system:kube-aggregator", Groups: []string{user.SystemPrivilegedGroup}})
	request.Header.Set("Accept", "application/json")
	route, err := b.transport()
	if err != nil {
		return nil, err
	}
	answer, err := route.RoundTrip(request)
	if err != nil {
		return nil, &url.Error{Op: "Get", URL: address, Err: err}
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		return nil, fmt.Errorf("bad status from %s: %d", address, answer.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(answer.Body, maxDocumentBytes+1))
	if len(data) > maxDocumentBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", address, maxDocumentBytes)
	}
	return data, err
}

// OpenAPI returns what the backends add to /openapi/v2, or else to the index /openapi/v3.
func OpenAPI(ctx context.Context, backends []*Backend, v2 bool) []openapi.Foreign {
	path, parse := "/openapi/v3", fromIndex
	if v2 {
		path, parse = "/openapi/v2", func(b *Backend, data []byte) (openapi.Foreign, error) { return openapi.ForeignV2(b.Path(), data) }
	}
	all := learn(ctx, backends, func(*Backend) string { return path }, parse)
	for i, b := range backends {
		all[i].Path = b.Path()
	}
	return all
}

func fromIndex(b *Backend, data []byte) (openapi.Foreign, error) {
	var index struct {
		Paths map[string]struct {
			URL string `json:"serverRelativeURL"`
		} `json:"paths"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return openapi.Foreign{}, err
	}
	if listed := index.Paths[b.Path()[1:]].URL; listed != "" {
		return openapi.ForeignV3(listed), nil
	}
	return openapi.Foreign{}, nil
}
