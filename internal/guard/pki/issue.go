package pki

import (
	"crypto/ecdsa"
	"crypto/x509"
	"time"
)

const (
	// life is how long a serving or client certificate lasts.
	life = 365 * 24 * time.Hour
	// skew is how far another machine's clock may be behind the issuer's.
	skew = 24 * time.Hour
)

// issued is a certificate with its key.
type issued struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	renewAt     time.Time
	// renewals is the issuer's count.
	renewals int
}

// due reports whether a certificate is to be replaced. A clock that was set back is a reason too.
func (i *issued) due(a *Authority, now time.Time) bool {
	return i.certificate == nil || i.renewals != a.renewals || !now.Before(i.renewAt) || now.Before(i.certificate.NotBefore)
}

// issue makes a key and certifies it with the names and the purpose in template.
func (a *Authority) issue(template x509.Certificate, now time.Time) (issued, error) {
	key, err := newKey()
	if err != nil {
		return issued{}, err
	}
	template.NotBefore = now.Add(-skew)
	template.NotAfter = now.Add(life)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
	certificate, err := sign(&template, &key.PublicKey, a.certificate, a.key)
	// Certificates expire by the wall clock, so the monotonic reading, which stops during a suspend, is dropped.
	return issued{certificate: certificate, key: key, renewAt: now.Round(0).Add(life / 3 * 2), renewals: a.renewals}, err
}

// Sign certifies the PublicKey of a template, which is for someone else's key, and returns PEM. The
// certificate is no authority, and does not outlast this one.
func (a *Authority) Sign(template x509.Certificate) ([]byte, error) {
	template.IsCA, template.BasicConstraintsValid = false, true
	if template.NotAfter.After(a.certificate.NotAfter) {
		template.NotAfter = a.certificate.NotAfter
	}
	certificate, err := sign(&template, template.PublicKey, a.certificate, a.key)
	if err != nil {
		return nil, err
	}
	return certificatePEM(certificate), nil
}
