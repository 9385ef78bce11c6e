package garbage_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/controller/garbage"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	secrets    = "/api/v1/namespaces/default/secrets"
	leases     = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	roles      = "/apis/rbac.authorization.k8s.io/v1/clusterroles"

	hold    = `{"metadata":{"finalizers":["example.com/hold"]}}`
	letGo   = `{"metadata":{"finalizers":null}}`
	marked  = "metadata.deletionGracePeriodSeconds"
	refs    = "metadata.ownerReferences"
	holders = "metadata.finalizers"
)

type cluster struct{ *controllertest.Cluster }

func start(t *testing.T) cluster {
	t.Parallel()
	return cluster{controllertest.Start(t, "garbagecollector")}
}

// startThrough runs the collector outside the server, with something in the way of its requests.
func startThrough(t *testing.T, between func(w http.ResponseWriter, r *http.Request, server http.Handler)) cluster {
	t.Parallel()
	c := cluster{controllertest.Start(t, "none")}
	server := c.Proxy()
	c.Run(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { between(w, r, server) }), garbage.New)
	return c
}

// object is where something is, and a blocking reference to it.
type object struct{ path, ref string }

func reference(apiVersion, kind, name, uid string) string {
	return fmt.Sprintf(`{"apiVersion":%q,"blockOwnerDeletion":true,"kind":%q,"name":%q,"uid":%q}`, apiVersion, kind, name, uid)
}

func missing() string { return reference("v1", "Namespace", "missing", "0") }

func list(items ...string) string { return "[" + strings.Join(items, ",") + "]" }

func (c cluster) add(collection, name string, owners ...string) object {
	made := c.Create(collection, fmt.Sprintf(`{"metadata":{"name":%q,"ownerReferences":%s}}`, name, list(owners...)))
	return object{collection + "/" + name, reference(made.At("apiVersion"), made.At("kind"), name, made.At("metadata.uid"))}
}

func (c cluster) own(obj object, owners ...string) {
	c.Patch(obj.path, `{"metadata":{"ownerReferences":`+list(owners...)+`}}`)
}

func TestBackgroundDeletionReachesAllDescendants(t *testing.T) {
	c := start(t)
	root := c.add(roles, "root")
	branch := c.add(configMaps, "branch", root.ref)
	leaf := c.add(leases, "leaf", branch.ref)
	c.Delete(root.path)
	c.AwaitGone(branch.path, leaf.path)
}

func TestAnObjectStaysUntilItsLastOwnerGoes(t *testing.T) {
	c := start(t)
	a, b := c.add(configMaps, "a"), c.add(configMaps, "b")
	shared := c.add(secrets, "shared", a.ref, b.ref)
	c.Delete(a.path)
	c.Await(shared.path, refs, list(b.ref))
	c.Delete(b.path)
	c.AwaitGone(shared.path)
}

func TestAReferenceCountsOnlyIfItFindsItsOwner(t *testing.T) {
	c := start(t)
	earlier := c.add(configMaps, "owner")
	c.Delete(earlier.path)
	owner := c.add(configMaps, "owner")
	// Once this one has lost its other reference, the collector knows the owner to be present.
	rightful := c.add(secrets, "rightful", owner.ref, missing())
	c.Await(rightful.path, refs, list(owner.ref))
	c.AwaitGone(
		c.add(secrets, "never-existed", missing()).path,
		c.add(secrets, "made-again", earlier.ref).path,
		c.add(secrets, "other-name", strings.Replace(owner.ref, `"owner"`, `"other"`, 1)).path,
		c.add(secrets, "impossible-name", reference("v1", "ConfigMap", "../x?y", "0")).path,
		c.add("/api/v1/namespaces/kube-public/secrets", "other-namespace", owner.ref).path,
	)
	c.Get(rightful.path)
}

func TestAnOwnerThatCannotBeLookedUpKeepsItsDependent(t *testing.T) {
	c := start(t)
	for collection, ref := range map[string]string{
		secrets: reference("example.com/v1", "Unserved", "x", "1"),
		roles:   reference("v1", "Secret", "in-which-namespace", "2"),
	} {
		// The loss of the other reference shows that the collector has judged the object.
		c.Await(c.add(collection, "kept", ref, missing()).path, refs, list(ref))
	}
}

func TestForegroundDeletionWaitsForBlockingDescendantsOnly(t *testing.T) {
	c := start(t)
	root := c.add(configMaps, "root")
	branch := c.add(secrets, "branch", root.ref)
	leaf := c.add(leases, "leaf", branch.ref)
	loose := c.add(secrets, "loose", strings.Replace(root.ref, "true", "false", 1))
	c.Patch(leaf.path, hold)
	c.Patch(loose.path, hold)

	c.Delete(root.path + "?propagationPolicy=Foreground")
	for _, held := range []object{leaf, loose} {
		c.Await(held.path, marked, "0")
		c.Await(held.path, holders, `["example.com/hold"]`)
	}
	c.Await(root.path, holders, `["foregroundDeletion"]`)
	c.Patch(leaf.path, letGo)
	c.AwaitGone(leaf.path, branch.path, root.path)
	c.Get(loose.path)
}

