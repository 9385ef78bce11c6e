# For a server on Keelson's own machine. In a cluster the Service would select its Pods.
apiVersion: v1
kind: Service
metadata:
  name: greetings
  namespace: default
spec:
  type: ExternalName
  externalName: 127.0.0.1
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.ladder.example.com
spec:
  group: ladder.example.com
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 100
  service: {namespace: default, name: greetings, port: PORT}
  caBundle: CA_BUNDLE
