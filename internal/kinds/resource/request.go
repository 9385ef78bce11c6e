package resource

import (
	"strings"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func checkDevices(at check.At, devices v1.DeviceClaim) {
	seen := check.Unique[string]{}
	checkList(at.Field("requests"), devices.Requests, v1.DeviceRequestsMaxSize, func(at check.At, r v1.DeviceRequest) {
		checkName(at, r.Name, seen)
		checkRequest(at, r)
	})
	names := namesOf(devices.Requests)
	constraints := at.Field("constraints")
	checkList(constraints, devices.Constraints, v1.DeviceConstraintsMaxSize, func(at check.At, c v1.DeviceConstraint) {
		names.checkAll(at, c.Requests)
		switch {
		case c.MatchAttribute != nil:
			checkAttributeName(at.Field("matchAttribute"), string(*c.MatchAttribute))
		case c.DistinctAttribute != nil:
			checkAttributeName(at.Field("distinctAttribute"), string(*c.DistinctAttribute))
		default:
			at.Required("needs matchAttribute or distinctAttribute")
		}
	})
	checkList(at.Field("config"), devices.Config, v1.DeviceConfigMaxSize, func(at check.At, c v1.DeviceClaimConfiguration) {
		names.checkAll(at, c.Requests)
		checkConfig(at, c.DeviceConfiguration)
	})
}

// checkName checks the name of an item in a list.
func checkName(item check.At, name string, seen check.Unique[string]) {
	item.Field("name").Is(name, content.IsDNS1123Label)
	seen.Check(item.Field("name"), name)
}

func checkAttributeName(at check.At, name string) {
	checkQualifiedName(at, name)
	if name != "" && !strings.Contains(name, "/") {
		at.Invalid(name, `needs a domain, as "example.com/model" has`)
	}
}

func checkRequest(at check.At, r v1.DeviceRequest) {
	switch check.Count(r.Exactly != nil, len(r.FirstAvailable) > 0) {
	case 0:
		at.Required("needs exactly or firstAvailable")
	case 2:
		at.Invalid(r.Name, "may have exactly or firstAvailable, not both")
	}
	if e := r.Exactly; e != nil {
		checkChoice(at.Field("exactly"), v1.DeviceSubRequest{
			DeviceClassName: e.DeviceClassName, Selectors: e.Selectors, AllocationMode: e.AllocationMode, Count: e.Count,
			Tolerations: e.Tolerations,
		})
	}
	at, seen := at.Field("firstAvailable"), check.Unique[string]{}
	checkList(at, r.FirstAvailable, v1.FirstAvailableDeviceRequestMaxSize, func(at check.At, s v1.DeviceSubRequest) {
		checkName(at, s.Name, seen)
		checkChoice(at, s)
	})
}

// checkChoice checks which devices a request is for, and how many.
func checkChoice(at check.At, r v1.DeviceSubRequest) {
	at.Field("deviceClassName").Needs(r.DeviceClassName, content.IsDNS1123Subdomain)
	checkSelectors(at, r.Selectors)
	check.Each(at.Field("tolerations"), r.Tolerations, checkToleration)
	check.Enum(at.Field("allocationMode"), r.AllocationMode, v1.DeviceAllocationModeAll, v1.DeviceAllocationModeExactCount)
	if r.AllocationMode == v1.DeviceAllocationModeExactCount {
		check.AtLeast(at.Field("count"), r.Count, 1)
	} else if r.AllocationMode == v1.DeviceAllocationModeAll && r.Count != 0 {
		at.Field("count").Invalid(r.Count, "the allocationMode All takes no count")
	}
}

// requestNames are the names by which the rest of a claim refers to its requests: "request" or "request/subrequest".
type requestNames map[string]bool

func namesOf(requests []v1.DeviceRequest) requestNames {
	names := requestNames{}
	for _, request := range requests {
		names[request.Name] = true
		for _, sub := range request.FirstAvailable {
			names[request.Name+"/"+sub.Name] = true
		}
	}
	return names
}

func (n requestNames) check(at check.At, name string) {
	if !n[name] {
		at.Invalid(name, `must name a request of the claim, as "request" or "request/subrequest"`)
	}
}

func (n requestNames) checkAll(at check.At, names []string) {
	checkSet(at.Field("requests"), names, v1.DeviceRequestsMaxSize, n.check)
}
