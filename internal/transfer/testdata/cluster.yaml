# Objects as another cluster would hold them, dependents before their owners.
apiVersion: example.com/v1
kind: Widget
metadata:
  {name: part, namespace: shop, uid: uid-part, creationTimestamp: "2019-01-02T03:04:05Z", generation: 7,
   ownerReferences: [{apiVersion: v1, kind: Pod, name: web, uid: uid-web}]}
spec: {size: 9007199254740993}
status: {ready: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  uid: uid-web
  resourceVersion: "12"
  creationTimestamp: "2019-01-02T03:04:05Z"
  ownerReferences: [{apiVersion: v1, kind: ServiceAccount, name: default, uid: uid-account}]
  managedFields:
  - {manager: kubelet, operation: Update, subresource: status, apiVersion: v1, time: "2019-01-02T03:04:06Z", fieldsType: FieldsV1,
     fieldsV1: {"f:status": {"f:phase": {}}}}
spec:
  nodeName: node-1
  containers: [{name: web, image: web}]
  ephemeralContainers: [{name: debug, image: debug}]
status: {phase: Running, podIP: 10.1.0.5, podIPs: [{ip: 10.1.0.5}]}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop, uid: uid-service}
spec: {type: NodePort, clusterIP: 10.0.0.77, clusterIPs: [10.0.0.77], ipFamilies: [IPv4], ports: [{port: 80, nodePort: 30080}]}
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: kubernetes, uid: uid-range}
spec: {cidrs: [10.0.0.0/24]}
---
apiVersion: v1
kind: Service
metadata: {name: kubernetes, namespace: default, uid: uid-api}
spec: {clusterIP: 10.0.0.1, ports: [{port: 443}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hen, namespace: shop, uid: uid-hen, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: egg, uid: uid-egg}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: egg, namespace: shop, uid: uid-egg, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: hen, uid: uid-hen}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: orphan, namespace: shop, uid: uid-orphan, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: uid-parent}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: parent, namespace: shop, uid: uid-parent, deletionTimestamp: "2019-02-01T00:00:00Z", finalizers: [orphan]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: held, namespace: leaving, uid: uid-held, deletionTimestamp: "2019-02-01T00:00:00Z", finalizers: [example.com/hold]}
---
apiVersion: v1
kind: Namespace
metadata: {name: leaving, uid: uid-leaving, deletionTimestamp: "2019-02-01T00:00:00Z"}
spec: {finalizers: [kubernetes]}
status: {phase: Terminating}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: default, namespace: shop, uid: uid-account}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, uid: uid-shop}
spec: {finalizers: [kubernetes]}
---
apiVersion: v1
kind: Namespace
metadata: {name: kube-system, uid: uid-system}
spec: {finalizers: [kubernetes]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com, uid: uid-definition}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {size: {type: integer}}}
          status: {type: object, properties: {ready: {type: boolean}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate, uid: uid-gate}
webhooks:
- name: gate.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: shop, name: nowhere}}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [pods, widgets]}]
