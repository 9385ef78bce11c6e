apiVersion: v1
kind: Node
metadata: {name: counter-1}
status:
  capacity: {cpu: "2", memory: 4Gi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: cashier, namespace: shop}
---
apiVersion: v1
kind: Pod
metadata: {name: till, namespace: shop}
spec:
  nodeName: counter-1
  serviceAccountName: cashier
  containers: [{name: till, image: "till:7"}]
---
apiVersion: v1
kind: Event
metadata: {name: till.1, namespace: shop}
involvedObject: {apiVersion: v1, kind: Pod, name: till, namespace: shop}
type: Warning
reason: OutOfPaper
message: The receipt roll is empty.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {colour: {type: string}}}
      additionalPrinterColumns: [{name: Colour, type: string, jsonPath: .colour}]
