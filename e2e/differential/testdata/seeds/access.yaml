apiVersion: rbac.authorization.k8s.io/v1
kind: Role
rules: [{verbs: [get], apiGroups: [apps], resources: [deployments], resourceNames: [web]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
rules: [{verbs: [get], apiGroups: [apps], resources: [deployments]}, {verbs: [get], nonResourceURLs: [/metrics]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/part-of: web}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web, namespace: other}, {kind: User, apiGroup: rbac.authorization.k8s.io, name: ada}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: Group, apiGroup: rbac.authorization.k8s.io, name: readers}, {kind: ServiceAccount, name: web, namespace: other}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
spec:
  signerName: example.com/signer
  usages: [client auth]
  expirationSeconds: 3600
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHT01FSUNBUUF3RHpFTk1Bc0dBMVVFQXd3RWMyVmxaREFxTUFVR0F5dGxjQU1oQU1EcE5PYlFpdndKWm5Nbgphd0EyZDlsODBZT2ZQMFZNc0ZjUmd6ZlE5VFMyb0FBd0JRWURLMlZ3QTBFQVYrYmpMTVJveHk2YitDNzdhYWdsCnBRMGJ5bGt2eHdBeHZGb3NWbnRZUlgwemx0NnBTaU5lMklJMWpKY3RKZ2lzSVNSTlgrQ0QrT1ZTNzhsZEx1WkoKQmc9PQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
status: {conditions: [{type: Failed, status: "True", reason: Refused}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: batch}
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: User, user: {name: ada}}
    - {kind: Group, group: {name: readers}}
    - {kind: ServiceAccount, serviceAccount: {name: web, namespace: other}}
    resourceRules: [{verbs: [get], apiGroups: [apps], resources: [deployments], namespaces: [other], clusterScope: false}]
    nonResourceRules: [{verbs: [get], nonResourceURLs: [/metrics]}]
status: {conditions: [{type: Dangling, status: "True"}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 50
    limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}}
status: {conditions: [{type: ConcurrencyShared, status: "True"}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
spec: {type: Limited, limited: {limitResponse: {type: Reject}}}
