package pod_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/kinds/pod"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
)

func pods() ruletest.Subject {
	return ruletest.Of(pod.Kinds(), "pods", "spec: {containers: [{name: c, image: 'i:1'}]}")
}

// container is a change that gives the Pod's one container further fields.
func container(fields string) string {
	return fmt.Sprintf("spec: {containers: [{name: c, image: 'i:1', %s}]}", fields)
}

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, pod.Kinds(), 80, "Always", "Never", "None", "Localhost", "windows", "linux", "cpu", "hugepages-0",
		"hugepages-2Mi",
		"limits.cpu", "v1", "metadata.labels['", "In", "$(", "192.0.2.1", "container.apparmor.security.beta.kubernetes.io/a",
		"container.seccomp.security.alpha.kubernetes.io/a", "localhost/", corev1.PodDeletionCost,
		corev1.TolerationsAnnotationKey)
}

func TestNewPodGetsWhatATemplateDoesNot(t *testing.T) {
	s := pods()
	obj := s.Create(t,
		container("ports: [{containerPort: 80}], resources: {limits: {cpu: 1, memory: 1Mi}, requests: {cpu: 1500u}}"),
		"spec: {hostNetwork: true, terminationGracePeriodSeconds: -5}").Object
	s.Has(t, obj, "{spec: {enableServiceLinks: true, terminationGracePeriodSeconds: 1}, status: {phase: Pending}}")
	c := obj.(*corev1.Pod).Spec.Containers[0]
	if got := fmt.Sprint(c.Ports[0].HostPort, c.Resources.Requests.Cpu(), c.Resources.Requests.Memory()); got != "80 2m 1Mi" {
		t.Errorf("host port, cpu and memory are %s", got)
	}
}

func TestQualityOfServiceFollowsRequestsAndLimits(t *testing.T) {
	s := pods()
	for change, class := range map[string]string{
		"": "BestEffort",
		container("resources: {limits: {cpu: 0, ephemeral-storage: 1Gi}}"):              "BestEffort",
		container("resources: {limits: {cpu: 1}}"):                                      "Burstable",
		container("resources: {limits: {cpu: 1, memory: 1Mi}, requests: {cpu: 500m}}"):  "Burstable",
		container("resources: {limits: {cpu: 1, memory: 1Mi}, requests: {cpu: 1000m}}"): "Guaranteed",
		"spec: {resources: {limits: {cpu: 1, memory: 1Mi}}}":                            "Guaranteed",
	} {
		s.Has(t, s.Stored(t, change, ""), "status: {qosClass: "+class+"}")
	}
}

func TestPodRequestsDefaultToThoseOfItsContainersThenToItsLimits(t *testing.T) {
	s := pods()
	obj := s.Create(t, container("resources: {requests: {cpu: 100m}}"),
		"spec: {resources: {limits: {cpu: 1, memory: 1Gi}}}").Object
	s.Has(t, obj, "spec: {resources: {requests: {cpu: 100m, memory: 1Gi}}}")
}

func TestLabelKeysNarrowSelectorsOnlyOnCreate(t *testing.T) {
	s := pods()
	const spread = "spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule," +
		" matchLabelKeys: [app, absent], labelSelector: {%s}}]}"
	created := s.Create(t, "metadata: {labels: {app: web}}", fmt.Sprintf(spread, "")).Object
	updated := s.Update(t, "", created, "metadata: {labels: {app: other}}")
	if len(updated.Errors) > 0 {
		t.Fatal(updated.Errors)
	}
	s.Has(t, updated.Object, fmt.Sprintf(spread, "matchExpressions: [{key: app, operator: In, values: [web]}]"))
}

func TestAppArmorAnnotationBecomesAFieldAndIsFixed(t *testing.T) {
	const key = "container.apparmor.security.beta.kubernetes.io/c"
	s := pods()
	old := s.Stored(t, "metadata: {annotations: {"+key+": localhost/p}}", "")
	if profile := old.(*corev1.Pod).Spec.Containers[0].SecurityContext.AppArmorProfile; *profile.LocalhostProfile != "p" {
		t.Errorf("the profile is %v", profile)
	}
	s.Updates(t, "", old, []ruletest.Case{
		{Change: "metadata: {annotations: {other: x}}"},
		{Change: "metadata: {annotations: null}", Causes: "Forbidden metadata.annotations[" + key + "]"},
	})
}

func TestSomeThingsCannotComeWithANewPod(t *testing.T) {
	pods().Creates(t, []ruletest.Case{
		{Change: "spec: {ephemeralContainers: [{name: e, image: i}]}", Causes: "Forbidden spec.ephemeralContainers"},
		{Change: "spec: {nodeName: a, schedulingGates: [{name: g}]}", Causes: "Forbidden spec.nodeName"},
		{Change: "spec: {containers: [{name: c, image: ' i'}]}", Causes: "Invalid spec.containers[0].image"},
	})
}

func TestUpdateChangesLittle(t *testing.T) {
	s := pods()
	old := s.Stored(t, "spec: {activeDeadlineSeconds: 50, tolerations: [{key: k, effect: NoExecute}]}", "")
	s.Updates(t, "", old, []ruletest.Case{
		{Change: "spec: {containers: [{name: c, image: 'i:2'}], activeDeadlineSeconds: 40}"},
		{Change: "spec: {tolerations: [{key: new}, {key: k, effect: NoExecute, tolerationSeconds: 5}]}"},
		{Change: "spec: {tolerations: [{key: k}]}", Causes: "Forbidden spec.tolerations"},
		{Change: "spec: {activeDeadlineSeconds: 60}", Causes: "Invalid spec.activeDeadlineSeconds"},
		{Change: "spec: {activeDeadlineSeconds: null}", Causes: "Invalid spec.activeDeadlineSeconds"},
		{Change: "spec: {initContainers: [{name: i, image: i}]}", Causes: "Forbidden spec.initContainers"},
		{Change: "spec: {schedulingGates: [{name: g}]}", Causes: "Forbidden spec.schedulingGates[0].name"},
		{Change: "spec: {nodeSelector: {a: b}}", Causes: "Forbidden spec"},
		{Change: container("args: [x]"), Causes: "Forbidden spec"},
	})
}

