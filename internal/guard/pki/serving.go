package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Serving is a server's TLS certificate. It renews itself at the first handshake after two thirds of its
// life, or after the authority has asked for that.
type Serving struct {
	authority Source
	template  x509.Certificate
	now       func() time.Time

	mu      sync.Mutex
	issued  issued
	current *tls.Certificate
}

// NewServing issues a certificate for DNS names, which may start with "*.", and IP addresses.
func NewServing(authority Source, names []string, now func() time.Time) (*Serving, error) {
	if len(names) == 0 {
		return nil, errors.New("a serving certificate needs at least one DNS name or IP address")
	}
	s := &Serving{authority: authority, now: now, template: x509.Certificate{
		Subject:     pkix.Name{CommonName: "keelson"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}}
	for _, name := range names {
		if address, err := netip.ParseAddr(name); err == nil {
			s.template.IPAddresses = append(s.template.IPAddresses, address.AsSlice())
			continue
		}
		host := strings.ToLower(name)
		if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) > 0 {
			return nil, fmt.Errorf("name %q for the serving certificate is neither a DNS name nor an IP address; "+
				"give one such as api.example.com or 192.0.2.1, with no scheme or port", name)
		}
		s.template.DNSNames = append(s.template.DNSNames, host)
	}
	if _, err := s.GetCertificate(nil); err != nil {
		return nil, err
	}
	return s, nil
}

// GetCertificate is the function of that name in tls.Config.
func (s *Serving) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	authority, now := s.authority.Current(), s.now()
	if s.issued.due(authority, now) {
		next, err := authority.issue(s.template, now)
		if err != nil {
			return nil, err
		}
		s.issued = next
		s.current = &tls.Certificate{Certificate: [][]byte{next.certificate.Raw}, PrivateKey: next.key, Leaf: next.certificate}
	}
	if hello == nil || !slices.Contains(hello.SupportedProtos, AuthorityProtocol) {
		return s.current, nil
	}
	whole := *s.current
	whole.Certificate = [][]byte{whole.Leaf.Raw, authority.certificate.Raw}
	return &whole, nil
}

// Report describes the certificate that the next handshake will get.
func (s *Serving) Report() (CertificateReport, error) {
	_, err := s.GetCertificate(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issued.report("serving"), err
}
