package pod_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/kind"
)

// typicalPod is a web server's Pod, as admission leaves it.
const typicalPod = `
metadata: {name: web-5d4f8c7b9-x2x7k, labels: {app: web}, annotations: {example.com/scrape: "true"}}
spec:
  serviceAccountName: default
  preemptionPolicy: PreemptLowerPriority
  containers:
  - name: web
    image: registry.example/web:1.4.2
    ports: [{name: http, containerPort: 8080}]
    env:
    - {name: LOG_LEVEL, value: info}
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: PASSWORD, valueFrom: {secretKeyRef: {name: web, key: password}}}
    resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {cpu: 500m, memory: 256Mi}}
    livenessProbe: {httpGet: {path: /healthz, port: 8080}}
    readinessProbe: {httpGet: {path: /ready, port: http}}
    volumeMounts:
    - {name: config, mountPath: /etc/web}
    - {name: kube-api-access-abcde, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  volumes:
  - {name: config, configMap: {name: web}}
  - name: kube-api-access-abcde
    projected:
      sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3607}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
`

const runningStatus = `{
  phase: Running, hostIP: 192.0.2.1, hostIPs: [{ip: 192.0.2.1}], podIP: 198.51.100.7,
  conditions: [{type: PodScheduled}, {type: Initialized}, {type: ContainersReady}, {type: Ready}],
  containerStatuses: [{name: web, ready: true, state: {running: {}}}]}`

// benchmarkRules measures Default, Prepare, Validate and Warn together. The defaults are only checked,
// not allocated, after the first round.
func benchmarkRules(b *testing.B, k *kind.Kind, rules *kind.Part[kind.Object], obj, old kind.Object) {
	call := &kind.Call{}
	b.ReportAllocs()
	for b.Loop() {
		k.Default(obj)
		if err := rules.Prepare(call, obj, old); err != nil {
			b.Fatal(err)
		}
		if errs, warnings := rules.Validate(obj, old), rules.Warn(obj, old); len(errs)+len(warnings) > 0 {
			b.Fatal(errs, warnings)
		}
	}
}

func BenchmarkCreate(b *testing.B) {
	s := pods()
	benchmarkRules(b, s.Kind, &kind.Part[kind.Object]{Prepare: s.Prepare, Validate: s.Validate, Warn: s.Warn},
		s.Build(b, nil, typicalPod), nil)
}

func BenchmarkStatusUpdate(b *testing.B) {
	s := pods()
	old := s.Stored(b, typicalPod, runningStatus)
	benchmarkRules(b, s.Kind, s.Part("status"), old.(*corev1.Pod).DeepCopy(), old)
}
