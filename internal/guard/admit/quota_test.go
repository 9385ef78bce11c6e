package admit_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
)

const quotas = core + "resourcequotas"

// quota makes a quota, and sets its status as the usage controller would.
func (c cluster) quota(name, hard, used, scopes string) {
	c.t.Helper()
	c.create(quotas, named(name, fmt.Sprintf("spec: {hard: {%s}, scopes: [%s]}", hard, scopes))).passes()
	c.patch(quotas+"/"+name+"/status", fmt.Sprintf("status: {hard: {%s}, used: {%s}}", hard, used)).passes()
}

func TestAQuotaIsExactUnderConcurrentCreates(t *testing.T) {
	c := start(t)
	c.quota("count", "pods: 100", "pods: 0", "")
	c.quota("cpu", "requests.cpu: 2500m", "requests.cpu: 0", "")
	var created atomic.Int32
	var creators sync.WaitGroup
	for i := range 80 {
		creators.Go(func() {
			// Each name is tried twice, and the create that loses must cost nothing.
			switch reply := c.pod(fmt.Sprint("p", i/2), sized("requests: {cpu: 100m}")); {
			case reply.Code == http.StatusCreated:
				created.Add(1)
			case reply.At("reason") != "AlreadyExists":
				reply.forbidden("exceeded quota: cpu, requested: requests.cpu=100m, " +
					"used: requests.cpu=2500m, limited: requests.cpu=2500m")
			}
		})
	}
	creators.Wait()
	if created.Load() != 25 {
		t.Errorf("%d pods were created, want 25", created.Load())
	}
	c.get(pods).passes("items.24.status.phase", "Pending", "items.25", "")
	c.get(quotas).passes("items.0.status.used.pods", "25", "items.1.status.used", `{"requests.cpu":"2500m"}`)
}

func TestOnlyAStoredObjectIsCharged(t *testing.T) {
	c := start(t)
	c.quota("q", "secrets: 1, count/serviceaccounts: 1, count/events: 0", "secrets: 0, count/serviceaccounts: 1", "")
	c.create(core+"secrets?dryRun=All", named("s", "")).passes()
	c.create(core+"secrets", named("Bad", "")).fails(422, "metadata.name")
	c.create(core+"serviceaccounts/default/token", "{}").passes()
	c.create(core+"events", named("e", "involvedObject: {namespace: default}")).passes()
	c.create(core+"secrets", named("s", "")).passes()
	c.patch(core+"secrets/s", "stringData: {a: b}").passes()
	c.create(core+"secrets?dryRun=All", named("t", "")).forbidden("exceeded quota: q")
}

func TestAnUpdateIsChargedWhatItAdds(t *testing.T) {
	c := start(t)
	c.quota("q", "cpu: 2, services.nodeports: 0", "cpu: 0, services.nodeports: 0", "")
	c.pod("p", sized("requests: {cpu: 1}")).passes()
	c.patch(pods+"/p/resize", "spec: {"+sized("requests: {cpu: 2}")+"}").passes()
	c.patch(pods+"/p/resize", "spec: {"+sized("requests: {cpu: 3}")+"}").forbidden("requested: cpu=1, used: cpu=2")
	c.patch(pods+"/p", "metadata: {labels: {a: b}}").passes()
	c.create(core+"services", named("s", "spec: {ports: [{port: 1}]}")).passes()
	c.patch(core+"services/s", "spec: {type: NodePort}").forbidden("services.nodeports=1")
}

func TestAPodThatEntersAScopeIsChargedInFull(t *testing.T) {
	c := start(t)
	c.quota("q", "pods: 1", "pods: 0", "Terminating")
	c.pod("a", "").passes()
	c.pod("b", "").passes()
	c.patch(pods+"/a", "spec: {activeDeadlineSeconds: 9}").passes()
	c.patch(pods+"/a", "spec: {activeDeadlineSeconds: 8}").passes()
	c.patch(pods+"/b", "spec: {activeDeadlineSeconds: 9}").forbidden("exceeded quota: q")
}

func TestAPodUnderAComputeQuotaMustSayWhatItNeeds(t *testing.T) {
	c := start(t)
	c.quota("q", "cpu: 9, limits.memory: 9Gi", "cpu: 0, limits.memory: 0", "")
	c.pod("p", sized("", "requests: {cpu: 1}")).forbidden("must specify cpu for: c0; limits.memory for: c0,c1")
	c.pod("p", "resources: {limits: {cpu: 1, memory: 1Gi}}").passes()
	c.get(quotas+"/q").passes("status.used", `{"cpu":"1","limits.memory":"1Gi"}`)
}

func TestWhatAQuotaHasNotCountedYetIsCountedOnTheSpot(t *testing.T) {
	c := start(t)
	c.create(core+"secrets", named("first", "")).passes()
	c.quota("q", "secrets: 2", "", "")
	c.create(core+"secrets", named("second", "")).passes()
	c.create(core+"secrets", named("third", "")).forbidden("used: secrets=2, limited: secrets=2")
	c.create(core+"configmaps", named("m", "")).passes()
}
