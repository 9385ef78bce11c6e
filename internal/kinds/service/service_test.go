package service

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
)

// nearlyFullView has one ServiceCIDR, in which only 10.0.0.2, fd00::1 and the node port 30001 are free.
type nearlyFullView struct {
	kind.Reader
	ranges []string
}

func (v nearlyFullView) Has(_, _, name string) bool { return name == "10.0.0.1" || name == "30000" }

func (v nearlyFullView) List(_, _ string) ([]kind.Object, error) {
	return []kind.Object{&networkingv1.ServiceCIDR{Spec: networkingv1.ServiceCIDRSpec{CIDRs: v.ranges}}}, nil
}

// nearlyFull returns the kind on that view, with the refusals of its preparation as errors of validation.
func nearlyFull(ranges ...string) *kind.Kind {
	ports := utilnet.PortRange{Base: 30000, Size: 2}
	k := serviceKind(ports)
	validate := k.Validate
	k.Prepare = nil
	k.Validate = func(obj, old kind.Object) field.ErrorList {
		before, _ := old.(*corev1.Service)
		if errs := prepareService(nearlyFullView{ranges: ranges}, obj.(*corev1.Service), before, ports); len(errs) > 0 {
			return errs
		}
		return validate(obj, old)
	}
	return k
}

const (
	onePort = "spec: {ports: [{port: 80}]}"
	v4, v6  = "10.0.0.0/30", "fd00::/127"
)

func spec(fields string) string { return "spec: {" + fields + "}" }

func TestServiceAllocation(t *testing.T) {
	k := nearlyFull(v4)
	ruletest.Play(t, k, onePort, []ruletest.Scenario{
		{
			Name: "finds the last address", Row: `["x","ClusterIP","10.0.0.2","<none>","80/TCP","<unknown>","<none>"]`,
			Want: spec("ipFamilies: [IPv4], ipFamilyPolicy: SingleStack, internalTrafficPolicy: Cluster"),
		},
		{Name: "refuses a taken address", New: spec("clusterIP: 10.0.0.1"), Refused: "Invalid spec.clusterIPs"},
		{Name: "in any spelling", New: spec("clusterIP: 010.0.0.1"), Refused: "Invalid spec.clusterIPs"},
		{Name: "the range's own", New: spec("clusterIP: 10.0.0.0"), Refused: "Invalid spec.clusterIPs"},
		{Name: "its broadcast address", New: spec("clusterIP: 10.0.0.3"), Refused: "Invalid spec.clusterIPs"},
		{Name: "and another family", New: spec(`clusterIP: "fd00::1"`), Refused: "Invalid spec.clusterIPs[0]"},
		{
			Name: "cannot require two families of one", New: spec("ipFamilyPolicy: RequireDualStack"),
			Refused: "Invalid spec.ipFamilyPolicy",
		},
		{Name: "may prefer them", New: spec("ipFamilyPolicy: PreferDualStack"), Want: spec("ipFamilies: [IPv4]")},
		{Name: "headless without pods has both", New: spec("clusterIP: None"), Want: spec("ipFamilies: [IPv4, IPv6]")},
		{
			Name: "TCP and UDP share a node port",
			New:  spec("type: NodePort, ports: [{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]"),
			Row:  `["x","NodePort","10.0.0.2","<none>","53:30001/TCP,53:30001/UDP","<unknown>","<none>"]`,
		},
		{
			Name: "a named node port is not picked for another", Refused: "Invalid spec.ports[0].nodePort",
			New: spec("type: NodePort, ports: [{name: a, port: 1}, {name: b, port: 2, nodePort: 30001}]"),
		},
		{
			Name: "refuses a taken node port", New: spec("type: NodePort, ports: [{port: 1, nodePort: 30000}]"),
			Refused: "Invalid spec.ports[0].nodePort",
		},
		{
			Name: "and one out of range", New: spec("type: NodePort, ports: [{port: 1, nodePort: 80}]"),
			Refused: "Invalid spec.ports[0].nodePort",
		},
		{
			Name: "a balancer may do with a health port", Want: spec("healthCheckNodePort: 30001"),
			New: spec("type: LoadBalancer, externalTrafficPolicy: Local, allocateLoadBalancerNodePorts: false"),
			Row: `["x","LoadBalancer","10.0.0.2","<pending>","80/TCP","<unknown>","<none>"]`,
		},
	})
}

