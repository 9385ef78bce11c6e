package podspec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/pod"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func pods() ruletest.Subject {
	return ruletest.Of(pod.Kinds(), "pods", "spec: {containers: [{name: c, image: i}], volumes: [{name: v}]}")
}

// judge puts each change into a frame, and writes the frame's path in the causes as "~".
func judge(t *testing.T, frame, path string, cases map[string]string) {
	t.Helper()
	var framed []ruletest.Case
	for change, causes := range cases {
		framed = append(framed, ruletest.Case{Change: fmt.Sprintf(frame, change), Causes: strings.ReplaceAll(causes, "~", path)})
	}
	pods().Creates(t, framed)
}

const (
	inSpec      = "spec: {%s}"
	inContainer = "spec: {containers: [{name: c, image: i, %s}]}"
	inVolume    = "spec: {volumes: [{name: v, %s}]}"
)

func TestDefaultsReachIntoContainersAndVolumes(t *testing.T) {
	s := pods()
	s.Has(t, s.Stored(t, `spec: {serviceAccount: a,
		volumes: [{name: v}, {name: w, projected: {sources: [{serviceAccountToken: {path: t}}]}}],
		containers: [{name: c, image: i, ports: [{containerPort: 1}], startupProbe: {httpGet: {port: 1}}}]}`, ""), `
spec:
  serviceAccountName: a
  restartPolicy: Always
  dnsPolicy: ClusterFirst
  schedulerName: default-scheduler
  terminationGracePeriodSeconds: 30
  volumes:
  - {name: v, emptyDir: {}}
  - {name: w, projected: {defaultMode: 420, sources: [{serviceAccountToken: {path: t, expirationSeconds: 3600}}]}}
  containers:
  - name: c
    image: i
    imagePullPolicy: Always
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    ports: [{containerPort: 1, protocol: TCP}]
    startupProbe:
      {httpGet: {port: 1, path: /, scheme: HTTP},
       timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}`)
}

func TestFieldsOfFeaturesThatAreOffAreDropped(t *testing.T) {
	s := pods()
	s.Has(t, s.Stored(t, "spec: {schedulingGroup: {podGroupName: g}, volumes: [{name: v, emptyDir: {mode: 1}}]}", ""),
		"spec: {schedulingGroup: null, volumes: [{name: v, emptyDir: {}}]}")
}

func TestSpecIsValidated(t *testing.T) {
	judge(t, inSpec, "spec", map[string]string{
		"containers: []":                                           "Required ~.containers",
		"initContainers: [{name: c, image: i}]":                    "Duplicate ~.initContainers[0].name",
		"restartPolicy: Maybe":                                     "NotSupported ~.restartPolicy",
		"activeDeadlineSeconds: 0":                                 "Invalid ~.activeDeadlineSeconds",
		"hostname: a.b, nodeName: a.b":                             "Invalid ~.hostname",
		"hostnameOverride: a, hostNetwork: true":                   "Forbidden ~.hostnameOverride",
		"dnsPolicy: None":                                          "Required ~.dnsConfig",
		"dnsConfig: {nameservers: [x], searches: [., _a.b.]}":      "Invalid ~.dnsConfig.nameservers[0]",
		"hostAliases: [{ip: 192.0.2.1, hostnames: [a_b]}]":         "Invalid ~.hostAliases[0].hostnames[0]",
		"resourceClaims: [{name: a}]":                              "Invalid ~.resourceClaims[0]",
		"resources: {limits: {ephemeral-storage: 1}}":              "NotSupported ~.resources.limits[ephemeral-storage]",
		"os: {name: windows}, securityContext: {runAsUser: 1}":     "Forbidden ~.securityContext.runAsUser",
		"os: {name: linux}, securityContext: {windowsOptions: {}}": "Forbidden ~.securityContext.windowsOptions",
		"securityContext: {windowsOptions: {hostProcess: true}}":   "Invalid ~.hostNetwork",
		"hostUsers: false, hostNetwork: true":                      "Forbidden ~.hostNetwork",

		"hostNetwork: true, securityContext: {sysctls: [{name: net/core/somaxconn}]}": "Invalid ~.securityContext.sysctls[0].name",

		"initContainers: [{name: i, image: i, startupProbe: {grpc: {port: 1}}}]": "Forbidden ~.initContainers[0].startupProbe",

		"initContainers: [{name: i, image: i, restartPolicy: Always, startupProbe: {grpc: {port: 1}}}]": "",
	})
}

