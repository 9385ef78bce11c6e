Time: ["2010-01-02T03:04:05Z"]
MicroTime: ["2010-01-02T03:04:05.000006Z"]
Quantity: ["1"]
IntOrString: [1]
RawExtension: [{size: 1}]
FieldsV1: [{"f:metadata": {"f:labels": {"f:owned": {}}}}]
ManagedFieldsEntry:
- manager: earlier
  operation: Update
  apiVersion: v1
  time: "2010-01-02T03:04:05Z"
  fieldsType: FieldsV1
  fieldsV1: {"f:metadata": {"f:labels": {"f:owned": {}}}}
ObjectMeta.finalizers[]: [example.com/hold, orphan, plain]
OwnerReference: [{apiVersion: example.com/v1, kind: Widget, name: owner, uid: 0f0f0f0f-0000-4000-8000-000000000000}]
ObjectReference: [{kind: Pod, namespace: other, name: web}]
LocalObjectReference: [{name: credentials}]
SecretReference: [{name: credentials, namespace: other}]
LabelSelector: [{matchLabels: {app: web}}]
LabelSelectorRequirement: [{key: tier, operator: In, values: [front]}]
LabelSelectorRequirement.operator: [In, NotIn, Exists, DoesNotExist]
NodeSelector: [{nodeSelectorTerms: [{$each: NodeSelectorTerm}]}]
NodeSelectorTerm:
- matchExpressions: [{key: zone, operator: In, values: [east]}]
- matchFields: [{key: metadata.name, operator: In, values: [node-a]}]
Toleration: [{key: dedicated, operator: Equal, value: web, effect: NoExecute, tolerationSeconds: 60}]
Condition: [{type: Ready, status: "True", reason: Done, message: done, lastTransitionTime: "2010-01-02T03:04:05Z"}]
Condition.status: ["True", "False", Unknown]

