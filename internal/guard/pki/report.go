package pki

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"time"
)

// The routes that answer with a Report.
const (
	ReportPath    = "/keelson/v1/certificates"
	RenewalPath   = "/keelson/v1/certificates/renewal"
	TokenKeysPath = "/keelson/v1/token-keys"
)

// Report says when a server's certificates expire, and which token keys are in force. It holds no secret.
type Report struct {
	Certificates []CertificateReport `json:"certificates"`
	TokenKeys    []TokenKeyReport    `json:"tokenKeys"`
}

// CertificateReport describes one certificate.
type CertificateReport struct {
	Name    string    `json:"name"`
	Subject string    `json:"subject"`
	Expires time.Time `json:"expires"`
	// Renews is when the server will replace it by itself, if it will.
	Renews time.Time `json:"renews,omitzero"`
}

// TokenKeyReport describes one token key.
type TokenKeyReport struct {
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Signs   bool      `json:"signs"`
}

// Report describes the authority, and what it has issued to one server.
func (a *Authority) Report(serving CertificateReport, admin *Credentials) Report {
	r := Report{Certificates: []CertificateReport{
		{Name: "authority", Subject: a.certificate.Subject.String(), Expires: a.certificate.NotAfter}, serving, admin.issued.report("admin"),
	}}
	for i, key := range a.tokenKeys {
		r.TokenKeys = append(r.TokenKeys, TokenKeyReport{ID: key.ID, Created: key.Created, Signs: i == 0})
	}
	return r
}

// GivenReport describes a serving certificate that the authority did not issue.
func GivenReport(certificatePEM []byte) (CertificateReport, error) {
	block, _ := pem.Decode(certificatePEM)
	if block == nil {
		return CertificateReport{}, errors.New("the serving certificate is not PEM")
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return CertificateReport{}, err
	}
	return (&issued{certificate: certificate}).report("serving"), nil
}

func (i *issued) report(name string) CertificateReport {
	return CertificateReport{
		Name: name, Subject: i.certificate.Subject.String(), Expires: i.certificate.NotAfter, Renews: i.renewAt.UTC().Truncate(time.Second),
	}
}
