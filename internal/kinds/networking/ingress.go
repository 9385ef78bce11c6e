package networking

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
	"github.com/keelson-io/keelson/kind"
)

// classAnnotation is how an Ingress named its class before there was a field for it.
const classAnnotation = "kubernetes.io/ingress.class"

func ingresses() *kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "Ingress", Plural: "ingresses", ShortNames: []string{"ing"}, Namespaced: true,
	}
	return kind.Stored(names, kind.Rules[*v1.Ingress]{
		Validate:      check.With(checkIngress),
		Warn:          warnOfClassAnnotation,
		NewGeneration: func(ing, old *v1.Ingress) bool { return !equality.Semantic.DeepEqual(ing.Spec, old.Spec) },
		Parts:         []kind.Part[*v1.Ingress]{{Name: "status", Validate: check.With(checkAddresses), Warn: warnOfAddresses}},
		Columns: []kind.Column[*v1.Ingress]{
			kind.NameColumn[*v1.Ingress](),
			{
				Name: "Class", Description: "The class, which picks the controller.",
				Cell: func(ing *v1.Ingress, _ time.Time) any { return ptr.Deref(ing.Spec.IngressClassName, "<none>") },
			},
			{Name: "Hosts", Description: "The host names that have rules.", Cell: hostsCell},
			{Name: "Address", Description: "Where the load balancer listens.", Cell: addressCell},
			{Name: "Ports", Description: "The ports that are served.", Cell: portsCell},
			kind.AgeColumn[*v1.Ingress](),
		},
	})
}

func checkIngress(at check.At, ing, old *v1.Ingress) {
	spec := at.Field("spec")
	if class := ing.Spec.IngressClassName; class != nil {
		spec.Field("ingressClassName").Is(*class, validation.IsDNS1123Subdomain)
		if annotated, ok := ing.Annotations[classAnnotation]; ok && old == nil && annotated != *class {
			at.Field("annotations", classAnnotation).Invalid(annotated, "must equal spec.ingressClassName when both are set")
		}
	}
	if ing.Spec.DefaultBackend != nil {
		checkBackend(spec.Field("defaultBackend"), *ing.Spec.DefaultBackend)
	} else if len(ing.Spec.Rules) == 0 {
		spec.Invalid(ing.Spec.Rules, "needs rules or a defaultBackend")
	}
	check.Each(spec.Field("rules"), ing.Spec.Rules, checkRule)
	check.Each(spec.Field("tls"), ing.Spec.TLS, func(at check.At, tls v1.IngressTLS) {
		check.Each(at.Field("hosts"), tls.Hosts, func(at check.At, host string) { at.Is(host, isHostPattern) })
		at.Field("secretName").Optional(tls.SecretName, validation.IsDNS1123Subdomain)
	})
}

func isHostPattern(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return validation.IsDNS1123Subdomain(host)
}

func isNoAddress(host string) []string {
	if check.LooseIP(host).IsValid() {
		return []string{"is an IP address, where a host name is needed"}
	}
	return nil
}

func checkRule(at check.At, rule v1.IngressRule) {
	at.Field("host").Optional(rule.Host, isNoAddress)
	at.Field("host").Optional(rule.Host, isHostPattern)
	if paths := at.Field("http", "paths"); rule.HTTP != nil && paths.Present(len(rule.HTTP.Paths) > 0) {
		check.Each(paths, rule.HTTP.Paths, checkPath)
	}
}

func checkPath(at check.At, path v1.HTTPIngressPath) {
	if !at.Field("pathType").Present(path.PathType != nil) {
		return
	}
	check.Enum(at.Field("pathType"), *path.PathType, v1.PathTypeExact, v1.PathTypeImplementationSpecific, v1.PathTypePrefix)
	switch *path.PathType {
	case v1.PathTypeExact, v1.PathTypePrefix:
		at.Field("path").Is(path.Path, isAbsolute)
		at.Field("path").Is(path.Path, isUnambiguous)
	case v1.PathTypeImplementationSpecific:
		at.Field("path").Optional(path.Path, isAbsolute)
	}
	checkBackend(at.Field("backend"), path.Backend)
}

