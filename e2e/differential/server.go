package differential

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// answer is a server's response, as it came.
type answer struct {
	Code     int
	Warnings int
	Body     []byte
	// Unstored means that the question was not put: this is the refusal to store its seed.
	Unstored bool
}

func (a answer) accepted() bool { return a.Code/100 == 2 }

func (a answer) decoded() object {
	var body object
	if err := utiljson.Unmarshal(a.Body, &body); err != nil {
		return object{"undecodable": string(a.Body)}
	}
	return body
}

// server puts questions to a running server, storing first what they need.
type server struct {
	host   string
	client *http.Client
	// stored has a func() (answer, error) for each namespace and *seed that has been asked for.
	stored sync.Map
}

// connect returns a server that has the fixtures.
func connect(ctx context.Context, config *rest.Config, fixtures []object) (*server, error) {
	config = rest.CopyConfig(config)
	config.UserAgent, config.DisableCompression, config.Timeout = "differential", true, 2*time.Minute
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	s := &server{host: config.Host, client: client}
	for _, fixture := range fixtures {
		// The reference's admission learns of an object a moment after it is stored, and forbids until then.
		created := func(ctx context.Context) (bool, error) {
			a, err := s.send(ctx, http.MethodPost, fixture["url"].(string), "", fixture["object"])
			return a.Code != http.StatusForbidden, err
		}
		if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, created); err != nil {
			return nil, fmt.Errorf("create the fixture at %s: %w", fixture["url"], err)
		}
	}
	return s, nil
}

func (s *server) ask(ctx context.Context, q question) (answer, error) {
	if q.seed == nil {
		return s.send(ctx, http.MethodGet, q.url, q.accept, nil)
	}
	if q.resource.Namespaced {
		name := q.resource.namespace()
		if a, err := s.once(name, func() (answer, error) { return s.createNamespace(ctx, name) }); err != nil || a.Unstored {
			return a, err
		}
	}
	if q.via == viaCreate {
		return s.send(ctx, http.MethodPost, q.resource.collection()+"?dryRun=All", "", q.applyTo(q.seed.object))
	}
	stored, err := s.once(q.seed, func() (answer, error) { return s.store(ctx, q.resource, q.seed) })
	if err != nil || stored.Unstored {
		return stored, err
	}
	if q.url != "" {
		return s.send(ctx, http.MethodGet, q.url, q.accept, nil)
	}
	url := q.resource.collection() + "/" + q.seed.name
	return s.put(ctx, url, strings.TrimSuffix("/"+q.via, "/"+viaUpdate)+"?dryRun=All", stored, q.applyTo)
}

func (q question) applyTo(o object) any {
	if q.at == nil {
		return o
	}
	return with(o, q.at, q.value)
}

func (s *server) once(key any, store func() (answer, error)) (answer, error) {
	first, _ := s.stored.LoadOrStore(key, sync.OnceValues(store))
	a, err := first.(func() (answer, error))()
	a.Unstored = !a.accepted()
	return a, err
}

func (s *server) createNamespace(ctx context.Context, name string) (answer, error) {
	named := func(name string) object { return object{"metadata": object{"name": name}} }
	a, err := s.send(ctx, http.MethodPost, "/api/v1/namespaces", "", named(name))
	// "default1" is what a change makes of "default".
	for _, account := range []string{"default", "default1"} {
		if err == nil && a.accepted() {
			a, err = s.send(ctx, http.MethodPost, "/api/v1/namespaces/"+name+"/serviceaccounts", "", named(account))
		}
	}
	return a, err
}

func (s *server) store(ctx context.Context, r *resource, seed *seed) (answer, error) {
	created, err := s.send(ctx, http.MethodPost, r.collection(), "", seed.object)
	if err != nil || !created.accepted() || seed.object["status"] == nil || !r.has("status") {
		return created, err
	}
	return s.put(ctx, r.collection()+"/"+seed.name, "/status", created, func(o object) any {
		for name, value := range seed.object["status"].(object) {
			o = with(o, place{"status", name}, value).(object)
		}
		return o
	})
}

// put sends a changed copy of the object last seen at url. If the server itself has written to the
// object since, put starts again from there.
func (s *server) put(ctx context.Context, url, suffix string, seen answer, change func(object) any) (answer, error) {
	for {
		a, err := s.send(ctx, http.MethodPut, url+suffix, "", change(seen.decoded()))
		if err != nil || a.Code != http.StatusConflict {
			return a, err
		}
		current, err := s.send(ctx, http.MethodGet, url, "", nil)
		version := place{"metadata", "resourceVersion"}
		if err != nil || !current.accepted() || valueAt(current.decoded(), version) == valueAt(seen.decoded(), version) {
			return a, err
		}
		seen = current
	}
}

func (s *server) send(ctx context.Context, method, url, accept string, body any) (answer, error) {
	var text []byte
	if body != nil {
		text = encode(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.host+url, bytes.NewReader(text))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Accept", cmp.Or(accept, "application/json"))
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if errors.As(err, new(http2.StreamError)) {
		// This is how a handler's panic arrives.
		status := object{"reason": "Aborted", "message": err.Error()}
		return answer{Code: http.StatusInternalServerError, Body: encode(status)}, nil
	} else if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	return answer{Code: response.StatusCode, Warnings: len(response.Header.Values("Warning")), Body: text}, err
}
