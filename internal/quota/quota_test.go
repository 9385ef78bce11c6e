package quota_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/quota"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestUsageNamesAllThatAQuotaCanLimit(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 1, 0, 0, time.UTC)
	pod, service, claim := parse[corev1.Pod], parse[corev1.Service], parse[corev1.PersistentVolumeClaim]
	for name, test := range map[string]struct {
		source string
		obj    runtime.Object
		want   string
	}{
		"any kind":       {"jobs.batch", &metav1.PartialObjectMetadata{}, "count/jobs.batch=1"},
		"core kind":      {"secrets", &metav1.PartialObjectMetadata{}, "count/secrets=1 secrets=1"},
		"core namesake":  {"secrets.example.com", &metav1.PartialObjectMetadata{}, "count/secrets.example.com=1"},
		"event":          {"events", &corev1.Event{}, ""},
		"finished pod":   {"pods", pod(t, `{spec: {overhead: {cpu: 1}}, status: {phase: Failed}}`), "count/pods=1"},
		"leaving pod":    {"pods", pod(t, deletedPod(90)), "count/pods=1 pods=1"},
		"stuck pod":      {"pods", pod(t, deletedPod(30)), "count/pods=1"},
		"plain service":  {"services", service(t, `spec: {ports: [{port: 1}]}`), "count/services=1 services=1"},
		"device request": {"resourceclaims.resource.k8s.io", parse[resourcev1.ResourceClaim](t, deviceClaim), deviceUsage},
		"pod": {"pods", pod(t, `spec: {overhead: {cpu: 100m}, initContainers: [{resources: {requests: {cpu: 3}}}], containers: [
				{resources: {requests: {cpu: 1, hugepages-2Mi: 2Mi}, limits: {memory: 1Gi}}},
				{resources: {requests: {cpu: 1, a.example/gpu: 1}, limits: {a.example/gpu: 1}}}]}`),
			"count/pods=1 cpu=3100m hugepages-2Mi=2Mi limits.memory=1Gi pods=1 requests.a.example/gpu=1 requests.cpu=3100m " +
				"requests.hugepages-2Mi=2Mi"},
		"shrinking pod": {"pods", pod(t, `{spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]},
				status: {containerStatuses: [{name: a, resources: {requests: {cpu: 2}}}]}}`),
			"count/pods=1 cpu=2 pods=1 requests.cpu=2"},
		"node ports": {"services", service(t, `spec: {type: NodePort, ports: [{port: 1}, {port: 2}]}`),
			"count/services=1 services.nodeports=2 services=1"},
		"balancer": {"services", service(t, `spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false,
				ports: [{port: 1}, {port: 2, nodePort: 30000}]}`),
			"count/services=1 services.loadbalancers=1 services.nodeports=1 services=1"},
		"claim": {"persistentvolumeclaims", claim(t, `{spec: {storageClassName: s, resources: {requests: {storage: 1}}},
				status: {allocatedResources: {storage: 1500m}}}`),
			"count/persistentvolumeclaims=1 persistentvolumeclaims=1 requests.storage=2 " +
				"s.storageclass.storage.k8s.io/persistentvolumeclaims=1 s.storageclass.storage.k8s.io/requests.storage=2"},
	} {
		source := schema.ParseGroupResource(test.source)
		var got []string
		for used, amount := range quota.Usage(source, test.obj, now) {
			got = append(got, fmt.Sprintf("%s=%s", used, &amount))
			if found, ok := quota.Source(used); !ok || found != source {
				t.Errorf("%s: the source of %s is %v, %t", name, used, found, ok)
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, strings.Join(got, " "), test.want)
		}
	}
}

const (
	deviceClaim = `spec: {devices: {requests: [{exactly: {deviceClassName: g, count: 2}}, {firstAvailable: [
		{deviceClassName: g, count: 3}, {deviceClassName: g, count: 4}, {deviceClassName: h, allocationMode: All}]}]}}`
	deviceUsage = "count/resourceclaims.resource.k8s.io=1 g.deviceclass.resource.k8s.io/devices=6 " +
		"h.deviceclass.resource.k8s.io/devices=32"
)

func deletedPod(grace int) string {
	return fmt.Sprintf(`metadata: {deletionTimestamp: "2030-01-01T00:00:00Z", deletionGracePeriodSeconds: %d}`, grace)
}

func TestANameThatNothingUsesHasNoSource(t *testing.T) {
	for _, name := range []corev1.ResourceName{"count/events", "limits.a.example/gpu", "a.example/gpu", "requests.sweets", ""} {
		if source, ok := quota.Source(name); ok {
			t.Errorf("the source of %q is %v", name, source)
		}
	}
}

func TestAQuotaCountsOnlyWhatIsInAllItsScopes(t *testing.T) {
	objects := map[string]runtime.Object{
		"idle": parse[corev1.Pod](t, `status: {qosClass: BestEffort}`),
		"batch": parse[corev1.Pod](t,
			`{spec: {activeDeadlineSeconds: 1, priorityClassName: low}, status: {qosClass: Burstable}}`),
		"shy": parse[corev1.Pod](t, `{status: {qosClass: Guaranteed},
			spec: {priorityClassName: high, affinity: {podAntiAffinity: {
			preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {namespaceSelector: {}}}]}}}}`),
		"disk": &corev1.PersistentVolumeClaim{},
		"moving": parse[corev1.PersistentVolumeClaim](t,
			`{spec: {volumeAttributesClassName: fast}, status: {currentVolumeAttributesClassName: slow}}`),
		"secret": &corev1.Secret{},
	}
	selector := func(scope, operator, values string) string {
		return fmt.Sprintf("scopeSelector: {matchExpressions: [{scopeName: %s, operator: %s, values: [%s]}]}", scope,
			operator, values)
	}
	for spec, want := range map[string]string{
		"{}":                    "batch disk idle moving secret shy",
		"scopes: [Terminating]": "batch",
		"scopes: [BestEffort]":  "idle",
		"scopes: [NotTerminating, NotBestEffort]": "shy",
		"scopes: [CrossNamespacePodAffinity]":     "shy",
		"scopes: [PriorityClass]":                 "batch shy",

		selector("PriorityClass", "In", "low"):                "batch",
		selector("PriorityClass", "NotIn", "low"):             "idle shy",
		selector("PriorityClass", "DoesNotExist", ""):         "idle",
		selector("VolumeAttributesClass", "In", "slow"):       "moving",
		selector("VolumeAttributesClass", "DoesNotExist", ""): "disk",
	} {
		var got []string
		for name, obj := range objects {
			if quota.InScope(parse[corev1.ResourceQuotaSpec](t, spec), obj) {
				got = append(got, name)
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s counts %v, want %s", spec, got, want)
		}
	}
}
