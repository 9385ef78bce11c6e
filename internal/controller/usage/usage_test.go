package usage_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

const (
	home    = "/api/v1/namespaces/default"
	limit   = home + "/resourcequotas/limit"
	pods    = home + "/pods"
	secrets = home + "/secrets"
)

func start(t *testing.T, spec string) *controllertest.Cluster {
	t.Parallel()
	c := controllertest.Start(t, "resourcequota")
	c.Create(home+"/resourcequotas", "{metadata: {name: limit}, spec: "+spec+"}")
	return c
}

func pod(name, more string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {containers: [{name: c, image: c, resources: {requests: {memory: 1Gi}}}], %s}}",
		name, more)
}

func TestUsageIsGivenBackWhenAPodEndsOrGoes(t *testing.T) {
	c := start(t, "{hard: {count/pods: 5, memory: 2Gi}}")
	c.Await(limit, "status.used", `{"count/pods":"0","memory":"0"}`)
	c.Create(pods, pod("a", ""))
	c.Create(pods, pod("b", ""))
	c.Must(http.StatusForbidden, http.MethodPost, pods, pod("c", ""), "Content-Type: application/yaml")
	c.Patch(pods+"/a/status", `{"status":{"phase":"Succeeded"}}`)
	c.Await(limit, "status.used", `{"count/pods":"2","memory":"1Gi"}`)
	c.Delete(pods + "/b")
	c.Await(limit, "status.used", `{"count/pods":"1","memory":"0"}`)
}

func TestAChangedQuotaCountsWhatIsAlreadyThere(t *testing.T) {
	c := start(t, "{hard: {pods: 1}}")
	c.Create("/apis/coordination.k8s.io/v1/namespaces/default/leases", "metadata: {name: a}")
	c.Create(home+"/services", "{metadata: {name: a}, spec: {type: NodePort, ports: [{port: 80}]}}")
	c.Create(home+"/persistentvolumeclaims",
		"{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 3Gi}}}}")
	c.Create("/apis/resource.k8s.io/v1/namespaces/default/resourceclaims",
		"{metadata: {name: a}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu, count: 2}}]}}}")
	c.Patch(limit, `{"spec":{"hard":{"pods":null,"count/leases.coordination.k8s.io":9,"count/unserved.example.com":9,
		"services.nodeports":9,"requests.storage":"9Gi","gpu.deviceclass.resource.k8s.io/devices":9}}}`)
	c.Await(limit, "status.used",
		`{"count/leases.coordination.k8s.io":"1","gpu.deviceclass.resource.k8s.io/devices":"2",`+
			`"requests.storage":"3Gi","services.nodeports":"1"}`)
	c.Await(limit, "status.hard", c.Get(limit).At("spec.hard"))
}

func TestAScopedQuotaCountsOnlyItsOwn(t *testing.T) {
	c := start(t, "{scopes: [Terminating]}")
	c.Create(pods, pod("a", ""))
	c.Create(pods, pod("b", "activeDeadlineSeconds: 5"))
	c.Patch(limit, `{"spec":{"hard":{"pods":5}}}`)
	c.Await(limit, "status.used.pods", "1")
}

func TestAPodStuckInItsDeletionStopsCounting(t *testing.T) {
	c := start(t, "{hard: {pods: 1}}")
	c.Await(limit, "status.used.pods", "0")
	c.Create(pods, pod("a", "nodeName: lost"))
	c.Delete(pods + "/a?gracePeriodSeconds=1")
	c.Await(limit, "status.used.pods", "0")
	c.Get(pods + "/a")
}

func TestRecountingNeverLetsAQuotaBeOverdrawn(t *testing.T) {
	const most = 3
	c := start(t, fmt.Sprintf("{hard: {secrets: %d}}", most))
	c.Await(limit, "status.used.secrets", "0")
	var created atomic.Int32
	var users sync.WaitGroup
	for i := range 8 {
		users.Go(func() {
			for name := fmt.Sprint("s", i); created.Load() < 30 && !t.Failed(); {
				switch reply := c.Do(http.MethodPost, secrets, `{"metadata":{"name":"`+name+`"}}`); reply.Code {
				case http.StatusForbidden:
				case http.StatusCreated:
					created.Add(1)
					if c.Do(http.MethodGet, secrets, "").At(fmt.Sprint("items.", most)) != "" {
						t.Errorf("more than %d Secrets exist", most)
					}
					c.Do(http.MethodDelete, secrets+"/"+name, "")
				default:
					t.Errorf("a create got %s", reply.Body)
				}
			}
		})
	}
	users.Wait()
	c.Await(limit, "status.used.secrets", "0")
}