func TestSchedulingIsValidated(t *testing.T) {
	const term = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{%s}]}}"
	judge(t, fmt.Sprintf(inSpec, term), "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0]",
		map[string]string{
			"topologyKey: a":                      "",
			"labelSelector: {}":                   "Invalid ~.topologyKey, Required ~.topologyKey",
			"topologyKey: a, matchLabelKeys: [k]": "Forbidden ~.matchLabelKeys",
			"topologyKey: a, labelSelector: {}, matchLabelKeys: [k], mismatchLabelKeys: [k]": "Invalid ~.matchLabelKeys[0]",
		})
	judge(t, "spec: {tolerations: [{%s}]}", "spec.tolerations[0]", map[string]string{
		"operator: Exists":             "",
		"value: v":                     "Invalid ~.operator",
		"operator: Exists, value: v":   "Invalid ~.operator",
		"key: k, tolerationSeconds: 1": "Invalid ~.effect",
		"key: k, effect: Odd":          "NotSupported ~.effect",
	})
	judge(t, "spec: {topologySpreadConstraints: [{topologyKey: a, %s}]}", "spec.topologySpreadConstraints[0]", map[string]string{
		"whenUnsatisfiable: DoNotSchedule":                             "Invalid ~.maxSkew",
		"whenUnsatisfiable: ScheduleAnyway, maxSkew: 1, minDomains: 2": "Invalid ~.minDomains",
	})
}

func TestContainerIsValidated(t *testing.T) {
	judge(t, inContainer, "spec.containers[0]", map[string]string{
		"ports: [{name: a}, {name: a, containerPort: 70000}]": "Duplicate ~.ports[1].name, " +
			"Invalid ~.ports[1].containerPort, Required ~.ports[0].containerPort",

		"ports: [{containerPort: 1, hostPort: 1}, {containerPort: 2, hostPort: 1}]":                "Duplicate ~.ports[1].hostPort",
		"ports: [{containerPort: 1, hostPort: 1}, {containerPort: 1, hostPort: 1, protocol: UDP}]": "",

		"livenessProbe: {}": "Required ~.livenessProbe",
		"livenessProbe: {exec: {command: [x]}, grpc: {port: 1}}": "Forbidden ~.livenessProbe.grpc",
		"livenessProbe: {grpc: {port: 1}, successThreshold: 2}":  "Invalid ~.livenessProbe.successThreshold",
		"readinessProbe: {grpc: {port: 1}, successThreshold: 2}": "",
		"lifecycle: {preStop: {sleep: {seconds: 31}}}":           "Invalid ~.lifecycle.preStop.sleep",

		"restartPolicyRules: [{action: Restart}]": "Required ~.restartPolicy, Required ~.restartPolicyRules[0].exitCodes",

		"volumeMounts: [{name: w, mountPath: /a}]":                                  "NotFound ~.volumeMounts[0].name",
		"volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /a}]":        "Invalid ~.volumeMounts[1].mountPath",
		"volumeMounts: [{name: v, mountPath: /a, subPath: a/../..}]":                "Invalid ~.volumeMounts.subPath",
		"volumeMounts: [{name: v, mountPath: /a, mountPropagation: Bidirectional}]": "Forbidden ~.volumeMounts.mountPropagation",
		"volumeMounts: [{name: v, mountPath: /a, recursiveReadOnly: Enabled}]":      "Forbidden ~.volumeMounts.recursiveReadOnly",
		"volumeDevices: [{name: v, devicePath: /dev/a}]":                            "Invalid ~.volumeDevices[0].name",
		"envFrom: [{prefix: a}]":                                                    "Invalid ~.envFrom",
	})
}

func TestVariablesReferOnlyToWhatExists(t *testing.T) {
	judge(t, fmt.Sprintf(inContainer, "env: [{name: A, valueFrom: {%s}}]"), "spec.containers[0].env[0].valueFrom",
		map[string]string{
			"": "Invalid ~",
			`fieldRef: {fieldPath: "metadata.labels['a']"}`:          "",
			`fieldRef: {fieldPath: "metadata.labels['a b']"}`:        "Invalid ~.fieldRef",
			"fieldRef: {fieldPath: metadata.labels}":                 "NotSupported ~.fieldRef.fieldPath",
			"fieldRef: {fieldPath: spec.other}":                      "Invalid ~.fieldRef.fieldPath",
			"resourceFieldRef: {resource: limits.hugepages-2Mi}":     "",
			"resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}": "Invalid ~.resourceFieldRef.divisor",
			"secretKeyRef: {name: a}":                                "Required ~.secretKeyRef.key",
			"fileKeyRef: {volumeName: other, path: a, key: A}":       "NotFound ~.fileKeyRef.volumeName",
		})
}

func TestResourcesAreValidated(t *testing.T) {
	judge(t, fmt.Sprintf(inContainer, "resources: {%s}"), "spec.containers[0].resources", map[string]string{
		"requests: {cpu: 2}, limits: {cpu: 1}":         "Invalid ~.requests",
		"requests: {cpu: -1}":                          "Invalid ~.requests[cpu]",
		"requests: {sweets: 1}":                        "Invalid ~.requests[sweets]",
		"requests: {a.example/gpu: 1}":                 "Required ~.limits",
		"limits: {hugepages-2Mi: 4Mi}":                 "Forbidden ~",
		"requests: {cpu: 1}, limits: {hugepages-0: 1}": "Invalid ~.limits[hugepages-0], Invalid ~.requests[hugepages-0]",
		"claims: [{name: gpu}]":                        "NotFound ~.claims[0]",
	})
}

