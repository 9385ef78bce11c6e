package admit

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

const signingRequests = "certificatesigningrequests." + certificatesv1.GroupName

// certificateApproval lets only those decide a request who may "approve" for its signer.
func certificateApproval() match.Admission {
	check := func(c *kind.Call, _, old *certificatesv1.CertificateSigningRequest) error {
		return checkSigner(c, "approve", old.Spec.SignerName)
	}
	return match.Admission{
		Name: "CertificateApproval", Resources: []string{signingRequests}, Validate: onWrite(check, "approval"),
	}
}

// certificateSigning lets only those answer a request who may "sign" for its signer.
func certificateSigning() match.Admission {
	check := func(c *kind.Call, request, old *certificatesv1.CertificateSigningRequest) error {
		if bytes.Equal(request.Status.Certificate, old.Status.Certificate) &&
			equality.Semantic.DeepEqual(request.Status.Conditions, old.Status.Conditions) {
			return nil
		}
		return checkSigner(c, "sign", old.Spec.SignerName)
	}
	return match.Admission{Name: "CertificateSigning", Resources: []string{signingRequests}, Validate: onWrite(check, "status")}
}

// trustBundleAttestation lets only those publish a signer's roots who may "attest" for it.
func trustBundleAttestation() match.Admission {
	check := func(c *kind.Call, bundle, old *certificatesv1.ClusterTrustBundle) error {
		if bundle.Spec.SignerName == "" || old != nil && onlyCollected(bundle, old) {
			return nil
		}
		return checkSigner(c, "attest", bundle.Spec.SignerName)
	}
	return match.Admission{
		Name: "ClusterTrustBundleAttest", Resources: []string{"clustertrustbundles." + certificatesv1.GroupName},
		Validate: onWrite(check, ""),
	}
}

// checkSigner requires a verb for a signer, or for all the signers of its domain.
func checkSigner(c *kind.Call, verb, signer string) error {
	domain, _, _ := strings.Cut(signer, "/")
	for _, name := range []string{signer, domain + "/*"} {
		if may(c, verb, certificatesv1.GroupName, "signers", name) {
			return nil
		}
	}
	return fmt.Errorf("user %q lacks the verb %q on the resource \"signers\" for %q", c.User.GetName(), verb, signer)
}

// certificateSubjects refuses requests for a login as system:masters, whose rights could never be taken back.
func certificateSubjects() match.Admission {
	check := func(_ *kind.Call, request *certificatesv1.CertificateSigningRequest) error {
		if request.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
			return nil
		}
		block, _ := pem.Decode(request.Spec.Request)
		if block == nil {
			return errors.New("spec.request is not PEM")
		}
		parsed, err := x509.ParseCertificateRequest(block.Bytes)
		if err != nil {
			return fmt.Errorf("read spec.request: %w", err)
		}
		if slices.Contains(parsed.Subject.Organization, user.SystemPrivilegedGroup) {
			return fmt.Errorf("%s does not sign for the group %s; bind another group to cluster-admin",
				request.Spec.SignerName, user.SystemPrivilegedGroup)
		}
		return nil
	}
	return match.Admission{Name: "CertificateSubjectRestriction", Resources: []string{signingRequests}, Validate: onCreate(check)}
}
