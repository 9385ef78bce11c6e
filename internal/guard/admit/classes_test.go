package admit_test

import "testing"

const storageClasses = "/apis/storage.k8s.io/v1/storageclasses"

func TestAClaimThatStatesNoClassGetsTheDefault(t *testing.T) {
	c := start(t)
	c.create(storageClasses, named("other", "provisioner: p")).passes()
	c.claim("a", "1Gi", "").passes("spec.storageClassName", "")
	c.create(storageClasses,
		`{metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: p}`).passes()
	c.claim("b", "1Gi", "").passes("spec.storageClassName", "usual")
	c.claim("c", "1Gi", `storageClassName: ""`).passes("spec.storageClassName", "")
}

func TestAnIngressThatStatesNoClassGetsTheDefault(t *testing.T) {
	c := start(t)
	const group, spec = "/apis/networking.k8s.io/v1/", "spec: {defaultBackend: {service: {name: s, port: {number: 1}}}}"
	c.create(group+"ingressclasses", `{spec: {controller: a.example/c},
		metadata: {name: usual, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}}`).passes()
	c.create(group+"namespaces/default/ingresses", named("a", spec)).passes("spec.ingressClassName", "usual")
	c.create(group+"namespaces/default/ingresses",
		"{metadata: {name: b, annotations: {kubernetes.io/ingress.class: old}}, "+spec+"}").
		passes("spec.ingressClassName", "")
}

func TestStorageGetsItsProtectingFinalizer(t *testing.T) {
	c := start(t)
	c.claim("c", "1Gi", "").passes("metadata.finalizers", `["kubernetes.io/pvc-protection"]`)
	c.patch(claims+"/c", "metadata: {finalizers: null}").passes("metadata.finalizers", "")
	c.create("/api/v1/persistentvolumes",
		named("v", "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1}, hostPath: {path: /v}}")).
		passes("metadata.finalizers", `["kubernetes.io/pv-protection"]`)
	c.create("/apis/storage.k8s.io/v1/volumeattributesclasses", named("a", "driverName: d, parameters: {a: b}")).
		passes("metadata.finalizers", `["kubernetes.io/vac-protection"]`)
}

func TestAClaimGrowsOnlyInAClassThatExpands(t *testing.T) {
	c := start(t)
	const grow = "spec: {resources: {requests: {storage: 2Gi}}}"
	c.claim("c", "1Gi", "storageClassName: s").passes()
	c.patch(claims+"/c/status", "status: {phase: Bound}").passes()
	c.patch(claims+"/c", grow).forbidden("allowVolumeExpansion")
	c.create(storageClasses, named("s", "provisioner: p")).passes()
	c.patch(claims+"/c", grow).forbidden("allowVolumeExpansion")
	c.patch(storageClasses+"/s", "allowVolumeExpansion: true").passes()
	c.patch(claims+"/c", grow).passes()
}
