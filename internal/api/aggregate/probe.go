package aggregate

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

// Probe returns the Available condition that is true of the backend now, without a time. Runbooks and alerts know the
// reasons and messages by the reference's words.
func (b *Backend) Probe(ctx context.Context) v1.APIServiceCondition {
	condition := v1.APIServiceCondition{Type: v1.Available, Status: v1.ConditionFalse}
	if condition.Reason, condition.Message = b.checkService(); condition.Reason != "" {
		return condition
	}
	_, err := b.fetch(ctx, b.Path())
	if err != nil {
		// A silent server among several may have used up the first attempt's time.
		_, err = b.fetch(ctx, b.Path())
	}
	if err != nil {
		condition.Reason = "FailedDiscoveryCheck"
		condition.Message = fmt.Sprintf("failing or missing response from https://%s%s: %.1000s", b.host(), b.Path(), err)
		return condition
	}
	condition.Status, condition.Reason, condition.Message = v1.ConditionTrue, "Passed", "all checks passed"
	return condition
}

// checkService says why there is no server to ask, if that is so.
func (b *Backend) checkService() (reason, message string) {
	wanted := b.service()
	if _, err := webhook.Resolve(b.cluster, wanted); err == nil {
		return "", ""
	}
	name := fmt.Sprintf("service/%s in %q", wanted.Name, wanted.Namespace)
	service, err := kind.Get[*corev1.Service](b.cluster, "services", wanted.Namespace, wanted.Name)
	if err != nil {
		return "ServiceNotFound", name + " is not present"
	}
	at := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Port == wanted.Port && p.Protocol == corev1.ProtocolTCP
	})
	if at < 0 {
		return "ServicePortError", fmt.Sprintf("%s is not listening on port %d", name, wanted.Port)
	}
	all, _ := kind.List[*discoveryv1.EndpointSlice](b.cluster, "endpointslices."+discoveryv1.GroupName, wanted.Namespace)
	if !b.cluster.Has("endpoints", wanted.Namespace, wanted.Name) &&
		!slices.ContainsFunc(all, func(s *discoveryv1.EndpointSlice) bool { return s.Labels[discoveryv1.LabelServiceName] == wanted.Name }) {
		return "EndpointsNotFound", "cannot find endpointslices for " + name
	}
	return "MissingEndpoints", fmt.Sprintf("endpointslices for %s have no addresses with port name %q", name, service.Spec.Ports[at].Name)
}
