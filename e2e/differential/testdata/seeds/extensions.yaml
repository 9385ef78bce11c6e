apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks: [{$each: Webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
webhooks: [{$each: Webhook}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  paramKind: {apiVersion: example.com/v1, kind: Limit}
  matchConstraints: {$each: MatchResources}
  matchConditions: [{name: named, expression: "has(object.metadata.name)"}]
  variables: [{name: size, expression: object.spec.size}]
  validations: [{expression: variables.size > 0, message: too small, messageExpression: "'too small'", reason: Invalid}]
  auditAnnotations: [{key: size, valueExpression: string(object.spec.size)}]
status: {typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: unknown field}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
spec:
  policyName: absent
  validationActions: [Deny]
  paramRef: {name: limit, namespace: other, parameterNotFoundAction: Deny}
  matchResources: {$each: MatchResources}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
spec:
  policyName: absent
  validationActions: [Warn, Audit]
  paramRef: {selector: {$each: LabelSelector}, parameterNotFoundAction: Allow}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, listKind: GadgetList, plural: gadgets, singular: gadget, shortNames: [gd], categories: [toys]}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: absent, name: absent, path: /convert, port: 443}}}
  versions:
  - name: v1
    served: true
    storage: true
    deprecated: true
    additionalPrinterColumns: [{name: Colour, type: string, format: byte, jsonPath: .colour}]
    selectableFields: [{jsonPath: .colour}]
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.pods}}
    schema:
      openAPIV3Schema:
        type: object
        required: [colour]
        properties: {colour: {type: string}}
        x-kubernetes-validations: [{rule: "self.colour != ''", messageExpression: "'no colour'", fieldPath: .colour}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec:
  group: metrics.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 10
  service: {namespace: absent, name: absent, port: 443}
