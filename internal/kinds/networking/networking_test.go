package networking

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

const oneRule = `spec.rules: [{host: a.example,
	http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: s, port: {number: 80}}}}]}}]`

func TestIngress(t *testing.T) {
	const path, at = "spec.rules.0.http.paths.0.", "spec.rules[0].http.paths[0]."
	kindtest.Create(t, Kinds(), "Ingress", oneRule).Creates([]kindtest.Case{
		{"needs somewhere to send traffic", "spec.rules: []", "Invalid spec"},
		{"may have a wildcard host", "spec.rules.0.host: '*.example'", ""},
		{"has the wildcard first", "spec.rules.0.host: a.*.example", "Invalid spec.rules[0].host"},
		{"has no address for a host", "spec.rules.0.host: 192.0.2.1", "Invalid spec.rules[0].host"},
		{"needs a path type", path + "pathType: null", "Required " + at + "pathType"},
		{"has absolute paths", path + "path: a", "Invalid " + at + "path"},
		{"has no dot segments", path + "path: /a/..", "Invalid " + at + "path"},
		{"has no escaped slash", path + "path: /a%2Fb", "Invalid " + at + "path"},
		{"leaves other paths to the controller", path + "path: /a//b, " + path + "pathType: ImplementationSpecific", ""},
		{"has one backend", path + "backend.resource: {kind: K, name: a}", "Invalid " + at + "backend"},
		{"needs a port", path + "backend.service.port: {}", "Required " + at + "backend"},
		{"names a port one way", path + "backend.service.port.name: web", "Invalid " + at + "backend"},
		{"names a resource fully", "spec.defaultBackend.resource: {kind: K}", "Required spec.defaultBackend.resource.name"},
		{"has a valid secret name", "spec.tls: [{secretName: A}]", "Invalid spec.tls[0].secretName"},
	})
}

func TestTheClassAnnotationMattersOnlyOnCreate(t *testing.T) {
	const annotated = "metadata.annotations: {kubernetes.io/ingress.class: old}"
	ingress := kindtest.Create(t, Kinds(), "Ingress", oneRule)
	ingress.With(annotated).Warns("deprecated")
	ingress.Update("", annotated).Warns()
	ingress.Update("", annotated+", spec.ingressClassName: new").Warns()
	ingress.Creates([]kindtest.Case{
		{"may agree with the field", annotated + ", spec.ingressClassName: old", ""},
		{"may not differ", annotated + ", spec.ingressClassName: new", "Invalid annotations.kubernetes.io/ingress.class"},
	})
}

func TestIngressStatusAndTable(t *testing.T) {
	const addresses, at = "status.loadBalancer.ingress: ", "Invalid status.loadBalancer.ingress[0]."
	ingress := kindtest.Create(t, Kinds(), "Ingress", oneRule)
	ingress.With("spec.rules.0.host: ''").Shows("<none>|*||80")
	ingress.With("spec: {tls: [{}], rules: " + kindtest.Repeat("{host: h#}", 5) + "}").Shows("<none>|h0,h1,h2 + 2 more...||80, 443")
	ingress.Update("status", addresses+"[{hostname: lb}, {ip: 192.0.2.1}, {hostname: lb}]").Shows("<none>|a.example|192.0.2.1,lb|80")
	ingress.Update("status", addresses+"[{ip: 192.0.2.01}]").Warns("ingress[0].ip")
	ingress.Updates("status", []kindtest.Case{
		{"has an address in ip", addresses + "[{ip: lb}]", at + "ip"},
		{"has a name in hostname", addresses + "[{hostname: 192.0.2.1}]", at + "hostname"},
	})
}

func TestIngressClass(t *testing.T) {
	class := kindtest.Create(t, Kinds(), "IngressClass", "spec: {controller: a.example/b, parameters: {apiGroup: g, kind: K, name: p}}")
	class.Has("spec.parameters.scope: Cluster").Shows("a.example/b|K.g/p")
	class.Creates([]kindtest.Case{
		{"needs a controller in a domain", "spec.controller: b", "Invalid spec.controller"},
		{"has a namespace only with that scope", "spec.parameters.namespace: a", "Forbidden spec.parameters.namespace"},
		{"needs a namespace with that scope", "spec.parameters.scope: Namespace", "Required spec.parameters.namespace"},
	})
	class.Updates("", []kindtest.Case{{"keeps its controller", "spec.controller: a.example/c", "Invalid spec.controller"}})
}

func TestNetworkPolicy(t *testing.T) {
	const port, block = "spec.egress.0.ports.0", "spec.egress.0.to.0.ipBlock"
	kindtest.Create(t, Kinds(), "NetworkPolicy", "").Has("spec.policyTypes: [Ingress]").Shows("<none>")
	policy := kindtest.Create(t, Kinds(), "NetworkPolicy", "spec.egress: [{ports: [{port: 53}], to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]")
	policy.Has("spec.policyTypes: [Ingress, Egress], " + port + ".protocol: TCP").Warns()
	policy.With(block + ".except: [10.0.0.1/16]").Warns("spec.egress[0].to[0].ipBlock.except[0]")
	policy.Creates([]kindtest.Case{
		{"may have a range of ports", port + ".endPort: 54", ""},
		{"has ranges that go up", port + ".endPort: 52", "Invalid spec.egress[0].ports[0].endPort"},
		{"has no range of names", port + ": {port: dns, endPort: 54}", "Invalid spec.egress[0].ports[0].endPort"},
		{"excepts only from its block", block + ".except: [11.0.0.0/16]", "Invalid spec.egress[0].to[0].ipBlock.except[0]"},
		{"excepts less than its block", block + ".except: [10.0.0.0/8]", "Invalid spec.egress[0].to[0].ipBlock.except[0]"},
		{"has no empty peer", "spec.ingress: [{from: [{}]}]", "Required spec.ingress[0].from[0]"},
		{"has a block or selectors", "spec.egress.0.to.0.podSelector: {}", "Forbidden spec.egress[0].to[0]"},
		{"has two directions", "spec.policyTypes: [Ingress, Egress, Egress]", "Invalid spec.policyTypes"},
	})
}

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "Prefix", "Namespace", "10.0.0.0/8", "::/0")
}
