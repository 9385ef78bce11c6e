package match

import (
	"math/rand/v2"
	"strconv"
	"testing"

	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/keelson-io/keelson/internal/guard/internal/snapshot"
	"github.com/keelson-io/keelson/kind"
)

func pick[T any](dice *rand.Rand, values ...T) T { return values[dice.IntN(len(values))] }

func some[T any](dice *rand.Rand, values ...T) []T {
	return []T{pick(dice, values...), pick(dice, values...)}
}

func TestARuleCoversWhatItDoesInTheLibrary(t *testing.T) {
	dice, covered := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		rule := v1.RuleWithOperations{Operations: some(dice, v1.OperationAll, v1.Create, v1.Update, v1.Connect), Rule: v1.Rule{
			APIGroups: some(dice, "*", "", "apps"), APIVersions: some(dice, "*", "v1", "v2"),
			Resources: some(dice, "*", "*/*", "*/status", "pods", "pods/*", "pods/status", "nodes/scale"),
			Scope:     new(pick(dice, v1.AllScopes, v1.ClusterScope, v1.NamespacedScope)),
		}}
		k := &kind.Kind{Names: kind.Names{
			GroupVersion: schema.GroupVersion{Group: pick(dice, "", "apps"), Version: pick(dice, "v1", "v2")},
			Plural:       pick(dice, "pods", "nodes"),
		}}
		c := &kind.Call{
			Kind: k, Operation: pick(dice, kind.Create, kind.Update, kind.Delete), Subresource: pick(dice, "", "status", "scale"),
		}
		if k.Namespaced = k.Plural == "pods"; k.Namespaced {
			c.Namespace = "default"
		}
		library := rules.Matcher{Rule: rule, Attr: admission.NewAttributesRecord(nil, nil, k.GroupVersionKind(), c.Namespace, "",
			k.WithResource(k.Plural), c.Subresource, admission.Operation(c.Operation), nil, false, nil)}
		named := &v1.NamedRuleWithOperations{RuleWithOperations: rule}
		got := coversCall(named, c) && coversVersion(named, k)
		if got != library.Matches() {
			t.Fatalf("%v on %s %v %q: got %t", &rule, c.Operation, k.WithResource(k.Plural), c.Subresource, got)
		}
		if got {
			covered++
		}
	}
	if covered < 1000 {
		t.Errorf("only %d rules covered their request", covered)
	}
}

func TestEachReaderGetsWhatIsDerivedFromItsOwnRevisionAndNothingIsDerivedTwice(t *testing.T) {
	derivations := 0
	d := Derive("configmaps", func(c *corev1.ConfigMap) string {
		derivations++
		return c.Name + c.ResourceVersion
	})
	object := func(name string, version int) kind.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(version)}}
	}
	none := &snapshot.Cluster{}
	first := none.With("configmaps", object("b", 1), object("a", 2))
	second := first.With("configmaps", object("b", 3))
	for i, step := range []struct {
		cluster     *snapshot.Cluster
		want        string
		derivations int
	}{
		{none, "", 0}, {first, "a2b1", 2}, {second, "a2b3", 3}, {first, "a2b1", 4}, {second, "a2b3", 4},
		{second.Without("configmaps", "", "a"), "b3", 4},
	} {
		values, err := d.All(step.cluster)
		var got string
		for _, value := range values {
			got += value
		}
		if got != step.want || derivations != step.derivations || err != nil {
			t.Errorf("step %d: got %q after %d derivations, %v", i, got, derivations, err)
		}
	}
}
