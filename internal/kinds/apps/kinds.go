// Package apps defines the kinds of the apps group.
package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "ControllerRevision", Plural: "controllerrevisions", Namespaced: true,
		}, kind.Rules[*appsv1.ControllerRevision]{}),
		kind.Stored(kind.Names{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "DaemonSet", Plural: "daemonsets", Namespaced: true,
			ShortNames: []string{"ds"},
			Categories: []string{"all"},
		}, kind.Rules[*appsv1.DaemonSet]{
			Parts: []kind.Part[*appsv1.DaemonSet]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "Deployment", Plural: "deployments", Namespaced: true,
			ShortNames: []string{"deploy"},
			Categories: []string{"all"},
		}, kind.Rules[*appsv1.Deployment]{
			Parts: []kind.Part[*appsv1.Deployment]{{Name: "status"}},
			Scale: &kind.Scale[*appsv1.Deployment]{
				Get: func(o *appsv1.Deployment) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
					return autoscalingv1.ScaleSpec{Replicas: ptr.Deref(o.Spec.Replicas, 1)}, autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: metav1.FormatLabelSelector(o.Spec.Selector)}
				},
				Set: func(o *appsv1.Deployment, replicas int32) { o.Spec.Replicas = &replicas },
			},
		}),
		kind.Stored(kind.Names{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true,
			ShortNames: []string{"rs"},
			Categories: []string{"all"},
		}, kind.Rules[*appsv1.ReplicaSet]{
			Parts: []kind.Part[*appsv1.ReplicaSet]{{Name: "status"}},
			Scale: &kind.Scale[*appsv1.ReplicaSet]{
				Get: func(o *appsv1.ReplicaSet) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
					return autoscalingv1.ScaleSpec{Replicas: ptr.Deref(o.Spec.Replicas, 1)}, autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: metav1.FormatLabelSelector(o.Spec.Selector)}
				},
				Set: func(o *appsv1.ReplicaSet, replicas int32) { o.Spec.Replicas = &replicas },
			},
		}),
		kind.Stored(kind.Names{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "StatefulSet", Plural: "statefulsets", Namespaced: true,
			ShortNames: []string{"sts"},
			Categories: []string{"all"},
		}, kind.Rules[*appsv1.StatefulSet]{
			Parts: []kind.Part[*appsv1.StatefulSet]{{Name: "status"}},
			Scale: &kind.Scale[*appsv1.StatefulSet]{
				Get: func(o *appsv1.StatefulSet) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
					return autoscalingv1.ScaleSpec{Replicas: ptr.Deref(o.Spec.Replicas, 1)}, autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas, Selector: metav1.FormatLabelSelector(o.Spec.Selector)}
				},
				Set: func(o *appsv1.StatefulSet, replicas int32) { o.Spec.Replicas = &replicas },
			},
		}),
	}
}
