// Package certificates defines the kinds of certificates.k8s.io. It checks the form of requests and
// certificates, and neither signs nor decides who may.
package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const none = "<none>"

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{signingRequests(), trustBundles(), podRequests()}
}

// parseCertificates reads one or more PEM certificates. Text between them is ignored.
func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		number := len(certificates) + 1
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			return nil, fmt.Errorf("PEM block %d must be a CERTIFICATE without headers", number)
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d: %w", number, err)
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, errors.New("must hold a certificate in PEM form")
	}
	return certificates, nil
}

// parseRequest reads a PKCS#10 request that is signed with its own key.
func parseRequest(der []byte) (*x509.CertificateRequest, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return nil, err
	}
	return request, request.CheckSignature()
}

// refuse reports a fault in PEM or DER data without repeating the data.
func refuse(at check.At, err error) {
	if err != nil {
		at.Invalid(field.OmitValueType{}, err.Error())
	}
}

func isPathSegment(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}
