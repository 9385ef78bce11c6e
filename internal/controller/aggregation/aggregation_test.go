package aggregation_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

const roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles"

// rules returns one rule for each resource.
func rules(resources ...string) string {
	for i, resource := range resources {
		resources[i] = fmt.Sprintf(`{"apiGroups":[""],"resources":[%q],"verbs":["get"]}`, resource)
	}
	return "[" + strings.Join(resources, ",") + "]"
}

func source(name, feeds, rules string) string {
	return fmt.Sprintf("{metadata: {name: %s, labels: {feeds: %s}}, rules: %s}", name, feeds, rules)
}

func aggregate(name, feeds string, selects ...string) string {
	return fmt.Sprintf("{metadata: {name: %s, labels: {feeds: %s}}, "+
		"aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: %s}}]}}",
		name, feeds, strings.Join(selects, "}}, {matchLabels: {feeds: "))
}

func start(t *testing.T) *controllertest.Cluster {
	t.Parallel()
	return controllertest.Start(t, "clusterrole-aggregation")
}

func TestRulesAreGatheredBySelectorThenByNameAndOnce(t *testing.T) {
	c := start(t)
	c.Create(roles, aggregate("sum", "first", "first", "second"))
	c.Create(roles, source("a", "second", rules("pods", "nodes")))
	c.Create(roles, source("c", "first", rules("nodes")))
	c.Create(roles, source("b", "first", rules("secrets")))
	c.Await(roles+"/sum", "rules", rules("secrets", "nodes", "pods"))

	c.Delete(roles + "/b")
	c.Patch(roles+"/c", `{"metadata":{"labels":null}}`)
	c.Await(roles+"/sum", "rules", rules("pods", "nodes"))
	c.Patch(roles+"/sum", `{"rules":`+rules("everything")+`}`)
	c.Await(roles+"/sum", "rules", rules("pods", "nodes"))
}

func TestRolesThatFeedEachOtherBothGetTheRules(t *testing.T) {
	c := start(t)
	c.Create(roles, aggregate("a", "b", "a"))
	c.Create(roles, aggregate("b", "a", "b"))
	c.Create(roles, source("c", "a", rules("pods")))
	c.Await(roles+"/a", "rules", rules("pods"))
	c.Await(roles+"/b", "rules", rules("pods"))
}

func TestAdminGetsWhatViewHasThroughEdit(t *testing.T) {
	c := start(t)
	c.Create("/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings",
		"{metadata: {name: ann}, roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: ann}]}")
	controllertest.Until(t, "the answer to an admin", http.StatusOK, func() int {
		return c.Do(http.MethodGet, "/api/v1/namespaces/default/pods", "", "Impersonate-User: ann").Code
	})
}
