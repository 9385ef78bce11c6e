package kinds_test

import (
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
)

func TestGroupsComeInOnePieceWithTheirPreferredVersionFirst(t *testing.T) {
	var versions []string
	seen := map[schema.GroupVersionResource]bool{}
	for _, k := range kinds.All(kinds.Options{}) {
		if name := k.WithResource(k.Plural); seen[name] {
			t.Errorf("%v is defined twice", name)
		} else {
			seen[name] = true
		}
		versions = append(versions, k.GroupVersionKind().GroupVersion().String())
	}
	versions = slices.Compact(versions)
	if distinct := slices.Compact(slices.Sorted(slices.Values(versions))); len(distinct) != len(versions) {
		t.Errorf("a version is split: %v", versions)
	}
	if i := slices.Index(versions, "autoscaling/v2"); versions[0] != "v1" || versions[i+1] != "autoscaling/v1" {
		t.Errorf("the order is %v", versions)
	}
}

func TestEveryKindSurvivesRandomObjects(t *testing.T) {
	all := kinds.All(kinds.Options{})
	for _, k := range all {
		k.Prepare = inEmptyCluster(k.Prepare)
		for i := range k.Parts {
			k.Parts[i].Prepare = inEmptyCluster(k.Parts[i].Prepare)
		}
	}
	ruletest.Shake(t, all, 40,
		"cpu", "storage", "hugepages-2Mi", "pods", "10.96.0.5", "fd00::5", "10.0.0.0/8", "None", "IPv4", "IPv6", "ClusterIP",
		"NodePort", "LoadBalancer", "ExternalName", "Local", "ClientIP", "SingleStack", "In", "Container", "Pod", "Bound")
}

type prepare = func(c *kind.Call, obj, old kind.Object) error

// inEmptyCluster gives a rule a caller and a cluster. It passes over a refusal, so that validation runs too.
func inEmptyCluster(rule prepare) prepare {
	if rule == nil {
		return nil
	}
	return func(c *kind.Call, obj, old kind.Object) error {
		c.User, c.Cluster = &user.DefaultInfo{Name: "a"}, emptyCluster{}
		err := rule(c, obj, old)
		if apierrors.ReasonForError(err) != "" && !apierrors.IsInternalError(err) {
			return nil
		}
		return err
	}
}

type emptyCluster struct{ kind.Cluster }

func (emptyCluster) Get(resource, _, name string) (kind.Object, error) {
	return nil, apierrors.NewNotFound(schema.ParseGroupResource(resource), name)
}
func (emptyCluster) List(_, _ string) ([]kind.Object, error) { return nil, nil }
func (emptyCluster) Has(_, _, _ string) bool                 { return false }
func (emptyCluster) WorkspaceID() int64                      { return 0 }
func (emptyCluster) Warn(string)                             {}
