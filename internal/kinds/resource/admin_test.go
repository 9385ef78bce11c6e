package resource

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
)

// oneNamespace is a cluster that holds nothing else.
type oneNamespace struct {
	kind.Cluster
	namespace corev1.Namespace
}

func (c *oneNamespace) Get(_, _, _ string) (kind.Object, error) { return &c.namespace, nil }

func TestAdminAccessNeedsALabelOnTheNamespace(t *testing.T) {
	s := ruletest.Of(Kinds(), "resourceclaims", "")
	asking := s.Build(t, nil, "spec: {devices: {requests: [{exactly: {adminAccess: true}}]}}")
	granted := s.Build(t, asking, "status: {allocation: {devices: {results: [{adminAccess: true}]}}}")
	for _, label := range []string{"", "false", "true"} {
		cluster := &oneNamespace{}
		cluster.namespace.Labels = map[string]string{v1.DRAAdminNamespaceLabelKey: label}
		call := &kind.Call{Kind: s.Kind, Cluster: cluster}
		for _, err := range []error{s.Prepare(call, asking, nil), s.Part("status").Prepare(call, granted, asking)} {
			if label == "true" && err != nil || label != "true" && !apierrors.IsInvalid(err) {
				t.Errorf("with the label %q: got %v", label, err)
			}
		}
		// What was allowed once must not keep a claim from being released and deleted.
		if err := s.Part("status").Prepare(call, granted, granted); err != nil {
			t.Errorf("with the label %q, a later write: %v", label, err)
		}
	}
}
