package history

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
)

const (
	namespaces  = "/api/v1/namespaces"
	configMaps  = namespaces + "/default/configmaps"
	secrets     = namespaces + "/default/secrets"
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgets     = "/apis/example.com/v1/namespaces/default/widgets"
	mergePatch  = "Content-Type: application/merge-patch+json"
	asAnn       = "Impersonate-User: ann"

	widgetDefinition = `{"metadata":{"name":"widgets.example.com"},"spec":{"group":"example.com","scope":"Namespaced",
		"names":{"plural":"widgets","kind":"Widget"},"versions":[{"name":"v1","served":true,"storage":true,"subresources":{"status":{}},
		"selectableFields":[{"jsonPath":".status.replicas"}],"schema":{"openAPIV3Schema":{"type":"object","properties":{
		"spec":{"type":"object","x-kubernetes-preserve-unknown-fields":true},
		"status":{"type":"object","properties":{"replicas":{"type":"integer","default":0}},"default":{}}}}}}]}}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type server struct {
	*servertest.Server
	t   *testing.T
	api *client.Client
}

func start(t *testing.T, config keelson.Config) *server {
	s := servertest.Start(t, config)
	return &server{s, t, must(client.Connect(s.RESTConfig()))}
}

// tick returns a time that lies strictly between the writes before the call and those after it.
func tick() time.Time {
	next := func(after time.Time) time.Time {
		for {
			if now := time.Now().Truncate(time.Microsecond); now.After(after) {
				return now
			}
		}
	}
	now := next(time.Now())
	next(now)
	return now.UTC()
}

func stamp(t time.Time) string { return t.Format(time.RFC3339Nano) }

func at(t time.Time) string { return "/at/" + stamp(t) }

func validFrom(t time.Time) string { return "Keelson-Valid-Time: " + stamp(t) }

func (s *server) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("still waiting until %s", what)
		}
	}
}

func (s *server) awaitCode(code int, path string) {
	s.t.Helper()
	s.await(fmt.Sprint(path, " answers ", code), func() bool { return s.Do("GET", path, "").Code == code })
}

func (s *server) defineWidgets() {
	s.t.Helper()
	s.Must(201, "POST", definitions, widgetDefinition)
	s.awaitCode(200, widgets)
}

// grant gives ann verbs on resources of any group, in the default namespace.
func (s *server) grant(verbs, resources string) {
	s.t.Helper()
	const rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/"
	list := func(words string) []byte { return must(json.Marshal(strings.Fields(words))) }
	name := s.Must(201, "POST", rbac+"roles", fmt.Sprintf(
		`{"metadata":{"generateName":"r"},"rules":[{"apiGroups":["*"],"verbs":%s,"resources":%s}]}`, list(verbs), list(resources),
	)).At("metadata.name")
	s.bind("Role", name)
}

func (s *server) bind(kind, role string) {
	s.t.Helper()
	s.Must(201, "POST", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings", fmt.Sprintf(
		`{"metadata":{"name":%q},"roleRef":{"kind":%q,"name":%[1]q},"subjects":[{"kind":"User","name":"ann"}]}`, role, kind))
}

// changes returns all the pages of an answer of the history API as one.
func (s *server) changes(query string, headers ...string) *change.List {
	s.t.Helper()
	all := change.NewList()
	for token := ""; ; {
		var page change.List
		reply := s.Must(200, "GET", change.HistoryPath+"?"+query+"&continue="+url.QueryEscape(token), "", headers...)
		must(0, json.Unmarshal(reply.Body, &page))
		if all.Items = append(all.Items, page.Items...); token == "" {
			all.Horizon, all.Restricted = page.Horizon, page.Restricted
		}
		if token = page.Metadata.Continue; token == "" {
			return all
		}
	}
}

func wantWords(t *testing.T, text any, words ...string) {
	t.Helper()
	for _, want := range words {
		absent := strings.HasPrefix(want, "!")
		if strings.Contains(fmt.Sprintf("%s", text), strings.TrimPrefix(want, "!")) == absent {
			t.Errorf("want %q of: %.1500s", want, text)
		}
	}
}

// slowClock is the log of a server whose clock is behind.
type slowClock struct {
	storage.Log
	behind atomic.Int64
}

func (l *slowClock) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	for _, txn := range batch {
		for i := range txn.Changes {
			txn.Changes[i].Recorded = txn.Changes[i].Recorded.Add(-time.Duration(l.behind.Load()))
		}
	}
	return l.Log.Append(ctx, batch)
}
