# The kind of ../crd with a second version, and a Script that converts between the two and holds the rules.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.ladder.example.com
  annotations:
    keelson.dev/conversion-script: greetings
spec:
  group: ladder.example.com
  scope: Namespaced
  names: {kind: Greeting, plural: greetings, shortNames: [greet]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: [{name: Salutation, type: string, jsonPath: .spec.salutation}]
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [name]
              properties: {name: {type: string, minLength: 1}, salutation: {type: string}}
            status:
              type: object
              properties: {message: {type: string}}
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [who]
              properties: {who: {type: string, minLength: 1}, salutation: {type: string}}
            status:
              type: object
              properties: {message: {type: string}}
---
apiVersion: keelson.dev/v1
kind: Script
metadata:
  name: greetings
spec:
  rules:
    - apiGroups: [ladder.example.com]
      apiVersions: [v1]
      resources: [greetings]
      operations: [CREATE, UPDATE]
  source: |
    function mutate({object}) {
      if (object.spec) object.spec.salutation ??= "Hello"
    }

    function validate({object, oldObject, user}) {
      if (object.spec.name === object.spec.salutation) deny("spec.name", "must differ from the salutation")
      if (oldObject && oldObject.spec.name !== object.spec.name) warn(`${user.username} now greets someone else`)
    }

    function convert({object, to}) {
      if (!object.spec) return
      const {name, who, ...rest} = object.spec
      object.spec = to === "v1" ? {...rest, name: who} : {...rest, who: name}
    }
