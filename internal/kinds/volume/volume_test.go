package volume

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func spec(fields string) string { return "spec: {" + fields + "}" }

func affinity(key string) string {
	return spec("nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: " + key + ", operator: Exists}]}]}}")
}

const sized = "accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}"

func TestPersistentVolume(t *testing.T) {
	const earlier = `status: {lastPhaseTransitionTime: "2020-01-01T00:00:00Z"}`
	ruletest.Play(t, volumeKind(), spec(sized+", csi: {driver: D.example, volumeHandle: h}"), []ruletest.Scenario{
		{
			Name: "starts pending", Want: `status: {lastPhaseTransitionTime: "2030-01-01T12:00:00Z"}`,
			Row: `["x","1Gi","RWO","Retain","Pending","","","<unset>","","<unknown>","Filesystem"]`,
		},
		{Name: "needs a source", New: spec("csi: null"), Refused: "Required spec"},
		{Name: "only one", New: spec("hostPath: {path: /a}"), Refused: "Forbidden spec.csi"},
		{
			Name: "and the first is checked", New: spec("local: {path: /a}"),
			Refused: "Forbidden spec.csi, Required spec.nodeAffinity",
		},
		{Name: "has only storage", New: spec("capacity: {cpu: 1}"), Refused: "NotSupported spec.capacity"},
		{
			Name: "one pod excludes other modes", New: spec("accessModes: [ReadWriteOncePod, ReadOnlyMany]"),
			Refused: "Forbidden spec.accessModes",
		},
		{
			Name: "a node's root is not recycled", Refused: "Forbidden spec.persistentVolumeReclaimPolicy",
			New: spec("csi: null, hostPath: {path: //}, persistentVolumeReclaimPolicy: Recycle"),
		},
		{
			Name: "the source is fixed", Old: "spec: {}", New: spec("csi: {volumeHandle: i}"),
			Refused: "Forbidden spec.persistentvolumesource",
		},
		{
			Name: "but may gain a secret to grow", Old: "spec: {}",
			New: spec("csi: {controllerExpandSecretRef: {name: a, namespace: b}}"),
		},
		{Name: "affinity may come late", Old: "spec: {}", New: affinity("beta.kubernetes.io/os"), Warnings: 1},
		{Name: "and move to a newer label", Old: affinity("beta.kubernetes.io/os"), New: affinity("kubernetes.io/os")},
		{Name: "but to no other", Old: affinity("beta.kubernetes.io/os"), New: affinity("a"), Refused: "Invalid nodeAffinity"},
		{Name: "a writer may date the phase", Old: "spec: {}", Part: "status", New: earlier, Want: earlier},
	})
}

func TestSources(t *testing.T) {
	var cases []ruletest.Scenario
	for source, refused := range map[string]string{
		"hostPath: {path: /a/../b, type: Odd}": "Invalid spec.hostPath.path, NotSupported spec.hostPath.type",
		"local: {path: /a}":                    "Required spec.nodeAffinity",
		"nfs: {server: s, path: a}":            "Invalid spec.nfs.path",
		"gcePersistentDisk: {partition: 256}":  "Required spec.persistentDisk.pdName, Invalid spec.persistentDisk.partition",
		"rbd: {image: i}":                      "Required spec.rbd.monitors",
		"fc: {wwids: [a]}":                     "",
		"fc: {targetWWNs: [a]}":                "Required spec.fc.lun",
		"flocker: {}":                          "Required spec.flocker",

		`iscsi: {targetPortal: t, iqn: "iqn.2001-04.com.example:a"}`:  "",
		"iscsi: {targetPortal: t, iqn: eui.1, chapAuthSession: true}": "Invalid spec.iscsi.iqn, Required spec.iscsi.secretRef",
		"cinder: {volumeID: v, secretRef: {name: s}}":                 "Required spec.cinder.secretRef.namespace",
		"flexVolume: {driver: d, options: {a.K8s.io/b: c}}":           "Invalid spec.flexVolume.options[a.K8s.io/b]",
		`quobyte: {registry: "a:1,b", volume: v}`:                     "Invalid spec.quobyte.registry",
		"azureDisk: {diskName: d, diskURI: /subscriptions/a}":         "NotSupported spec.azureDisk.diskURI",
	} {
		cases = append(cases, ruletest.Scenario{Name: source, New: spec(source), Refused: refused})
	}
	cases = append(cases, ruletest.Scenario{
		Name: "a retired source has defaults and a warning", New: spec("rbd: {image: i, monitors: [m]}"),
		Want: spec("rbd: {pool: rbd, user: admin, keyring: /etc/ceph/keyring}"), Warnings: 1,
	})
	ruletest.Play(t, volumeKind(), spec(sized), cases)
}

