PodTemplateSpec: [{metadata: {labels: {app: web}}, spec: {$each: PodSpec}}]
BatchTemplate: [{spec: {$each: PodSpec, restartPolicy: Never}}]
PlainTemplate: [{metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "main:1"}]}}]
PlainBatchTemplate: [{metadata: {labels: {app: web}}, spec: {restartPolicy: Never, containers: [{name: main, image: "main:1"}]}}]

PodSpec:
- containers: [{$each: Container}]
- containers: &main [{name: main, image: "main:1"}]
  initContainers: [{$each: Container, name: sidecar, restartPolicy: Always}]
- containers: *main
  volumes: [{$each: Volume, name: data}]
- containers:
  - &mounting
    name: main
    image: "main:1"
    volumeMounts: [{name: data, mountPath: /data, readOnly: true, mountPropagation: None, recursiveReadOnly: Enabled}]
    volumeDevices: [{name: block, devicePath: /dev/block}]
    resources: {claims: [{name: gpu, request: first}]}
  initContainers: [{<<: *mounting, name: setup}]
  volumes: [{name: data, emptyDir: {}}, {name: block, persistentVolumeClaim: {claimName: block}}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}, {name: nic, resourceClaimTemplateName: nic}]
- containers:
  - &reading
    name: main
    image: "main:1"
    env: &fromFile [{name: COLOUR, valueFrom: {fileKeyRef: {volumeName: data, path: settings.env, key: COLOUR}}}]
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
  initContainers: [{<<: *reading, name: setup}]
  volumes: [{name: data, emptyDir: {}}]
- containers: *main
  affinity: {$each: Affinity}
- containers: *main
  topologySpreadConstraints:
  - maxSkew: 1
    minDomains: 2
    topologyKey: zone
    whenUnsatisfiable: DoNotSchedule
    labelSelector: {matchLabels: {app: web}}
    matchLabelKeys: [revision]
- containers: *main
  tolerations: [{$each: Toleration}]
  nodeSelector: {disk: fast}
  schedulingGates: [{name: example.com/wait}]
  readinessGates: [{conditionType: example.com/ready}]
  imagePullSecrets: [{name: registry}]
- containers: *main
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.1, hostnames: [alias.example.com]}]
  hostname: web
  subdomain: site
- containers: *main
  os: {name: linux}
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    supplementalGroups: [2000]
    sysctls: [{name: net.core.somaxconn, value: "1024"}]
    seccompProfile: {type: Localhost, localhostProfile: profiles/web.json}
    appArmorProfile: {type: Localhost, localhostProfile: web}
- containers: *main
  serviceAccountName: default
  priorityClassName: urgent
  priority: 1000
  preemptionPolicy: PreemptLowerPriority
  runtimeClassName: sandbox
  overhead: {cpu: 100m}
  terminationGracePeriodSeconds: 10
- containers: *main
  resources: {limits: {cpu: "2", memory: 1Gi}, requests: {cpu: "1"}}

Container:
- {name: main, image: "main:1"}
- name: main
  image: main
  command: [serve]
  args: [--quiet]
  workingDir: /srv
  imagePullPolicy: Never
  terminationMessagePath: /tmp/last
  ports: [{name: web, containerPort: 8080, hostPort: 80, hostIP: 192.0.2.1, protocol: TCP}]
- name: main
  image: "main:1"
  resources: {limits: {cpu: "2", memory: 1Gi}, requests: {cpu: 500m}}
  resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
- name: main
  image: "main:1"
  env:
  - {name: PLAIN, value: text}
  - {name: FIELD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
  - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
- name: main
  image: "main:1"
  env:
  - {name: SETTING, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
  - {name: PASSWORD, valueFrom: {secretKeyRef: {name: credentials, key: password}}}
  envFrom: [{prefix: APP_, configMapRef: {name: settings}}, {secretRef: {name: credentials}}]
- name: main
  image: "main:1"
  securityContext:
    runAsUser: 1000
    allowPrivilegeEscalation: false
    privileged: false
    capabilities: {add: [NET_ADMIN], drop: [ALL]}
    seccompProfile: {type: Localhost, localhostProfile: profiles/web.json}
    appArmorProfile: {type: Localhost, localhostProfile: web}
- name: main
  image: "main:1"
  livenessProbe: &http {httpGet: {path: /healthz, port: 8080, httpHeaders: [{name: X-Probe, value: kubelet}]}}
  readinessProbe: *http
  startupProbe: *http
  lifecycle: {postStart: *http, preStop: *http}
- name: main
  image: "main:1"
  livenessProbe: &exec {exec: {command: [check]}}
  readinessProbe: *exec
  startupProbe: *exec
  lifecycle: {postStart: *exec, preStop: *exec}
- name: main
  image: "main:1"
  livenessProbe: &tcp {tcpSocket: {port: 8080}}
  readinessProbe: *tcp
  startupProbe: *tcp
  lifecycle: {postStart: *tcp, preStop: *tcp}
- name: main
  image: "main:1"
  livenessProbe: &grpc {grpc: {port: 9090}}
  readinessProbe: *grpc
  startupProbe: *grpc
  lifecycle: {postStart: {sleep: {seconds: 5}}, preStop: {sleep: {seconds: 5}}}

EphemeralContainer:
- {$each: Container, name: debug}
- {name: debug, image: "debug:1", env: *fromFile}
- {name: debug, image: "debug:1", targetContainerName: main}
- {name: debug, image: "debug:1", volumeMounts: [{name: data, mountPath: /data, readOnly: true}]}
- {name: debug, image: "debug:1", volumeDevices: [{name: block, devicePath: /dev/block}]}

Affinity:
- nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{$each: NodeSelectorTerm}]}
- nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, preference: {$each: NodeSelectorTerm}}]
- podAffinity: &terms
    requiredDuringSchedulingIgnoredDuringExecution: [&term {topologyKey: zone, labelSelector: {matchLabels: {tier: front}}}]
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 10, podAffinityTerm: *term}]
- podAntiAffinity: *terms

Container.restartPolicy: [Always, Never, OnFailure]
ContainerResizePolicy.resourceName: [cpu, memory]
ContainerResizePolicy.restartPolicy: [NotRequired, RestartContainer]
ContainerRestartRuleOnExitCodes.operator: [In, NotIn]
ContainerStatus.allocatedResourcesStatus[]: [{name: cpu, resources: [{resourceID: core-1, health: Healthy}]}]
ObjectFieldSelector.apiVersion: [v1]
ObjectFieldSelector.fieldPath: [metadata.name, metadata.labels, "metadata.labels['app']", spec.nodeName, status.podIPs]
PodAffinityTerm.matchLabelKeys[]: [app, tier]
PodAffinityTerm.mismatchLabelKeys[]: [app, tier]
PodExtendedResourceClaimStatus:
- {resourceClaimName: extended, requestMappings: [{containerName: main, resourceName: example.com/gpu, requestName: first}]}
PodOS.name: [linux, windows]
PodSecurityContext.seLinuxChangePolicy: [Recursive, MountOption]
ResourceFieldSelector.resource: [limits.cpu, requests.memory, limits.ephemeral-storage, limits.hugepages-2Mi]
VolumeMount.recursiveReadOnly: [Enabled, IfPossible, Disabled]
WindowsSecurityContextOptions.hostProcess: [false]
ResourceRequirements.limits: [{cpu: "2"}, {hugepages-2Mi: 4Mi}, {cpu: "2", hugepages-2Mi: 3Mi}, {example.com/gpu: "1"}]
ResourceRequirements.requests: [{cpu: 500m}, {cpu: "3"}, {example.com/gpu: "1"}]
