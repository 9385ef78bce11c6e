apiVersion: v1
kind: PersistentVolume
spec: {$each: PersistentSource, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce]}
---
apiVersion: v1
kind: PersistentVolume
spec:
  csi: {driver: csi.example.com, volumeHandle: vol-2}
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  volumeMode: Block
  storageClassName: fast
  volumeAttributesClassName: gold
  persistentVolumeReclaimPolicy: Delete
  claimRef: {namespace: other, name: data}
status: {phase: Bound, lastPhaseTransitionTime: "2010-01-02T03:04:05Z"}
---
apiVersion: v1
kind: PersistentVolumeClaim
spec: {$each: PersistentVolumeClaimSpec}
---
apiVersion: v1
kind: PersistentVolumeClaim
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 2Gi}}
  storageClassName: fast
  volumeAttributesClassName: gold
  volumeMode: Block
  volumeName: volume-1
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  allocatedResources: {storage: 2Gi}
  allocatedResourceStatuses: {storage: ControllerResizeInProgress}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
provisioner: csi.example.com
parameters: {speed: fast}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [east]}]}]
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
driverName: csi.example.com
parameters: {iops: "500"}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
spec: {}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent]
  nodeAllocatableUpdatePeriodSeconds: 60
  tokenRequests: [{audience: vault, expirationSeconds: 3600}]
---
apiVersion: storage.k8s.io/v1
kind: CSINode
spec: {drivers: [{name: csi.example.com, nodeID: node-a, topologyKeys: [example.com/zone], allocatable: {count: 16}}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
storageClassName: fast
capacity: 100Gi
maximumVolumeSize: 10Gi
nodeTopology: {matchLabels: {zone: east}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
spec: {attacher: csi.example.com, nodeName: node-a, source: {persistentVolumeName: volume-1}}
status: {attached: true, attachmentMetadata: {device: /dev/vdb}, attachError: {message: busy}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
spec:
  attacher: csi.example.com
  nodeName: node-a
  source:
    inlineVolumeSpec: {csi: {driver: csi.example.com, volumeHandle: vol-1}, accessModes: [ReadWriteOnce]}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
spec: {selectors: [{$each: DeviceSelector}], config: [{opaque: {$each: OpaqueDeviceConfiguration}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
spec: {devices: {$each: DeviceClaim}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
spec: {devices: {requests: [{name: first, exactly: {deviceClassName: gpu}}]}}
status:
  allocation:
    allocationTimestamp: "2010-01-02T03:04:05Z"
    nodeSelector: {$each: NodeSelector}
    devices:
      results:
      - {request: first, driver: gpu.example.com, pool: node-a, device: gpu-0}
      - request: first
        driver: gpu.example.com
        pool: node-a
        device: gpu-1
        adminAccess: false
        shareID: &share 0f0f0f0f-0000-4000-8000-000000000001
        consumedCapacity: {memory: 1Gi}
        bindingConditions: [Attached]
        bindingFailureConditions: [Lost]
        tolerations: [{$each: DeviceToleration, tolerationSeconds: 60}]
      config: [{source: FromClaim, requests: [first], opaque: {$each: OpaqueDeviceConfiguration}}]
  reservedFor: [{resource: pods, name: web, uid: 0f0f0f0f-0000-4000-8000-000000000000}]
  devices:
  - {driver: gpu.example.com, pool: node-a, device: gpu-0, networkData: {interfaceName: eth1, ips: [192.0.2.1/24]}}
  - {driver: gpu.example.com, pool: node-a, device: gpu-1, shareID: *share}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
spec: {spec: {devices: {$each: DeviceClaim}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
spec:
  driver: gpu.example.com
  nodeName: node-a
  pool: {name: node-a, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes: {model: {string: big}, cores: {int: 8}, shared: {bool: true}, firmware: {version: 1.2.3}}
    capacity: {memory: {value: 16Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
spec: {driver: gpu.example.com, allNodes: true, pool: {name: shared, generation: 1, resourceSliceCount: 1}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
spec: {driver: gpu.example.com, nodeSelector: {$each: NodeSelector}, pool: {name: east, generation: 1, resourceSliceCount: 1}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
spec:
  driver: gpu.example.com
  perDeviceNodeSelection: true
  pool: {name: mixed, generation: 1, resourceSliceCount: 1}
  devices: [{$each: Device, name: gpu-0}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
spec:
  driver: gpu.example.com
  nodeName: node-a
  pool: {name: counted, generation: 1, resourceSliceCount: 1}
  sharedCounters: [{name: board, counters: {memory: {value: 16Gi}}}]
