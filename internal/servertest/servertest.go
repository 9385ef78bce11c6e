// Package servertest runs a whole server inside a test, and talks to it. Only tests import it, and package
// keelsontest, which adds to it what the tests of an operator need.
package servertest

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson"
)

// Server is a running server with an administrator's client.
type Server struct {
	*keelson.Server
	Client *http.Client

	t testing.TB
	// prefix leads to the workspace that requests go to.
	prefix string
}

// Start runs a server until the test ends. What it logs goes to the test's log.
func Start(t testing.TB, config keelson.Config) *Server {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	}
	// The test's context ends before its clean-up functions run, which may still need the server.
	server, err := keelson.Start(context.WithoutCancel(t.Context()), config)
	if err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(server.RESTConfig())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	return &Server{Server: server, Client: client, t: t}
}

// Reply is a whole answer.
type Reply struct {
	Code   int
	Header http.Header
	Body   []byte
}

// Open sends a request and leaves the answer's body to the caller. Headers come as "Name: value".
func (s *Server) Open(method, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.URL()+s.prefix+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return s.Client.Do(request)
}

// Do sends a request and reads its answer. It may be called from any goroutine: if no answer comes, it
// marks the test as failed and returns code 0.
func (s *Server) Do(method, path, body string, headers ...string) Reply {
	s.t.Helper()
	response, err := s.Open(method, path, body, headers...)
	if err != nil {
		s.t.Errorf("%s %s: %v", method, path, err)
		return Reply{}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Errorf("%s %s: %v", method, path, err)
	}
	return Reply{Code: response.StatusCode, Header: response.Header, Body: data}
}

// Must is Do, and ends the test unless the answer has the code.
func (s *Server) Must(code int, method, path, body string, headers ...string) Reply {
	s.t.Helper()
	reply := s.Do(method, path, body, headers...)
	if reply.Code != code {
		s.t.Fatalf("%s %s: got %d, want %d: %.600s", method, path, reply.Code, code, reply.Body)
	}
	return reply
}

// At returns the part of a JSON answer at a dotted path, such as "items.0.metadata.name": a string as it
// is, anything else as JSON, and "" if there is nothing.
func (r Reply) At(path string) string {
	var value any
	if kjson.UnmarshalCaseSensitivePreserveInts(r.Body, &value) != nil {
		return ""
	}
	for step := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		if i, err := strconv.Atoi(step); err == nil && i < len(items) {
			value = items[i]
		} else if value = fields[step]; value == nil {
			return ""
		}
	}
	if text, ok := value.(string); ok {
		return text
	}
	data, _ := json.Marshal(value) // It came from JSON.
	return string(data)
}
