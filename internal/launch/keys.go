package launch

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// writeKeys gives the reference a CA, a serving certificate, an administrator's certificate and a key
// for service account tokens, unless dir has them from an earlier run.
func writeKeys(dir string) error {
	last := filepath.Join(dir, "sa.key")
	if _, err := os.Stat(last); err == nil {
		return nil
	}
	ca := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "reference-ca"},
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	caKey, err := issue(filepath.Join(dir, "ca"), ca, ca, nil)
	if err != nil {
		return err
	}
	for name, leaf := range map[string]*x509.Certificate{
		"server": {Subject: pkix.Name{CommonName: "apiserver"}, IPAddresses: []net.IP{{127, 0, 0, 1}}},
		"admin":  {Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}},
	} {
		if _, err := issue(filepath.Join(dir, name), leaf, ca, caKey); err != nil {
			return err
		}
	}
	tokenKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	return writeKey(last, tokenKey)
}

// issue writes path.crt and path.key. With no caKey the certificate signs itself.
func issue(path string, template, ca *x509.Certificate, caKey crypto.Signer) (crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if caKey == nil {
		caKey = key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 30)
	der, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), caKey)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(path+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600); err != nil {
		return nil, err
	}
	return key, writeKey(path+".key", key)
}

func writeKey(path string, key crypto.PrivateKey) error {
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
