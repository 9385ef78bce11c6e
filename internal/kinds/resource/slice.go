package resource

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type slice = v1.ResourceSlice

func resourceSlices() *kind.Kind {
	node := func(s *slice) string { return ptr.Deref(s.Spec.NodeName, "") }
	driver := func(s *slice) string { return s.Spec.Driver }
	pool := func(s *slice) string { return s.Spec.Pool.Name }
	return define(kind.Names{Kind: "ResourceSlice", Plural: "resourceslices"}, kind.Rules[*slice]{
		Prepare:       prepareSlice,
		Validate:      check.With(checkSlice),
		NewGeneration: func(s, old *slice) bool { return !equality.Semantic.DeepEqual(s.Spec, old.Spec) },
		Fields: map[string]func(*slice) string{
			v1.ResourceSliceSelectorNodeName: node,
			v1.ResourceSliceSelectorDriver:   driver,
			v1.ResourceSliceSelectorPoolName: pool,
		},
		Columns: []kind.Column[*slice]{
			textColumn("Node", "The node that has the devices, if it is one node.", node),
			textColumn("Driver", "The driver of the devices.", driver),
			textColumn("Pool", "The pool that the slice is part of.", pool),
		},
	})
}

func prepareSlice(c *kind.Call, s, _ *slice) error {
	s.Spec.PartitionTypeAttribute, s.Spec.SkipNodeOperations = nil, nil
	for i := range s.Spec.Devices {
		device := &s.Spec.Devices[i]
		device.NodeAllocatableResources = nil
		for j := range device.ConsumesCounters {
			device.ConsumesCounters[j].CompatibilityGroups = nil
		}
		for name, a := range device.Attributes {
			a.IntValues, a.BoolValues, a.StringValues, a.VersionValues = nil, nil, nil, nil
			device.Attributes[name] = a
		}
		for j := range device.Taints {
			stamp(&device.Taints[j], c.Now)
		}
	}
	return nil
}

func checkSlice(at check.At, s, old *slice) {
	at, spec := at.Field("spec"), s.Spec
	checkDriver(at.Field("driver"), spec.Driver)
	checkPool(at.Field("pool", "name"), spec.Pool.Name)
	check.NotNegative(at.Field("pool", "generation"), spec.Pool.Generation)
	check.AtLeast(at.Field("pool", "resourceSliceCount"), spec.Pool.ResourceSliceCount, 1)
	if old != nil {
		at.Field("driver").Immutable(spec.Driver, old.Spec.Driver)
		at.Field("pool", "name").Immutable(spec.Pool.Name, old.Spec.Pool.Name)
		at.Field("nodeName").Immutable(spec.NodeName, old.Spec.NodeName)
	}

	ways := countNodeChoices(at, spec.NodeName, spec.NodeSelector, spec.AllNodes)
	perDevice := checkFlag(at.Field("perDeviceNodeSelection"), spec.PerDeviceNodeSelection)
	needOneWay(at, ways+check.Count(perDevice), "nodeName, nodeSelector, allNodes and perDeviceNodeSelection")
	if selector := spec.NodeSelector; selector != nil && len(selector.NodeSelectorTerms) != 1 {
		at.Field("nodeSelector", "nodeSelectorTerms").Invalid(selector.NodeSelectorTerms, "must have exactly one term")
	}

	if len(spec.Devices) > 0 && len(spec.SharedCounters) > 0 {
		at.Invalid(s.Name, "may have devices or sharedCounters, not both; put the counters in another slice of the pool")
	}
	checkCounterSets(at.Field("sharedCounters"), spec.SharedCounters)
	most := v1.ResourceSliceMaxDevices
	if slices.ContainsFunc(spec.Devices, func(d v1.Device) bool { return len(d.Taints)+len(d.ConsumesCounters) > 0 }) {
		most = v1.ResourceSliceMaxDevicesWithAdvancedFeatures
	}
	seen := check.Unique[string]{}
	checkList(at.Field("devices"), spec.Devices, most, func(at check.At, d v1.Device) {
		checkName(at, d.Name, seen)
		checkDevice(at, d)
		if perDevice {
			needOneWay(at, countNodeChoices(at, d.NodeName, d.NodeSelector, d.AllNodes), "nodeName, nodeSelector and allNodes")
		} else if d.NodeName != nil || d.NodeSelector != nil || d.AllNodes != nil {
			at.Invalid(d.Name, "a device has nodes of its own only with spec.perDeviceNodeSelection")
		}
	})
}

// countNodeChoices checks the ways to say which nodes can reach a device, and returns how many are used.
func countNodeChoices(at check.At, name *string, selector *corev1.NodeSelector, all *bool) int {
	if name != nil {
		at.Field("nodeName").Is(*name, content.IsDNS1123Subdomain)
	}
	if selector != nil {
		at.Field("nodeSelector").NodeTerms(selector)
	}
	return check.Count(ptr.Deref(name, "") != "", selector != nil, checkFlag(at.Field("allNodes"), all))
}

func needOneWay(at check.At, ways int, fields string) {
	if ways == 0 {
		at.Required("needs one of " + fields)
	} else if ways > 1 {
		at.Invalid(ways, "may have only one of "+fields)
	}
}

// checkFlag requires that a flag is true or absent, and returns it.
func checkFlag(at check.At, flag *bool) bool {
	if flag != nil && !*flag {
		at.Invalid(false, "must be true, or left out")
	}
	return ptr.Deref(flag, false)
}

func checkCounterSets(at check.At, sets []v1.CounterSet) {
	seen := check.Unique[string]{}
	checkList(at, sets, v1.ResourceSliceMaxCounterSets, func(at check.At, set v1.CounterSet) {
		at.Field("name").Needs(set.Name, content.IsDNS1123Label)
		seen.Check(at.Field("name"), set.Name)
		checkCounters(at.Field("counters"), set.Counters, v1.ResourceSliceMaxCountersPerCounterSet)
	})
}

func checkCounters(at check.At, counters map[string]v1.Counter, most int) {
	at.Present(len(counters) > 0)
	at.MaxItems(len(counters), most)
	for name := range counters {
		at.Key(name).Is(name, content.IsDNS1123Label)
	}
}
