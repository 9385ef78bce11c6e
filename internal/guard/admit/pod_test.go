package admit_test

import (
	"strings"
	"testing"
)

const tokenPath = "/var/run/secrets/kubernetes.io/serviceaccount"

func TestAPodGetsItsAccountsTokenAndPullSecrets(t *testing.T) {
	c := start(t)
	pod := c.pod("a", "initContainers: [{name: i, image: i}]").passes("spec.serviceAccountName", "default",
		"spec.volumes.0.projected.sources.0.serviceAccountToken.path", "token", "spec.volumes.1", "")
	volume := pod.At("spec.volumes.0.name")
	pod.passes("spec.containers.0.volumeMounts.0.name", volume, "spec.initContainers.0.volumeMounts.0.mountPath", tokenPath)
	c.create(pods, named("copy", `"spec": `+pod.At("spec"))).passes("spec", pod.At("spec"))
	c.pod("own", "volumes: [{name: v}], containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: "+tokenPath+"}]}]").
		passes("spec.volumes.1", "")

	c.pod("b", "serviceAccountName: quiet").forbidden(`serviceaccount "quiet" not found`)
	c.create(core+"serviceaccounts",
		named("quiet", "automountServiceAccountToken: false, imagePullSecrets: [{name: pull}]")).passes()
	c.pod("b", "serviceAccountName: quiet").passes("spec.volumes", "", "spec.imagePullSecrets.0.name", "pull")
	c.pod("c", "serviceAccountName: quiet, automountServiceAccountToken: true, imagePullSecrets: [{name: own}]").
		passes("spec.containers.0.volumeMounts.0.readOnly", "true", "spec.imagePullSecrets", `[{"name":"own"}]`)
}

func TestAMirrorPodGetsNoCredentials(t *testing.T) {
	c := start(t)
	mirror := func(spec string) outcome {
		return c.create(pods, "{metadata: {name: m, annotations: {kubernetes.io/config.mirror: x}}, "+
			"spec: {nodeName: one, "+oneContainer+", "+spec+"}}")
	}
	for _, spec := range []string{
		"serviceAccountName: default",
		"imagePullSecrets: [{name: s}]",
		"initContainers: [{name: i, image: i, env: [{name: E, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]",
		"volumes: [{name: v, projected: {sources: [{serviceAccountToken: {path: t}}]}}]",
		"volumes: [{name: v, csi: {driver: d, nodePublishSecretRef: {name: s}}}]",
	} {
		if refusal := mirror(spec); refusal.Code/100 != 4 || !strings.Contains(refusal.At("message"), "mirror") {
			t.Errorf("%s: got %d %s", spec, refusal.Code, refusal.At("message"))
		}
	}
	mirror("").passes("spec.serviceAccountName", "", "spec.volumes", "")
}

func TestAnAccountCanLimitItsPodsToItsOwnSecrets(t *testing.T) {
	c := start(t)
	c.patch(core+"serviceaccounts/default",
		`{metadata: {annotations: {kubernetes.io/enforce-mountable-secrets: "true"}}, secrets: [{name: own}]}`).passes()
	c.pod("p", "volumes: [{name: v, secret: {secretName: other}}]").forbidden(`"other" is not one of them`)
	c.pod("p", "imagePullSecrets: [{name: own}]").forbidden("imagePullSecrets")
	c.pod("p", "volumes: [{name: v, secret: {secretName: own}}]").passes()
	c.patch(pods+"/p/ephemeralcontainers",
		"spec: {ephemeralContainers: [{name: e, image: i, envFrom: [{secretRef: {name: other}}]}]}").
		forbidden(`"other" is not one of them`)
}

func TestAPodsPriorityComesFromItsClass(t *testing.T) {
	c := start(t)
	const classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
	c.pod("a", "").passes("spec.priority", "0", "spec.preemptionPolicy", "PreemptLowerPriority")
	c.pod("b", "priorityClassName: system-node-critical").passes("spec.priority", "2000001000")
	c.pod("c", "priorityClassName: low").forbidden(`no PriorityClass "low"`)
	c.pod("c", "priority: 3").forbidden("spec.priority is 3")
	c.pod("c", "preemptionPolicy: Never").forbidden("spec.preemptionPolicy is Never")

	c.create(classes, named("low", "value: 5, globalDefault: true, preemptionPolicy: Never")).passes()
	c.patch(classes+"/low", "description: still the default").passes()
	c.create(classes, named("lower", "value: 4, globalDefault: true")).forbidden(`"low" is the default already`)
	c.pod("c", "").passes("spec.priorityClassName", "low", "spec.priority", "5", "spec.preemptionPolicy", "Never")
	c.patch(pods+"/c", "spec: {priority: null, preemptionPolicy: null}").passes("spec.priority", "5")
}

