package core

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func TestNamespace(t *testing.T) {
	const deleted = `metadata: {deletionTimestamp: "2029-12-31T12:00:00Z"}`
	ruletest.Play(t, namespaceKind(), "", []ruletest.Scenario{
		{
			Name: "is active, labelled and held", New: "metadata: {labels: {kubernetes.io/metadata.name: b}}",
			Want: "metadata: {labels: {kubernetes.io/metadata.name: x}}, spec: {finalizers: [kubernetes]}",
			Row:  `["x","Active","<unknown>"]`,
		},
		{Name: "keeps others' finalizers", New: "spec: {finalizers: [a.b/c]}", Want: "spec: {finalizers: [a.b/c, kubernetes]}"},
		{Name: "a finalizer needs a domain", New: "spec: {finalizers: [plain]}", Refused: "Invalid spec.finalizers"},
		{Name: "an update cannot release it", Old: deleted, New: "spec: null", Want: "spec: {finalizers: [kubernetes]}"},
		{
			Name: "finalize releases it and leaves the status", Old: deleted, Part: "finalize",
			New:  "spec: null, status: {phase: Odd}",
			Want: "spec: {finalizers: null}, status: {phase: Active}",
		},
		{
			Name: "terminates only once deleted", Old: "spec: {}", Part: "status", New: "status: {phase: Terminating}",
			Refused: "Invalid status.Phase",
		},
		{Name: "is not active once deleted", Old: deleted, Part: "status", Refused: "Invalid status.Phase"},
	})
}

func TestConfigMap(t *testing.T) {
	half := strings.Repeat("a", corev1.MaxSecretSize/2)
	ruletest.Play(t, configMapKind(), "data: {k: v}", []ruletest.Scenario{
		{Name: "counts both maps", New: "binaryData: {.b: AP8=}", Row: `["x",2,"<unknown>"]`},
		{
			Name: "a key must be a file name", New: "data: {..: x}, binaryData: {a/b: AP8=}",
			Refused: "Invalid data[..], Invalid binaryData[a/b]",
		},
		{Name: "a key is in one map", New: "binaryData: {k: AP8=}", Refused: "Invalid data[k]"},
		{Name: "may have a megabyte", New: "data: {k: " + half + ", l: " + half + "}"},
		{Name: "may have no more", New: "data: {a: " + half + ", b: " + half + "}", Refused: "TooLong []"},
		{
			Name: "immutable data stays", Old: "immutable: true", New: "data: {k: w}, immutable: null",
			Refused: "Forbidden data, Forbidden immutable",
		},
		{Name: "its labels may change", Old: "immutable: true", New: "metadata: {labels: {a: b}}"},
	})
}

func FuzzAPlainKeyIsValid(f *testing.F) {
	longest := strings.Repeat("k", 253)
	for _, key := range []string{"", "a", "a.b_c-D", ".", "..a", "a/b", "é", "a\n", longest, longest + "k"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if valid := len(validation.IsConfigMapKey(key)) == 0; plainKey(key) != (valid && key[0] != '.') {
			t.Errorf("plainKey(%q) is %v, but valid is %v", key, plainKey(key), valid)
		}
	})
}

func BenchmarkValidateConfigMap(b *testing.B) {
	k, m := configMapKind(), &corev1.ConfigMap{Data: map[string]string{"config.yaml": "a", "log-level": "b"}}
	b.ReportAllocs()
	for b.Loop() {
		k.Validate(m, nil)
	}
}

func TestSecret(t *testing.T) {
	ruletest.Play(t, secretKind(), "", []ruletest.Scenario{
		{
			Name: "stringData wins and is not stored", New: "data: {a: YQ==, b: YQ==}, stringData: {b: b}",
			Want: "data: {a: YQ==, b: Yg==}, stringData: null", Row: `["x","Opaque",2,"<unknown>"]`,
		},
		{Name: "the type is fixed", Old: "type: a", New: "type: b", Refused: "Invalid type"},
		{Name: "immutable data stays", Old: "immutable: true", New: "stringData: {a: b}", Refused: "Forbidden data"},
		{
			Name: "TLS needs both keys", New: "type: kubernetes.io/tls, stringData: {tls.key: k}",
			Refused: "Required data[tls.crt]",
		},
		{
			Name: "a useless key pair is warned of", New: "type: kubernetes.io/tls, stringData: {tls.key: k, tls.crt: c}",
			Warnings: 1,
		},
		{
			Name: "a registry login is JSON", New: `type: kubernetes.io/dockercfg, stringData: {.dockercfg: "[]"}`,
			Refused: "Invalid data[.dockercfg]",
		},
		{
			Name: "basic auth needs a key", New: "type: kubernetes.io/basic-auth",
			Refused: "Required data[username], Required data[password]",
		},
		{Name: "one is enough", New: `type: kubernetes.io/basic-auth, stringData: {password: ""}`},
		{
			Name: "an SSH key is not empty", New: `type: kubernetes.io/ssh-auth, data: {ssh-privatekey: ""}`,
			Refused: "Required data[ssh-privatekey]",
		},
		{
			Name: "a token names its account", New: "type: kubernetes.io/service-account-token",
			Refused: "Required metadata.annotations[kubernetes.io/service-account.name]",
		},
	})
}

