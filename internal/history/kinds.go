package history

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// This file has all that a revert knows of particular kinds.

const lastRank = 3

// rank orders resources: the namespace, what Pods refer to, the rest, and then quotas, which admit nothing until a
// controller has counted for them.
func rank(resource string) int {
	switch resource {
	case "namespaces":
		return 0
	case "serviceaccounts", "secrets", "configmaps", "persistentvolumeclaims", "limitranges", "roles.rbac.authorization.k8s.io":
		return 1
	case "resourcequotas":
		return lastRank
	}
	return 2
}

const notWorthMention = "the cluster keeps it by itself"

// whyLeft returns why the revert of a namespace passes an object over, or "".
func (p *Plan) whyLeft(s *Step) string {
	o := s.then
	if !o.exists() {
		o = s.now
	}
	switch k := o.key(); {
	case k.resource == "configmaps" && k.name == "kube-root-ca.crt",
		k.resource == "serviceaccounts" && k.name == "default" && !s.then.exists(),
		k.resource == "endpoints" && o.GetLabels()["endpoints.kubernetes.io/managed-by"] != "",
		!s.then.exists() && s.now.GetDeletionTimestamp() != nil:
		return notWorthMention
	case s.then.exists() && s.then.GetDeletionTimestamp() != nil:
		return "it was already being deleted then"
	case !s.now.exists() && finished(s.then):
		return "it had finished, and would run again"
	}
	// Replacing the Pods of a workload by others like them would be an outage for nothing.
	if ref := metav1.GetControllerOf(o); ref != nil {
		r, owner := p.ownerOf(o, ref)
		if owner.exists() && owner.GetDeletionTimestamp() == nil &&
			(r.Group == "apps" || r.Group == "batch" || r.String() == "services" || r.String() == "replicationcontrollers") {
			return "its controller follows its owner"
		}
	}
	return ""
}

func madeByController(o object) bool {
	k := o.key()
	return metav1.GetControllerOf(o) != nil || k.resource == "endpoints" || k.resource == "serviceaccounts" && k.name == "default"
}

func finished(o object) bool {
	switch o.resource.String() {
	case "pods":
		phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
		return phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)
	case "jobs.batch":
		conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
		return slices.ContainsFunc(conditions, func(item any) bool {
			c, _ := item.(map[string]any)
			return c["status"] == "True" && (c["type"] == string(batchv1.JobComplete) || c["type"] == string(batchv1.JobFailed))
		})
	}
	return false
}

// adapt takes out of an earlier version what the cluster gave to that very object, and puts in what it gave to the
// present one, if there is one.
func adapt(want, now object, sameObject bool) {
	// follow gives a field its present value, or removes it.
	follow := func(path ...string) {
		unstructured.RemoveNestedField(want.Object, path...)
		if now.exists() {
			if value, found, _ := unstructured.NestedFieldNoCopy(now.Object, path...); found {
				_ = unstructured.SetNestedField(want.Object, value, path...) // The path leads through maps, as it does in now.
			}
		}
	}
	text := func(o object, path ...string) string {
		value, _, _ := unstructured.NestedString(o.Object, path...)
		return value
	}
	switch want.resource.String() {
	case "deployments.apps":
		follow("metadata", "annotations", "deployment.kubernetes.io/revision")
	case "daemonsets.apps":
		follow("metadata", "annotations", "deprecated.daemonset.template.generation")
	case "services":
		if now.exists() && hasAddress(want) && hasAddress(now) {
			follow("spec", "clusterIP")
			follow("spec", "clusterIPs")
		}
	case "pods":
		follow("spec", "ephemeralContainers")
		if now.exists() {
			follow("spec", "nodeName")
		}
	case "persistentvolumeclaims":
		// The binder decides anew, and would take a claim that calls itself bound for one that has lost its volume.
		follow("metadata", "annotations", "pv.kubernetes.io/bind-completed")
		follow("metadata", "annotations", "pv.kubernetes.io/bound-by-controller")
		if now.exists() {
			follow("spec", "volumeName")
		}
	case "secrets":
		if text(want, "type") == string(corev1.SecretTypeServiceAccountToken) && !sameObject {
			follow("data")
			follow("metadata", "annotations", corev1.ServiceAccountUIDKey)
		}
	case "jobs.batch":
		if manual, _, _ := unstructured.NestedBool(want.Object, "spec", "manualSelector"); !manual && !sameObject {
			follow("spec", "selector")
			for _, label := range []string{batchv1.ControllerUidLabel, "controller-uid"} {
				follow("metadata", "labels", label)
				follow("spec", "template", "metadata", "labels", label)
			}
		}
	}
	if len(want.GetAnnotations()) == 0 {
		want.SetAnnotations(nil)
	}
}

func hasAddress(service object) bool {
	address, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP")
	return address != "" && address != corev1.ClusterIPNone
}

// yieldClaims makes a Service ask for no particular address or port, if a refusal says that another has taken it since.
// It reports whether there was such a thing to give up.
func yieldClaims(o object, refusal error) bool {
	if o.resource.String() != "services" {
		return false
	}
	before := string(o.data())
	if strings.Contains(refusal.Error(), "spec.clusterIP") && hasAddress(o) {
		unstructured.RemoveNestedField(o.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(o.Object, "spec", "clusterIPs")
	}
	if strings.Contains(strings.ToLower(refusal.Error()), "nodeport") {
		unstructured.RemoveNestedField(o.Object, "spec", "healthCheckNodePort")
		ports, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "ports")
		items, _ := ports.([]any)
		for _, item := range items {
			port, _ := item.(map[string]any)
			delete(port, "nodePort")
		}
	}
	return string(o.data()) != before
}
