package authz

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/keelson-io/keelson/internal/guard/internal/snapshot"
	"github.com/keelson-io/keelson/kind"
)

// dice makes roles, bindings and requests from so few words that they often meet.
type dice struct{ *rand.Rand }

func (d dice) one(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) some(choices ...string) []string { return []string{d.one(choices...), d.one(choices...)} }

func (d dice) rules(paths bool) []rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{
		Verbs: d.some("get", "list", "create", "*"), APIGroups: d.some("", "apps", "*"),
		Resources: d.some("pods", "pods/log", "*/log", "pods/*", "secrets", "*"),
	}
	if d.IntN(3) == 0 {
		rule.ResourceNames = d.some("x", "y", "*")
	}
	if !paths {
		return []rbacv1.PolicyRule{rule}
	}
	return []rbacv1.PolicyRule{rule, {Verbs: d.some("get", "list"), NonResourceURLs: []string{d.one("/a", "/a/*", "/b*", "*")}}}
}

func (d dice) subjects(namespaces ...string) []rbacv1.Subject {
	subject := func() rbacv1.Subject {
		return rbacv1.Subject{Kind: d.one("User", "Group", "ServiceAccount"), Name: d.one("p", "q"),
			Namespace: d.one(namespaces...)}
	}
	return []rbacv1.Subject{subject(), subject()}
}

func (d dice) change(cluster *snapshot.Cluster) *snapshot.Cluster {
	resource := d.one(roles, clusterRoles, roleBindings, clusterRoleBindings)
	meta := metav1.ObjectMeta{Name: d.one("1", "2")}
	if resource == roles || resource == roleBindings {
		meta.Namespace = d.one("n", "m")
	}
	if d.IntN(4) == 0 {
		return cluster.Without(resource, meta.Namespace, meta.Name)
	}
	return cluster.With(resource, map[string]kind.Object{
		roles:        &rbacv1.Role{ObjectMeta: meta, Rules: d.rules(false)},
		clusterRoles: &rbacv1.ClusterRole{ObjectMeta: meta, Rules: d.rules(true)},
		roleBindings: &rbacv1.RoleBinding{
			ObjectMeta: meta, Subjects: d.subjects("", "n"),
			RoleRef: rbacv1.RoleRef{Kind: d.one("Role", "ClusterRole"), Name: d.one("1", "2")},
		},
		clusterRoleBindings: &rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, Subjects: d.subjects("n", "m"),
			RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: d.one("1", "2")},
		},
	}[resource])
}

func (d dice) request() authorizer.AttributesRecord {
	who := &user.DefaultInfo{
		Name: d.one("p", "q", "system:serviceaccount:n:p", "system:serviceaccount:m:q"), Groups: d.some("p", "q", "r", "s", "t"),
	}
	if d.IntN(4) == 0 {
		return authorizer.AttributesRecord{User: who, Verb: "get", Path: d.one("/a", "/a/b", "/ab", "/bc")}
	}
	return authorizer.AttributesRecord{
		User: who, Verb: d.one("get", "list", "delete"), ResourceRequest: true, APIGroup: d.one("", "apps"),
		Resource: d.one("pods", "secrets"), Subresource: d.one("", "log", "exec"), Namespace: d.one("", "n", "m"),
		Name: d.one("", "x"),
	}
}

// naivePermissions reads every binding.
func naivePermissions(cluster kind.Reader, who user.Info, namespace string) []rbacv1.PolicyRule {
	var all []rbacv1.PolicyRule
	consider := func(home string, subjects []rbacv1.Subject, ref rbacv1.RoleRef) {
		named := slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
			return s.Kind == "User" && s.Name == who.GetName() || s.Kind == "Group" &&
				slices.Contains(who.GetGroups(), s.Name) ||
				s.Kind == "ServiceAccount" && who.GetName() == "system:serviceaccount:"+cmp.Or(s.Namespace, home)+":"+s.Name
		})
		if role, err := cluster.Get(roles, home, ref.Name); named && err == nil && ref.Kind == "Role" {
			all = append(all, role.(*rbacv1.Role).Rules...)
		}
		if role, err := cluster.Get(clusterRoles, "", ref.Name); named && err == nil && ref.Kind == "ClusterRole" {
			all = append(all, role.(*rbacv1.ClusterRole).Rules...)
		}
	}
	wide, _ := kind.List[*rbacv1.ClusterRoleBinding](cluster, clusterRoleBindings, "")
	for _, b := range wide {
		consider("", b.Subjects, b.RoleRef)
	}
	local, _ := kind.List[*rbacv1.RoleBinding](cluster, roleBindings, "")
	for _, b := range local {
		if b.Namespace == namespace {
			consider(b.Namespace, b.Subjects, b.RoleRef)
		}
	}
	return all
}

// naiveAllows leaves the matching of rules to the library that compares roles.
func naiveAllows(rules []rbacv1.PolicyRule, a authorizer.AttributesRecord) bool {
	needed := rbacv1.PolicyRule{Verbs: []string{a.Verb}, NonResourceURLs: []string{a.Path}}
	if a.ResourceRequest {
		needed = rbacv1.PolicyRule{
			Verbs: needed.Verbs, APIGroups: []string{a.APIGroup}, ResourceNames: []string{a.Name},
			Resources: []string{strings.TrimSuffix(a.Resource+"/"+a.Subresource, "/")},
		}
	}
	allowed, _ := rbacvalidation.Covers(rules, []rbacv1.PolicyRule{needed})
	return allowed
}

