apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: greeter
webhooks:
- name: greetings.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: greeter, name: webhook, path: /validate-example-com-v1-greeting}
  rules:
  - {apiGroups: [example.com], apiVersions: [v1], resources: [greetings], operations: [CREATE, UPDATE]}
