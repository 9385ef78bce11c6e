apiVersion: v1
kind: ConfigMap
data: {colour: blue}
binaryData: {logo.png: c2FtcGxl}
---
apiVersion: v1
kind: ConfigMap
metadata: {labels: {app: web}, annotations: {example.com/note: text}, finalizers: [example.com/hold]}
immutable: true
data: {colour: blue}
---
apiVersion: v1
kind: Secret
data: {password: c2FtcGxl}
stringData: {user: admin}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
immutable: true
data: {tls.crt: c2FtcGxl, tls.key: c2FtcGxl}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/dockerconfigjson
data: {.dockerconfigjson: e30=}
---
apiVersion: v1
kind: Secret
metadata: {annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
automountServiceAccountToken: false
secrets: [{name: token}]
imagePullSecrets: [{name: registry}]
---
apiVersion: v1
kind: Namespace
---
apiVersion: v1
kind: Namespace
metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}
spec: {finalizers: [example.com/hold]}
status: {phase: Active, conditions: [{type: NamespaceContentRemaining, status: "False"}]}
---
apiVersion: v1
kind: Node
---
apiVersion: v1
kind: Node
metadata: {labels: {node-role.kubernetes.io/worker: ""}}
spec:
  podCIDR: 192.0.2.0/24
  podCIDRs: [192.0.2.0/24, "2001:db8::/64"]
  providerID: example://node-a
  unschedulable: true
  taints: [{key: dedicated, value: web, effect: NoSchedule}]
status:
  capacity: {cpu: "4", pods: "110"}
  allocatable: {cpu: "3", pods: "110"}
  addresses: [{type: InternalIP, address: 192.0.2.1}]
  conditions: [{type: Ready, status: "True"}]
  nodeInfo: {kubeletVersion: v1.34.0, osImage: Linux, kernelVersion: "6.1", containerRuntimeVersion: "containerd://2"}
---
apiVersion: v1
kind: LimitRange
spec:
  limits:
  - type: Container
    min: {cpu: 100m}
    max: {cpu: "4"}
    default: {cpu: "2"}
    defaultRequest: {cpu: "1"}
    maxLimitRequestRatio: {cpu: "4"}
---
apiVersion: v1
kind: LimitRange
spec: {limits: [{type: Pod, max: {memory: 1Gi}}]}
---
apiVersion: v1
kind: LimitRange
spec: {limits: [{type: PersistentVolumeClaim, min: {storage: 1Gi}}]}
---
apiVersion: v1
kind: ResourceQuota
spec: {hard: {configmaps: "10", requests.cpu: "4", limits.cpu: "8"}}
status: {hard: {configmaps: "10", requests.cpu: "4", limits.cpu: "8"}, used: {configmaps: "1", requests.cpu: "1", limits.cpu: "2"}}
---
apiVersion: v1
kind: ResourceQuota
spec:
  hard: {pods: "10"}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [urgent]}]}
---
apiVersion: v1
kind: Event
involvedObject: {apiVersion: v1, kind: Pod, namespace: events-v1, name: web}
type: Normal
reason: Started
message: started
count: 2
source: {component: kubelet, host: node-a}
firstTimestamp: "2010-01-02T03:04:05Z"
lastTimestamp: "2010-01-02T04:04:05Z"
---
apiVersion: v1
kind: Event
involvedObject: {apiVersion: v1, kind: Pod, namespace: events-v1, name: web}
eventTime: "2010-01-02T03:04:05.000006Z"
action: Start
reason: Started
message: started
reportingComponent: example.com/runner
reportingInstance: runner-1
series: {count: 2, lastObservedTime: "2010-01-02T04:04:05.000006Z"}
---
apiVersion: events.k8s.io/v1
kind: Event
regarding: {apiVersion: v1, kind: Pod, namespace: events-events-k8s-io-v1, name: web}
eventTime: "2010-01-02T03:04:05.000006Z"
type: Normal
action: Start
reason: Started
note: started
reportingController: example.com/runner
reportingInstance: runner-1
series: {count: 2, lastObservedTime: "2010-01-02T04:04:05.000006Z"}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
spec: {holderIdentity: node-a, leaseDurationSeconds: 40, leaseTransitions: 1, renewTime: "2010-01-02T03:04:05.000006Z"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
value: 100
globalDefault: false
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
handler: runc
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {disk: fast}, tolerations: [{$each: Toleration}]}
