# Objects that seeds refer to, created in this order where a server has their kinds.
url: /apis/scheduling.k8s.io/v1/priorityclasses
object: {metadata: {name: urgent}, value: 1000}
---
url: /apis/node.k8s.io/v1/runtimeclasses
object: {metadata: {name: sandbox}, handler: sandbox, overhead: {podFixed: {cpu: 100m}}}
---
url: /api/v1/namespaces/default/serviceaccounts
object: {metadata: {name: default}}
---
# Accepted only once admission knows of the others.
url: /api/v1/namespaces/default/pods?dryRun=All
object:
  metadata: {name: probe}
  spec: {priorityClassName: urgent, runtimeClassName: sandbox, containers: [{name: main, image: main}]}