# Kinds other than pods.
APIServiceCondition: [{type: Other, status: "True"}]
CSIDriverSpec.fsGroupPolicy: [File, None, ReadWriteOnceWithFSType]
CSIDriverSpec.volumeLifecycleModes[]: [Persistent, Ephemeral]
CertificateSigningRequestCondition.type: [Failed, Approved, Denied, Other]
CertificateSigningRequestSpec.signerName: [example.com/signer, kubernetes.io/kube-apiserver-client, kubernetes.io/legacy-unknown]
CertificateSigningRequestStatus.certificate: [LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJORENCNTZBREFnRUNBaFFyUEtVa1hmckQvZFB5ZmdWeE1UeGdFRnlDMGpBRkJnTXJaWEF3RHpFTk1Bc0cKQTFVRUF3d0VjMlZsWkRBZ0Z3MHlOakV5TWpVd09UVXlOVEphR0E4eU1USTJNVEl3TVRBNU5USTFNbG93RHpFTgpNQXNHQTFVRUF3d0VjMlZsWkRBcU1BVUdBeXRsY0FNaEFFa1B3NWJlZzZZRTZycWxxdHNXNTNhWm81azBNUFU4CjJPdjVCVTVnTFlQb28xTXdVVEFkQmdOVkhRNEVGZ1FVKzJxOVAvSmdKTEdDRTcyRWR4VVVTLzg3THhVd0h3WUQKVlIwakJCZ3dGb0FVKzJxOVAvSmdKTEdDRTcyRWR4VVVTLzg3THhVd0R3WURWUjBUQVFIL0JBVXdBd0VCL3pBRgpCZ01yWlhBRFFRQ0U1U2pyU1NVdHRFRkEzcWVEaVlVVjJZVHAvNkhCMk1Ld0pETXdmNlBnVTJFUGJSRDVJalNyCjB5cG1DWUJqQWJYVytEcnVjdFBnU3dvM2V5OHdCR0FECi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K]
CronJobSpec.schedule: ["*/5 * * * *", "@hourly", "TZ=UTC 0 * * * *", "61 * * * *"]
CronJobSpec.timeZone: [Europe/Berlin, UTC, Local]
DeviceClassSpec.extendedResourceName: [example.com/gpu]
DeviceConstraint.distinctAttribute: [example.com/slot]
DeviceToleration: [{key: example.com/worn, operator: Equal, value: much, effect: NoExecute}]
Event.type: [Normal, Warning]
FlowDistinguisherMethod.type: [ByUser, ByNamespace]
HPAScalingPolicy.type: [Pods, Percent]
HPAScalingRules.selectPolicy: [Max, Min, Disabled]
JobCondition.type: [Suspended, Complete, Failed, FailureTarget, SuccessCriteriaMet]
LimitRangeItem.type: [Container, Pod, PersistentVolumeClaim, example.com/other]
LoadBalancerIngress.ipMode: [VIP, Proxy]
MetricTarget.type: [Utilization, Value, AverageValue]
MutatingWebhook.reinvocationPolicy: [IfNeeded, Never]
NamedRuleWithOperations.scope: [Namespaced, Cluster, "*"]
RuleWithOperations.scope: [Namespaced, Cluster, "*"]
ParamRef.parameterNotFoundAction: [Deny, Allow]
RoleRef.kind: [Role, ClusterRole]
Secret.type:
- Opaque
- example.com/other
- bootstrap.kubernetes.io/token
- kubernetes.io/basic-auth
- kubernetes.io/dockercfg
- kubernetes.io/dockerconfigjson
- kubernetes.io/service-account-token
- kubernetes.io/ssh-auth
- kubernetes.io/tls
ServiceSpec.trafficDistribution: [PreferClose, PreferSameZone, PreferSameNode]
StatefulSetPersistentVolumeClaimRetentionPolicy.whenDeleted: [Delete, Retain]
StatefulSetPersistentVolumeClaimRetentionPolicy.whenScaled: [Delete, Retain]
Subject.kind: [User, Group, ServiceAccount]
Validation.reason: [Forbidden, Invalid, Unauthorized, RequestEntityTooLarge]
APIServiceSpec.caBundle: [LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJORENCNTZBREFnRUNBaFFyUEtVa1hmckQvZFB5ZmdWeE1UeGdFRnlDMGpBRkJnTXJaWEF3RHpFTk1Bc0cKQTFVRUF3d0VjMlZsWkRBZ0Z3MHlOakV5TWpVd09UVXlOVEphR0E4eU1USTJNVEl3TVRBNU5USTFNbG93RHpFTgpNQXNHQTFVRUF3d0VjMlZsWkRBcU1BVUdBeXRsY0FNaEFFa1B3NWJlZzZZRTZycWxxdHNXNTNhWm81azBNUFU4CjJPdjVCVTVnTFlQb28xTXdVVEFkQmdOVkhRNEVGZ1FVKzJxOVAvSmdKTEdDRTcyRWR4VVVTLzg3THhVd0h3WUQKVlIwakJCZ3dGb0FVKzJxOVAvSmdKTEdDRTcyRWR4VVVTLzg3THhVd0R3WURWUjBUQVFIL0JBVXdBd0VCL3pBRgpCZ01yWlhBRFFRQ0U1U2pyU1NVdHRFRkEzcWVEaVlVVjJZVHAvNkhCMk1Ld0pETXdmNlBnVTJFUGJSRDVJalNyCjB5cG1DWUJqQWJYVytEcnVjdFBnU3dvM2V5OHdCR0FECi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K]
WebhookClientConfig.caBundle: [LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJORENCNTZBREFnRUNBaFFyUEtVa1hmckQvZFB5ZmdWeE1UeGdFRnlDMGpBRkJnTXJaWEF3RHpFTk1Bc0cKQTFVRUF3d0VjMlZsWkRBZ0Z3MHlOakV5TWpVd09UVXlOVEphR0E4eU1USTJNVEl3TVRBNU5USTFNbG93RHpFTgpNQXNHQTFVRUF3d0VjMlZsWkRBcU1BVUdBeXRsY0FNaEFFa1B3NWJlZzZZRTZycWxxdHNXNTNhWm81azBNUFU4CjJPdjVCVTVnTFlQb28xTXdVVEFkQmdOVkhRNEVGZ1FVKzJxOVAvSmdKTEdDRTcyRWR4VVVTLzg3THhVd0h3WUQKVlIwakJCZ3dGb0FVKzJxOVAvSmdKTEdDRTcyRWR4VVVTLzg3THhVd0R3WURWUjBUQVFIL0JBVXdBd0VCL3pBRgpCZ01yWlhBRFFRQ0U1U2pyU1NVdHRFRkEzcWVEaVlVVjJZVHAvNkhCMk1Ld0pETXdmNlBnVTJFUGJSRDVJalNyCjB5cG1DWUJqQWJYVytEcnVjdFBnU3dvM2V5OHdCR0FECi0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K]
NodeConfigSource: [{configMap: {namespace: other, name: kubelet, kubeletConfigKey: config, uid: abc, resourceVersion: "7"}}]

Webhook:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 5
  clientConfig: {service: {namespace: absent, name: absent, path: /check, port: 443}}
  rules: [&rule {apiGroups: [example.com], apiVersions: [v1], resources: [widgets], operations: [CREATE], scope: Namespaced}]
  matchConditions: [{name: named, expression: "has(object.metadata.name)"}]
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "https://webhook.invalid/check"}
MatchResources: [{resourceRules: [*rule], excludeResourceRules: [{<<: *rule, resourceNames: [exempt]}]}]
