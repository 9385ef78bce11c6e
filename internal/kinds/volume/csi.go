package volume

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func driverKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIDriver", Plural: "csidrivers",
	}, kind.Rules[*storagev1.CSIDriver]{
		Default: defaultDriver,
		// Unlike other kinds' generation, a driver's starts at zero.
		Prepare: func(_ *kind.Call, d, old *storagev1.CSIDriver) error {
			if old != nil && !equality.Semantic.DeepEqual(d.Spec, old.Spec) {
				d.Generation = old.Generation + 1
			}
			return nil
		},
		Validate: check.With(checkDriver),
		Columns:  driverColumns(),
		Traits:   quirk.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
	})
}

func defaultDriver(d *storagev1.CSIDriver) {
	spec := &d.Spec
	spec.AttachRequired = cmp.Or(spec.AttachRequired, new(true))
	spec.FSGroupPolicy = cmp.Or(spec.FSGroupPolicy, new(storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy))
	for _, flag := range []**bool{&spec.PodInfoOnMount, &spec.StorageCapacity, &spec.RequiresRepublish, &spec.SELinuxMount} {
		*flag = cmp.Or(*flag, new(false))
	}
	if len(spec.VolumeLifecycleModes) == 0 {
		spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
	}
}

func checkDriver(at check.At, d, old *storagev1.CSIDriver) {
	at, spec := at.Field("spec"), &d.Spec
	check.Enum(at.Field("fsGroupPolicy"), *spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	for _, mode := range spec.VolumeLifecycleModes {
		check.Enum(at.Field("volumeLifecycleModes"), mode,
			storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
	audiences := check.Unique[string]{}
	for i, request := range spec.TokenRequests {
		at := at.Field("tokenRequests").Index(i)
		audiences.Check(at.Field("audience"), request.Audience)
		if request.ExpirationSeconds != nil {
			check.Between(at.Field("expirationSeconds"), *request.ExpirationSeconds, 600, 1<<32)
		}
	}
	if period := spec.NodeAllocatableUpdatePeriodSeconds; period != nil {
		check.AtLeast(at.Field("nodeAllocatableUpdatePeriodSeconds"), *period, 10)
	}
	if inSecrets := spec.ServiceAccountTokenInSecrets; inSecrets != nil && len(spec.TokenRequests) == 0 {
		at.Field("serviceAccountTokenInSecrets").Invalid(*inSecrets, "may be set only together with tokenRequests")
	}
	if old != nil {
		at.Field("attachedRequired").Immutable(spec.AttachRequired, old.Spec.AttachRequired) // kube-apiserver spells it so.
		at.Field("volumeLifecycleModes").Immutable(spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
	}
}

func driverColumns() []kind.Column[*storagev1.CSIDriver] {
	type driver = *storagev1.CSIDriver
	return []kind.Column[driver]{
		kind.NameColumn[driver](),
		column("AttachRequired", "Whether volumes are attached first.", func(d driver) bool { return *d.Spec.AttachRequired }),
		column("PodInfoOnMount", "Whether a mount is told about its pod.", func(d driver) bool {
			return *d.Spec.PodInfoOnMount
		}),
		column("StorageCapacity", "Whether scheduling heeds its capacity.", func(d driver) bool {
			return *d.Spec.StorageCapacity
		}),
		column("TokenRequests", "The audiences of the tokens that it gets.", func(d driver) string {
			if len(d.Spec.TokenRequests) == 0 {
				return unset
			}
			return join(d.Spec.TokenRequests, func(r storagev1.TokenRequest) string { return r.Audience })
		}),
		column("RequiresRepublish", "Whether mounts are refreshed.", func(d driver) bool { return *d.Spec.RequiresRepublish }),
		column("Modes", "The lifecycles of volumes that it supports.", func(d driver) string {
			return join(d.Spec.VolumeLifecycleModes, func(mode storagev1.VolumeLifecycleMode) string { return string(mode) })
		}),
		kind.AgeColumn[driver](),
	}
}

func join[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, ",")
}

func csiNodeKind() *kind.Kind {
	type node = *storagev1.CSINode
	return kind.Stored(kind.Names{
		GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSINode", Plural: "csinodes",
	}, kind.Rules[node]{
		Prepare: func(_ *kind.Call, n, _ node) error {
			n.Status = storagev1.CSINodeStatus{} // Its feature is off by default.
			check.NilIfEmpty(&n.Spec.Drivers)
			for i := range n.Spec.Drivers {
				check.NilIfEmpty(&n.Spec.Drivers[i].TopologyKeys)
			}
			return nil
		},
		Validate: check.With(checkCSINode),
		Columns: []kind.Column[node]{
			kind.NameColumn[node](),
			column("Drivers", "The number of CSI drivers on the node.", func(n node) int64 {
				return int64(len(n.Spec.Drivers))
			}),
			kind.AgeColumn[node](),
		},
		Traits: quirk.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
	})
}

func checkCSINode(at check.At, n, old *storagev1.CSINode) {
	const maxNodeID = 256
	before := map[string]storagev1.CSINodeDriver{}
	if old != nil {
		for _, driver := range old.Spec.Drivers {
			before[driver.Name] = driver
		}
	}
	drivers, names := at.Field("spec", "drivers"), check.Unique[string]{}
	for i, driver := range n.Spec.Drivers {
		at, keys := drivers.Index(i), check.Unique[string]{}
		checkDriverName(at.Field("name"), driver.Name)
		names.Check(at.Field("name"), driver.Name)
		need(at, "nodeID", driver.NodeID)
		if len(driver.NodeID) > maxNodeID {
			at.Field("nodeID").Invalid(driver.NodeID, fmt.Sprintf("may have at most %d bytes", maxNodeID))
		}
		for _, key := range driver.TopologyKeys {
			at.Present(key != "")
			at.Is(key, content.IsLabelKey)
			keys.Check(at, key)
		}
		if driver.Allocatable != nil {
			check.NotNegative(at.Field("allocatable", "count"), ptr.Deref(driver.Allocatable.Count, 0))
		}
		was, ok := before[driver.Name]
		if ok && (was.NodeID != driver.NodeID || !slices.Equal(was.TopologyKeys, driver.TopologyKeys)) {
			drivers.Invalid(driver.Name, "a driver's nodeID and topologyKeys are immutable; remove the driver first")
		}
	}
}

func capacityKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIStorageCapacity", Plural: "csistoragecapacities", Namespaced: true,
	}, kind.Rules[*storagev1.CSIStorageCapacity]{
		Validate: check.With(func(at check.At, c, old *storagev1.CSIStorageCapacity) {
			at.Field("nodeTopology").Selector(c.NodeTopology)
			at.Field("storageClassName").Is(c.StorageClassName, content.IsDNS1123Subdomain)
			if c.Capacity != nil {
				at.Field("capacity").AmountNotNegative(*c.Capacity)
			}
			if old != nil {
				at.Field("nodeTopology").Immutable(c.NodeTopology, old.NodeTopology)
				at.Field("storageClassName").Immutable(c.StorageClassName, old.StorageClassName)
			}
		}),
		Warn:   warnCapacity,
		Traits: quirk.Traits{UpdateNeedsVersion: true},
	})
}

func warnCapacity(c, _ *storagev1.CSIStorageCapacity) (warnings []string) {
	if c.NodeTopology == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(c.NodeTopology.MatchLabels)) {
		warnings = append(warnings, warnNodeLabel("nodeTopology.matchLabels", key)...)
	}
	for i, requirement := range c.NodeTopology.MatchExpressions {
		warnings = append(warnings, warnNodeLabel(fmt.Sprintf("nodeTopology.matchExpressions[%d].key", i), requirement.Key)...)
	}
	return warnings
}
