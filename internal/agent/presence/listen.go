package presence

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/nodeapi"
	"github.com/keelson-io/keelson/internal/atomicfile"
)

// serveScrapers serves over TLS until ctx ends. Until a serving certificate has been approved it presents the node's
// client certificate, which proves the node's name to the server but no address to anyone.
func (p *presence) serveScrapers(ctx context.Context, listener net.Listener) {
	var serving atomic.Pointer[tls.Certificate]
	if p.DataDir != "" {
		certifying := make(chan struct{})
		defer func() { <-certifying }()
		go func() {
			defer close(certifying)
			p.keepCertified(ctx, &serving)
		}()
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if c := serving.Load(); c != nil && time.Now().Before(c.Leaf.NotAfter) {
				return c, nil
			}
			return p.Client.Certificate(), nil
		},
	}
	err := p.serve(ctx, tls.NewListener(listener, config), &nodeapi.Guard{
		Node: p.Node.Name, Post: p.Client.Post, Next: p.handler(),
		Authorities: func() *x509.CertPool { return cmp.Or(p.scrapers.Load(), p.Client.Authority()) },
	})
	if ctx.Err() == nil {
		p.Logger.Error("the node no longer listens", "error", err)
	}
}

// keepCertified asks for a certificate with the node's addresses, and for the next at two thirds of its life. Someone
// must approve each: the addresses are only the node's own word.
func (p *presence) keepCertified(ctx context.Context, serving *atomic.Pointer[tls.Certificate]) {
	asked := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:" + p.Node.Name, Organization: []string{"system:nodes"}}}
	for _, a := range p.Node.Status.Addresses {
		if ip := net.ParseIP(a.Address); ip != nil {
			asked.IPAddresses = append(asked.IPAddresses, ip)
		} else {
			asked.DNSNames = append(asked.DNSNames, a.Address)
		}
	}
	file := filepath.Join(p.DataDir, "serving.pem")
	text, _ := os.ReadFile(file) // One that cannot be read is replaced.
	for pause := time.Duration(0); ; pause = time.Minute {
		if pair, err := client.ParseKeyPair(text); err == nil && p.covers(pair.Leaf) {
			serving.Store(pair)
			pause = max(pause, time.Until(pair.Leaf.NotBefore.Add(pair.Leaf.NotAfter.Sub(pair.Leaf.NotBefore)/3*2)))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		issued, err := client.Certify(ctx, p.Client, certificatesv1.KubeletServingSignerName, asked, certificatesv1.UsageServerAuth)
		if err == nil {
			text, err = issued, atomicfile.Write(file, issued)
		}
		if errors.Is(err, client.ErrDenied) {
			p.Logger.Warn("the node gets no serving certificate, and asks again when it is restarted", "error", err)
			return
		} else if err != nil && ctx.Err() == nil {
			p.Logger.Warn("the node has no new serving certificate yet", "error", err)
		}
	}
}

func (p *presence) covers(certificate *x509.Certificate) bool {
	return certificate.Subject.CommonName == "system:node:"+p.Node.Name &&
		!slices.ContainsFunc(p.Node.Status.Addresses, func(a corev1.NodeAddress) bool { return certificate.VerifyHostname(a.Address) != nil })
}
