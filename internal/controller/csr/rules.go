package csr

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/authentication/user"
)

const nodePrefix = "system:node:"

// rules say what one signer certifies.
type rules struct {
	// needed are the usages that a request must have. It may also have those of a key.
	needed []v1.KeyUsage
	// forNode restricts the subject to that of a node.
	forNode bool
	// names checks the subject's alternative names, if not all are allowed.
	names func(*x509.CertificateRequest) error
}

// rulesOf returns nil for a signer that is not one of the standard three.
func rulesOf(signer string) *rules {
	switch signer {
	case v1.KubeAPIServerClientSignerName:
		return &rules{needed: []v1.KeyUsage{v1.UsageClientAuth}}
	case v1.KubeAPIServerClientKubeletSignerName:
		return &rules{needed: []v1.KeyUsage{v1.UsageClientAuth, v1.UsageDigitalSignature}, forNode: true, names: noNames}
	case v1.KubeletServingSignerName:
		return &rules{needed: []v1.KeyUsage{v1.UsageServerAuth, v1.UsageDigitalSignature}, forNode: true, names: hostNames}
	}
	return nil
}

// check returns what a request asks to have certified, or why the signer refuses it.
func (s *rules) check(r *request) (*x509.CertificateRequest, error) {
	asked, err := parse(r)
	if err != nil {
		return nil, err
	}
	for _, usage := range s.needed {
		if !slices.Contains(r.Spec.Usages, usage) {
			return nil, fmt.Errorf("this signer needs the usage %q", usage)
		}
	}
	for _, usage := range r.Spec.Usages {
		if !slices.Contains(s.needed, usage) && usage != v1.UsageDigitalSignature && usage != v1.UsageKeyEncipherment {
			return nil, fmt.Errorf("this signer does not allow the usage %q", usage)
		}
	}
	if s.forNode {
		if node, found := strings.CutPrefix(asked.Subject.CommonName, nodePrefix); !found || node == "" {
			return nil, fmt.Errorf("the subject's common name must be %q and the name of a node", nodePrefix)
		}
		if !slices.Equal(asked.Subject.Organization, []string{user.NodesGroup}) {
			return nil, fmt.Errorf("the subject's only organization must be %q", user.NodesGroup)
		}
	}
	if s.names != nil {
		err = s.names(asked)
	}
	return asked, err
}

func noNames(asked *x509.CertificateRequest) error {
	if len(asked.DNSNames)+len(asked.IPAddresses)+len(asked.EmailAddresses)+len(asked.URIs) > 0 {
		return errors.New("this signer allows no subject alternative name")
	}
	return nil
}

func hostNames(asked *x509.CertificateRequest) error {
	if len(asked.DNSNames)+len(asked.IPAddresses) == 0 || len(asked.EmailAddresses)+len(asked.URIs) > 0 {
		return errors.New("the subject alternative names must be DNS names or IP addresses, and at least one")
	}
	return nil
}
