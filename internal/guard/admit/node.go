package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/kind"
)

// nodeRestriction keeps the writes of a node to what is its own, whichever right let the request in.
func nodeRestriction() match.Admission {
	return match.Admission{
		Name: "NodeRestriction",
		Resources: []string{
			"nodes", "pods", "persistentvolumeclaims", "serviceaccounts", "leases.coordination.k8s.io", "csinodes.storage.k8s.io",
			"resourceslices.resource.k8s.io", "certificatesigningrequests.certificates.k8s.io",
			"podcertificaterequests.certificates.k8s.io",
		},
		Validate: func(c *kind.Call, obj, old kind.Object) error {
			name, isNode := authz.NodeName(c.User)
			switch {
			case !isNode:
				return nil
			case name == "":
				return fmt.Errorf("the user %q names no node", c.User.GetName())
			}
			if err := (nodeWrite{c, name}).check(obj, old); err != nil {
				return fmt.Errorf("node %q: %w", name, err)
			}
			return nil
		},
	}
}

// nodeWrite is a call that a node makes.
type nodeWrite struct {
	*kind.Call
	node string
}

var errNotOwn = errors.New("a node may write only what is its own")

func ownIf(own bool) error {
	if !own {
		return errNotOwn
	}
	return nil
}

// check looks at the stored object, if there is one, to tell whose it is.
func (w nodeWrite) check(obj, old kind.Object) error {
	switch subject := cmp.Or(old, obj).(type) {
	case *corev1.Node:
		return w.checkNode(obj, old)
	case *coordinationv1.Lease:
		return ownIf(w.Name == w.node && w.Namespace == corev1.NamespaceNodeLease)
	case *storagev1.CSINode:
		return ownIf(w.Name == w.node)
	case *resourcev1.ResourceSlice:
		return ownIf(ptr.Deref(subject.Spec.NodeName, "") == w.node)
	case *corev1.Pod:
		return w.checkPod(subject, obj)
	case *policyv1.Eviction:
		_, err := w.ownPod(w.Name)
		return err
	case *corev1.PersistentVolumeClaim:
		return w.checkClaim(subject, obj)
	case *authenticationv1.TokenRequest:
		return w.checkToken(&subject.Spec)
	case *certificatesv1.CertificateSigningRequest:
		return w.checkSigningRequest(&subject.Spec)
	case *certificatesv1.PodCertificateRequest:
		return w.checkPodCertificate(&subject.Spec)
	}
	return errNotOwn
}

func (w nodeWrite) ownPod(name string) (*corev1.Pod, error) {
	pod, err := kind.Get[*corev1.Pod](w, "pods", w.Namespace, name)
	if err != nil {
		return nil, err
	}
	return pod, ownIf(pod.Spec.NodeName == w.node)
}

// checkNode keeps a node from drawing pods to itself, and from shedding what an administrator put on it.
func (w nodeWrite) checkNode(obj, old kind.Object) error {
	if w.Name != w.node {
		return errNotOwn
	}
	node, kept := obj.(*corev1.Node)
	if !kept {
		return errors.New("a node cannot delete itself")
	}
	before, existed := old.(*corev1.Node)
	if !existed {
		before = &corev1.Node{}
	}
	if existed && !equality.Semantic.DeepEqual(node.Spec.Taints, before.Spec.Taints) {
		return errors.New("a node may set its taints only when it registers")
	}
	if !equality.Semantic.DeepEqual(node.OwnerReferences, before.OwnerReferences) {
		return errors.New("a node cannot choose its owners")
	}
	if reserved := slices.DeleteFunc(changedKeys(node.Labels, before.Labels), nodeMayLabel); len(reserved) > 0 {
		return fmt.Errorf("only an administrator may set or remove the labels %s", strings.Join(reserved, ", "))
	}
	return nil
}

