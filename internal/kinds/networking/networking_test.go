package networking

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

const (
	web      = "{service: {name: s, port: {number: 80}}}"
	fallback = "spec: {defaultBackend: " + web + "}"
)

func TestIngress(t *testing.T) {
	path := func(path, pathType string) string {
		return "spec: {rules: [{http: {paths: [{path: " + path + ", pathType: " + pathType + ", backend: " + web + "}]}}]}"
	}
	backend := func(fields string) string { return "spec: {defaultBackend: {" + fields + "}}" }
	ruletest.Play(t, ingresses(), fallback, []ruletest.Scenario{
		{Name: "serves every host by default", Row: `["x","<none>","*","","80","<unknown>"]`},
		{
			Name: "shows its first hosts",
			New:  "spec: {tls: [{}], rules: [{host: a}, {host: b}, {host: c}, {host: d}, {}]}",
			Row:  `["x","<none>","a,b,c + 2 more...","","80, 443","<unknown>"]`,
		},
		{Name: "needs somewhere to send traffic", New: "spec: null", Refused: "Invalid spec"},
		{Name: "may have a wildcard host", New: "spec: {rules: [{host: '*.example'}]}"},
		{Name: "has the wildcard first", New: "spec: {rules: [{host: a.*.example}]}", Refused: "Invalid spec.rules[0].host"},
		{Name: "has no address for a host", New: "spec: {rules: [{host: 192.0.2.1}]}", Refused: "Invalid spec.rules[0].host"},
		{Name: "needs a path type", New: path("/", "null"), Refused: "Required spec.rules[0].http.paths[0].pathType"},
		{Name: "has absolute paths", New: path("a", "Exact"), Refused: "Invalid spec.rules[0].http.paths[0].path"},
		{Name: "has no dot segments", New: path("/a/..", "Prefix"), Refused: "Invalid spec.rules[0].http.paths[0].path"},
		{Name: "has no escaped slash", New: path("/a%2Fb", "Prefix"), Refused: "Invalid spec.rules[0].http.paths[0].path"},
		{Name: "leaves other paths to the controller", New: path("/a//b", "ImplementationSpecific")},
		{Name: "has one backend", New: backend("resource: {kind: K, name: a}"), Refused: "Invalid spec.defaultBackend"},
		{Name: "needs a port", New: backend("service: {port: null}"), Refused: "Required spec.defaultBackend"},
		{Name: "names a port one way", New: backend("service: {port: {name: web}}"), Refused: "Invalid spec.defaultBackend"},
		{
			Name: "names a resource fully", New: backend("service: null, resource: {kind: K}"),
			Refused: "Required spec.defaultBackend.resource.name",
		},
		{Name: "has a valid secret name", New: "spec: {tls: [{secretName: A}]}", Refused: "Invalid spec.tls[0].secretName"},
	})
}

func TestTheClassAnnotationMattersOnlyOnCreate(t *testing.T) {
	const annotated = "metadata: {annotations: {kubernetes.io/ingress.class: old}}"
	ruletest.Play(t, ingresses(), fallback, []ruletest.Scenario{
		{Name: "is deprecated", New: annotated, Warnings: 1},
		{Name: "may agree with the field", New: annotated + ", spec: {ingressClassName: old}"},
		{
			Name: "may not differ from it", New: annotated + ", spec: {ingressClassName: new}",
			Refused: "Invalid annotations.kubernetes.io/ingress.class",
		},
		{Name: "may be added later", Old: fallback, New: annotated},
		{Name: "may differ later", Old: annotated, New: annotated + ", spec: {ingressClassName: new}"},
	})
}

