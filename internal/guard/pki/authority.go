// Package pki owns the server's keys: the certificate authority, the certificates that it issues, and the
// keys that sign service account tokens. It does no I/O and reads no clock of its own.
//
// Every key is ECDSA P-256, which takes microseconds to make.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-io/keelson/internal/recent"
)

// Resource and Name are where the authority is kept. The API does not serve it.
const Resource, Name = "authorities.keelson.dev", "root"

const (
	// format is the version of what Marshal writes.
	format = 1
	// authorityYears is long enough that no installation has to replace its authority.
	authorityYears = 100
)

// Source gives the authority that is in force.
type Source interface{ Current() *Authority }

// Authority is the root of trust of one installation at one time. It never changes, and is safe for
// concurrent use. Its successors keep its name and its key, so that either's certificate vouches for
// what the other has issued.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	tokenKeys   []TokenKey
	// renewals counts how often the servers were asked to replace their own certificates.
	renewals int
	// workspaces is shared with no successor.
	workspaces *recent.Map[int64, derivation]
}

// NewAuthority makes a certificate authority and a key for tokens.
func NewAuthority(now time.Time) (*Authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	a := &Authority{key: key}
	if a.certificate, err = selfSign(pkix.Name{CommonName: fmt.Sprintf("keelson-ca@%d", now.Unix())}, key, now); err != nil {
		return nil, err
	}
	return a.WithNewTokenKey(now)
}

func selfSign(subject pkix.Name, key *ecdsa.PrivateKey, now time.Time) (*x509.Certificate, error) {
	template := authorityTemplate(subject)
	template.NotAfter = now.AddDate(authorityYears, 0, 0)
	return sign(template, &key.PublicKey, template, key)
}

func authorityTemplate(subject pkix.Name) *x509.Certificate {
	return &x509.Certificate{
		Subject: subject,
		// A clock that was ahead at the first start must not spoil the authority.
		NotBefore:             time.Unix(0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
}

// Current makes an Authority a Source that never changes.
func (a *Authority) Current() *Authority { return a }

// Renewed returns an authority under which every server replaces its own certificates. If itself is set,
// it also has a new certificate.
func (a *Authority) Renewed(itself bool, now time.Time) (_ *Authority, err error) {
	next := a.successor()
	next.renewals++
	if itself {
		next.certificate, err = selfSign(a.certificate.Subject, a.key, now)
	}
	return next, err
}

func (a *Authority) successor() *Authority {
	next := *a
	next.workspaces = new(recent.Map[int64, derivation])
	return &next
}

// record is the stored form of an Authority. Certificates and keys are DER.
type record struct {
	Format      int              `json:"format"`
	Certificate []byte           `json:"certificate"`
	Key         []byte           `json:"key"`
	TokenKeys   []storedTokenKey `json:"tokenKeys"`
	Renewals    int              `json:"renewals"`
}

type storedTokenKey struct {
	Key []byte `json:"key"`
	// Created is in Unix seconds.
	Created int64 `json:"created"`
}

// Marshal returns the authority, private keys included, in the form that ParseAuthority reads.
func (a *Authority) Marshal() []byte {
	stored := record{Format: format, Certificate: a.certificate.Raw, Key: marshalKey(a.key), Renewals: a.renewals}
	for _, key := range a.tokenKeys {
		stored.TokenKeys = append(stored.TokenKeys, storedTokenKey{Key: marshalKey(key.Private), Created: key.Created.Unix()})
	}
	data, _ := json.Marshal(stored) // Numbers and bytes always encode.
	return data
}

// ParseAuthority reads what Marshal wrote.
func ParseAuthority(data []byte) (*Authority, error) {
	// The stamp is read alone, because a newer format may give the other fields other types.
	var stamp struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(data, &stamp) == nil && stamp.Format > format {
		return nil, fmt.Errorf("read the certificate authority: it has format %d, and this Keelson reads up to format %d; "+
			"run a newer Keelson", stamp.Format, format)
	}
	authority, err := parseRecord(data)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority: %w; restore the store from a backup", err)
	}
	return authority, nil
}

func parseRecord(data []byte) (*Authority, error) {
	var stored record
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.Format != format {
		return nil, fmt.Errorf("there is no format %d", stored.Format)
	}
	certificate, err := x509.ParseCertificate(stored.Certificate)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(stored.Key)
	if err != nil {
		return nil, err
	}
	if !key.PublicKey.Equal(certificate.PublicKey) {
		return nil, errors.New("its key does not belong to its certificate")
	}
	if len(stored.TokenKeys) == 0 {
		return nil, errors.New("it has no key for tokens")
	}
	a := &Authority{certificate: certificate, key: key, renewals: stored.Renewals, workspaces: new(recent.Map[int64, derivation])}
	for _, t := range stored.TokenKeys {
		private, err := parseKey(t.Key)
		if err != nil {
			return nil, err
		}
		a.tokenKeys = append(a.tokenKeys, tokenKey(private, time.Unix(t.Created, 0)))
	}
	return a, nil
}

// Expiry returns when the authority's certificate ends.
func (a *Authority) Expiry() time.Time { return a.certificate.NotAfter }

// CertificatePEM returns the certificate that clients must trust.
func (a *Authority) CertificatePEM() []byte { return certificatePEM(a.certificate) }

// Pool returns a new pool that holds only the authority's certificate.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

func newKey() (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make a key: %w", err)
	}
	return key, nil
}

func marshalKey(key *ecdsa.PrivateKey) []byte {
	// This fails only for an unknown curve, which newKey and parseKey rule out.
	der, _ := x509.MarshalECPrivateKey(key)
	return der
}

func parseKey(der []byte) (*ecdsa.PrivateKey, error) {
	key, err := x509.ParseECPrivateKey(der)
	if err != nil {
		return nil, err
	}
	if key.Curve != elliptic.P256() {
		return nil, errors.New("a key is not on the curve P-256")
	}
	return key, nil
}

func sign(template *x509.Certificate, public crypto.PublicKey, parent *x509.Certificate, key crypto.Signer) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, key)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(der)
}

func certificatePEM(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}
