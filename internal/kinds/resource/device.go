package resource

import (
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

const maxValidValues = 10

func checkDevice(at check.At, d v1.Device) {
	const most = v1.ResourceSliceMaxAttributesAndCapacitiesPerDevice
	if n := len(d.Attributes) + len(d.Capacity); n > most {
		at.Invalid(n, fmt.Sprintf("may have at most %d attributes and capacities together", most))
	}
	for name, attribute := range d.Attributes {
		at := at.Field("attributes").Key(string(name))
		checkQualifiedName(at, string(name))
		checkAttribute(at, attribute)
	}
	for name, capacity := range d.Capacity {
		at := at.Field("capacity").Key(string(name))
		checkQualifiedName(at, string(name))
		switch at := at.Field("requestPolicy"); {
		case capacity.RequestPolicy == nil:
		case ptr.Deref(d.AllowMultipleAllocations, false):
			checkRequestPolicy(at, capacity.RequestPolicy, capacity.Value)
		default:
			at.Forbidden("needs allowMultipleAllocations")
		}
	}
	checkList(at.Field("taints"), d.Taints, v1.DeviceTaintsMaxLength, checkTaint)
	checkBindingConditions(at, d.BindingConditions, d.BindingFailureConditions)
	checkConsumptions(at.Field("consumesCounters"), d.ConsumesCounters)
}

func checkConsumptions(at check.At, consumptions []v1.DeviceCounterConsumption) {
	const most = v1.ResourceSliceMaxDeviceCounterConsumptionsPerDevice
	seen := check.Unique[string]{}
	checkList(at, consumptions, most, func(at check.At, c v1.DeviceCounterConsumption) {
		at.Field("counterSet").Needs(c.CounterSet, content.IsDNS1123Label)
		seen.Check(at.Field("counterSet"), c.CounterSet)
		checkCounters(at.Field("counters"), c.Counters, v1.ResourceSliceMaxCountersPerDeviceCounterConsumption)
	})
}

func checkAttribute(at check.At, a v1.DeviceAttribute) {
	needOneWay(at, check.Count(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil),
		"int, bool, string and version")
	at.Field("string").MaxBytes(len(ptr.Deref(a.StringValue, "")), v1.DeviceAttributeMaxValueLength)
	if version := a.VersionValue; version != nil {
		at.Field("version").MaxBytes(len(*version), v1.DeviceAttributeMaxValueLength)
		if _, err := semver.Parse(*version); err != nil {
			at.Field("version").Invalid(*version, "must be a semantic version: "+err.Error())
		}
	}
}

func checkRequestPolicy(at check.At, policy *v1.CapacityRequestPolicy, capacity resource.Quantity) {
	switch ways := check.Count(len(policy.ValidValues) > 0, policy.ValidRange != nil); {
	case ways == 2:
		at.Forbidden("may have validValues or validRange, not both")
	case ways == 0 || !at.Field("default").Present(policy.Default != nil):
	case policy.ValidRange != nil:
		checkRange(at.Field("validRange"), policy.ValidRange, *policy.Default, capacity)
	default:
		checkValues(at.Field("validValues"), policy.ValidValues, *policy.Default, capacity)
	}
}

func checkValues(at check.At, values []resource.Quantity, fallback, capacity resource.Quantity) {
	seen := check.Unique[string]{}
	previous := values[0]
	at.MaxItems(len(values), maxValidValues)
	check.Each(at, values, func(at check.At, value resource.Quantity) {
		notAbove(at, value, capacity, "the capacity")
		notAbove(at, previous, value, "the value after it")
		seen.Check(at, value.String())
		previous = value
	})
	if !slices.ContainsFunc(values, fallback.Equal) {
		at.Invalid(fallback.String(), "must include the default")
	}
}

func checkRange(at check.At, r *v1.CapacityRequestPolicyRange, fallback, capacity resource.Quantity) {
	if !at.Field("min").Present(r.Min != nil) {
		return
	}
	at.Field("min").AmountNotNegative(*r.Min)
	notAbove(at.Field("min"), *r.Min, capacity, "the capacity")
	notAbove(at.Field("min"), *r.Min, fallback, "the default")
	stops := []resource.Quantity{fallback}
	if r.Max != nil {
		notAbove(at.Field("max"), *r.Max, capacity, "the capacity")
		notAbove(at.Field("max"), *r.Min, *r.Max, "max")
		notAbove(at.Field("max"), fallback, *r.Max, "max")
		stops = append(stops, *r.Max)
	}
	if r.Step == nil {
		return
	}
	// Whole units, as the scheduler counts them.
	at, least, step := at.Field("step"), r.Min.Value(), r.Step.Value()
	if step <= 0 {
		at.Invalid(r.Step.String(), "must be greater than 0")
		return
	}
	if step > capacity.Value()-least {
		at.Invalid(r.Step.String(), "one step from min must not exceed the capacity")
	}
	for _, stop := range stops {
		if (stop.Value()-least)%step != 0 {
			at.Invalid(r.Step.String(), "whole steps must lead from min to "+stop.String())
		}
	}
}

func notAbove(at check.At, amount, bound resource.Quantity, boundName string) {
	if amount.Cmp(bound) > 0 {
		at.Invalid(amount.String(), fmt.Sprintf("must not exceed %s, %s", boundName, bound.String()))
	}
}
