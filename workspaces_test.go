package keelson_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	workspaces   = servertest.Workspaces
	rbacV1       = "/apis/rbac.authorization.k8s.io/v1"
	tenantMaps   = inDefault + "/configmaps"
	tenantEvents = inDefault + "/events"
)

// tenantOf creates a workspace, and returns it as its administrator knows it.
func tenantOf(root *controllertest.Cluster, name string) *controllertest.Cluster {
	return root.With(root.NewWorkspace(name))
}

// watchOf opens a watch, and returns what reads its next event: the type and the object's name, or "" at its end.
func watchOf(t *testing.T, c *controllertest.Cluster, path string) (next func() string) {
	t.Helper()
	response := ok(c.Open("GET", path, ""))(t) //nolint:bodyclose // Cleanup closes it.
	t.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", path, ok(io.ReadAll(response.Body))(t))
	}
	lines := bufio.NewReader(response.Body)
	return func() string {
		line, _ := lines.ReadBytes('\n')
		event := servertest.Reply{Body: line}
		return strings.TrimSpace(event.At("type") + " " + event.At("object.metadata.name") + event.At("object.reason"))
	}
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %q, want %q", what, got, want)
	}
}

func TestAWorkspaceHasTheStandardObjectsOfTheRootAndStoresOne(t *testing.T) {
	log := memory.New()
	root := controllertest.StartWith(t, keelson.Config{Storage: log})
	a := tenantOf(root, "a")
	root.Settled()
	root.Await("/api/v1/namespaces/kube-public/configmaps/kube-root-ca.crt", "kind", "ConfigMap")
	names := func(c *controllertest.Cluster, path string) (all string) {
		list := c.Get(path)
		for i := 0; list.At(fmt.Sprint("items.", i)) != ""; i++ {
			all += list.At(fmt.Sprintf("items.%d.metadata.name", i)) + " "
		}
		return all
	}
	for _, path := range []string{
		"/api/v1/namespaces", "/api/v1/services", "/api/v1/serviceaccounts", "/api/v1/configmaps", rbacV1 + "/rolebindings",
		"/apis/apiregistration.k8s.io/v1/apiservices", "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas",
		"/apis/networking.k8s.io/v1/ipaddresses", "/apis/scheduling.k8s.io/v1/priorityclasses",
	} {
		controllertest.Until(t, path+" of the root", names(a, path), func() string { return names(root, path) })
	}
	if stored := storedFor(t, log, idOfA(root)); len(stored) != 1 {
		t.Errorf("a new workspace has stored %v", stored)
	}
}

func idOfA(root *controllertest.Cluster) (id int64) {
	_, _ = fmt.Sscan(root.Get(workspaces+"/a").At("status.id"), &id)
	return id
}

func storedFor(t *testing.T, log storage.Log, workspace int64) (keys []storage.Key) {
	ok(log.Snapshot(t.Context(), func(c storage.Change) error {
		if c.Workspace == workspace {
			keys = append(keys, c.Key)
		}
		return nil
	}))(t)
	return keys
}

func TestAStandardObjectIsEditedDeletedAndMadeAgainInOneWorkspaceAlone(t *testing.T) {
	config := keelson.Config{Storage: memory.New(), Controllers: []string{"none"}}
	root := controllertest.StartWith(t, config)
	a, b := tenantOf(root, "a"), tenantOf(root, "b")
	const roles, view = rbacV1 + "/clusterroles", rbacV1 + "/clusterroles/view"
	standard := a.Get(view)
	// A client may go on from the version of an object that it has read.
	since := roles + "?watch=true&fieldSelector=metadata.name=view&resourceVersion=" + standard.At("metadata.resourceVersion")
	live := watchOf(t, a, since)
	firstPage := a.Get(roles + "?limit=1")

	a.Must(409, "POST", roles, named("view"))
	a.Must(200, "PUT", view, strings.Replace(string(standard.Body), `"labels":{`, `"labels":{"mine":"yes",`, 1))
	a.Must(409, "PUT", view, string(standard.Body))
	a.Delete(view)
	a.Must(404, "GET", view, "")
	a.Must(404, "DELETE", view, "")
	a.Delete(roles + "/edit")
	a.Must(201, "POST", roles, named("view"))
	if later := a.Get(roles + "?continue=" + firstPage.At("metadata.continue")); !strings.Contains(string(later.Body), `"name":"edit"`) {
		t.Error("the next page of an earlier list lacks a role that has been deleted since")
	}
	wantText(t, "the role next door", string(b.Get(view).Body), string(standard.Body))
	wantText(t, "the watch", live()+", "+live()+", "+live(), "MODIFIED view, DELETED view, ADDED view")

	if err := root.Stop(); err != nil {
		t.Fatal(err)
	}
	root = controllertest.StartWith(t, config)
	a = root.With(root.In("a"))
	a.Must(404, "GET", roles+"/edit", "")
	replayed := watchOf(t, a, since)
	wantText(t, "the watch from the log", replayed()+", "+replayed()+", "+replayed(), "MODIFIED view, DELETED view, ADDED view")
}

