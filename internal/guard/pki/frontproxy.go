package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// FrontProxyName is the common name under which the server calls an aggregated one.
const FrontProxyName = "front-proxy-client"

// FrontProxy returns the authority that tells aggregated servers that a request comes from this server. It is not a,
// which signs for users. Each workspace has its own: otherwise its administrator could point an APIService at the
// root's aggregated server, and be believed there to be in system:masters.
func (a *Authority) FrontProxy() *Authority {
	return a.below("keelson-front-proxy-ca", deriveKey(a.key, "front proxy"))
}

// GroupServers returns the authority for the serving certificates of the servers of one API group.
func (a *Authority) GroupServers(group string) *Authority {
	return a.below("keelson-group-ca", deriveKey(a.key, "servers of "+group))
}

// ProxyCredentials is the client certificate for the aggregated servers of one workspace.
type ProxyCredentials struct {
	tls.Certificate
	issued issued
}

// ProxyClient has FrontProxy issue ProxyCredentials.
func (a *Authority) ProxyClient(now time.Time) (*ProxyCredentials, error) {
	i, err := a.FrontProxy().issue(x509.Certificate{
		Subject: pkix.Name{CommonName: FrontProxyName}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, now)
	if err != nil {
		return nil, err
	}
	return &ProxyCredentials{tls.Certificate{Certificate: [][]byte{i.certificate.Raw}, PrivateKey: i.key, Leaf: i.certificate}, i}, nil
}

// Due reports whether the credentials are to be replaced.
func (c *ProxyCredentials) Due(a *Authority, now time.Time) bool { return c.issued.due(a, now) }
