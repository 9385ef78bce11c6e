package admit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// toleratedSeconds is how long a pod stays on a node that has failed, unless it says otherwise.
const toleratedSeconds int64 = 300

// defaultTolerations keeps a pod from being evicted the moment that its node falters.
func defaultTolerations() match.Admission {
	tolerate := func(_ *kind.Call, pod, _ *corev1.Pod) error {
		for _, taint := range [...]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
			mentioned := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
				return (t.Key == "" || t.Key == taint) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
			})
			if !mentioned {
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
					Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
					TolerationSeconds: new(toleratedSeconds),
				})
			}
		}
		return nil
	}
	return match.Admission{Name: "DefaultTolerationSeconds", Resources: []string{"pods"}, Mutate: onWrite(tolerate, "")}
}

// taintNodes keeps pods off a new node until a controller has seen that it is ready.
func taintNodes() match.Admission {
	taint := func(_ *kind.Call, node *corev1.Node) error {
		notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&notReady) }) {
			node.Spec.Taints = append(node.Spec.Taints, notReady)
		}
		return nil
	}
	return match.Admission{Name: "TaintNodesByCondition", Resources: []string{"nodes"}, Mutate: onCreate(taint)}
}
