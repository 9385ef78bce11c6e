apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: greetings-server
rules:
- nonResourceURLs: [/keelson/v1/servers/ladder.example.com/*]
  verbs: [post]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: greetings-server
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: greetings-server}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: greetings-server}
