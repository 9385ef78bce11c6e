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

// Kubeconfig issues a client certificate and returns a kubeconfig that holds all that a client needs. The
// certificate lasts a year; renewAt is when two thirds of that are over.
func (a *Authority) Kubeconfig(serverURL, user string, groups []string, now time.Time) (
	data []byte, renewAt time.Time, err error,
) {
	if user == "" {
		return nil, time.Time{}, errors.New("a kubeconfig needs a user name")
	}
	client, err := a.issue(x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, now)
	if err != nil {
		return nil, time.Time{}, err
	}
	key := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: marshalKey(client.key)})
	embed := base64.StdEncoding.EncodeToString
	data = fmt.Appendf(nil, kubeconfigLayout,
		serverURL, embed(a.CertificatePEM()), user, embed(certificatePEM(client.certificate)), embed(key))
	return data, client.renewAt, nil
}
