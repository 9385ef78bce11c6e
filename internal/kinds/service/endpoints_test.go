package service

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func TestEndpoints(t *testing.T) {
	ruletest.Play(t, endpointsKind(), "", []ruletest.Scenario{
		{Name: "a subset needs an address", New: "subsets: [{}]", Refused: "Required subsets[0]"},
		{
			Name: "that is not local", New: `subsets: [{notReadyAddresses: [{ip: "fe80::1"}]}]`,
			Refused: "Invalid subsets[0].notReadyAddresses[0].ip",
		},
		{
			Name: "shows the first three", Row: `["x","192.0.2.1:1,[fd00::1]:1,192.0.2.1:2 + 1 more...","<unknown>"]`,
			New: `subsets: [{addresses: [{ip: 192.0.2.1}, {ip: "fd00::1"}], ports: [{name: a, port: 1}, {name: b, port: 2}]}]`,
		},
	})
}

func TestEndpointSlice(t *testing.T) {
	ruletest.Play(t, sliceKind(), "addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]", []ruletest.Scenario{
		{
			Name: "a port has a name and a protocol", New: "ports: [{port: 80}]",
			Want: `ports: [{name: "", port: 80, protocol: TCP}]`,
			Row:  `["x","IPv4","80","192.0.2.1","<unknown>"]`,
		},
		{Name: "names of ports differ", New: "ports: [{port: 1}, {port: 2}]", Refused: "Duplicate ports[1].name"},
		{Name: "addresses are of the type", New: "addressType: IPv6", Refused: "Invalid endpoints[0].addresses"},
		{Name: "the type is fixed", Old: "ports: []", New: "addressType: IPv6", Refused: "Invalid addressType"},
		{Name: "names are deprecated", New: "addressType: FQDN, endpoints: [{addresses: [a.example]}]", Warnings: 1},
		{
			Name: "hints differ", New: "endpoints: [{addresses: [192.0.2.1], hints: {forNodes: [{name: a}, {name: a}]}}]",
			Refused: "Duplicate endpoints[0].hints.forNodes[1].name",
		},
	})
}

func TestServiceCIDR(t *testing.T) {
	ruletest.Play(t, cidrKind(), spec("cidrs: [10.0.0.0/24]"), []ruletest.Scenario{
		{Name: "a range has no host bits", New: spec("cidrs: [10.0.0.1/24]"), Refused: "Invalid spec.cidrs[0]"},
		{Name: "may gain the other family", Old: "spec: {}", New: spec(`cidrs: [10.0.0.0/24, "fd00::/64"]`)},
		{
			Name: "but not the same again", Old: "spec: {}", New: spec("cidrs: [10.0.0.0/24, 10.1.0.0/24]"),
			Refused: "Invalid spec.cidrs",
		},
		{Name: "a range is fixed", Old: "spec: {}", New: spec("cidrs: [10.0.0.0/16]"), Refused: "Invalid spec.cidrs[0]"},
	})
}

func TestIPAddress(t *testing.T) {
	ruletest.Play(t, addressKind(), spec("parentRef: {group: g, resource: things, namespace: ns, name: b}"), []ruletest.Scenario{
		{Name: "shows its parent", Row: `["x","things.g/ns/b"]`},
		{Name: "needs one", New: "spec: null", Refused: "Required spec.parentRef"},
		{Name: "and keeps it", Old: "spec: {}", New: spec("parentRef: {name: c}"), Refused: "Invalid spec.parentRef"},
	})
}

func TestAPoolHandsOutEveryNumberOnceAndTheReservedOnesLast(t *testing.T) {
	for size, reserved := range map[uint64]uint64{1: 0, 16: 0, 17: 16, 512: 32, 5000: 256} {
		p, taken := newPool(size, 16, 256), make([]bool, size)
		dice, free := diceOf(&corev1.Service{}), func(n uint64) bool { return !taken[n] }
		for i := range size {
			n, found := p.pick(dice, free)
			if !found || taken[n] || (n < reserved) != (i >= size-reserved) {
				t.Fatalf("pick %d of %d gave %d, %v", i, size, n, found)
			}
			taken[n] = true
		}
		if n, found := p.pick(dice, free); found {
			t.Errorf("a full pool of %d gave %d", size, n)
		}
	}
}

func TestTheAPIsServiceHasASliceForEachFamilyAndPort(t *testing.T) {
	for address, want := range map[string][]string{
		"192.0.2.1:1 192.0.2.2:1":             {"ServiceCIDR", "Service", "Endpoints", "EndpointSlice"},
		"[fd01::1]:1":                         {"ServiceCIDR", "Service", "Endpoints", "EndpointSlice"},
		"192.0.2.1:1 192.0.2.1:2 192.0.2.2:1": {"ServiceCIDR", "Service", "Endpoints", "EndpointSlice", "EndpointSlice"},
		"[fd01::1]:1 192.0.2.1:1":             {"ServiceCIDR", "Service", "Endpoints", "EndpointSlice", "EndpointSlice"},
		"":                                    {"ServiceCIDR", "Service", "Endpoints"},
	} {
		var got []string
		var addresses []netip.AddrPort
		for text := range strings.FieldsSeq(address) {
			addresses = append(addresses, netip.MustParseAddrPort(text))
		}
		for _, obj := range append(Initial([]netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}, 6443), OwnEndpoints(addresses)...) {
			got = append(got, obj.GetObjectKind().GroupVersionKind().Kind)
			for _, k := range Kinds(utilnet.PortRange{}) {
				if k.GroupVersionKind() != obj.GetObjectKind().GroupVersionKind() {
					continue
				}
				if k.Default != nil {
					k.Default(obj)
				}
				if errs := k.Validate(obj, nil); len(errs) > 0 {
					t.Errorf("at %s the %s is invalid: %v", address, k.Kind, errs)
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("at %s there are %v, want %v", address, got, want)
		}
	}
}