func TestAPodToleratesAFailingNodeUnlessItSaysOtherwise(t *testing.T) {
	c := start(t)
	const notReady, unreachable = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
	c.pod("a", "").passes("spec.tolerations.0.key", notReady, "spec.tolerations.1.tolerationSeconds", "300")
	c.patch(pods+"/a", "spec: {tolerations: null}").passes("spec.tolerations.1.key", unreachable)
	c.pod("b", "tolerations: [{operator: Exists}]").passes("spec.tolerations.1", "")
	c.pod("c", "tolerations: [{operator: Exists, effect: NoSchedule}]").passes("spec.tolerations.2.key", unreachable)
	c.pod("d", "tolerations: [{key: "+notReady+"}]").passes("spec.tolerations.1.key", unreachable, "spec.tolerations.2", "")
}

func TestANewNodeIsTaintedOnce(t *testing.T) {
	c := start(t)
	const taints = `[{"effect":"NoSchedule","key":"node.kubernetes.io/not-ready"}]`
	c.create("/api/v1/nodes", named("a", "")).passes("spec.taints", taints)
	c.create("/api/v1/nodes", named("b", "spec: {taints: "+taints+"}")).passes("spec.taints", taints)
	c.patch("/api/v1/nodes/a", "spec: {taints: null}").passes("spec.taints", "")
}

func TestARuntimeClassSizesAndPlacesItsPods(t *testing.T) {
	c := start(t, "DefaultTolerationSeconds")
	c.pod("p", "runtimeClassName: vm").forbidden(`RuntimeClass "vm" not found`)
	c.create("/apis/node.k8s.io/v1/runtimeclasses", named("vm", `handler: h, overhead: {podFixed: {cpu: 1}},
		scheduling: {nodeSelector: {a: b}, tolerations: [{key: k, operator: Exists}, {key: j, value: v}]}`)).passes()
	c.pod("p", "runtimeClassName: vm, nodeSelector: {a: c}").forbidden("needs a=b")
	c.pod("p", "runtimeClassName: vm, overhead: {cpu: 2}").forbidden("spec.overhead")
	c.pod("p", "runtimeClassName: vm, overhead: {cpu: -1}").forbidden("spec.overhead")
	c.pod("p", "overhead: {cpu: 1}").forbidden("spec.overhead")
	c.pod("p", "runtimeClassName: vm, tolerations: [{key: k, value: x}, {key: j, value: v}]").passes("spec.overhead.cpu", "1",
		"spec.nodeSelector.a", "b", "spec.tolerations", `[{"key":"j","value":"v"},{"key":"k","operator":"Exists"}]`)
}

func TestPodSecurityHoldsNewPodsAndWarnsOfTheRest(t *testing.T) {
	c := start(t)
	label := func(mode, level string) outcome {
		return c.patch(namespaces+"/default", "metadata: {labels: {pod-security.kubernetes.io/"+mode+": "+level+"}}")
	}
	c.pod("a", "hostPID: true").passes().warns()
	c.pod("b", "hostPID: true").passes()
	c.pod("plain", "").passes()
	label("enforce", "strict").fails(422, "pod-security.kubernetes.io/enforce")
	label("enforce", "baseline").passes().warns("baseline:latest", "a and 1 more: host namespaces")

	c.pod("c", "hostPID: true").forbidden(`violates PodSecurity "baseline:latest": host namespaces`)
	c.patch(pods+"/a", "metadata: {labels: {a: b}}").passes()
	c.patch(pods+"/a", "spec: {containers: [{name: c, image: other}]}").forbidden("violates PodSecurity")
	c.patch(pods+"/plain/ephemeralcontainers",
		"spec: {ephemeralContainers: [{name: e, image: i, securityContext: {privileged: true}}]}").
		forbidden("privileged")
	c.create("/apis/batch/v1/namespaces/default/jobs",
		named("j", "spec: {template: {spec: {hostPID: true, restartPolicy: Never, "+oneContainer+"}}}")).
		passes().warns("host namespaces")

	c.pod("c", "").passes().warns()
	label("warn", "restricted").passes().warns()
	c.pod("d", "").passes().warns("restricted:latest")
}
