package ownership

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/kind"
)

const samplePod = `
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web, tier: front, release: stable}
  annotations: {example.com/owner: shop}
spec:
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30
  containers:
  - name: web
    image: registry.example/web:1
    imagePullPolicy: IfNotPresent
    args: [--port, "8080"]
    env: [{name: A, value: a}, {name: B, value: b}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
    ports: [{name: http, containerPort: 8080, protocol: TCP}]
    resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}
    livenessProbe: &probe
      httpGet: {path: /, port: http, scheme: HTTP}
      periodSeconds: 10
      timeoutSeconds: 1
      successThreshold: 1
      failureThreshold: 3
    readinessProbe: *probe
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts: [{name: settings, mountPath: /etc/web}, {name: cache, mountPath: /cache}]
  volumes: [{name: settings, configMap: {name: web, defaultMode: 420}}, {name: cache, emptyDir: {}}]
`

func BenchmarkUpdate(b *testing.B) {
	pods := kind.Stored(kind.Names{GroupVersion: corev1.SchemeGroupVersion, Kind: "Pod"},
		kind.Rules[*corev1.Pod]{Parts: []kind.Part[*corev1.Pod]{{Name: "status"}}})
	main, status := track(b, pods, ""), track(b, pods, "status")
	created := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(samplePod), created); err != nil {
		b.Fatal(err)
	}
	main.Update(b.Context(), nil, created, "creator")
	running := update(status, created, "kubelet", func(p *corev1.Pod) {
		p.Status.Phase, p.Status.PodIP, p.Status.PodIPs = corev1.PodRunning, "10.0.0.1", []corev1.PodIP{{IP: "10.0.0.1"}}
		for _, name := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.PodReady} {
			p.Status.Conditions = append(p.Status.Conditions,
				corev1.PodCondition{Type: name, Status: "True", LastTransitionTime: metav1.Now()})
		}
	})
	unready, labelled := running.DeepCopy(), running.DeepCopy()
	unready.Status.Conditions[2].Status, unready.Status.Conditions[2].Reason = "False", "ProbeFailed"
	labelled.Labels["release"] = "canary"
	configMap := empty(configMaps()).(*corev1.ConfigMap)
	configMap.Labels, configMap.Data = map[string]string{"app": "web"}, map[string]string{"a": "1", "b": "2"}

	for _, test := range []struct {
		name      string
		tracker   *Tracker
		live, obj kind.Object
	}{
		{"create-configmap", track(b, configMaps(), ""), nil, configMap},
		{"create-pod", main, nil, created.DeepCopy()},
		{"first-pod-status", status, created, running.DeepCopy()},
		{"pod-condition", status, running, unready},
		{"pod-label", main, running, labelled},
	} {
		b.Run(test.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				test.obj.SetManagedFields(nil)
				test.tracker.Update(b.Context(), test.live, test.obj, "kubelet")
			}
		})
	}
}

func BenchmarkNew(b *testing.B) {
	for _, k := range []*kind.Kind{
		kind.Stored(kind.Names{GroupVersion: rbacv1.SchemeGroupVersion, Kind: "ClusterRole"}, kind.Rules[*rbacv1.ClusterRole]{}),
		deployments(),
	} {
		b.Run(k.Kind, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				track(b, k, "")
			}
		})
	}
}
