apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greetings.ladder.example.com
spec:
  group: ladder.example.com
  scope: Namespaced
  names: {kind: Greeting, plural: greetings, shortNames: [greet]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    selectableFields:
    - jsonPath: .spec.name
    additionalPrinterColumns:
    - {name: Salutation, type: string, jsonPath: .spec.salutation}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Greeting asks for someone to be greeted.
        type: object
        required: [spec]
        properties:
          spec:
            description: Whom to greet, and how.
            type: object
            required: [name]
            properties:
              name: {type: string, minLength: 1, description: Whom to greet.}
              salutation: {type: string, default: Hello, description: The word to greet with. The default is Hello.}
            x-kubernetes-validations:
            - rule: self.name != self.salutation
              fieldPath: .name
              message: must differ from the salutation
          status:
            description: What has been said.
            type: object
            properties:
              message: {type: string, description: The last words that were said.}
