apiVersion: v1
kind: List
items:
- apiVersion: example.com/v1beta1
  kind: Widget
  metadata: {name: top, namespace: shop, finalizers: [example.com/hold]}
  spec: {size: 9007199254740993}
- apiVersion: v1
  kind: Pod
  metadata: {name: web, namespace: shop}
  spec: {nodeName: node-1, containers: [{name: web, image: web}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: stopping, namespace: shop}
  spec: {nodeName: node-1, containers: [{name: web, image: web}]}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]}
- {apiVersion: v1, kind: Service, metadata: {name: headless, namespace: shop}, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Secret, metadata: {name: password, namespace: shop}, immutable: true, stringData: {password: "no"}}
- apiVersion: v1
  kind: Secret
  metadata: {name: token, namespace: shop, annotations: {kubernetes.io/service-account.name: default}}
  type: kubernetes.io/service-account-token
  stringData: {token: signed.by.the-source}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt, namespace: shop}, data: {ca.crt: the source's}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: leaving, finalizers: [example.com/hold]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: once, namespace: shop}
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
- apiVersion: coordination.k8s.io/v1beta1
  kind: LeaseCandidate
  # Some seconds after its start, the reference deletes a candidate that has not been renewed.
  metadata: {name: unserved, namespace: shop, finalizers: [example.com/keep]}
  spec: {leaseName: none, binaryVersion: 1.34.0, emulationVersion: 1.34.0, strategy: example.com/manual}
