// Package pod defines the core group's kinds that run containers.
package pod

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Pod", Plural: "pods", Namespaced: true,
			ShortNames: []string{"po"},
			Categories: []string{"all"},
		}, kind.Rules[*corev1.Pod]{
			Parts:  []kind.Part[*corev1.Pod]{{Name: "status"}},
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PodTemplate", Plural: "podtemplates", Namespaced: true,
		}, kind.Rules[*corev1.PodTemplate]{
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ReplicationController", Plural: "replicationcontrollers", Namespaced: true,
			ShortNames: []string{"rc"},
			Categories: []string{"all"},
		}, kind.Rules[*corev1.ReplicationController]{
			Parts: []kind.Part[*corev1.ReplicationController]{{Name: "status"}},
			Scale: &kind.Scale[*corev1.ReplicationController]{
				Get: func(o *corev1.ReplicationController) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
					return autoscalingv1.ScaleSpec{Replicas: ptr.Deref(o.Spec.Replicas, 1)}, autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: labels.Set(o.Spec.Selector).String()}
				},
				Set: func(o *corev1.ReplicationController, replicas int32) { o.Spec.Replicas = &replicas },
			},
			Traits: kind.Traits{OrphansByDefault: true},
		}),
	}
}
