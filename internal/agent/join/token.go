// Package join gives a node its identity: it recognises the cluster by the pin in a token, gets the node's first
// certificate with that token, and renews it in time.
package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

const handshakeTimeout = 15 * time.Second

// Token is what "keelson token create" prints.
type Token struct {
	// Bearer is the standard bootstrap token, ID.SECRET.
	Bearer string
	// Pin is that of the cluster's authority, or empty.
	Pin string
}

// ParseToken reads ID.SECRET.PIN or ID.SECRET.
func ParseToken(text string) (Token, error) {
	parts := regexp.MustCompile(`^([a-z0-9]{6}\.[a-z0-9]{16})(?:\.([0-9a-f]{64}))?$`).FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		// It is not repeated: it may be a token with a slip in it.
		return Token{}, errors.New(`the token is not of the form ID.SECRET.PIN; give all that "keelson token create" prints`)
	}
	return Token{Bearer: parts[1], Pin: parts[2]}, nil
}

// ErrWrongServer matches the error of a server that answers, but cannot show that it is the one of the pin.
var ErrWrongServer = errors.New("it is not the server that the token is for")

// Authority returns the pinned certificate from the first of the endpoints that proves to be certified by it.
// It sends nothing but the handshake.
func Authority(ctx context.Context, endpoints []string, pin string) (*x509.Certificate, error) {
	var failed error
	for _, endpoint := range endpoints {
		authority, err := authorityOf(ctx, endpoint, pin)
		if err == nil {
			return authority, nil
		}
		failed = errors.Join(failed, fmt.Errorf("%s: %w", endpoint, err))
	}
	return nil, failed
}

func authorityOf(ctx context.Context, endpoint, pin string) (authority *x509.Certificate, _ error) {
	u, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	if u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), "443")
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1", pki.AuthorityProtocol},
		// The function below does all that this leaves out.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) (err error) {
			authority, err = verify(state.PeerCertificates, u.Hostname(), pin)
			return err
		},
	}}
	conn, err := dialer.DialContext(ctx, "tcp", u.Host)
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return authority, nil
}

// verify finds the pinned certificate in a chain, and checks the chain against it alone. Anyone can show that
// certificate, but only its server has a key that it vouches for.
func verify(chain []*x509.Certificate, host, pin string) (*x509.Certificate, error) {
	i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pki.Pin(c) == pin })
	if i < 0 {
		return nil, fmt.Errorf("%w: its authority does not match the token's pin; check --server, or make a new token", ErrWrongServer)
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AddCert(chain[i])
	for _, between := range chain[min(1, i):i] {
		options.Intermediates.AddCert(between)
	}
	_, err := chain[0].Verify(options)
	if errors.As(err, new(x509.HostnameError)) {
		return nil, fmt.Errorf("%w: %w; use one of those names, or start the server with --tls-san %s", ErrWrongServer, err, host)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrWrongServer, err)
	}
	return chain[i], nil
}