func TestGatedPodMayOnlyNarrowItsChoiceOfNodes(t *testing.T) {
	const (
		terms = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}"
		at    = "Invalid spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
		a, b  = "{key: a, operator: Exists}", "{key: b, operator: Exists}"
	)
	change := func(list string) string { return "spec: {" + fmt.Sprintf(terms, list) + "}" }
	s := pods()
	old := s.Create(t, change("{matchExpressions: ["+a+"]}"),
		"spec: {schedulingGates: [{name: g}], nodeSelector: {a: b}}").Object
	s.Updates(t, "", old, []ruletest.Case{
		{Change: "spec: {schedulingGates: null, nodeSelector: {c: d}}"},
		{Change: "spec: {nodeSelector: {a: c}}", Causes: "Invalid spec.nodeSelector"},
		{Change: change("{matchExpressions: [" + a + "," + b + "]}")},
		{Change: change("{matchExpressions: [" + b + "]}"), Causes: at + "[0]"},
		{Change: change("{matchExpressions: [" + a + "]}, {matchExpressions: [" + b + "]}"), Causes: at},
		{Change: "spec: {affinity: {podAffinity: {}}}", Causes: "Forbidden spec"},
	})
}

func TestEphemeralContainersCanOnlyBeAdded(t *testing.T) {
	s := pods()
	added := s.Update(t, "ephemeralcontainers", s.Stored(t, "", ""),
		"{metadata: {labels: {a: b}}, spec: {hostname: h, ephemeralContainers: [{name: e, image: i}]}}")
	s.Has(t, added.Object, "{metadata: {labels: null, generation: 2}, spec: {hostname: null}}")
	s.Updates(t, "ephemeralcontainers", added.Object, []ruletest.Case{
		{Change: "spec: {ephemeralContainers: [{name: f, image: i, targetContainerName: c}, {name: e, image: i}]}"},
		{Change: "spec: {ephemeralContainers: null}", Causes: "Forbidden spec.ephemeralContainers"},
		{Change: "spec: {ephemeralContainers: [{name: e, image: j}]}", Causes: "Forbidden spec.ephemeralContainers"},
		{
			Change: "spec: {ephemeralContainers: [{name: e, image: i}, " +
				"{name: c, image: i, targetContainerName: e, ports: [{containerPort: 1}]}]}",
			Causes: "Duplicate spec.ephemeralContainers[1].name, Forbidden spec.ephemeralContainers[1].ports, " +
				"NotFound spec.ephemeralContainers[1].targetContainerName",
		},
	})
}

func TestResizeChangesOnlyCPUAndMemoryWithinAClass(t *testing.T) {
	s := pods()
	s.Updates(t, "resize", s.Stored(t, container("resources: {requests: {cpu: 1, memory: 1Mi}}"), ""), []ruletest.Case{
		{Change: container("resources: {requests: {cpu: 2, memory: 2Mi}, limits: {cpu: 3}}")},
		{Change: container("resources: {requests: {cpu: 2}}"), Causes: "Forbidden spec.containers[0].resources.requests"},
		{Change: container("resources: {limits: {cpu: 1, memory: 1Mi}}"), Causes: "Invalid spec"},
		{Change: container("resources: {requests: {cpu: 1, memory: 1Mi, ephemeral-storage: 1Gi}}"), Causes: "Forbidden spec"},
	})
}

func TestGraceIsOnlyForAPodWithSomethingToStop(t *testing.T) {
	s := pods()
	bound := s.Stored(t, "spec: {nodeName: a}", "")
	for _, c := range []struct {
		pod       kind.Object
		requested *int64
		want      int64
	}{
		{bound, nil, 30}, {bound, new(int64(5)), 5}, {bound, new(int64(0)), 0}, {bound, new(int64(-5)), 1},
		{s.Stored(t, "", ""), new(int64(5)), 0},
		{s.Stored(t, "spec: {nodeName: a}", "{phase: Failed}"), nil, 0},
	} {
		if got := s.Grace(c.pod, c.requested); got != c.want {
			t.Errorf("got %d seconds, want %d", got, c.want)
		}
	}
}

func TestReplicationControllerTakesItsLabelsFromItsTemplate(t *testing.T) {
	s := ruletest.Of(pod.Kinds(), "replicationcontrollers",
		"spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}")
	rc := s.Stored(t, "", "{replicas: 2, readyReplicas: 1}")
	s.Has(t, rc, "{metadata: {labels: {a: b}}, spec: {replicas: 1, selector: {a: b}}}")
	if got, want := s.Row(t, rc), `["x",1,2,1,"<unknown>","c","i","a=b"]`; got != want {
		t.Errorf("the row is %s, want %s", got, want)
	}
	s.Creates(t, []ruletest.Case{
		{Change: "spec: {template: null}", Causes: "Required spec.selector, Required spec.template"},
		{Change: "spec: {selector: {a: c}}", Causes: "Invalid spec.template.metadata.labels"},
	})
}