// changedKeys returns, in order, the keys that only one map has or whose values differ.
func changedKeys(a, b map[string]string) []string {
	var keys []string
	for key, value := range a {
		if other, shared := b[key]; !shared || other != value {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, shared := a[key]; !shared {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// nodeMayLabel holds for the labels that a kubelet reports, and for all outside the domains of Kubernetes.
func nodeMayLabel(key string) bool {
	switch key {
	case corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, "beta.kubernetes.io/os", "beta.kubernetes.io/arch",
		corev1.LabelInstanceType, corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
		corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion:
		return true
	}
	prefix, _, prefixed := strings.Cut(key, "/")
	under := func(domain string) bool { return prefixed && strings.HasSuffix("."+prefix, "."+domain) }
	return under(corev1.LabelNamespaceSuffixKubelet) || under(corev1.LabelNamespaceSuffixNode) ||
		!under("kubernetes.io") && !under("k8s.io")
}

// checkPod takes the stored pod, or the new one on a create.
func (w nodeWrite) checkPod(pod *corev1.Pod, obj kind.Object) error {
	switch {
	case pod.Spec.NodeName != w.node:
		return errNotOwn
	case w.Operation == kind.Delete:
		return nil
	case w.Operation == kind.Create:
		return w.checkMirrorPod(pod)
	}
	next, ok := obj.(*corev1.Pod)
	if !ok || w.Subresource != "status" {
		return errors.New("a node may change only the status of a pod")
	}
	// Labels and owners steer services and controllers, and the claims decide what the node may read.
	fixed := func(p *corev1.Pod) []any {
		return []any{p.Labels, p.OwnerReferences, p.Status.ResourceClaimStatuses, p.Status.ExtendedResourceClaimStatus}
	}
	if !equality.Semantic.DeepEqual(fixed(next), fixed(pod)) {
		return errors.New("a node cannot change the labels, owners or resource claims of a pod")
	}
	return nil
}

func (w nodeWrite) checkMirrorPod(pod *corev1.Pod) error {
	if !authz.IsMirror(pod) {
		return fmt.Errorf("a node may create only mirror pods, which have the annotation %s", corev1.MirrorPodAnnotationKey)
	}
	if len(authz.References(pod)) > 0 || slices.ContainsFunc(pod.Spec.Volumes, namesSharedObject) {
		return errors.New("a mirror pod cannot refer to other objects, such as service accounts, secrets, claims or CSI drivers")
	}
	node, err := w.Get("nodes", "", w.node)
	if err != nil {
		return err
	}
	if owners := pod.OwnerReferences; len(owners) == 1 {
		owner := owners[0]
		if owner.APIVersion == "v1" && owner.Kind == "Node" && owner.Name == w.node && owner.UID == node.GetUID() &&
			ptr.Deref(owner.Controller, false) && !ptr.Deref(owner.BlockOwnerDeletion, false) {
			return nil
		}
	}
	return errors.New("a mirror pod needs its Node as its one owner, with controller set and without blockOwnerDeletion")
}

// namesSharedObject reports whether a volume refers to an object that any node may read, and that is therefore no Reference.
func namesSharedObject(v corev1.Volume) bool {
	return v.CSI != nil || v.Glusterfs != nil || v.Projected != nil &&
		slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.ClusterTrustBundle != nil })
}

// checkClaim lets a node report on the growth of a volume.
func (w nodeWrite) checkClaim(claim *corev1.PersistentVolumeClaim, obj kind.Object) error {
	rest := func(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
		c := claim.DeepCopy()
		c.ManagedFields, c.Status.Capacity, c.Status.Conditions = nil, nil, nil
		c.Status.AllocatedResources, c.Status.AllocatedResourceStatuses = nil, nil
		c.APIVersion, c.Kind = "", ""
		return c
	}
	next, ok := obj.(*corev1.PersistentVolumeClaim)
	if !ok || w.Subresource != "status" || !equality.Semantic.DeepEqual(rest(next), rest(claim)) {
		return errors.New("a node may change only the capacity, conditions and allocated resources in the status of a claim")
	}
	return nil
}
