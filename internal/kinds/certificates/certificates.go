// Package certificates defines the kinds of certificates.k8s.io.
package certificates

import (
	v1 "k8s.io/api/certificates/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "CertificateSigningRequest", Plural: "certificatesigningrequests",
			ShortNames: []string{"csr"},
		}, kind.Rules[*v1.CertificateSigningRequest]{
			Parts: []kind.Part[*v1.CertificateSigningRequest]{{Name: "approval"}, {Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ClusterTrustBundle", Plural: "clustertrustbundles",
		}, kind.Rules[*v1.ClusterTrustBundle]{
			Traits: kind.Traits{UpdateNeedsVersion: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "PodCertificateRequest", Plural: "podcertificaterequests",
			Namespaced: true,
		}, kind.Rules[*v1.PodCertificateRequest]{
			Parts:  []kind.Part[*v1.PodCertificateRequest]{{Name: "status"}},
			Traits: kind.Traits{UpdateNeedsVersion: true},
		}),
	}
}
