package authz

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/internal/snapshot"
	"github.com/keelson-io/keelson/internal/kinds/rbac"
	"github.com/keelson-io/keelson/kind"
)

func kindOf(obj kind.Object) *kind.Kind {
	kinds, wanted := rbac.Kinds(), obj.GetObjectKind().GroupVersionKind()
	return kinds[slices.IndexFunc(kinds, func(k *kind.Kind) bool { return k.GroupVersionKind() == wanted })]
}

func standardCluster() *snapshot.Cluster {
	cluster := &snapshot.Cluster{}
	for _, obj := range Standard() {
		cluster = cluster.With(kindOf(obj).GroupResource().String(), obj)
	}
	return cluster
}

func TestTheStandardObjectsAreValidAndDistinct(t *testing.T) {
	verbs := strings.Fields("* get list watch create update patch delete deletecollection " +
		"impersonate escalate proxy approve sign attest")
	seen := map[string]bool{}
	for _, obj := range Standard() {
		k := kindOf(obj)
		id := k.Kind + " " + obj.GetNamespace() + "/" + obj.GetName()
		if errs := k.Validate(obj, nil); len(errs) > 0 || seen[id] || strings.Contains(obj.GetName(), " ") {
			t.Errorf("%s is repeated or invalid: %v", id, errs)
		}
		seen[id] = true
		if role, ok := obj.(*rbacv1.ClusterRole); ok {
			for _, rule := range role.Rules {
				if slices.ContainsFunc(rule.Verbs, func(verb string) bool { return !slices.Contains(verbs, verb) }) {
					t.Errorf("%s has an unknown verb among %v", id, rule.Verbs)
				}
			}
		}
	}
}

func TestAnonymousCallersGetOnlyHealthAndVersion(t *testing.T) {
	who := &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
	for _, namespace := range []string{"default", "kube-public", "kube-system"} {
		rules, _ := New().Permissions(standardCluster(), who, namespace)
		if len(rules) != 1 || strings.Join(slices.Concat(rules[0].Verbs, rules[0].Resources, rules[0].NonResourceURLs), " ") !=
			"get /healthz /livez /readyz /version /version/" {
			t.Errorf("in %s: %v", namespace, rules)
		}
	}
}

func TestEachUserRoleHasTheRightsOfTheOneBelowAndMore(t *testing.T) {
	ladder, cluster := []string{"view", "edit", "admin"}, standardCluster()
	for action, lowest := range map[string]int{
		"list pods": 0, "watch deployments.apps": 0, "get secrets": 1, "deletecollection jobs.batch": 1,
		"create rolebindings.rbac.authorization.k8s.io": 2, "update resourcequotas": 3, "get nodes": 3,
	} {
		verb, name, _ := strings.Cut(action, " ")
		target := schema.ParseGroupResource(name)
		r := request{verb: verb, isResource: true, group: target.Group, resource: target.Resource}
		for rung, role := range ladder {
			rules, err := RoleRules(cluster, rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, "")
			if got := r.allowedBy(rules); err != nil || got != (rung >= lowest) {
				t.Errorf("%s may %s: %t, %v", role, action, got, err)
			}
		}
	}
}

func BenchmarkStandard(b *testing.B) {
	for b.Loop() {
		Standard()
	}
}