func TestServiceAccount(t *testing.T) {
	const enforce = `metadata: {annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}`
	ruletest.Play(t, serviceAccountKind(nil), "", []ruletest.Scenario{
		{Name: "keeps only the names of secrets", New: "secrets: [{name: s, namespace: other}]", Want: "secrets: [{name: s}]"},
		{Name: "warns of the deprecated annotation", New: enforce, Warnings: 1},
		{Name: "but only once", Old: enforce},
	})
}

func TestNode(t *testing.T) {
	ruletest.Play(t, nodeKind(), "", []ruletest.Scenario{
		{
			Name: "podCIDR wins", New: "spec: {podCIDR: 10.0.0.0/24, podCIDRs: [10.1.0.0/24]}",
			Want: "spec: {podCIDRs: [10.0.0.0/24]}",
		},
		{
			Name: "podCIDRs fills podCIDR", New: `spec: {podCIDRs: ["fd00::/64", 10.1.0.0/24]}`,
			Want: `spec: {podCIDR: "fd00::/64"}`,
		},
		{
			Name: "one range of each family", New: "spec: {podCIDRs: [10.0.0.0/24, 10.1.0.0/24]}",
			Refused: "Invalid spec.podCIDRs",
		},
		{
			Name: "all is allocatable by default", New: `status: {capacity: {cpu: "1.0001"}}`,
			Want: "status: {allocatable: {cpu: 1001m}}",
		},
		{Name: "also if empty", New: "status: {capacity: {cpu: 1}, allocatable: {}}", Want: "status: {allocatable: {cpu: 1}}"},
		{Name: "pods are counted whole", New: "status: {allocatable: {pods: 500m}}", Refused: "Invalid status.allocatable.pods"},
		{
			Name: "taints are whole and distinct", New: "spec: {taints: [{key: k}, {key: k}]}",
			Refused: "Required metadata.taints[0].effect, Required metadata.taints[1].effect, Duplicate metadata.taints[1]",
		},
		{Name: "identity may come late", Old: "spec: {}", New: "spec: {providerID: p, podCIDR: 10.0.0.0/24}"},
		{
			Name: "and then stays", Old: "spec: {providerID: p, podCIDR: 10.0.0.0/24}", New: "spec: null",
			Refused: "Forbidden spec.providerID, Forbidden spec.podCIDRs",
		},
		{
			Name: "addresses are distinct", Old: "spec: {}", Part: "status",
			New:     "status: {addresses: [{type: Hostname, address: h}, {type: Hostname, address: h}]}",
			Refused: "Duplicate status.addresses[1]",
		},
		{
			Name: "shows roles and readiness",
			New: `metadata: {labels: {node-role.kubernetes.io/b: "", kubernetes.io/role: a}}, spec: {unschedulable: true},
				status: {conditions: [{type: Ready, status: "True"}], addresses: [{type: InternalIP, address: 10.0.0.1}]}`,
			Row: `["x","Ready,SchedulingDisabled","a,b","<unknown>","","10.0.0.1","<none>","<unknown>","<unknown>","<unknown>"]`,
		},
	})
}

func TestLimitRange(t *testing.T) {
	limit := func(fields string) string { return "spec: {limits: [{" + fields + "}]}" }
	ruletest.Play(t, limitRangeKind(), "", []ruletest.Scenario{
		{
			Name: "a container's defaults follow the bounds", New: limit("type: Container, max: {cpu: 2}, min: {memory: 1Mi}"),
			Want: limit(`type: Container, max: {cpu: "2"}, min: {memory: 1Mi},
				default: {cpu: "2"}, defaultRequest: {cpu: "2", memory: 1Mi}`),
		},
		{
			Name: "min is below max", New: limit("type: Pod, max: {cpu: 1}, min: {cpu: 2}"),
			Refused: "Invalid spec.limits[0].min[cpu]",
		},
		{Name: "a pod has no defaults", New: limit("type: Pod, default: {cpu: 1}"), Refused: "Forbidden spec.limits[0].default"},
		{Name: "a claim needs a bound", New: limit("type: PersistentVolumeClaim"), Refused: "Required spec.limits[0].limits"},
		{
			Name: "the ratio may be max/min",
			New:  limit("type: Pod, max: {cpu: 300m}, min: {cpu: 100m}, maxLimitRequestRatio: {cpu: 3}"),
		},
		{
			Name: "and no more", New: limit("type: Pod, max: {cpu: 300m}, min: {cpu: 100m}, maxLimitRequestRatio: {cpu: 3001m}"),
			Refused: "Invalid spec.limits[0].maxLimitRequestRatio[cpu]",
		},
		{
			Name:    "a device is not overcommitted",
			New:     limit("type: Container, default: {a.b/c: 2}, defaultRequest: {a.b/c: 1}"),
			Refused: "Invalid spec.limits[0].defaultRequest[a.b/c]",
		},
	})
}