func TestTheControllersWorkInEachWorkspaceOnItsOwnKinds(t *testing.T) {
	config := keelson.Config{Storage: memory.New()}
	root := controllertest.StartWith(t, config)
	a, b := tenantOf(root, "a"), tenantOf(root, "b")
	const things = "/apis/example.com/v1/namespaces/default/things"
	for c, kind := range map[*controllertest.Cluster]string{a: "Gadget", b: "Widget"} {
		c.Await(c.Define("things", kind), "status.acceptedNames.kind", kind)
		c.Await("/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com", "spec.group", "example.com")
		uid := c.Create(things, "{apiVersion: example.com/v1, kind: "+kind+", metadata: {name: owner}}").At("metadata.uid")
		c.Create(tenantMaps, fmt.Sprintf("{metadata: {name: owned, ownerReferences: [{apiVersion: example.com/v1, kind: %s, name: owner, uid: %s}]}}",
			kind, uid))
	}
	root.Must(404, "GET", things, "")
	a.Delete(things + "/owner")
	a.AwaitGone(tenantMaps + "/owned")
	b.Get(tenantMaps + "/owned")

	a.Create("/api/v1/namespaces", "{metadata: {name: shop}}")
	a.Await("/api/v1/namespaces/shop/serviceaccounts/default", "kind", "ServiceAccount")
	a.Delete("/api/v1/namespaces/shop")
	a.Delete("/api/v1/namespaces/kube-node-lease")
	a.AwaitGone("/api/v1/namespaces/shop", "/api/v1/namespaces/kube-node-lease")
	a.Delete(inDefault + "/serviceaccounts/default")
	a.Await(inDefault+"/serviceaccounts/default", "kind", "ServiceAccount")
	a.Delete(inDefault + "/services/kubernetes")
	a.Await(inDefault+"/services/kubernetes", "spec.clusterIP", "10.96.0.1")
	a.Create(rbacV1+"/clusterroles", `{metadata: {name: a, labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}},
  rules: [{verbs: [get], apiGroups: [example.com], resources: [things]}]}`)
	a.Await(rbacV1+"/clusterroles/view", "rules.0.resources.0", "things")

	// What happens while no controller runs is made good at their start.
	if err := root.Stop(); err != nil {
		t.Fatal(err)
	}
	root = controllertest.StartWith(t, keelson.Config{Storage: config.Storage, Controllers: []string{"none"}})
	root.In("b").Must(200, "DELETE", things+"/owner", "")
	root.In("b").Must(200, "DELETE", inDefault+"/serviceaccounts/default", "")
	if err := root.Stop(); err != nil {
		t.Fatal(err)
	}
	root = controllertest.StartWith(t, config)
	b = root.With(root.In("b"))
	b.AwaitGone(tenantMaps + "/owned")
	b.Await(inDefault+"/serviceaccounts/default", "kind", "ServiceAccount")
}

func TestIdleWorkspacesHaveNoGoroutine(t *testing.T) {
	const count = 100
	root := controllertest.Start(t)
	root.NewWorkspace("first")
	root.Settled()
	before := runtime.NumGoroutine()
	for i := range count {
		name := fmt.Sprint("w", i)
		root.Create(workspaces, named(name))
		root.In(name).Must(201, "POST", tenantEvents, event("e"))
	}
	controllertest.Until(t, "whether the goroutines are about as many as before", true, func() bool {
		return runtime.NumGoroutine() < before+count/2
	})
}

func TestABadWorkspaceIsRefusedWithTheReason(t *testing.T) {
	root := controllertest.Start(t, "none")
	for body, want := range map[string]string{
		"{metadata: {name: Team.A}}":                               "RFC 1123 label",
		"{metadata: {name: root}}":                                 "choose another",
		"{metadata: {name: a}, spec: {from: {}}}":                  "spec.from.name: Required",
		"{metadata: {name: a}, spec: {from: {name: b}}}":           "there is no such workspace",
		"{metadata: {name: a}, spec: {from: {name: b, at: noon}}}": "must be a time",
	} {
		if got := root.Must(422, "POST", workspaces, body, "Content-Type: application/yaml").At("message"); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q in it", body, got, want)
		}
	}
	root.Must(201, "POST", workspaces+"?dryRun=All", named("a"))
	if got := root.In("a").Must(404, "GET", "/api", "").At("message"); !strings.Contains(got, `no workspace "a"`) {
		t.Errorf("after a dry run: %s", got)
	}
	id := root.Create(workspaces, "{metadata: {name: a}, status: {id: 1}}").At("status.id")
	wantText(t, "the id after a patch", root.Patch(workspaces+"/a", `{"status":{"id":1}}`).At("status.id"), id)
	if id == "1" {
		t.Error("a client has chosen the id")
	}
}
