// Package certificates defines the kinds of certificates.k8s.io. It checks the form of requests and
// certificates, and neither signs nor decides who may.
package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const (
	none = "<none>"
	// maxSignerName has room for a domain, a slash, and a namespace and a name with a dot between them.
	maxSignerName = content.DNS1123SubdomainMaxLength + 1 + content.DNS1123LabelMaxLength + 1 + content.DNS1123SubdomainMaxLength
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{signingRequests(), trustBundles(), podRequests()}
}

func checkSignerName(at check.At, name string) {
	if !at.Present(name != "") {
		return
	}
	domain, path, _ := strings.Cut(name, "/")
	if !strings.Contains(domain, ".") || !eachPart(domain, content.IsDNS1123Label) || !eachPart(path, content.IsDNS1123Subdomain) {
		at.Invalid(name, `must be a domain with a dot, a slash and a name, in lower case, as "example.com/signer" is`)
	}
	if len(name) > maxSignerName {
		at.MaxBytes(len(name), maxSignerName)
	} else if path != "" {
		at.MaxBytes(len(domain), content.DNS1123SubdomainMaxLength)
	}
}

// eachPart reports whether all that stands between the dots of a name has a format.
func eachPart(name string, format check.Format) bool {
	for part := range strings.SplitSeq(name, ".") {
		if len(format(part)) > 0 {
			return false
		}
	}
	return true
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
