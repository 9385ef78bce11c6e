package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

// kubeconfigLayout takes the server, the authority, the user, the certificate and the key. Go's quoting is valid YAML.
const kubeconfigLayout = `apiVersion: v1
kind: Config
current-context: keelson
contexts:
- name: keelson
  context:
    cluster: keelson
    user: %[3]q
clusters:
- name: keelson
  cluster:
    server: %[1]q
    certificate-authority-data: %[2]s
users:
- name: %[3]q
  user:
    client-certificate-data: %[4]s
    client-key-data: %[5]s
`

// CredentialsPath is the route of a workspace that answers with Credentials for its administrator.
const CredentialsPath = "/keelson/v1/credentials"

// Credentials are all that a client needs besides the server's address, in PEM.
type Credentials struct {
	User        string `json:"user"`
	Authority   []byte `json:"-"`
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`

	issued issued
}

// Due reports whether two thirds of the certificate's life are over, or the authority has asked for a renewal.
func (c *Credentials) Due(a *Authority, now time.Time) bool { return c.issued.due(a, now) }

// Client issues a client certificate, which lasts a year.
func (a *Authority) Client(user string, groups []string, now time.Time) (*Credentials, error) {
	if user == "" {
		return nil, errors.New("a client certificate needs a user name")
	}
	client, err := a.issue(x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, now)
	if err != nil {
		return nil, err
	}
	return &Credentials{
		User: user, Authority: a.CertificatePEM(), Certificate: certificatePEM(client.certificate),
		Key:    pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: marshalKey(client.key)}),
		issued: client,
	}, nil
}

// Kubeconfig returns the credentials as a file that refers to no other.
func (c *Credentials) Kubeconfig(serverURL string) []byte {
	embed := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, kubeconfigLayout, serverURL, embed(c.Authority), c.User, embed(c.Certificate), embed(c.Key))
}
