package service

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func warnService(s, _ *corev1.Service) (warnings []string) {
	spec, path := &s.Spec, field.NewPath("spec")
	for _, rule := range []struct {
		applies bool
		text    string
	}{
		{
			metav1.HasAnnotation(s.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints),
			corev1.DeprecatedAnnotationTopologyAwareHints + " is deprecated; use " + corev1.AnnotationTopologyMode,
		},
		{headless(s) && spec.LoadBalancerIP != "", "spec.loadBalancerIP has no effect on a headless Service"},
		{headless(s) && len(spec.ExternalIPs) > 0, "spec.externalIPs has no effect on a headless Service"},
		{
			headless(s) && spec.SessionAffinity != corev1.ServiceAffinityNone,
			"spec.sessionAffinity has no effect on a headless Service",
		},
		{alias(s) && len(spec.ExternalIPs) > 0, "spec.externalIPs has no effect when type is ExternalName"},
		{!alias(s) && spec.ExternalName != "", "spec.externalName has no effect unless type is ExternalName"},
	} {
		if rule.applies {
			warnings = append(warnings, rule.text)
		}
	}
	for i, address := range spec.ClusterIPs {
		warnings = append(warnings, warnAddress(path.Child("clusterIPs").Index(i), address)...)
	}
	for i, address := range spec.ExternalIPs {
		warnings = append(warnings, warnAddress(path.Child("externalIPs").Index(i), address)...)
	}
	for i, cidr := range spec.LoadBalancerSourceRanges {
		at := path.Child("loadBalancerSourceRanges").Index(i)
		warnings = append(warnings, validation.GetWarningsForCIDR(at, strings.TrimSpace(cidr))...)
	}
	return append(warnings, warnAddress(path.Child("loadBalancerIP"), spec.LoadBalancerIP)...)
}

func warnServiceStatus(s, _ *corev1.Service) (warnings []string) {
	for i, ingress := range s.Status.LoadBalancer.Ingress {
		warnings = append(warnings, warnAddress(field.NewPath("status", "loadBalancer", "ingress").Index(i), ingress.IP)...)
	}
	return warnings
}

// warnAddress objects to an address in an unusual form. What is no address at all must not reach the
// library, which would log it.
func warnAddress(path *field.Path, text string) []string {
	if !check.LooseIP(text).IsValid() {
		return nil
	}
	return validation.GetWarningsForIP(path, text)
}
