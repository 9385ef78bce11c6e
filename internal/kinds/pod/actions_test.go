package pod_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	podsPath    = "/api/v1/namespaces/default/pods"
	budgetsPath = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
	mergePatch  = "Content-Type: application/merge-patch+json"
)

type cluster struct{ *servertest.Server }

func startCluster(t *testing.T) cluster {
	return cluster{servertest.Start(t, keelson.Config{Controllers: []string{"none"},
		DisabledAdmission: []string{"ServiceAccount"}})}
}

// addPod creates a Pod with the label app=web. Further fields of its spec end in a comma.
func (c cluster) addPod(name, fields string) {
	c.Must(http.StatusCreated, "POST", podsPath, fmt.Sprintf(
		`{"metadata":{"name":%q,"labels":{"app":"web"}},"spec":{%s"containers":[{"name":"c","image":"i"}]}}`, name, fields))
}

func (c cluster) addRunningPod(name, ready string) {
	c.addPod(name, `"nodeName":"a",`)
	c.Must(http.StatusOK, "PATCH", podsPath+"/"+name+"/status",
		fmt.Sprintf(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":%q}]}}`, ready), mergePatch)
}

func (c cluster) addBudget(name, status string) {
	c.Must(http.StatusCreated, "POST", budgetsPath,
		fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"selector":{"matchLabels":{"app":"web"}}}}`, name))
	c.setBudget(name, status)
}

func (c cluster) setBudget(name, status string) {
	c.Must(http.StatusOK, "PATCH", budgetsPath+"/"+name+"/status", `{"status":`+status+`}`, mergePatch)
}

func (c cluster) evict(name, options string) int {
	return c.Do("POST", podsPath+"/"+name+"/eviction",
		fmt.Sprintf(`{"metadata":{"name":%q},"deleteOptions":%s}`, name, options)).Code
}

func (c cluster) read(path, field string) string {
	return c.Must(http.StatusOK, "GET", path, "").At(field)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestPodIsBoundOnceAndOnlyWhenFree(t *testing.T) {
	c := startCluster(t)
	c.addPod("p", "")
	c.addPod("gated", `"schedulingGates":[{"name":"g"}],`)
	for _, step := range []struct {
		code           int
		path, metadata string
	}{
		{http.StatusNotFound, podsPath + "/absent/binding", `"name":"absent"`},
		{http.StatusBadRequest, podsPath + "/gated/binding", `"name":"p"`},
		{http.StatusConflict, podsPath + "/gated/binding", `"name":"gated"`},
		{http.StatusConflict, podsPath + "/p/binding", `"name":"p","uid":"another"`},
		{http.StatusCreated, podsPath + "/p/binding?dryRun=All", `"name":"p"`},
		{http.StatusCreated, "/api/v1/namespaces/default/bindings", `"name":"p","annotations":{"k":"v"}`},
		{http.StatusConflict, podsPath + "/p/binding", `"name":"p"`},
	} {
		c.Must(step.code, "POST", step.path, `{"metadata":{`+step.metadata+`},"target":{"name":"a"}}`)
	}
	c.Must(http.StatusUnprocessableEntity, "POST", podsPath+"/p/binding", `{"metadata":{"name":"p"},"target":{}}`)
	for field, want := range map[string]string{
		"spec.nodeName": "a", "metadata.annotations.k": "v", "metadata.generation": "1",
		"status.conditions.0.type": "PodScheduled", "status.conditions.0.status": "True",
	} {
		expect(t, field, c.read(podsPath+"/p", field), want)
	}
}

func TestEvictionSpendsTheBudgetOnlyWhenItDeletes(t *testing.T) {
	c := startCluster(t)
	c.addRunningPod("p", "True")
	c.addBudget("b", `{"disruptionsAllowed":1}`)
	expect(t, "under a stale status", c.evict("p", "{}"), http.StatusTooManyRequests)

	c.setBudget("b", `{"observedGeneration":1}`)
	expect(t, "as a dry run", c.evict("p", `{"dryRun":["All"]}`), http.StatusCreated)
	expect(t, "of another uid", c.evict("p", `{"preconditions":{"uid":"another"}}`), http.StatusConflict)
	expect(t, "the budget so far", c.read(budgetsPath+"/b", "status.disruptionsAllowed"), "1")
	expect(t, "the deletion so far", c.read(podsPath+"/p", "metadata.deletionTimestamp"), "")

	options := fmt.Sprintf(`{"gracePeriodSeconds":7,"preconditions":{"resourceVersion":%q}}`,
		c.read(podsPath+"/p", "metadata.resourceVersion"))
	expect(t, "for real", c.evict("p", options), http.StatusCreated)
	expect(t, "again", c.evict("p", "{}"), http.StatusCreated)
	expect(t, "the grace", c.read(podsPath+"/p", "metadata.deletionGracePeriodSeconds"), "7")
	expect(t, "the mark", c.read(podsPath+"/p", "status.conditions.1.type"), "DisruptionTarget")
	expect(t, "the budget", c.read(budgetsPath+"/b", "status.disruptionsAllowed"), "0")
	expect(t, "its condition", c.read(budgetsPath+"/b", "status.conditions.0.reason"), "InsufficientPods")
}

func TestUnreadyPodGoesFreeOnlyWhileTheRestAreHealthy(t *testing.T) {
	c := startCluster(t)
	c.addRunningPod("p", "False")
	c.addBudget("b", `{"observedGeneration":1,"desiredHealthy":2,"currentHealthy":1}`)
	expect(t, "with too few healthy", c.evict("p", "{}"), http.StatusTooManyRequests)
	c.setBudget("b", `{"currentHealthy":2}`)
	expect(t, "with enough healthy", c.evict("p", `{"dryRun":["All"]}`), http.StatusCreated)
	c.addBudget("second", "{}")
	expect(t, "under two budgets", c.evict("p", "{}"), http.StatusInternalServerError)
}

func TestConcurrentEvictionsCannotOverspendABudget(t *testing.T) {
	const pods = 12
	c := startCluster(t)
	c.addBudget("b", `{"observedGeneration":1,"disruptionsAllowed":3}`)
	for i := range pods {
		c.addRunningPod(fmt.Sprint("p", i), "True")
	}
	var evicted, refused atomic.Int32
	var wg sync.WaitGroup
	for i := range pods {
		wg.Go(func() {
			switch c.evict(fmt.Sprint("p", i), "{}") {
			case http.StatusCreated:
				evicted.Add(1)
			case http.StatusTooManyRequests:
				refused.Add(1)
			}
		})
	}
	wg.Wait()
	expect(t, "evicted", evicted.Load(), 3)
	expect(t, "refused", refused.Load(), pods-3)
}