func TestAPodOutlastsTheStartOfItsOwnersForegroundDeletionForAMoment(t *testing.T) {
	c := start(t)
	const pods = "/api/v1/namespaces/default/pods"
	owner := c.add(configMaps, "owner")
	c.Create("/api/v1/namespaces/default/serviceaccounts", `{"metadata":{"name":"default"}}`)
	c.Create(pods, `{"metadata":{"name":"a","ownerReferences":[`+owner.ref+`]},"spec":{"containers":[{"name":"a","image":"a"}]}}`)
	began := time.Now()
	c.Delete(owner.path + "?propagationPolicy=Foreground")
	if c.AwaitGone(pods+"/a", owner.path); time.Since(began) < 250*time.Millisecond {
		t.Error("its controller has had no time to learn that it must not replace it")
	}
}

func TestForegroundDeletionEndsInACycle(t *testing.T) {
	c := start(t)
	a := c.add(configMaps, "a")
	b := c.add(secrets, "b", a.ref)
	last := c.add(configMaps, "c", b.ref)
	c.own(a, last.ref, a.ref)
	c.Delete(a.path + "?propagationPolicy=Foreground")
	c.AwaitGone(a.path, b.path, last.path)
}

func TestADependentsOwnOrphanFinalizerIsHonoured(t *testing.T) {
	c := start(t)
	root := c.add(configMaps, "root")
	branch := c.add(configMaps, "branch", root.ref)
	leaf := c.add(configMaps, "leaf", branch.ref)
	c.Patch(branch.path, `{"metadata":{"finalizers":["orphan"]}}`)
	c.Delete(root.path)
	c.AwaitGone(branch.path)
	c.Await(leaf.path, refs, "")
	c.Get(leaf.path)
}

func TestADependentIsOrphanedEvenIfItsWatchLags(t *testing.T) {
	var lists atomic.Int32
	caughtUp := make(chan struct{})
	c := startThrough(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if controllertest.IsWatch(r, "secrets") {
			select {
			case <-caughtUp:
			case <-r.Context().Done():
			}
		}
		if r.URL.Path == secrets && lists.Add(1) == 2 {
			close(caughtUp)
		}
		server.ServeHTTP(w, r)
	})
	owner := c.add(configMaps, "owner")
	dependent := c.add(secrets, "dependent", owner.ref)
	c.Delete(owner.path + "?propagationPolicy=Orphan")
	c.AwaitGone(owner.path)
	if got := c.Get(dependent.path).At(refs); got != "" {
		t.Errorf("the owner has gone, and its dependent still refers to %s", got)
	}
}

func TestAnObjectAdoptedAtTheLastMomentIsNotDeleted(t *testing.T) {
	judged, adopted := make(chan struct{}), make(chan struct{})
	c := startThrough(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodDelete {
			close(judged)
			<-adopted
		}
		server.ServeHTTP(w, r)
	})
	owner, stray := c.add(configMaps, "owner"), c.add(secrets, "stray", missing())
	<-judged
	c.own(stray, missing(), owner.ref)
	close(adopted)
	c.Await(stray.path, refs, list(owner.ref))
}

func TestAKindThatIsDefinedLaterIsCollectedAndCountsAsAnOwner(t *testing.T) {
	c := start(t)
	absentNote := reference("example.com/v1", "Note", "absent", "1")
	early := c.add(secrets, "early", absentNote, missing())
	c.Await(early.path, refs, list(absentNote))

	definition := c.Define("notes", "Note")
	note := func(name string, owners ...string) object {
		const notes = "/apis/example.com/v1/namespaces/default/notes"
		made := c.Create(notes, fmt.Sprintf(`{apiVersion: example.com/v1, kind: Note, metadata: {name: %s, ownerReferences: %s}}`,
			name, list(owners...)))
		return object{notes + "/" + name, reference("example.com/v1", "Note", name, made.At("metadata.uid"))}
	}
	c.AwaitGone(early.path, note("stray", missing()).path)

	owner := note("owner")
	dependent := c.add(secrets, "dependent", owner.ref, missing())
	c.Await(dependent.path, refs, list(owner.ref))
	c.Delete(definition)
	c.AwaitGone(definition, dependent.path)
}

func TestADeleteNeverDropsAnObjectWhoseFinalizerWasAccepted(t *testing.T) {
	c := start(t)
	var accepted []object
	for i := range 120 {
		owner := c.add(configMaps, fmt.Sprint("owner-", i))
		obj := c.add(secrets, fmt.Sprint("raced-", i), owner.ref)
		// Half are deleted by the collector, and half directly.
		var racing sync.WaitGroup
		racing.Go(func() { c.Do(http.MethodDelete, []string{obj.path, owner.path}[i%2], "") })
		for range i % 3 {
			c.Do(http.MethodGet, obj.path, "")
		}
		if c.Do(http.MethodPatch, obj.path, hold, "Content-Type: application/merge-patch+json").Code == http.StatusOK {
			accepted = append(accepted, obj)
		}
		racing.Wait()
	}
	if len(accepted) == 0 {
		t.Fatal("no finalizer won its race, so this shows nothing")
	}
	for _, obj := range accepted {
		c.Await(obj.path, marked, "0")
		if got := c.Get(obj.path).At(holders); got != `["example.com/hold"]` {
			t.Errorf("%s has the finalizers %s", path.Base(obj.path), got)
		}
	}
}