func TestIngressStatus(t *testing.T) {
	addresses := func(list string) string { return "status: {loadBalancer: {ingress: [" + list + "]}}" }
	ruletest.Play(t, ingresses(), fallback, []ruletest.Scenario{
		{
			Name: "has an address in ip", Old: fallback, Part: "status", New: addresses("{ip: lb}"),
			Refused: "Invalid status.loadBalancer.ingress[0].ip",
		},
		{
			Name: "has a name in hostname", Old: fallback, Part: "status", New: addresses("{hostname: 192.0.2.1}"),
			Refused: "Invalid status.loadBalancer.ingress[0].hostname",
		},
		{Name: "warns of leading zeros", Old: fallback, Part: "status", New: addresses("{ip: 192.0.2.01}"), Warnings: 1},
		{
			Name: "shows each address once", Old: fallback, Part: "status",
			New: addresses("{hostname: lb}, {ip: 192.0.2.1}, {hostname: lb}"),
			Row: `["x","<none>","*","192.0.2.1,lb","80","<unknown>"]`,
		},
	})
}

func TestIngressClass(t *testing.T) {
	const seed = "spec: {controller: a.example/b, parameters: {apiGroup: g, kind: K, name: p}}"
	ruletest.Play(t, ingressClasses(), seed, []ruletest.Scenario{
		{
			Name: "has parameters in the cluster",
			Want: "spec: {parameters: {scope: Cluster}}",
			Row:  `["x","a.example/b","K.g/p","<unknown>"]`,
		},
		{Name: "needs a controller in a domain", New: "spec: {controller: b}", Refused: "Invalid spec.controller"},
		{Name: "keeps its controller", Old: seed, New: "spec: {controller: a.example/c}", Refused: "Invalid spec.controller"},
		{
			Name: "has a namespace only with that scope", New: "spec: {parameters: {namespace: a}}",
			Refused: "Forbidden spec.parameters.namespace",
		},
		{
			Name: "needs a namespace with that scope", New: "spec: {parameters: {scope: Namespace}}",
			Refused: "Required spec.parameters.namespace",
		},
	})
}

func TestNetworkPolicy(t *testing.T) {
	port := func(fields string) string { return "spec: {egress: [{ports: [{" + fields + "}]}]}" }
	except := func(cidr string) string {
		return "spec: {egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [" + cidr + "]}}]}]}"
	}
	ruletest.Play(t, networkPolicies(), "", []ruletest.Scenario{
		{Name: "restricts what comes in", Want: "spec: {policyTypes: [Ingress]}", Row: `["x","<none>","<unknown>"]`},
		{
			Name: "restricts what goes out if it has rules for that", New: port("port: 53"),
			Want: "spec: {policyTypes: [Ingress, Egress], egress: [{ports: [{port: 53, protocol: TCP}]}]}",
		},
		{
			Name: "has two directions", New: "spec: {policyTypes: [Ingress, Egress, Egress]}",
			Refused: "Invalid spec.policyTypes",
		},
		{Name: "may have a range of ports", New: port("port: 53, endPort: 54")},
		{
			Name: "has ranges that go up", New: port("port: 53, endPort: 52"),
			Refused: "Invalid spec.egress[0].ports[0].endPort",
		},
		{
			Name: "has no range of names", New: port("port: dns, endPort: 54"),
			Refused: "Invalid spec.egress[0].ports[0].endPort",
		},
		{Name: "warns of an address for a network", New: except("10.0.0.1/16"), Warnings: 1},
		{
			Name: "excepts only from its block", New: except("11.0.0.0/16"),
			Refused: "Invalid spec.egress[0].to[0].ipBlock.except[0]",
		},
		{
			Name: "excepts less than its block", New: except("10.0.0.0/8"),
			Refused: "Invalid spec.egress[0].to[0].ipBlock.except[0]",
		},
		{Name: "has no empty peer", New: "spec: {ingress: [{from: [{}]}]}", Refused: "Required spec.ingress[0].from[0]"},
		{
			Name:    "has a block or selectors",
			New:     "spec: {ingress: [{from: [{podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}]}]}",
			Refused: "Forbidden spec.ingress[0].from[0]",
		},
	})
}

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, Kinds(), 100, "Prefix", "Namespace", "10.0.0.0/8", "::/0")
}
