package nodes

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

const (
	dialTimeout = 10 * time.Second
	kubeletPort = 10250
)

func (id nodeID) key() storage.Key {
	return storage.Key{Scope: storage.Scope{Workspace: id.workspace, Resource: "nodes"}, Name: id.name}
}

// modeOf is empty for a Node that is missing, or that no agent runs.
func modeOf(stored *state.Object) keelsonv1.StatusMode {
	if stored == nil {
		return ""
	}
	return keelsonv1.StatusMode(stored.Labels().Get(keelsonv1.StatusModeLabel))
}

func (f *Fleet) mode(id nodeID) keelsonv1.StatusMode {
	return modeOf(f.Service.Store.View().Get(id.key()))
}

// dialNode returns a connection on which a node serves HTTP/1.1: through its tunnel if it has one, and otherwise
// directly, inside TLS.
func (f *Fleet) dialNode(ctx context.Context, id nodeID, unverified bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	node, err := kind.Get[*corev1.Node](f.Service.Reader(id.workspace), "nodes", "", id.name)
	if err != nil {
		return nil, err
	}
	if node.Labels[keelsonv1.StatusModeLabel] != "" {
		if conn, err := f.dialTunnel(ctx, id); !errors.Is(err, errNoTunnel) {
			return conn, err
		}
		if node.Status.DaemonEndpoints.KubeletEndpoint.Port == 0 {
			return nil, unavailable("node %q has no tunnel open and does not listen; see that its agent runs and reaches the server", id.name)
		}
	}
	address := addressOf(node)
	if address == "" {
		return nil, unavailable("node %q has no address", id.name)
	}
	conn, err := f.Dialer(id.workspace)(ctx, "tcp", net.JoinHostPort(address, apiPort(node)))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		GetClientCertificate: f.asNodeClient.presenter(f.Authority),
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection does it.
	}
	// All nodes honour the server's certificate, so a tenant must not be able to aim it at another's node.
	if id.workspace != 0 || !unverified && !f.TrustAnyKubelet {
		config.VerifyConnection = func(s tls.ConnectionState) error { return f.verifyNode(s.PeerCertificates, id, node) }
	}
	return handshake(ctx, conn, config)
}

func handshake(ctx context.Context, conn net.Conn, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

// verifyNode goes by the node's name, not by its address, which is the node's own word.
func (f *Fleet) verifyNode(offered []*x509.Certificate, id nodeID, node *corev1.Node) error {
	leaf := offered[0]
	_, err := leaf.Verify(x509.VerifyOptions{Roots: f.issuer(id.workspace).Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	if err == nil && leaf.Subject.CommonName != "system:node:"+id.name {
		return fmt.Errorf("the certificate at its address is that of %q", leaf.Subject.CommonName)
	}
	if err != nil && id.workspace == 0 && f.KubeletCAs != nil {
		options := x509.VerifyOptions{Roots: f.KubeletCAs, Intermediates: x509.NewCertPool()}
		for _, intermediate := range offered[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		// A kubelet's own certificate has only its host's name.
		if options.DNSName = id.name; leaf.VerifyHostname(id.name) != nil {
			options.DNSName = addressOf(node)
		}
		_, err = leaf.Verify(options)
	}
	if err != nil {
		return fmt.Errorf("%w; set serverTLSBootstrap in the kubelet's config and approve its request, "+
			"or start the server with --kubelet-certificate-authority", err)
	}
	return nil
}

func (f *Fleet) issuer(workspace int64) *pki.Authority { return f.Authority.Current().For(workspace) }

// addressOf prefers what needs no DNS.
func addressOf(node *corev1.Node) string {
	for _, preferred := range []corev1.NodeAddressType{
		corev1.NodeInternalIP, corev1.NodeInternalDNS, corev1.NodeExternalIP, corev1.NodeExternalDNS, corev1.NodeHostName,
	} {
		for _, a := range node.Status.Addresses {
			if a.Type == preferred {
				return a.Address
			}
		}
	}
	return ""
}

func apiPort(node *corev1.Node) string {
	return strconv.Itoa(int(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, kubeletPort)))
}

// identity is a client certificate of the server's own. It is issued on first use, and never leaves memory.
type identity struct {
	user   string
	groups []string

	mu     sync.Mutex
	issued *pki.Credentials
	pair   *tls.Certificate
}

func (i *identity) presenter(source pki.Source) func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		i.mu.Lock()
		defer i.mu.Unlock()
		if authority, now := source.Current(), time.Now(); i.issued == nil || i.issued.Due(authority, now) {
			issued, err := authority.Client(i.user, i.groups, now)
			if err != nil {
				return nil, err
			}
			pair, err := tls.X509KeyPair(issued.Certificate, issued.Key)
			if err != nil {
				return nil, err
			}
			i.issued, i.pair = issued, &pair
		}
		return i.pair, nil
	}
}