func TestEverySourceOfAVolumeIsKnownAndChecked(t *testing.T) {
	k := volumeKind()
	for field := range reflect.TypeFor[corev1.PersistentVolumeSource]().Fields() {
		v := &corev1.PersistentVolume{}
		reflect.ValueOf(&v.Spec).Elem().FieldByName(field.Name).Set(reflect.New(field.Type.Elem()))
		sources := sourcesOf(&v.Spec.PersistentVolumeSource)
		if len(sources) != 1 || !strings.EqualFold(sources[0].name, field.Name) {
			t.Errorf("%s is seen as %v", field.Name, sources)
		}
		k.Default(v)
		with := len(k.Validate(v, nil))
		v.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/a"}}
		if with <= len(k.Validate(v, nil)) {
			t.Errorf("an empty %s is accepted", field.Name)
		}
	}
}

func TestClaim(t *testing.T) {
	size := func(amount string) string { return spec("resources: {requests: {storage: " + amount + "}}") }
	const (
		bound     = "status: {phase: Bound, capacity: {storage: 3Gi}}"
		annotated = "metadata: {annotations: {volume.beta.kubernetes.io/storage-class: c}}"
	)
	seed := spec("accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}")
	ruletest.Play(t, claimKind(), seed, []ruletest.Scenario{
		{Name: "starts pending", Row: `["x","Pending","","","","","<unset>","<unknown>","Filesystem"]`},
		{Name: "needs a size", New: size("0"), Refused: "Invalid spec.resources[storage]"},
		{Name: "of whole bytes", New: size("1500m"), Warnings: 1},
		{
			Name: "an unknown dataSource is dropped", New: spec("dataSource: {kind: Secret, name: s}"),
			Want: spec("dataSource: null"),
		},
		{
			Name: "a dataSourceRef is mirrored", New: spec("dataSourceRef: {apiGroup: a.b, kind: Seed, name: s}"),
			Want: spec("dataSource: {apiGroup: a.b, kind: Seed, name: s}"),
		},
		{
			Name: "the two must agree", Refused: "Invalid spec",
			New: spec(`dataSource: {kind: PersistentVolumeClaim, name: a},
				dataSourceRef: {kind: PersistentVolumeClaim, name: b}`),
		},
		{Name: "volume and class may come late", Old: "spec: {}", New: spec("volumeName: v, storageClassName: c")},
		{Name: "and then stay", Old: spec("volumeName: v"), New: spec("volumeName: w"), Refused: "Forbidden spec"},
		{
			Name: "the class may leave the annotation", Old: annotated,
			New: "metadata: {annotations: null}, " + spec("storageClassName: c"),
		},
		{Name: "but not change on the way", Old: annotated, New: spec("storageClassName: d"), Refused: "Forbidden spec"},
		{Name: "cannot grow before it is bound", Old: "spec: {}", New: size("6Gi"), Refused: "Forbidden spec"},
		{Name: "grows once bound", Old: bound, New: size("6Gi") + ", " + bound},
		{Name: "may back off", Old: bound, New: size("4Gi") + ", " + bound},
		{
			Name: "but not to what it has", Old: bound, New: size("3Gi") + ", " + bound,
			Refused: "Forbidden spec.resources.requests.storage",
		},
		{
			Name: "only storage is resized", Old: "spec: {}", Part: "status",
			New:     "status: {allocatedResources: {cpu: 1, a.b/c: 1}}",
			Refused: "NotSupported status.allocatedResources",
		},
	})
}

