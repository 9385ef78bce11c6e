JobSpec:
- completions: 4
  parallelism: 2
  backoffLimit: 3
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: 60
  managedBy: example.com/runner
  template: {$each: PlainBatchTemplate}
- completionMode: Indexed
  completions: 4
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  successPolicy: {rules: [{succeededIndexes: 0-2, succeededCount: 2}]}
  template: {$each: PlainBatchTemplate}
- podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
    - {action: FailJob, onExitCodes: {containerName: main, operator: In, values: [1, 42]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template: {$each: PlainBatchTemplate}

MetricSpec:
- {type: Resource, resource: {name: cpu, target: &utilization {type: Utilization, averageUtilization: 70}}}
- {type: Resource, resource: {name: memory, target: &average {type: AverageValue, averageValue: 1Gi}}}
- {type: ContainerResource, containerResource: {name: cpu, container: main, target: *utilization}}
- {type: ContainerResource, containerResource: {name: memory, container: main, target: *average}}
- {type: Pods, pods: {metric: {name: requests}, target: *average}}
- type: Object
  object:
    describedObject: {apiVersion: v1, kind: Service, name: web}
    metric: {name: requests}
    target: &value {type: Value, value: "100"}
- {type: External, external: {metric: {name: queue}, target: *value}}
- {type: External, external: {metric: {name: queue}, target: *average}}

DeviceClaim:
- requests: [{name: first, exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 2}}]
  constraints: [{requests: [first], matchAttribute: example.com/model}]
  config: [{requests: [first], opaque: {$each: OpaqueDeviceConfiguration}}]
- requests: [{name: first, firstAvailable: [{name: big, deviceClassName: gpu, allocationMode: ExactCount, count: 2}]}]
DeviceSelector: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
OpaqueDeviceConfiguration: [{driver: gpu.example.com, parameters: {mode: fast}}]
ExactDeviceRequest.allocationMode: [ExactCount, All]
ExactDeviceRequest.adminAccess: [false]
DeviceSubRequest.allocationMode: [ExactCount, All]
Device:
- {nodeName: node-a, taints: [{key: example.com/worn, value: much, effect: NoSchedule}]}
- {allNodes: true, bindsToNode: true, bindingConditions: [Attached], bindingFailureConditions: [Lost]}
- nodeSelector: {$each: NodeSelector}
- allNodes: true
  allowMultipleAllocations: true
  capacity:
    memory: {value: "16", requestPolicy: {default: "2", validRange: {min: "2", max: "8", step: "2"}}}
    lanes: {value: "16", requestPolicy: {default: "2", validValues: ["2", "4"]}}
