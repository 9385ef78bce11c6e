package namespace_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/controller/namespace"
)

const (
	namespaces = "/api/v1/namespaces"
	doomed     = namespaces + "/doomed"

	failure    = "status.conditions.1."
	content    = "status.conditions.2."
	finalizers = "status.conditions.3."
)

func start(t *testing.T, controllers string) *controllertest.Cluster {
	t.Parallel()
	c := controllertest.Start(t, controllers)
	c.Create(namespaces, "metadata: {name: doomed}")
	return c
}

func TestANamespaceGoesWithAllItsContentAndNoOther(t *testing.T) {
	c := start(t, "namespace")
	const leases = "/apis/coordination.k8s.io/v1/namespaces/doomed/leases"
	c.Define("notes", "Note")
	const notes = "/apis/example.com/v1/namespaces/doomed/notes"
	c.Create(notes, "{apiVersion: example.com/v1, kind: Note, metadata: {name: x}}")
	c.Create(leases, "metadata: {name: x}")
	c.Create(namespaces+"/default/secrets", "metadata: {name: x}")
	// A ReplicationController orphans by default, which would hold it for a garbage collector.
	c.Create(doomed+"/replicationcontrollers",
		"{metadata: {name: x}, spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}")
	for i := range 510 { // More than a page.
		c.Create(doomed+"/secrets", fmt.Sprintf("metadata: {name: s%d}", i))
	}
	c.Delete(doomed)
	c.AwaitGone(doomed, leases+"/x", notes+"/x", doomed+"/replicationcontrollers/x")
	if left := c.Get(doomed + "/secrets").At("items"); left != "[]" {
		t.Errorf("Secrets outlived their namespace: %.200s", left)
	}
	c.Get(namespaces + "/default/secrets/x")
}

func TestAFinalizerHoldsTheNamespaceAndIsNamedOnIt(t *testing.T) {
	c := start(t, "namespace")
	c.Create(doomed+"/configmaps", "metadata: {name: held, finalizers: [example.com/hold]}")
	c.Delete(doomed)
	c.Await(doomed, finalizers+"message", "Finalizers are left: example.com/hold in 1 resource instance")
	c.Await(doomed, content+"reason", "SomeResourcesRemain")
	c.Patch(doomed+"/configmaps/held", `{"metadata":{"finalizers":null}}`)
	c.AwaitGone(doomed)
}

func TestPodsGetTheirGraceAndGoBeforeTheRest(t *testing.T) {
	c := start(t, "namespace")
	c.Create(doomed+"/pods", "{metadata: {name: p}, spec: {nodeName: n1, containers: [{name: c, image: c}]}}")
	c.Create(doomed+"/secrets", "metadata: {name: s}")
	c.Delete(doomed)
	c.Await(doomed, content+"message", "Content is left: pods has 1 resource instance, secrets has 1 resource instance")
	c.Await(doomed+"/pods/p", "metadata.deletionGracePeriodSeconds", "30")
	c.Delete(doomed + "/pods/p?gracePeriodSeconds=0")
	c.AwaitGone(doomed, doomed+"/secrets/s")
}

func TestOtherFinalizersOfTheNamespaceStay(t *testing.T) {
	c := start(t, "namespace")
	c.Create(namespaces, "{metadata: {name: shared}, spec: {finalizers: [example.com/other]}}")
	c.Delete(namespaces + "/shared")
	c.Await(namespaces+"/shared", "spec.finalizers", `["example.com/other"]`)
}

func TestAFailedDeleteIsReportedAndTriedAgain(t *testing.T) {
	c := start(t, "none")
	var mended atomic.Bool
	server := c.Proxy()
	c.Run(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete && !mended.Load() {
			http.Error(w, "out of order", http.StatusServiceUnavailable)
			return
		}
		server.ServeHTTP(w, r)
	}), namespace.New)
	c.Create(doomed+"/secrets", "metadata: {name: s}")
	c.Delete(doomed)
	c.Await(doomed, failure+"reason", "ContentDeletionFailed")
	if message := c.Get(doomed).At(failure + "message"); !strings.Contains(message, "out of order") {
		t.Errorf("the condition does not give the cause: %s", message)
	}
	mended.Store(true)
	c.AwaitGone(doomed, doomed+"/secrets/s")
}