func TestStorageClass(t *testing.T) {
	ruletest.Play(t, classKind(), "provisioner: a/B", []ruletest.Scenario{
		{
			Name: "the default is marked", New: `metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "true"}}`,
			Row: `["x (default)","a/B","Delete","Immediate",false,"<unknown>"]`,
		},
		{Name: "does not recycle", New: "reclaimPolicy: Recycle", Refused: "NotSupported reclaimPolicy"},
		{
			Name: "topologies differ in more than order", Refused: "Duplicate allowedTopologies[1].matchLabelExpressions",
			New: `allowedTopologies: [{matchLabelExpressions: [{key: k, values: [a, b]}]},
				{matchLabelExpressions: [{key: k, values: [b, a]}]}]`,
		},
		{
			Name: "parameters are fixed", Old: "parameters: {a: b}", New: "parameters: {a: c}, allowVolumeExpansion: true",
			Refused: "Forbidden parameters",
		},
	})
}

func TestVolumeAttributesClass(t *testing.T) {
	ruletest.Play(t, attributesClassKind(), "driverName: d", []ruletest.Scenario{
		{Name: "needs parameters", Refused: "Required parameters"},
		{Name: "is fixed", Old: "parameters: {a: b}", New: "driverName: e", Refused: "Forbidden driverName"},
	})
}

func TestVolumeAttachment(t *testing.T) {
	seed := spec("attacher: d, nodeName: node, source: {persistentVolumeName: v}")
	ruletest.Play(t, attachmentKind(), seed, []ruletest.Scenario{
		{Name: "is not attached at first", Row: `["x","d","v","node",false,"<unknown>"]`},
		{Name: "is fixed", Old: "spec: {}", New: spec("nodeName: m"), Refused: "Invalid spec"},
		{
			Name: "an inline volume has no size", Refused: "Forbidden spec.source.inlineVolumeSpec.capacity",
			New: spec("source: {persistentVolumeName: null, inlineVolumeSpec: {" + sized +
				", csi: {driver: d, volumeHandle: h}}}"),
		},
		{
			Name: "errors are short", Old: "spec: {}", Part: "status", Refused: "TooLong status.attachError.message",
			New: "status: {attachError: {message: " + strings.Repeat("a", 1025) + "}}",
		},
	})
}

func TestCSIDriver(t *testing.T) {
	ruletest.Play(t, driverKind(), "", []ruletest.Scenario{
		{Name: "has defaults", Row: `["x",true,false,false,"<unset>",false,"Persistent","<unknown>"]`},
		{Name: "counts changes", Old: "spec: {}", New: spec("podInfoOnMount: true"), Want: "metadata: {generation: 1}"},
		{
			Name: "attaching is fixed", Old: "spec: {}", New: spec("attachRequired: false"),
			Refused: "Invalid spec.attachedRequired",
		},
		{
			Name: "tokens last and differ", New: spec("tokenRequests: [{audience: a, expirationSeconds: 599}, {audience: a}]"),
			Refused: "Invalid spec.tokenRequests[0].expirationSeconds, Duplicate spec.tokenRequests[1].audience",
		},
	})
}

func TestCSINode(t *testing.T) {
	ruletest.Play(t, csiNodeKind(), spec("drivers: [{name: d, nodeID: a}]"), []ruletest.Scenario{
		{Name: "a driver needs an id", New: spec("drivers: [{name: d}]"), Refused: "Required spec.drivers[0].nodeID"},
		{Name: "and keeps it", Old: "spec: {}", New: spec("drivers: [{name: d, nodeID: b}]"), Refused: "Invalid spec.drivers"},
		{Name: "its room may change", Old: "spec: {}", New: spec("drivers: [{name: d, nodeID: a, allocatable: {count: 1}}]")},
	})
}

func TestCSIStorageCapacity(t *testing.T) {
	ruletest.Play(t, capacityKind(), "storageClassName: c", []ruletest.Scenario{
		{Name: "is not negative", New: "capacity: -1", Refused: "Invalid capacity"},
		{Name: "its place is fixed", Old: "capacity: 1", New: "capacity: 2, nodeTopology: {}", Refused: "Invalid nodeTopology"},
		{Name: "warns of old labels", New: "nodeTopology: {matchLabels: {beta.kubernetes.io/arch: a}}", Warnings: 1},
	})
}
