# The sources that a pod's volume and a persistent volume write alike.
SharedSource:
- hostPath: {path: /srv/data, type: Directory}
- awsElasticBlockStore: {volumeID: vol-1, partition: 1}
- azureDisk: {diskName: data, diskURI: "https://disks.invalid/data.vhd", kind: Shared}
- azureFile: {secretName: credentials, shareName: data}
- cephfs: {monitors: ["192.0.2.1:6789"]}
- cinder: {volumeID: vol-1}
- fc: {targetWWNs: ["500a0982991b8dc5"], lun: 1}
- fc: {wwids: ["3600508b400105e210000900000490000"]}
- flexVolume: {driver: example.com/flex, options: {speed: fast}}
- flocker: {datasetName: data}
- flocker: {datasetUUID: "1234"}
- gcePersistentDisk: {pdName: data, partition: 1}
- glusterfs: {endpoints: gluster, path: data}
- iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:data", lun: 1}
- iscsi:
    targetPortal: "192.0.2.1:3260"
    iqn: "iqn.2001-04.com.example:data"
    lun: 1
    initiatorName: "iqn.2001-04.com.example:host"
    chapAuthDiscovery: true
    chapAuthSession: true
    secretRef: {name: credentials}
- nfs: {server: files.invalid, path: /data}
- photonPersistentDisk: {pdID: disk-1}
- portworxVolume: {volumeID: vol-1}
- quobyte: {registry: "registry.invalid:7861", volume: data, tenant: web}
- rbd: {monitors: ["192.0.2.1:6789"], image: data}
- scaleIO: {gateway: "https://gateway.invalid/api", system: main, volumeName: data, secretRef: {name: credentials}}
- storageos: {volumeName: data}
- vsphereVolume: {volumePath: "[store] data.vmdk"}

Volume:
- emptyDir: {medium: Memory, sizeLimit: 1Gi}
- configMap: &files {name: settings, items: [{key: colour, path: colour.txt, mode: 256}]}
- secret: {secretName: credentials, defaultMode: 256, items: [{key: password, path: password.txt, mode: 256}]}
- downwardAPI: &downward
    items:
    - {path: name, fieldRef: {fieldPath: metadata.name}}
    - {path: limit, resourceFieldRef: {containerName: main, resource: limits.cpu}}
- projected:
    sources:
    - configMap: *files
    - secret: {name: credentials, items: [{key: password, path: password.txt}]}
- projected:
    sources:
    - downwardAPI: *downward
    - serviceAccountToken: {path: token, audience: vault, expirationSeconds: 3600}
- projected: {sources: [{$each: VolumeProjection}]}
- persistentVolumeClaim: {claimName: data}
- ephemeral: {volumeClaimTemplate: {spec: {$each: PersistentVolumeClaimSpec}}}
- csi: {driver: csi.example.com, volumeAttributes: {speed: fast}}
- gitRepo: {repository: "https://git.invalid/site.git", directory: site}
- image: {reference: "data:1"}
- $each: SharedSource

VolumeProjection:
- clusterTrustBundle: {name: roots, path: roots.pem}
- clusterTrustBundle: {signerName: example.com/signer, labelSelector: {matchLabels: {live: "true"}}, path: roots.pem}
- podCertificate: {signerName: example.com/signer, keyType: ED25519, credentialBundlePath: pod.pem, maxExpirationSeconds: 3600}
- podCertificate: {signerName: example.com/signer, keyType: ED25519, keyPath: pod.key, certificateChainPath: pod.crt}
PodCertificateProjection.keyType: [ED25519, RSA3072, ECDSAP256]
EmptyDirVolumeSource.medium: [Memory, HugePages, HugePages-2Mi]

PersistentSource:
- csi: {driver: csi.example.com, volumeHandle: vol-1}
- local: {path: /mnt/data}
  nodeAffinity: {required: {$each: NodeSelector}}
- $each: SharedSource

PersistentVolumeClaimSpec:
- {accessModes: [ReadWriteOnce], resources: &size {requests: {storage: 1Gi}}}
- accessModes: [ReadWriteOnce]
  resources: *size
  storageClassName: fast
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: yesterday}
- accessModes: [ReadWriteOnce]
  resources: *size
  dataSourceRef: {apiGroup: example.com, kind: Archive, name: yesterday}
