package controller_test

import (
	"bytes"
	"net/http"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	leases  = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	lease   = leases + "/keelson-controllers"
	holder  = "spec.holderIdentity"
	account = "/api/v1/namespaces/default/serviceaccounts/default"
)

type sharedLog struct{ storage.Log }

func (sharedLog) Shared() bool { return true }

func replica(t *testing.T, log storage.Log) *controllertest.Cluster {
	return controllertest.StartWith(t, keelson.Config{Storage: sharedLog{log}})
}

// goroutines counts those that have a function of this name on their stack.
func goroutines(t *testing.T, function string) (n int) {
	var stacks bytes.Buffer
	if err := pprof.Lookup("goroutine").WriteTo(&stacks, 2); err != nil {
		t.Fatal(err)
	}
	for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
		if strings.Contains(stack, "/internal/controller"+function) {
			n++
		}
	}
	return n
}

func awaitLeaders(t *testing.T, want int) {
	t.Helper()
	controllertest.Until(t, "the count of replicas that run controllers", want, func() int { return goroutines(t, ".Run(") })
}

func TestALoneServerTakesNoLeaseAndStopsWithoutATrace(t *testing.T) {
	c := controllertest.Start(t)
	c.Await(account, "metadata.name", "default")
	c.Must(http.StatusNotFound, http.MethodGet, lease, "")
	awaitLeaders(t, 1)
	if err := c.Stop(); err != nil {
		t.Fatal(err)
	}
	controllertest.Until(t, "the count of the controllers' goroutines", 0, func() int {
		return goroutines(t, ".") + goroutines(t, "/garbage")
	})
}

func TestAnUnknownControllerKeepsTheServerFromStarting(t *testing.T) {
	_, err := keelson.Start(t.Context(), keelson.Config{Controllers: []string{"deployment"}})
	if err == nil || !strings.Contains(err.Error(), "garbagecollector, namespace") {
		t.Errorf("got %v, want an error that lists the controllers", err)
	}
}

func TestOneReplicaLeadsAndHandsOverWhenItStops(t *testing.T) {
	log := memory.New()
	first := replica(t, log)
	first.Await(account, "metadata.name", "default")
	leader := first.Get(lease).At(holder)
	second := replica(t, log)
	controllertest.Until(t, "the count of candidates", 2, func() int { return goroutines(t, ".Lead(") })
	second.Delete(account)
	second.Await(account, "metadata.name", "default")
	awaitLeaders(t, 1)
	second.Await(lease, holder, leader)

	if err := first.Stop(); err != nil {
		t.Fatal(err)
	}
	if second.Get(lease).At(holder) == leader {
		t.Error("a replica that has stopped still holds the Lease")
	}
	second.Await(lease, "spec.leaseTransitions", "1")
	second.Delete(account)
	second.Await(account, "metadata.name", "default")
}

func TestALeaseThatIsNotRenewedIsTakenOver(t *testing.T) {
	log := memory.New()
	alone := controllertest.StartWith(t, keelson.Config{Storage: log, Controllers: []string{"none"}})
	alone.Create(leases, "{metadata: {name: keelson-controllers}, spec: {holderIdentity: crashed, leaseDurationSeconds: 1}}")
	if err := alone.Stop(); err != nil {
		t.Fatal(err)
	}
	c := replica(t, log)
	c.Await(account, "metadata.name", "default")
	if c.Get(lease).At(holder) == "crashed" {
		t.Error("the controllers ran without the Lease")
	}
}

func TestAReplicaThatLosesTheLeaseStopsItsControllers(t *testing.T) {
	c := replica(t, memory.New())
	awaitLeaders(t, 1)
	c.Patch(lease, `{"spec":{"holderIdentity":"another","leaseDurationSeconds":3600}}`)
	awaitLeaders(t, 0)
	c.Patch(lease, `{"spec":{"holderIdentity":null}}`)
	awaitLeaders(t, 1)
}