func TestPageSizeWithAVastExponentIsRefusedUnparsed(t *testing.T) {
	const name = "hugepages-1e-999999999"
	judge(t, fmt.Sprintf(inContainer, "resources: {limits: {cpu: 1, %s}}"), "spec.containers[0].resources", map[string]string{
		"hugepages-2Mi: 4Mi": "",
		name + ": 1":         "Invalid ~.limits[" + name + "], Invalid ~.requests[" + name + "]",
	})
}

func TestSecurityContextIsValidated(t *testing.T) {
	judge(t, fmt.Sprintf(inContainer, "securityContext: {%s}"), "spec.containers[0].securityContext", map[string]string{
		"runAsUser: -1":       "Invalid ~.runAsUser",
		"procMount: Unmasked": "Invalid ~.procMount",
		"privileged: true, allowPrivilegeEscalation: false":        "Invalid ~",
		"seccompProfile: {type: Localhost}":                        "Required ~.seccompProfile.localhostProfile",
		"appArmorProfile: {type: Unconfined, localhostProfile: a}": "Invalid ~.appArmorProfile.localhostProfile",
		`windowsOptions: {runAsUserName: 'NT AUTHORITY\SYSTEM'}`:   "",
		`windowsOptions: {runAsUserName: 'a\b\c'}`:                 "Invalid ~.windowsOptions.runAsUserName",
	})
}

func TestVolumeIsValidated(t *testing.T) {
	judge(t, inVolume, "spec.volumes[0]", map[string]string{
		"emptyDir: {}, secret: {}":                           "Forbidden ~.secret",
		"secret: {defaultMode: 512}":                         "Invalid ~.secret.defaultMode, Required ~.secret.secretName",
		"configMap: {name: a, items: [{key: k, path: ..a}]}": "Invalid ~.configMap.items[0].path",
		"downwardAPI: {items: [{path: a}]}":                  "Required ~.downwardAPI",
		"csi: {driver: 'a b'}":                               "Invalid ~.csi.driver",
		"ephemeral: {}":                                      "Required ~.ephemeral.volumeClaimTemplate",
		"image: {}":                                          "Required ~.image.reference",
	})
	const file = "{name: a, items: [{key: k, path: p}]}"
	judge(t, fmt.Sprintf(inVolume, "projected: {sources: [%s]}"), "spec.volumes[0].projected", map[string]string{
		"{secret: " + file + "}, {configMap: " + file + "}":             "Invalid ~",
		"{secret: {name: a}, configMap: {name: a}}":                     "Forbidden ~.sources[0]",
		"{serviceAccountToken: {path: t, expirationSeconds: 599}}":      "Invalid ~.sources[0].serviceAccountToken.expirationSeconds",
		"{clusterTrustBundle: {path: t}}":                               "Required ~.sources[0].clusterTrustBundle",
		"{podCertificate: {signerName: a.example/b, keyType: ED25519}}": "Required ~.sources[0].podCertificate",
	})
}

func TestAnnotationsWithAMeaningAreValidated(t *testing.T) {
	const cost, appArmor = "controller.kubernetes.io/pod-deletion-cost", "container.apparmor.security.beta.kubernetes.io/"
	judge(t, "metadata: {annotations: {%s}}", "metadata.annotations", map[string]string{
		cost + ": '-5'":                  "",
		cost + ": '+5'":                  "Invalid ~[" + cost + "]",
		cost + ": ''":                    "Invalid ~[" + cost + "]",
		appArmor + "other: unconfined":   "Invalid ~[" + appArmor + "other]",
		"kubernetes.io/config.mirror: a": "Invalid ~[kubernetes.io/config.mirror]",
	})
}

func TestValidButDoubtfulSpecsGetOneWarning(t *testing.T) {
	s := pods()
	if warnings := s.Create(t).Warnings; len(warnings) > 0 {
		t.Errorf("a plain Pod gets %q", warnings)
	}
	for _, c := range []struct{ frame, change, path string }{
		{"metadata: {%s}", "name: a.b", "metadata.name"},
		{inSpec, "nodeSelector: {beta.kubernetes.io/os: linux}", "spec.nodeSelector"},
		{inSpec, "imagePullSecrets: [{name: a}, {name: a}]", "spec.imagePullSecrets[1].name"},
		{inSpec, "hostAliases: [{ip: 192.0.2.01}]", "spec.hostAliases[0].ip"},
		{inContainer, "resources: {requests: {memory: 100m}}", "spec.containers[0].resources.requests[memory]"},
		{inContainer, "env: [{name: A}, {name: A, value: $(A)x}, {name: A, value: z}]", "spec.containers[0].env[2]"},
		{inContainer, "ports: [{containerPort: 1}, {containerPort: 1}]", "spec.containers[0].ports[1]"},
		{inVolume, "gitRepo: {repository: r}", "spec.volumes[0].gitRepo"},
		{inVolume, "secret: {secretName: s, items: [{key: k, path: a/b}, {key: k, path: a-b}, {key: k, path: a}]}",
			"spec.volumes[0]"},
	} {
		warnings := s.Create(t, fmt.Sprintf(c.frame, c.change)).Warnings
		if len(warnings) != 1 || !strings.HasPrefix(warnings[0], c.path+": ") {
			t.Errorf("%s gets %q, want one warning about %s", c.change, warnings, c.path)
		}
	}
}
