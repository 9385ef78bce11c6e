package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Each workspace has an authority and token keys of its own, which the root's do not vouch for. So nothing that it
// issues counts with anyone who trusts the root: not a serving certificate with a client, a client certificate with
// a kubelet, or a token with a cloud provider. They are a function of the root's keys and the workspace's id, so they
// are stored nowhere, are the same on every replica, and follow the rotation of the root's token keys.

// workspaceIssuer is followed by the id in the name of a workspace's authority.
const workspaceIssuer = "keelson-workspace-ca@"

type derivation struct {
	once      sync.Once
	authority *Authority
}

// For returns the authority of a workspace. That of the root, whose id is 0, is a itself.
func (a *Authority) For(workspace int64) *Authority {
	if workspace == 0 {
		return a
	}
	d := a.workspaces.Of(workspace)
	d.once.Do(func() { d.authority = a.derive(workspace) })
	return d.authority
}

// WorkspaceOf returns the id of the workspace that a certificate claims as its issuer, or 0. It verifies nothing.
func WorkspaceOf(certificate *x509.Certificate) int64 {
	text, found := strings.CutPrefix(certificate.Issuer.CommonName, workspaceIssuer)
	if id, err := strconv.ParseInt(text, 10, 64); found && err == nil {
		return id
	}
	return 0
}

func (a *Authority) derive(workspace int64) *Authority {
	id := strconv.FormatInt(workspace, 10)
	own := a.below(workspaceIssuer+id, deriveKey(a.key, "workspace "+id))
	for _, key := range a.tokenKeys {
		own.tokenKeys = append(own.tokenKeys, tokenKey(deriveKey(key.Private, "workspace "+id), key.Created))
	}
	return own
}

// below returns an authority that has the same bytes whenever it is made of the same key.
func (a *Authority) below(name string, key *ecdsa.PrivateKey) *Authority {
	own, template := &Authority{key: key, renewals: a.renewals}, authorityTemplate(pkix.Name{CommonName: name})
	// RFC 5280 has this date for a certificate that does not expire.
	template.SerialNumber, template.NotAfter = big.NewInt(1), time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
	var err error
	if own.certificate, err = sign(template, &own.key.PublicKey, template, repeatable{own.key}); err != nil {
		panic(err) // The template is constant, the key is valid, and nothing is read.
	}
	return own
}

func deriveKey(parent *ecdsa.PrivateKey, purpose string) *ecdsa.PrivateKey {
	secret, _ := parent.Bytes() // It fails only for an unknown curve.
	// About one result in four thousand million is no key.
	for attempt := 0; ; attempt++ {
		scalar, _ := hkdf.Key(sha256.New, secret, nil, fmt.Sprintf("keelson %s %d", purpose, attempt), len(secret))
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil {
			return key
		}
	}
}

// repeatable signs as RFC 6979 says, so that a certificate has the same bytes whenever it is made.
type repeatable struct{ *ecdsa.PrivateKey }

func (r repeatable) Sign(_ io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	return r.PrivateKey.Sign(nil, digest, options)
}
