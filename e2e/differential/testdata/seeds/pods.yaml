# First, because ephemeral containers are grafted on it and may mount its volumes.
apiVersion: v1
kind: Pod
spec:
  containers: [{name: main, image: "main:1"}]
  volumes: [{name: data, emptyDir: {}}, {name: block, persistentVolumeClaim: {claimName: block}}]
---
apiVersion: v1
kind: Pod
metadata: {labels: {app: web}}
spec: {$each: PodSpec}
---
apiVersion: v1
kind: Pod
spec:
  nodeName: node-a
  restartPolicy: OnFailure
  activeDeadlineSeconds: 600
  automountServiceAccountToken: false
  initContainers: [{name: setup, image: "setup:1", resources: {requests: {cpu: 100m}}}]
  containers: [{name: main, image: "main:1", resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 64Mi}}}]
  resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]
status:
  phase: Running
  qosClass: Burstable
  startTime: &then "2010-01-02T03:04:05Z"
  conditions: [{type: Ready, status: "True", lastTransitionTime: *then}]
  hostIP: 192.0.2.1
  hostIPs: [{ip: 192.0.2.1}]
  podIP: 192.0.2.2
  podIPs: [{ip: 192.0.2.2}, {ip: "2001:db8::2"}]
  resourceClaimStatuses: [{name: gpu, resourceClaimName: gpu-1}]
  initContainerStatuses:
  - {name: setup, image: "setup:1", imageID: a, ready: true, restartCount: 0, state: {terminated: {exitCode: 0}}}
  containerStatuses:
  - name: main
    image: "main:1"
    imageID: b
    ready: true
    restartCount: 2
    state: {running: {startedAt: *then}}
    lastState: {terminated: {exitCode: 1, finishedAt: *then}}
    allocatedResourcesStatus: [{name: cpu, resources: [{resourceID: core-1, health: Healthy}]}]
---
apiVersion: v1
kind: Pod
spec:
  hostNetwork: true
  hostPID: true
  containers: [{name: main, image: "main:1", ports: [{containerPort: 53, protocol: UDP}], securityContext: {privileged: true}}]
status:
  nominatedNodeName: node-a
  containerStatuses:
  - {name: main, image: "main:1", imageID: "", ready: false, restartCount: 0, state: {waiting: {reason: ErrImagePull}}}
---
apiVersion: v1
kind: Pod
spec:
  os: {name: windows}
  hostNetwork: true
  securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM'}}
  containers: [{name: main, image: "main:1"}]
---
apiVersion: v1
kind: Pod
spec:
  hostUsers: false
  shareProcessNamespace: true
  containers: [{name: main, image: "main:1", securityContext: {procMount: Unmasked}}]
---
apiVersion: v1
kind: PodTemplate
template: {$each: PodTemplateSpec}
