package authz

import (
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

const nodeField = "spec.nodeName"

// NodeClient is the user as which the server calls nodes. A node that asks is told that this user may use the node's
// own API. It has no other right, so it gains nothing from a Node that names some other server as its address.
const NodeClient = "system:keelson:node-client"

func (r *request) reachesNode() bool {
	return r.isResource && r.group == "" && r.resource == "nodes" &&
		slices.Contains([]string{"proxy", "log", "stats", "metrics", "pods", "healthz", "configz"}, r.subresource)
}

// NodeName reports whether a user is a node, and which. A node whose name is empty owns nothing.
func NodeName(who user.Info) (name string, isNode bool) {
	name, isNode = strings.CutPrefix(who.GetName(), "system:node:")
	if !isNode || !slices.Contains(who.GetGroups(), user.NodesGroup) {
		return "", false
	}
	return name, true
}

// node answers for the rights that a node has without any binding. What cannot be read grants nothing.
type node struct {
	name    string
	cluster kind.Reader
}

// may judges a request by its path and selector. What is in its body, such as the name of a new object, is
// for the admission rule NodeRestriction.
func (n node) may(r *request, a authorizer.Attributes) bool {
	if !r.isResource {
		return false
	}
	resource := schema.GroupResource{Group: r.group, Resource: r.resource}.String()
	if r.subresource != "" {
		return n.mayUnder(resource, r)
	}
	verb := func(verbs ...string) bool { return slices.Contains(verbs, r.verb) }
	reads, own, creates := verb("get", "list", "watch"), r.name == n.name, verb("create")
	keepsOwn := creates && r.name == "" || own && verb("get", "create", "update", "patch", "delete")

	switch resource {
	case "services", "runtimeclasses.node.k8s.io", "csidrivers.storage.k8s.io", "clustertrustbundles.certificates.k8s.io":
		return reads
	case "endpoints":
		return verb("get")
	case "events", "events.events.k8s.io":
		return verb("create", "update", "patch")
	case "tokenreviews.authentication.k8s.io", "subjectaccessreviews.authorization.k8s.io",
		"localsubjectaccessreviews.authorization.k8s.io":
		return creates
	case "certificatesigningrequests.certificates.k8s.io":
		return reads || creates

	case "nodes":
		return own && reads || keepsOwn && !verb("delete")
	case "leases.coordination.k8s.io":
		return keepsOwn && r.namespace == corev1.NamespaceNodeLease
	case "csinodes.storage.k8s.io":
		return keepsOwn

	case "pods":
		return creates || verb("list", "watch") && n.selected(a) || reads && n.holds(resource, r) || verb("delete") && n.mayChangePod(r)
	case "podcertificaterequests.certificates.k8s.io":
		return creates || verb("list", "watch") && n.selected(a) || verb("get") && n.holds(resource, r)
	case "volumeattachments.storage.k8s.io":
		return verb("get") && n.holds(resource, r)
	case "resourceslices.resource.k8s.io":
		return creates || verb("list", "watch", "deletecollection") && n.selected(a) ||
			verb("get", "update", "patch", "delete") && n.holds(resource, r)

	case configMaps:
		return reads && n.uses(resource, r.namespace, r.name)
	case secrets:
		return reads && (n.uses(resource, r.namespace, r.name) || n.mountsWith(r.namespace, r.name))
	case claims, resourceClaims, accounts:
		return verb("get") && n.uses(resource, r.namespace, r.name)
	case volumes:
		return verb("get") && n.mounts(r.name)
	}
	return false
}

// mayUnder is may for a subresource.
func (n node) mayUnder(resource string, r *request) bool {
	changes := r.verb == "update" || r.verb == "patch"
	switch resource + "/" + r.subresource {
	case "nodes/status":
		return (changes || r.verb == "backdate") && r.name == n.name
	case "nodes/report", "nodes/tunnel":
		return r.verb == "create" && r.name == n.name
	case "pods/status":
		return (changes || r.verb == "backdate") && n.mayChangePod(r)
	case "pods/eviction":
		return r.verb == "create" && n.mayChangePod(r)
	case claims + "/status":
		return changes && n.uses(resource, r.namespace, r.name)
	case accounts + "/token":
		return r.verb == "create" && n.uses(resource, r.namespace, r.name)
	}
	return false
}

// selected reports whether a request's field selector limits it to the objects of the node.
func (n node) selected(a authorizer.Attributes) bool {
	required, err := a.GetFieldSelector()
	own := fields.Requirement{Field: nodeField, Operator: selection.Equals, Value: n.name}
	return err == nil && slices.Contains(required, own)
}

// holds reports whether the request's object exists and names the node as its own.
func (n node) holds(resource string, r *request) bool {
	// Every write of a Pod's status comes by here, and decoding the Pod would be a tenth of its cost.
	if indexed, ok := n.cluster.(interface {
		Field(resource, namespace, name, field string) string
	}); ok && resource == "pods" {
		return indexed.Field(resource, r.namespace, r.name, nodeField) == n.name
	}
	obj, _ := n.cluster.Get(resource, r.namespace, r.name)
	switch obj := obj.(type) {
	case *corev1.Pod:
		return obj.Spec.NodeName == n.name
	case *resourcev1.ResourceSlice:
		return ptr.Deref(obj.Spec.NodeName, "") == n.name
	case *storagev1.VolumeAttachment:
		return obj.Spec.NodeName == n.name
	case *certificatesv1.PodCertificateRequest:
		return string(obj.Spec.NodeName) == n.name
	}
	return false
}

// mayChangePod also holds for a pod that is gone: a kubelet stops trying only when it hears NotFound.
func (n node) mayChangePod(r *request) bool {
	return n.holds("pods", r) || !n.cluster.Has("pods", r.namespace, r.name)
}

// anyPod reports whether a pod of the node passes a test, in a namespace or in all with "". Mirror pods do not
// count, because the node writes them itself.
func (n node) anyPod(namespace string, test func(*corev1.Pod) bool) bool {
	cluster, witness := unwitnessed(n.cluster)
	bound, _ := cluster.Select("pods", namespace, nodeField, n.name)
	for _, obj := range bound {
		if pod, ok := obj.(*corev1.Pod); ok && !IsMirror(pod) && test(pod) {
			witness.restOn("pods", pod.Name)
			return true
		}
	}
	return false
}

// uses reports whether a pod of the node refers to an object.
func (n node) uses(resource, namespace, name string) bool {
	return namespace != "" && name != "" && n.anyPod(namespace, func(pod *corev1.Pod) bool {
		return References(pod)[Reference{resource, name}]
	})
}

// mounts reports whether a pod of the node uses a persistent volume.
func (n node) mounts(name string) bool {
	volume, err := kind.Get[*corev1.PersistentVolume](n.cluster, volumes, "", name)
	if err != nil || volume.Spec.ClaimRef == nil {
		return false
	}
	claim := volume.Spec.ClaimRef
	bound := volumeOf(n.cluster, claim.Namespace, claim.Name)
	return bound != nil && bound.Name == name && n.uses(claims, claim.Namespace, claim.Name)
}

// mountsWith reports whether the node needs a secret for a persistent volume. Such a secret may be in any namespace.
func (n node) mountsWith(namespace, name string) bool {
	return namespace != "" && name != "" && n.anyPod("", func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(Volumes(n.cluster, pod), func(volume *corev1.PersistentVolume) bool {
			return slices.Contains(mountSecrets(volume), corev1.SecretReference{Namespace: namespace, Name: name})
		})
	})
}