func TestResourceQuota(t *testing.T) {
	ruletest.Play(t, quotaKind(), "spec: {hard: {pods: 1}}", []ruletest.Scenario{
		{Name: "names are known", New: "spec: {hard: {sweets: 1, count/jobs.batch: 1}}", Refused: "Invalid spec.hard[sweets]"},
		{Name: "counts are whole", New: "spec: {hard: {pods: 500m, cpu: 500m}}", Refused: "Invalid spec.hard[pods]"},
		{
			Name: "a scope fits the resources", New: "spec: {hard: {cpu: 1}, scopes: [BestEffort]}",
			Refused: "Invalid spec.scopes",
		},
		{Name: "scopes do not contradict", New: "spec: {scopes: [NotTerminating, Terminating]}", Refused: "Invalid spec.scopes"},
		{
			Name: "scopes are fixed", Old: "spec: {scopes: [Terminating]}", New: "spec: {scopes: null}",
			Refused: "Invalid spec.scopes",
		},
		{
			Name: "but not their order", Old: "spec: {scopes: [Terminating, BestEffort]}",
			New: "spec: {scopes: [BestEffort, Terminating]}",
		},
		{
			Name:    "only some scopes have values",
			New:     "spec: {scopeSelector: {matchExpressions: [{scopeName: BestEffort, operator: In, values: [a]}]}}",
			Refused: "Invalid spec.scopeSelector.matchExpressions.operator",
		},
		{
			Name: "shows its use", Old: "spec: {}", Part: "status",
			New: "status: {hard: {pods: 2, cpu: 1, limits.cpu: 3}, used: {pods: 1}}",
			Row: `["x","cpu: 0/1, pods: 1/2","limits.cpu: 0/3","<unknown>"]`,
		},
	})
}

func TestCoreEvent(t *testing.T) {
	ruletest.Play(t, eventKind(), "involvedObject: {kind: Pod, name: p, namespace: default}", []ruletest.Scenario{
		{Name: "lives beside its object", New: "involvedObject: {namespace: b}", Refused: "Invalid involvedObject.namespace"},
		{
			Name: "or in default", New: "metadata: {namespace: b}, involvedObject: null",
			Refused: "Invalid involvedObject.namespace",
		},
		{
			Name: "a newer one says who did what", New: `eventTime: "2029-12-31T12:00:00.000000Z", reportingComponent: c`,
			Refused: "Required action, Required reason, Required reportingInstance",
		},
		{
			Name: "an older one may change freely",
			Old:  `firstTimestamp: "2029-12-31T12:00:00Z", source: {component: c, host: h}`,
			New:  `message: " m ", type: Odd, reason: r`, Row: `["24h","Odd","r","pod/p","","c, h","m","24h",1,"x"]`,
		},
	})
}

func TestEventInItsOwnGroup(t *testing.T) {
	const (
		base = `eventTime: "2029-12-31T12:00:00.000000Z", type: Normal, action: a, reason: r,
			reportingController: c, reportingInstance: i`
		series = `series: {count: 2, lastObservedTime: "2030-01-01T11:59:00.000000Z"}`
	)
	ruletest.Play(t, newEventKind(eventKind()), base, []ruletest.Scenario{
		{Name: "needs a time and a type", New: "eventTime: null, type: Odd", Refused: "Required eventTime, Invalid type"},
		{Name: "has no deprecated fields", New: "deprecatedCount: 1", Refused: "Invalid count"},
		{Name: "may become a series", Old: "note: x", New: series, Row: `["60s","Normal","r","","","c, i","x","24h",2,"x"]`},
		{Name: "of at least two", Old: series, New: "series: {count: 1}", Refused: "Invalid series.count"},
		{Name: "is otherwise fixed", Old: "note: a", New: "note: b", Refused: "Invalid message"},
	})
}

func TestConversionLosesNothingOfAnEvent(t *testing.T) {
	fill := randfill.NewWithSeed(1).NilChance(0)
	var stored corev1.Event
	var shown eventsv1.Event
	for range 20 {
		fill.Fill(&stored)
		fill.Fill(&shown)
		stored.TypeMeta, shown.TypeMeta = metav1.TypeMeta{}, metav1.TypeMeta{}
		if back := toCoreEvent(fromCoreEvent(&stored)); !equality.Semantic.DeepEqual(back, &stored) {
			t.Fatalf("%v came back as %v", &stored, back)
		}
		if back := fromCoreEvent(toCoreEvent(&shown)); !equality.Semantic.DeepEqual(back, &shown) {
			t.Fatalf("%v came back as %v", &shown, back)
		}
	}
}
