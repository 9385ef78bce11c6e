{apiVersion: v1, kind: Namespace, metadata: {name: many}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: keelson.dev/v1, kind: Workspace, metadata: {name: team}}
---
{apiVersion: keelson.dev/v1, kind: StorageQuota, metadata: {name: many}, spec: {namespace: many, hard: {bytes: 16Mi, objects: 12000}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: prices, namespace: shop}, data: {apple: "3"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: viewer, namespace: shop}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: viewer, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: developer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: User, name: developer}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web:1.4
          envFrom: [{configMapRef: {name: prices}}, {secretRef: {name: key}}, {secretRef: {name: database}}]