func TestServiceUpdates(t *testing.T) {
	k := nearlyFull(v4)
	ruletest.Play(t, k, onePort, []ruletest.Scenario{
		{Name: "the address is fixed", Old: onePort, New: spec("clusterIP: None"), Refused: "Invalid spec.clusterIPs[0]"},
		{
			Name: "a balancer's fields go with its type", New: spec("type: ClusterIP"),
			Old:  spec("type: LoadBalancer, loadBalancerClass: c") + ", status: {loadBalancer: {ingress: [{hostname: h}]}}",
			Want: spec("loadBalancerClass: null, externalTrafficPolicy: null") + ", status: {loadBalancer: {ingress: null}}",
			Row:  `["x","ClusterIP","10.0.0.2","<none>","80/TCP","<unknown>","<none>"]`,
		},
		{
			Name: "unless the same write changes them", Old: spec("type: NodePort"),
			New: spec("type: ClusterIP, ports: [{port: 80, nodePort: 30005}]"), Refused: "Forbidden spec.ports[0].nodePort",
		},
		{
			Name: "an alias gives up its address", Old: onePort, New: spec("type: ExternalName, externalName: a.example."),
			Want: spec("clusterIP: null, clusterIPs: null, ipFamilies: null, ipFamilyPolicy: null, internalTrafficPolicy: null"),
		},
		{
			Name: "and gets one back", Old: spec("type: ExternalName, externalName: a"), New: spec("type: ClusterIP"),
			Want: spec("clusterIP: 10.0.0.2"), Warnings: 1,
		},
		{
			Name: "the class is fixed", Old: spec("type: LoadBalancer"), New: spec("loadBalancerClass: c"),
			Refused: "Invalid spec.loadBalancerClass",
		},
		{
			Name: "only a balancer has ingress", Old: onePort, Part: "status",
			New: "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}", Refused: "Forbidden status.loadBalancer.ingress",
		},
		{
			Name: "which is a VIP by default", Old: spec("type: LoadBalancer"), Part: "status",
			New:  "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}",
			Want: "status: {loadBalancer: {ingress: [{ip: 192.0.2.1, ipMode: VIP}]}}",
		},
	})
}

func TestDualStack(t *testing.T) {
	k := nearlyFull(v6, v4)
	dual := spec("ipFamilyPolicy: RequireDualStack")
	both := spec(`clusterIPs: ["fd00::1", 10.0.0.2], ipFamilies: [IPv6, IPv4]`)
	ruletest.Play(t, k, onePort, []ruletest.Scenario{
		{Name: "the first range is the default", Want: spec(`clusterIPs: ["fd00::1"]`)},
		{Name: "both on request", New: dual, Want: both},
		{
			Name: "in the order asked for", New: spec("ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4]"),
			Want: spec(`clusterIPs: [10.0.0.2, "fd00::1"]`),
		},
		{Name: "two need the policy", New: spec("ipFamilies: [IPv4, IPv6]"), Refused: "Invalid spec.ipFamilyPolicy"},
		{
			Name: "addresses match families", New: spec("clusterIP: 10.0.0.2, ipFamilies: [IPv6]"),
			Refused: "Invalid spec.clusterIPs[0]",
		},
		{Name: "the policy adds the second", Old: onePort, New: dual, Want: both},
		{
			Name: "and takes it away", Old: dual, New: spec("ipFamilyPolicy: SingleStack"),
			Want: spec(`clusterIPs: ["fd00::1"], ipFamilies: [IPv6]`),
		},
		{Name: "nothing else does", Old: dual, New: spec(`clusterIPs: ["fd00::1"]`), Refused: "Invalid spec.ipFamilyPolicy"},
		{
			Name: "a bare manifest keeps both", Old: dual,
			New: spec("clusterIP: null, clusterIPs: null, ipFamilies: null, ipFamilyPolicy: null"), Want: both,
		},
	})
}

func TestServiceValidation(t *testing.T) {
	k := nearlyFull(v4)
	ruletest.Play(t, k, onePort, []ruletest.Scenario{
		{Name: "needs a port", New: spec("ports: null"), Refused: "Required spec.ports"},
		{
			Name: "several ports need names and differ", New: spec("ports: [{port: 1, name: a}, {port: 1}]"),
			Refused: "Required spec.ports[1].name, Duplicate spec.ports[1]",
		},
		{
			Name: "a node port needs an address", New: spec("type: NodePort, clusterIP: None"),
			Refused: "Invalid spec.clusterIPs[0]",
		},
		{
			Name: "an alias needs a name", New: spec("type: ExternalName, clusterIP: None"),
			Refused: "Required spec.externalName, Forbidden spec.clusterIPs",
		},
		{
			Name: "external addresses are not local", New: spec("externalIPs: [127.0.0.1]"),
			Refused: "Invalid spec.externalIPs[0]",
		},
		{Name: "odd spellings are warned of", New: spec("externalIPs: [01.2.3.4]"), Warnings: 1},
		{
			Name: "source ranges need a balancer", New: spec("loadBalancerSourceRanges: [10.0.0.0/8]"),
			Refused: "Forbidden spec.LoadBalancerSourceRanges",
		},
		{
			Name: "affinity lasts three hours", New: spec("sessionAffinity: ClientIP"),
			Want: spec("sessionAffinityConfig: {clientIP: {timeoutSeconds: 10800}}"),
		},
	})
}
