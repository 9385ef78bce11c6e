package resource

import (
	"strconv"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

const (
	twoRequests = `devices: {requests: [
		{name: a, exactly: {deviceClassName: gpu}}, {name: b, firstAvailable: [{name: s, deviceClassName: gpu}]}]}`
	oneSlice = "spec: {driver: d.example, nodeName: w, pool: {name: a/b, resourceSliceCount: 1}, devices: [{name: gpu}]}"
)

// repeat returns a list of n items. In each, "#" stands for its index.
func repeat(item string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func device(fields string) string { return "spec: {devices: [{name: gpu, " + fields + "}]}" }

func TestDeviceClass(t *testing.T) {
	selector := func(expression string) string {
		return "spec: {selectors: [{cel: {expression: '" + expression + "'}}]}"
	}
	ruletest.Play(t, classes(), "", []ruletest.Scenario{
		{Name: "selects devices", New: selector(`device.driver == "a"`)},
		{Name: "by known fields", New: selector("device.colour"), Refused: "Invalid spec.selectors[0].cel.expression"},
		{
			Name: "and cheaply", New: selector(strings.Repeat("device.attributes.all(a, ", 4) + "a == a))))"),
			Refused: "Forbidden spec.selectors[0].cel.expression",
		},
		{Name: "has few selectors", New: "spec: {selectors: " + repeat("{}", 33) + "}", Refused: "TooMany spec.selectors"},
		{
			Name: "passes an object", New: "spec: {config: [{opaque: {driver: d, parameters: []}}]}",
			Refused: "Invalid spec.config[0].opaque.parameters",
		},
		{
			Name: "is an extended resource", New: "spec: {extendedResourceName: cpu}",
			Refused: "Invalid spec.extendedResourceName",
		},
	})
}

func TestClaim(t *testing.T) {
	exactly := func(fields string) string {
		return "spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, " + fields + "}}]}}"
	}
	constraint := func(requests, attribute string) string {
		return "spec: {devices: {constraints: [{requests: [" + requests + "], matchAttribute: " + attribute + "}]}}"
	}
	ruletest.Play(t, claims(), "spec: {"+twoRequests+"}", []ruletest.Scenario{
		{
			Name: "asks for one device, without alpha fields", New: exactly("derivedAttributes: [{}]"),
			Want: exactly("allocationMode: ExactCount, count: 1"),
			Row:  `["x","pending","<unknown>"]`,
		},
		{
			Name:    "names each request once",
			New:     "spec: {devices: {requests: " + repeat("{name: a, exactly: {deviceClassName: gpu}}", 2) + "}}",
			Refused: "Duplicate spec.devices.requests[1].name",
		},
		{
			Name: "asks for something", New: "spec: {devices: {requests: [{name: a}]}}",
			Refused: "Required spec.devices.requests[0]",
		},
		{
			Name: "does not count all", New: exactly("allocationMode: All, count: 1"),
			Refused: "Invalid spec.devices.requests[0].exactly.count",
		},
		{
			Name: "has valid tolerations", New: exactly("tolerations: [{operator: Exists, value: v}]"),
			Refused: "Invalid spec.devices.requests[0].exactly.tolerations[0].value",
		},
		{Name: "may constrain its requests", New: constraint("a, b, b/s", "d.example/numa")},
		{
			Name: "but no others", New: constraint("a/s", "d.example/numa"),
			Refused: "Invalid spec.devices.constraints[0].requests[0]",
		},
		{
			Name: "qualifies attributes", New: constraint("", "numa"),
			Refused: "Invalid spec.devices.constraints[0].matchAttribute",
		},
		{Name: "keeps its spec", Old: exactly("count: 1"), New: exactly("count: 2"), Refused: "Invalid spec"},
	})
}

func TestAllocation(t *testing.T) {
	const (
		gpu      = "driver: d.example, pool: p, device: gpu"
		consumer = "reservedFor: [{resource: pods, name: p, uid: u}]"
		pending  = "status: {}"
		deleted  = "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}"
	)
	allocation := func(request string) string {
		return "allocation: {devices: {results: [{request: " + request + ", " + gpu + "}]}}"
	}
	inUse := "status: {" + allocation("b/s") + ", " + consumer + ", devices: [{" + gpu + "}]}"
	ruletest.Play(t, claims(), "spec: {"+twoRequests+"}", []ruletest.Scenario{
		{Name: "is made", Old: pending, Part: "status", New: inUse, Row: `["x","allocated,reserved","<unknown>"]`},
		{
			Name: "comes before reservation", Old: pending, Part: "status", New: "status: {" + consumer + "}",
			Refused: "Forbidden status.reservedFor",
		},
		{
			Name: "comes before a device's status", Old: pending, Part: "status",
			New:     "status: {devices: [{" + gpu + "}]}",
			Refused: "Invalid status.devices[0]",
		},
		{
			Name: "answers a request", Old: pending, Part: "status", New: "status: {" + allocation("c") + "}",
			Refused: "Invalid status.allocation.devices.results[0].request",
		},
		{
			Name: "does not follow deletion", Old: deleted, Part: "status", New: inUse,
			Refused: "Forbidden status.allocation, Forbidden status.reservedFor",
		},
		{
			Name: "does not change", Old: inUse, Part: "status", New: "status: {" + allocation("a") + "}",
			Refused: "Invalid status.allocation",
		},
		{
			Name: "has addresses with a prefix", Old: inUse, Part: "status",
			New:     "status: {devices: [{networkData: {ips: [192.0.2.1]}, " + gpu + "}]}",
			Refused: "Invalid status.devices[0].networkData.ips[0]",
		},
		{
			Name: "takes the devices' status with it", Old: inUse, Part: "status",
			New:  "status: {allocation: null, reservedFor: null}",
			Want: "status: null",
		},
	})
}

func TestClaimTemplate(t *testing.T) {
	ruletest.Play(t, claimTemplates(), "spec: {spec: {"+twoRequests+"}}", []ruletest.Scenario{
		{
			Name: "has only labels and annotations", New: "spec: {metadata: {name: a, labels: {a: b}}}",
			Refused: "Forbidden spec.metadata.name",
		},
		{
			Name: "holds a valid claim", New: "spec: {spec: {devices: {requests: [{name: a}]}}}",
			Refused: "Required spec.spec.devices.requests[0]",
		},
		{
			Name: "keeps its spec", Old: "spec: {metadata: {labels: {a: b}}}", New: "spec: {metadata: {labels: {a: c}}}",
			Refused: "Invalid spec",
		},
	})
}

func TestSlice(t *testing.T) {
	perDevice := func(device string) string {
		return "spec: {nodeName: null, perDeviceNodeSelection: true, devices: [" + device + "]}"
	}
	ruletest.Play(t, resourceSlices(), oneSlice, []ruletest.Scenario{
		{
			Name: "drops lists in attributes", New: device("attributes: {a: {int: 1, ints: [1]}}"),
			Want: device("attributes: {a: {int: 1}}"),
			Row:  `["x","w","d.example","a/b","<unknown>"]`,
		},
		{Name: "says where it is", New: "spec: {nodeName: null}", Refused: "Required spec"},
		{Name: "in one way", New: "spec: {allNodes: true}", Refused: "Invalid spec"},
		{Name: "or leaves that to its devices", New: perDevice("{name: gpu, allNodes: true}")},
		{Name: "which then must say", New: perDevice("{name: gpu}"), Refused: "Required spec.devices[0]"},
		{Name: "and otherwise may not", New: device("allNodes: true"), Refused: "Invalid spec.devices[0]"},
		{Name: "may have 128 devices", New: "spec: {devices: " + repeat("{name: d#}", 128) + "}"},
		{
			Name:    "but 64 with taints",
			New:     "spec: {devices: " + repeat("{name: d#, taints: [{key: k, effect: None}]}", 65) + "}",
			Refused: "TooMany spec.devices",
		},
		{
			Name: "has devices or counters", New: "spec: {sharedCounters: [{name: s, counters: {c: {value: 1}}}]}",
			Refused: "Invalid spec",
		},
		{
			Name: "consumes some counter", New: device("consumesCounters: [{counterSet: s}]"),
			Refused: "Required spec.devices[0].consumesCounters[0].counters",
		},
		{
			Name: "has one value in an attribute", New: device("attributes: {a: {int: 1, bool: true}}"),
			Refused: "Invalid spec.devices[0].attributes[a]",
		},
		{
			Name: "has semantic versions", New: device("attributes: {a: {version: v1}}"),
			Refused: "Invalid spec.devices[0].attributes[a].version",
		},
		{
			Name: "pairs its binding conditions", New: device("bindingConditions: [Ready]"),
			Refused: "Invalid spec.devices[0].bindingFailureConditions",
		},
		{Name: "may change its devices", Old: oneSlice, New: "spec: {devices: []}"},
		{Name: "stays on its node", Old: oneSlice, New: "spec: {nodeName: v}", Refused: "Invalid spec.nodeName"},
	})
}

func TestRequestPolicy(t *testing.T) {
	const at = "spec.devices[0].capacity[a].requestPolicy"
	policy := func(fields string) string {
		return device("allowMultipleAllocations: true, capacity: {a: {value: 10, requestPolicy: {" + fields + "}}}")
	}
	ruletest.Play(t, resourceSlices(), oneSlice, []ruletest.Scenario{
		{Name: "is for shared devices", New: device("capacity: {a: {requestPolicy: {}}}"), Refused: "Forbidden " + at},
		{Name: "needs a default", New: policy("validValues: [1]"), Refused: "Required " + at + ".default"},
		{Name: "that it allows", New: policy("default: 2, validValues: [1]"), Refused: "Invalid " + at + ".validValues"},
		{
			Name: "has its values in order", New: policy("default: 2, validValues: [2, 1]"),
			Refused: "Invalid " + at + ".validValues[1]",
		},
		{Name: "may have a range", New: policy("default: 3, validRange: {min: 1, max: 9, step: 2}")},
		{
			Name: "within the capacity", New: policy("default: 3, validRange: {min: 1, max: 11}"),
			Refused: "Invalid " + at + ".validRange.max",
		},
		{
			Name: "with the default on a step", New: policy("default: 2, validRange: {min: 1, step: 2}"),
			Refused: "Invalid " + at + ".validRange.step",
		},
		{
			Name: "and no step of zero", New: policy("default: 2, validRange: {min: 1, step: 0}"),
			Refused: "Invalid " + at + ".validRange.step",
		},
	})
}

func TestTaintRule(t *testing.T) {
	const then, now = "spec: {taint: {timeAdded: '2029-12-30T12:00:00Z'}}", "spec: {taint: {timeAdded: '2030-01-01T12:00:00Z'}}"
	ruletest.Play(t, taintRules(), "spec: {taint: {key: k, effect: None}}", []ruletest.Scenario{
		{Name: "gets its time", Want: now},
		{
			Name: "keeps it with a new value", Old: then, New: "spec: {taint: {value: v}}",
			Want: then,
			Row:  `["x","k","v","None","2d","<unknown>"]`,
		},
		{Name: "restarts it with a new effect", Old: then, New: "spec: {taint: {effect: NoExecute}}", Want: now},
		{
			Name: "selects a valid pool", New: "spec: {deviceSelector: {pool: a//b}}",
			Refused: "Invalid spec.deviceSelector.pool",
		},
	})
}
