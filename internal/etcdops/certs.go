package etcdops

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

const (
	day = 24 * time.Hour
	// Neither etcd nor its clients read a CA again while they run, so it is made to outlast them.
	authorityLife = 30 * 365 * day
	leafLife      = 365 * day
	renewalWindow = 120 * day
	clockSkew     = time.Hour

	// memberCommonName is what the peer port asks for, so that a client's certificate does not open it.
	memberCommonName = "etcd-member"
	authorityFile    = "authority.pem"
)

func (i *instance) pki(name string) string { return filepath.Join(i.etc("pki"), name) }

// Authority is a cluster's CA with its key. Every member has it, so that none needs another to renew or recover.
type Authority struct{ pair tls.Certificate }

// ParseAuthority reads a certificate and its key, in PEM.
func ParseAuthority(text []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(text, text)
	if err != nil || !pair.Leaf.IsCA {
		return nil, errors.New("it must hold a CA's certificate and its key in PEM, as a member's pki/" + authorityFile + " does")
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("the CA expired on %s; check this machine's clock", pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	return &Authority{pair}, nil
}

func newAuthority(name string) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "etcd-ca", Organization: []string{name}}, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(authorityLife),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyText, err := keyPEM(key)
	if err != nil {
		return nil, err
	}
	return ParseAuthority(append(certificatePEM(der), keyText...))
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func keyPEM(key any) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func (a *Authority) sign(template *x509.Certificate, key *ecdsa.PrivateKey) ([]byte, error) {
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSkew), time.Now().Add(leafLife)
	if template.NotAfter.After(a.pair.Leaf.NotAfter) {
		template.NotAfter = a.pair.Leaf.NotAfter
	}
	return x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
}

// clientTemplate names etcd's own administrator, in case its users are turned on.
func clientTemplate() *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
}

// clientTLS has a certificate that is never stored, so that commands work before any file is written, and after all have expired.
func (a *Authority) clientTLS() (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := a.sign(clientTemplate(), key)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	config.RootCAs.AddCert(a.pair.Leaf)
	return config, err
}

func (i *instance) authority() (*Authority, error) {
	text, err := os.ReadFile(i.pki(authorityFile))
	if err != nil {
		return nil, err
	}
	a, err := ParseAuthority(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", i.pki(authorityFile), err)
	}
	return a, nil
}

func (i *instance) writeAuthority(a *Authority) error {
	key, err := keyPEM(a.pair.PrivateKey)
	if err := cmp.Or(err, os.MkdirAll(i.pki(""), 0o755)); err != nil {
		return err
	}
	certificate := certificatePEM(a.pair.Leaf.Raw)
	if err := atomicfile.Write(i.pki(authorityFile), slices.Concat(certificate, key)); err != nil {
		return err
	}
	return writePublic(i.pki("ca.crt"), certificate)
}

func writePublic(path string, text []byte) error {
	if err := atomicfile.Write(path, text); err != nil {
		return err
	}
	return os.Chmod(path, 0o644)
}

type leaf struct {
	name     string
	template *x509.Certificate
}

func (i *instance) leaves() []leaf {
	member := pkix.Name{CommonName: memberCommonName}
	server := &x509.Certificate{Subject: member, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, host := range slices.Concat([]string{i.Address, "127.0.0.1"}, i.ExtraNames) {
		if ip := net.ParseIP(host); ip != nil {
			server.IPAddresses = append(server.IPAddresses, ip)
		} else {
			server.DNSNames = append(server.DNSNames, host)
		}
	}
	// The certificate with which a member calls its peers names no address. etcd would compare that with the call's
	// source, which is another one on a machine that has several.
	peer := &x509.Certificate{Subject: member, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	return []leaf{{"server", server}, {"peer", peer}, {"client", clientTemplate()}}
}

// issue replaces the certificates that are missing, have other names than they should, or expire within a time.
func (i *instance) issue(within time.Duration) error {
	a, err := i.authority()
	if err != nil {
		return err
	}
	for _, l := range i.leaves() {
		old, err := i.readLeaf(a, l.name)
		if err == nil && time.Until(old.NotAfter) > within && slices.Equal(old.DNSNames, l.template.DNSNames) &&
			slices.EqualFunc(old.IPAddresses, l.template.IPAddresses, net.IP.Equal) {
			continue
		}
		key, err := ensureKey(i.pki(l.name + ".key"))
		if err != nil {
			return err
		}
		der, err := a.sign(l.template, key)
		if err != nil {
			return err
		}
		if err := writePublic(i.pki(l.name+".crt"), certificatePEM(der)); err != nil {
			return err
		}
		i.say("  wrote %s", i.pki(l.name+".crt"))
	}
	return nil
}

func (i *instance) readLeaf(a *Authority, name string) (*x509.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(i.pki(name+".crt"), i.pki(name+".key"))
	if err != nil {
		return nil, err
	}
	return pair.Leaf, pair.Leaf.CheckSignatureFrom(a.pair.Leaf)
}

// ensureKey keeps a key that is there. A renewal then changes one file, and no handshake can read half of a pair.
func ensureKey(path string) (*ecdsa.PrivateKey, error) {
	if exists(path) {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if block, _ := pem.Decode(bytes.TrimSpace(text)); block != nil {
			parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
			if key, ok := parsed.(*ecdsa.PrivateKey); ok {
				return key, nil
			}
		}
		return nil, fmt.Errorf("%s holds no ECDSA key; remove it, and a new one is made", path)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	text, err := keyPEM(key)
	if err != nil {
		return nil, err
	}
	return key, atomicfile.Write(path, text)
}

// RenewCertificates replaces this member's certificates: all, or those in the last third of their life.
// etcd, Keelson and kube-apiserver read the files for each new connection.
func (m *Machine) RenewCertificates(name string, onlyDue bool) *Plan {
	i, within := m.instance(name), authorityLife
	if onlyDue {
		within = renewalWindow
	}
	plan := i.simple(Phase{"renew", "sign this member's certificates again", func(context.Context) error { return i.issue(within) }})
	plan.concurrent = true
	return plan
}

// Certificate is the state of one of an instance's certificates.
type Certificate struct {
	File    string    `json:"file"`
	Expires time.Time `json:"expires,omitzero"`
	// Problem is empty if it is good for at least 30 more days.
	Problem string `json:"problem,omitempty"`
}

// Certificates checks an instance's certificates against their keys, the CA and the clock.
func (m *Machine) Certificates(name string) ([]Certificate, error) {
	i := m.instance(name)
	if err := i.load(); err != nil {
		return nil, err
	}
	a, err := i.authority()
	if err != nil {
		return nil, err
	}
	report := func(file string, c *x509.Certificate, err error) Certificate {
		r := Certificate{File: i.pki(file)}
		if err != nil {
			r.Problem = err.Error()
		} else if r.Expires = c.NotAfter; time.Until(c.NotAfter) < 0 {
			r.Problem = "has expired"
		} else if time.Until(c.NotAfter) < 30*day {
			r.Problem = "expires within 30 days"
		}
		return r
	}
	reports := []Certificate{report("ca.crt", a.pair.Leaf, nil)}
	for _, l := range i.leaves() {
		c, err := i.readLeaf(a, l.name)
		reports = append(reports, report(l.name+".crt", c, err))
	}
	return reports, nil
}
