apiVersion: v1
kind: Service
metadata: {name: hooks, namespace: system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: secrets
webhooks:
- name: secrets.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: system, name: hooks, path: /refuse}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}