func isAbsolute(path string) []string {
	if !strings.HasPrefix(path, "/") {
		return []string{"must start with a slash"}
	}
	return nil
}

// isUnambiguous refuses paths that a proxy might rewrite before it compares them.
func isUnambiguous(path string) []string {
	hasDots := slices.ContainsFunc(strings.Split(path, "/")[1:], func(s string) bool { return s == "." || s == ".." })
	if hasDots || strings.Contains(path, "//") || strings.Contains(strings.ToLower(path), "%2f") {
		return []string{`may not have an empty segment, a "." or ".." segment, or an escaped slash`}
	}
	return nil
}

func checkBackend(at check.At, backend v1.IngressBackend) {
	switch service, resource := backend.Service, backend.Resource; {
	case check.Count(service != nil, resource != nil) != 1:
		at.Invalid("", "needs exactly one of service and resource")
	case resource != nil:
		checkReference(at.Field("resource"), resource.APIGroup, resource.Kind, resource.Name)
	default:
		at.Field("service", "name").Needs(service.Name, validation.IsDNS1035Label)
		checkServicePort(at, service.Port)
	}
}

func checkServicePort(backend check.At, port v1.ServiceBackendPort) {
	switch {
	case port.Name != "" && port.Number != 0:
		backend.Invalid("", "the service's port may have a name or a number, not both")
	case port.Name != "":
		backend.Field("service", "port", "name").Is(port.Name, spelling.PortName)
	case port.Number != 0:
		backend.Field("service", "port", "number").PortNumber(port.Number)
	default:
		backend.Required("the service's port needs a name or a number")
	}
}

func warnOfClassAnnotation(ing, old *v1.Ingress) []string {
	if _, annotated := ing.Annotations[classAnnotation]; annotated && old == nil && ing.Spec.IngressClassName == nil {
		return []string{fmt.Sprintf("annotation %q is deprecated; set spec.ingressClassName instead", classAnnotation)}
	}
	return nil
}

func checkAddresses(at check.At, ing, _ *v1.Ingress) {
	at = at.Field("status", "loadBalancer", "ingress")
	check.Each(at, ing.Status.LoadBalancer.Ingress, func(at check.At, address v1.IngressLoadBalancerIngress) {
		if address.IP != "" {
			at.Field("ip").LooseIP(address.IP)
		}
		at.Field("hostname").Optional(address.Hostname, validation.IsDNS1123Subdomain)
		at.Field("hostname").Optional(address.Hostname, isNoAddress)
	})
}

func warnOfAddresses(ing, _ *v1.Ingress) []string {
	var warnings []string
	for i, address := range ing.Status.LoadBalancer.Ingress {
		if address.IP != "" {
			path := field.NewPath("status", "loadBalancer", "ingress").Index(i).Child("ip")
			warnings = append(warnings, validation.GetWarningsForIP(path, address.IP)...)
		}
	}
	return warnings
}

// hostsCell shows the first hosts, and counts the other rules if any follow them.
func hostsCell(ing *v1.Ingress, _ time.Time) any {
	const shown = 3
	var hosts []string
	for _, rule := range ing.Spec.Rules {
		if len(hosts) == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(hosts, ","), len(ing.Spec.Rules)-shown)
		}
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	return cmp.Or(strings.Join(hosts, ","), "*")
}

func addressCell(ing *v1.Ingress, _ time.Time) any {
	var addresses []string
	for _, address := range ing.Status.LoadBalancer.Ingress {
		if text := cmp.Or(address.IP, address.Hostname); text != "" {
			addresses = append(addresses, text)
		}
	}
	slices.Sort(addresses)
	return strings.Join(slices.Compact(addresses), ",")
}

func portsCell(ing *v1.Ingress, _ time.Time) any {
	if len(ing.Spec.TLS) > 0 {
		return "80, 443"
	}
	return "80"
}
