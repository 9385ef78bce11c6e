package admit

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/kind"
)

// audienceVerb, on an audience as the resource and an account as its name, lets a node ask for such tokens.
const audienceVerb = "request-serviceaccounts-token-audience"

// checkToken gives a node only tokens that end with one of its pods, and that the pod has a use for.
func (w nodeWrite) checkToken(spec *authenticationv1.TokenRequestSpec) error {
	ref := spec.BoundObjectRef
	if ref == nil || ref.Kind != "Pod" || ref.Name == "" || ref.UID == "" {
		return errors.New("a node's token request must be bound to a pod, by name and uid")
	}
	pod, err := w.ownPod(ref.Name)
	if err != nil {
		return err
	}
	asked, needed := spec.Audiences, w.audiences(pod)
	if len(asked) == 0 {
		asked = []string{""}
	}
	for _, audience := range asked {
		if slices.Contains(needed, audience) {
			continue
		}
		decision, _, _ := w.Authorize(authorizer.AttributesRecord{
			User: w.User, Verb: audienceVerb, ResourceRequest: true, APIVersion: "v1",
			Resource: audience, Namespace: w.Namespace, Name: w.Name,
		})
		if decision != authorizer.DecisionAllow {
			return fmt.Errorf("no volume of pod %q needs the audience %q, and no role grants the verb %s on it",
				pod.Name, audience, audienceVerb)
		}
	}
	return nil
}

// audiences returns those of the tokens that a pod's volumes and their drivers ask for. The server's own is "".
func (w nodeWrite) audiences(pod *corev1.Pod) []string {
	var audiences, drivers []string
	for _, source := range projections(pod) {
		if token := source.ServiceAccountToken; token != nil {
			audiences = append(audiences, token.Audience)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.CSI != nil {
			drivers = append(drivers, volume.CSI.Driver)
		}
	}
	for _, volume := range authz.Volumes(w, pod) {
		if volume.Spec.CSI != nil {
			drivers = append(drivers, volume.Spec.CSI.Driver)
		}
	}
	for _, name := range drivers {
		if driver, err := kind.Get[*storagev1.CSIDriver](w, "csidrivers.storage.k8s.io", "", name); err == nil {
			for _, token := range driver.Spec.TokenRequests {
				audiences = append(audiences, token.Audience)
			}
		}
	}
	return audiences
}

func projections(pod *corev1.Pod) []corev1.VolumeProjection {
	var all []corev1.VolumeProjection
	for _, volume := range pod.Spec.Volumes {
		if volume.Projected != nil {
			all = append(all, volume.Projected.Sources...)
		}
	}
	return all
}

// checkSigningRequest keeps a node from asking for the certificate of another.
func (w nodeWrite) checkSigningRequest(spec *certificatesv1.CertificateSigningRequestSpec) error {
	if spec.SignerName != certificatesv1.KubeletServingSignerName &&
		spec.SignerName != certificatesv1.KubeAPIServerClientKubeletSignerName {
		return nil
	}
	if block, _ := pem.Decode(spec.Request); block != nil {
		request, err := x509.ParseCertificateRequest(block.Bytes)
		if err == nil && request.Subject.CommonName == w.User.GetName() {
			return nil
		}
	}
	return fmt.Errorf("a request to %s must have the common name %q", spec.SignerName, w.User.GetName())
}

// checkPodCertificate vouches for all that the request says of its pod, since signers take that on trust.
func (w nodeWrite) checkPodCertificate(spec *certificatesv1.PodCertificateRequestSpec) error {
	pod, err := w.ownPod(spec.PodName)
	if err != nil {
		return err
	}
	hasUID := func(resource, namespace, name string, uid types.UID) bool {
		obj, err := w.Get(resource, namespace, name)
		return err == nil && obj.GetUID() == uid
	}
	if string(spec.NodeName) != w.node || !hasUID("nodes", "", w.node, spec.NodeUID) || spec.PodUID != pod.UID ||
		spec.ServiceAccountName != pod.Spec.ServiceAccountName ||
		!hasUID("serviceaccounts", w.Namespace, spec.ServiceAccountName, spec.ServiceAccountUID) {
		return fmt.Errorf("the names and uids must be those of pod %q, its service account and its node", pod.Name)
	}
	if !slices.ContainsFunc(projections(pod), func(p corev1.VolumeProjection) bool {
		return p.PodCertificate != nil && p.PodCertificate.SignerName == spec.SignerName
	}) {
		return fmt.Errorf("no volume of pod %q needs a certificate from %s", pod.Name, spec.SignerName)
	}
	return nil
}