// journaled is one cluster of a history in which each has the revision of its place.
type journaled struct {
	*snapshot.Cluster
	history []*snapshot.Cluster
}

// Touched does not go far back, and nor does a feed.
func (j journaled) Touched(resource string, after, through int64) (touched []types.NamespacedName, known bool) {
	if through-after > 12 {
		return nil, false
	}
	for revision := after + 1; revision <= through; revision++ {
		before, _ := j.history[revision-1].List(resource, "")
		now, _ := j.history[revision].List(resource, "")
		for _, obj := range slices.Concat(before, now) {
			if !slices.Contains(before, obj) || !slices.Contains(now, obj) {
				touched = append(touched, types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()})
			}
		}
	}
	return touched, true
}

// noting counts the objects that are read through it.
type noting struct {
	journaled
	read *int
}

func (n noting) Get(resource, namespace, name string) (kind.Object, error) {
	*n.read++
	return n.journaled.Get(resource, namespace, name)
}

func (n noting) List(resource, namespace string) ([]kind.Object, error) {
	all, err := n.journaled.List(resource, namespace)
	*n.read += len(all)
	return all, err
}

func TestAChangedBindingIsReadAloneAndAnAnswerRestsOnItsOwn(t *testing.T) {
	bind := func(name string) kind.Object {
		return &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}},
			RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "r"},
		}
	}
	var others []kind.Object
	for i := range 100 {
		others = append(others, bind(strconv.Itoa(i)))
	}
	history := []*snapshot.Cluster{{}}
	history = append(history, history[0].With(clusterRoles, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "r"}, Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/x"}}},
	}))
	history = append(history, history[1].With(clusterRoleBindings, others...))
	history = append(history, history[2].With(clusterRoleBindings, bind("ann")))

	chain, a := New(), authorizer.AttributesRecord{User: &user.DefaultInfo{Name: "ann"}, Verb: "get", Path: "/x"}
	if chain.Authorize(t.Context(), history[2], a).Allowed() {
		t.Error("allowed without a binding")
	}
	read := 0
	witness := NewWitness(noting{journaled{history[3], history}, &read})
	const reason = `RBAC: allowed by ClusterRoleBinding "ann" of ClusterRole "r" to User "ann"`
	if answer := chain.Authorize(t.Context(), witness, a); answer.Reason != reason || read != 2 {
		t.Errorf("got %+v after reading %d objects, want to read the binding and its role", answer, read)
	}
	want := map[Ground]struct{}{{0, clusterRoleBindings, "metadata.name", "ann"}: {}, {0, clusterRoles, "metadata.name", "r"}: {}}
	if !maps.Equal(witness.Grounds, want) {
		t.Errorf("the answer rests on %v", witness.Grounds)
	}
}

func TestConcurrentReadersOfAnyRevisionAgreeWithANaiveModel(t *testing.T) {
	const steps, requests = 600, 10
	history := []*snapshot.Cluster{{}}
	for d := (dice{rand.New(rand.NewPCG(1, 0))}); len(history) < steps; {
		history = append(history, d.change(history[len(history)-1]))
	}
	rbac := New()
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			d, allowed := dice{rand.New(rand.NewPCG(2, seed))}, 0
			for i := range steps * requests {
				cluster, a := journaled{history[max(0, i/requests-d.IntN(8))], history}, d.request()
				rules := naivePermissions(cluster, a.User, a.Namespace)
				answer := rbac.Authorize(t.Context(), cluster, a)
				got, reason := answer.Allowed(), answer.Reason
				if got != naiveAllows(rules, a) || got && reason == "" {
					t.Errorf("%v: allowed is %t (%q) for %+v under %v", a.User, got, reason, a, rules)
					return
				}
				listed, _ := rbac.Permissions(cluster, a.User, a.Namespace)
				if len(listed) != len(rules) || naiveAllows(listed, a) != got {
					t.Errorf("%v has the permissions %v, want %v", a.User, listed, rules)
					return
				}
				if got {
					allowed++
				}
			}
			if share := 100 * allowed / (steps * requests); share < 10 || share > 90 {
				t.Errorf("%d%% of the requests were allowed, which tests little", share)
			}
		})
	}
	readers.Wait()
}

func TestMastersAreAllowedWithoutReadingTheCluster(t *testing.T) {
	a := authorizer.AttributesRecord{User: &user.DefaultInfo{Groups: []string{"system:masters"}}, Verb: "get", Path: "/x"}
	if !New().Authorize(t.Context(), nil, a).Allowed() {
		t.Error("refused")
	}
}

func TestARefusalHasTheWordsThatClientsKnow(t *testing.T) {
	ann := &user.DefaultInfo{Name: "ann"}
	for want, a := range map[string]authorizer.AttributesRecord{
		`forbidden: User "ann" cannot get path "/metrics"`: {User: ann, Verb: "get", Path: "/metrics"},
		`nodes is forbidden: User "ann" cannot list resource "nodes" in API group "" at the cluster scope`: {
			User: ann, Verb: "list", ResourceRequest: true, Resource: "nodes",
		},
		`jobs.batch "j" is forbidden: User "ann" cannot get resource "jobs/status" in API group "batch" in the namespace "n"`: {
			User: ann, Verb: "get", ResourceRequest: true, APIGroup: "batch", Resource: "jobs", Subresource: "status",
			Namespace: "n", Name: "j",
		},
	} {
		if got := forbidden(a, "").Error(); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}
