package keelson_test

import (
	"context"
	"encoding/base64"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// stallingLog holds back the transactions that a test picks, until they are let go or the server stops.
type stallingLog struct {
	storage.Log
	stalls  atomic.Pointer[func(*storage.Change) bool]
	stalled chan struct{}
}

func newStallingLog() *stallingLog {
	return &stallingLog{Log: memory.New(), stalled: make(chan struct{}, 1)}
}

func (l *stallingLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	for _, txn := range batch {
		if stalls := l.stalls.Load(); stalls != nil && (*stalls)(&txn.Changes[0]) {
			select {
			case l.stalled <- struct{}{}:
			default:
			}
			return nil, storage.ErrUnavailable
		}
	}
	return l.Log.Append(ctx, batch)
}

func TestDeletingAWorkspaceEndsItsWatchesAndErasesItAlsoAcrossARestart(t *testing.T) {
	log, apart := newStallingLog(), memory.New()
	config := keelson.Config{Storage: log, StorageFor: map[string]storage.Log{"events": apart}, Controllers: []string{"none"}}
	root := controllertest.StartWith(t, config)
	a, b := tenantOf(root, "a"), tenantOf(root, "b")
	id := idOfA(root)
	for _, c := range []*controllertest.Cluster{a, b} {
		c.Create(tenantMaps, "{metadata: {name: held, finalizers: [example.com/never]}}")
		c.Patch(tenantMaps+"/held", `{"data":{"a":"b"}}`)
		c.Create(tenantEvents, event("e"))
		c.Delete(rbacV1 + "/clusterroles/view")
	}
	before := a.Get(tenantMaps).At("metadata.resourceVersion")
	own, visiting := watchOf(t, a, inDefault+"/secrets?watch=true"), watchOf(t, root.With(root.In("a")), inDefault+"/pods?watch=true")

	log.stalls.Store(new(func(c *storage.Change) bool { return c.Workspace == id }))
	wantText(t, "the phase", root.Must(200, "DELETE", workspaces+"/a", "").At("status.phase"), "Terminating")
	for _, next := range []func() string{own, visiting} {
		if event := next(); event != "" && (!strings.HasPrefix(event, "ERROR") || next() != "") {
			t.Errorf("a watch goes on with %s", event)
		}
	}
	a.Must(401, "GET", tenantMaps, "")
	root.In("a").Must(404, "POST", tenantMaps, named("late"))
	root.Must(409, "POST", workspaces, named("a"))
	<-log.stalled
	if err := root.Stop(); err != nil {
		t.Fatal(err)
	}

	log.stalls.Store(nil)
	root = controllertest.StartWith(t, config)
	root.AwaitGone(workspaces + "/a")
	for _, l := range []storage.Log{log, apart} {
		if left := storedFor(t, l, id); len(left) > 0 {
			t.Errorf("these are left: %v", left)
		}
		if past := ok(l.Shelves(t.Context(), storage.ShelfQuery{Workspace: id}))(t); len(past) > 0 {
			t.Errorf("this past is left: %+v", past)
		}
	}
	root.In("b").Must(200, "GET", tenantEvents+"/e", "")

	again := tenantOf(root, "a")
	if idOfA(root) <= id {
		t.Errorf("the id %d follows %d", idOfA(root), id)
	}
	again.Must(404, "GET", tenantMaps+"/held", "")
	again.Get(rbacV1 + "/clusterroles/view")
	wantText(t, "a watch from before", watchOf(t, again, tenantMaps+"?watch=true&resourceVersion="+before)(), "ERROR Expired")
	again.Must(410, "GET", tenantMaps+"?resourceVersionMatch=Exact&resourceVersion="+before, "")
}

func TestNoWriteLandsAfterAWorkspaceIsDeleted(t *testing.T) {
	log, apart := sharedLog{memory.New()}, sharedLog{memory.New()}
	config := keelson.Config{Storage: log, StorageFor: map[string]storage.Log{"events": apart}, Controllers: []string{"none"}}
	one, two := controllertest.StartWith(t, config), controllertest.StartWith(t, config)
	for range 5 {
		one.Create(workspaces, named("a"))
		id := idOfA(one)
		var writers, begun sync.WaitGroup
		for i := range 8 {
			begun.Add(1)
			writers.Go(func() {
				done := sync.OnceFunc(begun.Done)
				defer done()
				path, body := [...]string{tenantMaps, tenantEvents}[i%2], `{"metadata":{"generateName":"a"},"involvedObject":{"namespace":"default"}}`
				for two.In("a").Do("POST", path, body).Code == 201 {
					done()
				}
			})
		}
		begun.Wait()
		one.Delete(workspaces + "/a")
		one.AwaitGone(workspaces + "/a")
		writers.Wait()
		if left := append(storedFor(t, log, id), storedFor(t, apart, id)...); len(left) > 0 {
			t.Fatalf("these have landed: %v", left)
		}
	}
}

// copyOf creates a workspace from another, and returns it once it is ready.
func copyOf(root *controllertest.Cluster, name, from string) *controllertest.Cluster {
	root.Create(workspaces, "{metadata: {name: "+name+"}, spec: {from: "+from+"}}")
	root.Await(workspaces+"/"+name, "status.phase", "Ready")
	return root.With(root.AdminOf(name))
}

func TestACopyHasTheObjectsOfItsSourceAtItsMomentAndNoneOfItsCredentials(t *testing.T) {
	root := controllertest.StartWith(t, keelson.Config{StorageFor: map[string]storage.Log{"events": memory.New()}})
	a := tenantOf(root, "a")
	const secret, trust = inDefault + "/secrets/token", "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
	a.Define("things", "Thing")
	a.Delete(rbacV1 + "/clusterroles/cluster-admin")
	addBootstrapToken(a)
	a.Create(inDefault+"/secrets",
		"{metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}, type: kubernetes.io/service-account-token}")
	tokenOf := func(c *controllertest.Cluster) string {
		controllertest.Until(t, "whether there is a token", true, func() bool { return c.Get(secret).At("data.token") != "" })
		return string(ok(base64.StdEncoding.DecodeString(c.Get(secret).At("data.token")))(t))
	}
	token := tokenOf(a)
	first := a.Create(tenantMaps, "{metadata: {name: m}, data: {v: old}}")
	a.Create(tenantEvents, event("e"))
	then := time.Now().Format(time.RFC3339Nano)
	a.Patch(tenantMaps+"/m", `{"data":{"v":"new"}}`)

	now := copyOf(root, "now", "{name: a}")
	wantText(t, "the value", now.Get(tenantMaps+"/m").At("data.v"), "new")
	wantText(t, "the uid", now.Get(tenantMaps+"/m").At("metadata.uid"), first.At("metadata.uid"))
	now.Get(tenantEvents + "/e")
	now.Get("/apis/example.com/v1/things")
	now.Must(404, "GET", rbacV1+"/clusterroles/cluster-admin", "")
	if own := tokenOf(now); signsIn(a, own) || !signsIn(now, own) || signsIn(now, token) || signsIn(now, bootstrapToken) {
		t.Error("a token is good in both, or the copy's in neither")
	}
	if now.Get(trust).At("data") == a.Get(trust).At("data") {
		t.Error("the copy trusts its source's certificates")
	}
	a.In("now").Must(401, "GET", tenantMaps, "")
	now.Delete(tenantMaps + "/m")
	a.Get(tenantMaps + "/m")

	for name, at := range map[string]string{"by-time": then, "by-revision": first.At("metadata.resourceVersion")} {
		past := copyOf(root, name, `{name: a, at: "`+at+`"}`)
		wantText(t, "the value "+name, past.Get(tenantMaps+"/m").At("data.v"), "old")
		past.Must(404, "GET", tenantEvents+"/e", "")
	}
	for _, at := range []string{"2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"} {
		root.Must(422, "POST", workspaces, `{"metadata":{"name":"b"},"spec":{"from":{"name":"a","at":"`+at+`"}}}`)
	}
}

func TestACopyIsNotServedUntilItIsWholeAndFailsWithoutItsSource(t *testing.T) {
	log := newStallingLog()
	root := controllertest.StartWith(t, keelson.Config{Storage: log, Controllers: []string{"none"}})
	tenantOf(root, "a").Create(tenantMaps, named("m"))
	log.stalls.Store(new(func(c *storage.Change) bool { return c.Verb == "copy" }))
	root.Create(workspaces, "{metadata: {name: b}, spec: {from: {name: a}}}")
	<-log.stalled
	wantText(t, "Retry-After", root.In("b").Must(503, "GET", tenantMaps, "").Header.Get("Retry-After"), "1")
	// The store fails a whole batch, and the next attempt at the copy may be in this one.
	controllertest.Until(t, "the answer to the delete", 200, func() int { return root.Do("DELETE", workspaces+"/a", "").Code })
	root.Await(workspaces+"/b", "status.phase", "Failed")
	wantText(t, "the message", root.Get(workspaces+"/b").At("status.message"), "the workspace a was deleted before it had been read")
	root.In("b").Must(404, "GET", tenantMaps, "")
}

func TestACopyMustFitTheQuotasFromAboveButNotThoseOfItsSource(t *testing.T) {
	const quotas = "/apis/keelson.dev/v1/storagequotas"
	root := controllertest.Start(t, "none")
	a := tenantOf(root, "a")
	a.Create(quotas, "{metadata: {name: own}, spec: {hard: {objects: 100}}}")
	// Each takes a transaction of its own.
	for _, name := range []string{"l", "m", "n"} {
		a.Must(201, "POST", tenantMaps, `{"metadata":{"name":"`+name+`"},"data":{"a":"`+strings.Repeat("x", 300<<10)+`"}}`)
	}
	a.Patch(quotas+"/own", `{"spec":{"hard":{"objects":1}}}`)
	copyOf(root, "b", "{name: a}").Get(tenantMaps + "/n")

	root.Create(quotas, "{metadata: {name: above}, spec: {workspace: c, hard: {bytes: 500Ki}}}")
	root.Create(workspaces, "{metadata: {name: c}, spec: {from: {name: a}}}")
	root.Await(workspaces+"/c", "status.phase", "Failed")
	if message := root.Get(workspaces + "/c").At("status.message"); !strings.Contains(message, "above") {
		t.Errorf("the message does not name the quota: %s", message)
	}
	root.Delete(workspaces + "/c")
	root.AwaitGone(workspaces + "/c")
}
