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
	return issued{certificate: certificate, key: key, renewAt: now.Round(0).Add(life / 3 * 2)}, err
}
