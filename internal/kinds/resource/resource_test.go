package resource

import (
	"testing"

	v1 "k8s.io/api/resource/v1"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

const (
	twoRequests = "[{name: a, exactly: {deviceClassName: gpu}}, {name: b, firstAvailable: [{name: s, deviceClassName: gpu}]}]"
	gpu         = "driver: d.example, pool: p, device: gpu"
	allocation  = "status.allocation.devices.results: [{request: b/s, " + gpu + "}]"
	consumer    = "status.reservedFor: [{resource: pods, name: p, uid: u}]"
)

func TestDeviceClass(t *testing.T) {
	const selector, at = "spec.selectors.0.cel.expression: ", "spec.selectors[0].cel.expression"
	const loop = "device.attributes.all(a, "
	class := kindtest.Create(t, Kinds(), "DeviceClass", `spec.selectors: [{cel: {expression: "device.driver == 'a'"}}]`)
	class.Creates([]kindtest.Case{
		{"selects by known fields", selector + "device.colour", "Invalid " + at},
		{"selects cheaply", selector + "'" + loop + loop + loop + loop + "a == a))))'", "Forbidden " + at},
		{"has few selectors", "spec.selectors: " + kindtest.Repeat("{}", 33), "TooMany spec.selectors"},
		{"passes an object", "spec.config: [{opaque: {driver: d, parameters: []}}]", "Invalid spec.config[0].opaque.parameters"},
		{"is an extended resource", "spec.extendedResourceName: cpu", "Invalid spec.extendedResourceName"},
	})
}

func TestClaim(t *testing.T) {
	const first, at = "spec.devices.requests.0.", "spec.devices.requests[0]"
	claim := kindtest.Create(t, Kinds(), "ResourceClaim", "spec.devices.requests: "+twoRequests)
	claim.Has(first + "exactly.count: 1, spec.devices.requests.1.firstAvailable.0.allocationMode: ExactCount").Shows("pending")
	claim.With(first + "exactly.derivedAttributes: [{}]").Has(first + "exactly.derivedAttributes: null")
	claim.Creates([]kindtest.Case{
		{"names each request once", first + "name: b", "Duplicate spec.devices.requests[1].name"},
		{"asks for something", first + "exactly: null", "Required " + at},
		{"does not count all", first + "exactly.allocationMode: All", "Invalid " + at + ".exactly.count"},
		{
			"has valid tolerations", first + "exactly.tolerations: [{operator: Exists, value: v}]",
			"Invalid " + at + ".exactly.tolerations[0].value",
		},
		{"may constrain its requests", "spec.devices.constraints: [{requests: [a, b, b/s], matchAttribute: d.example/numa}]", ""},
		{
			"but no others", "spec.devices.constraints: [{requests: [a/s], matchAttribute: d/a}]",
			"Invalid spec.devices.constraints[0].requests[0]",
		},
		{
			"qualifies attributes", "spec.devices.constraints: [{matchAttribute: numa}]",
			"Invalid spec.devices.constraints[0].matchAttribute",
		},
	})
	claim.Updates("", []kindtest.Case{{"keeps its spec", first + "exactly.count: 2", "Invalid spec"}})
}

func TestAdminAccessNeedsALabelOnTheNamespace(t *testing.T) {
	const request = "spec.devices.requests.0.exactly.adminAccess: true"
	const result = "status.allocation.devices.results: [{request: a, adminAccess: true, " + gpu + "}]"
	claim := kindtest.Create(t, Kinds(), "ResourceClaim", "spec.devices.requests: "+twoRequests)
	claim.Creates([]kindtest.Case{{"to ask", request, "Forbidden spec.devices.requests[0].adminAccess"}})
	claim.Updates("status", []kindtest.Case{{"to get", result, "Forbidden status.allocation.devices.results[0].adminAccess"}})
	claim.Namespace.Labels = map[string]string{v1.DRAAdminNamespaceLabelKey: "true"}
	claim.With(request).Update("status", result).Shows("allocated")
}

func TestAllocation(t *testing.T) {
	claim := kindtest.Create(t, Kinds(), "ResourceClaim", "spec.devices.requests: "+twoRequests)
	claim.Updates("status", []kindtest.Case{
		{"comes before reservation", consumer, "Forbidden status.reservedFor"},
		{"comes before a device's status", "status.devices: [{" + gpu + "}]", "Invalid status.devices[0]"},
		{
			"answers a request", "status.allocation.devices.results: [{request: c, " + gpu + "}]",
			"Invalid status.allocation.devices.results[0].request",
		},
	})
	claim.With("metadata.deletionTimestamp: '2020-01-01T00:00:00Z'").Updates("status", []kindtest.Case{
		{"does not follow deletion", allocation + ", " + consumer, "Forbidden status.allocation, Forbidden status.reservedFor"},
	})
	claim = claim.Update("status", allocation+", "+consumer+", status.devices: [{"+gpu+"}]")
	claim.Shows("allocated,reserved")
	claim.Updates("status", []kindtest.Case{
		{"does not change", "status.allocation.devices.results.0.request: a", "Invalid status.allocation"},
		{
			"has addresses with a prefix", "status.devices.0.networkData.ips: [192.0.2.1]",
			"Invalid status.devices[0].networkData.ips[0]",
		},
	})
	claim.Update("status", "status.allocation: null, status.reservedFor: null").Has("status: {}")
}

func TestClaimTemplate(t *testing.T) {
	template := kindtest.Create(t, Kinds(), "ResourceClaimTemplate", "spec.spec.devices.requests: "+twoRequests)
	template.Has("spec.spec.devices.requests.0.exactly.count: 1").Creates([]kindtest.Case{
		{"has only labels and annotations", "spec.metadata: {name: a, labels: {a: b}}", "Forbidden spec.metadata.name"},
		{"holds a valid claim", "spec.spec.devices.requests.0.name: A", "Invalid spec.spec.devices.requests[0].name"},
	})
	template.Updates("", []kindtest.Case{{"keeps its spec", "spec.metadata.labels: {a: b}", "Invalid spec"}})
}

func newSlice(t *testing.T) *kindtest.Subject {
	return kindtest.Create(t, Kinds(), "ResourceSlice",
		"spec: {driver: d.example, nodeName: w, pool: {name: a/b, resourceSliceCount: 1}, devices: [{name: gpu}]}")
}

func TestSlice(t *testing.T) {
	const device, at = "spec.devices.0.", "spec.devices[0]"
	const perDevice = "spec.nodeName: null, spec.perDeviceNodeSelection: true"
	slice := newSlice(t)
	slice.Shows("w|d.example|a/b")
	slice.With(device + "attributes: {a: {int: 1, ints: [1]}}").Has(device + "attributes: {a: {int: 1}}")
	slice.Creates([]kindtest.Case{
		{"says where it is", "spec.nodeName: null", "Required spec"},
		{"in one way", "spec.allNodes: true", "Invalid spec"},
		{"or leaves that to its devices", perDevice + ", " + device + "allNodes: true", ""},
		{"which then must say", perDevice, "Required " + at},
		{"and otherwise may not", device + "allNodes: true", "Invalid " + at},
		{"may have 128 devices", "spec.devices: " + kindtest.Repeat("{name: d#}", 128), ""},
		{
			"but 64 with taints", "spec.devices: " + kindtest.Repeat("{name: d#, taints: [{key: k, effect: None}]}", 65),
			"TooMany spec.devices",
		},
		{"has devices or counters", "spec.sharedCounters: [{name: s, counters: {c: {value: 1}}}]", "Invalid spec"},
		{
			"consumes some counter", device + "consumesCounters: [{counterSet: s}]",
			"Required " + at + ".consumesCounters[0].counters",
		},
		{"has one value in an attribute", device + "attributes: {a: {int: 1, bool: true}}", "Invalid " + at + ".attributes[a]"},
		{"has semantic versions", device + "attributes: {a: {version: v1}}", "Invalid " + at + ".attributes[a].version"},
		{"pairs its binding conditions", device + "bindingConditions: [Ready]", "Invalid " + at + ".bindingFailureConditions"},
	})
	slice.Updates("", []kindtest.Case{
		{"may change its devices", "spec.devices: []", ""},
		{"stays on its node", "spec.nodeName: v", "Invalid spec.nodeName"},
	})
}

func TestRequestPolicy(t *testing.T) {
	const policy, at = "spec.devices.0.capacity.a.requestPolicy: ", "spec.devices[0].capacity[a].requestPolicy"
	newSlice(t).With("spec.devices.0: {name: gpu, allowMultipleAllocations: true, capacity: {a: {value: 10}}}").Creates([]kindtest.Case{
		{"is for shared devices", policy + "{}, spec.devices.0.allowMultipleAllocations: false", "Forbidden " + at},
		{"needs a default", policy + "{validValues: [1]}", "Required " + at + ".default"},
		{"that it allows", policy + "{default: 2, validValues: [1]}", "Invalid " + at + ".validValues"},
		{"has its values in order", policy + "{default: 2, validValues: [2, 1]}", "Invalid " + at + ".validValues[1]"},
		{"may have a range", policy + "{default: 3, validRange: {min: 1, max: 9, step: 2}}", ""},
		{"within the capacity", policy + "{default: 3, validRange: {min: 1, max: 11}}", "Invalid " + at + ".validRange.max"},
		{
			"with the default on a step", policy + "{default: 2, validRange: {min: 1, step: 2}}",
			"Invalid " + at + ".validRange.step",
		},
		{"and no step of zero", policy + "{default: 2, validRange: {min: 1, step: 0}}", "Invalid " + at + ".validRange.step"},
	})
}

func TestATaintsClockRestartsWithItsEffect(t *testing.T) {
	const then, now = "spec.taint.timeAdded: '2029-12-31T03:04:05Z'", "spec.taint.timeAdded: '2030-01-02T03:04:05Z'"
	rule := kindtest.Create(t, Kinds(), "DeviceTaintRule", "spec.taint: {key: k, effect: None}").Has(now).With(then)
	rule.Update("", "spec.taint.value: v").Has(then).Shows("k|v|None|2d")
	rule.Update("", "spec.taint.effect: NoExecute").Has(now)
	rule.Creates([]kindtest.Case{{"selects a valid pool", "spec.deviceSelector.pool: a//b", "Invalid spec.deviceSelector.pool"}})
}

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "All", "Exists", "a/b")
}
