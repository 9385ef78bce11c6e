package keelson

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"

	"github.com/keelson-io/keelson/internal/api/nodes"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/configfile"
)

// Nodes says how the server deals with its nodes.
type Nodes struct {
	// KubeletCAFile names a PEM file of authorities that vouch for kubelets, besides the server's own.
	KubeletCAFile string
	// TrustAnyKubelet has the server verify no kubelet of the root workspace. Whoever can answer at a Node's address
	// then sees what users send to it.
	TrustAnyKubelet bool
	// DisablePacing lets agents write and reconnect as soon as they can, however many they are.
	DisablePacing bool
}

// configure completes the Config of a fleet.
func (n Nodes) configure(c nodes.Config) (nodes.Config, error) {
	c.TrustAnyKubelet, c.DisablePacing = n.TrustAnyKubelet, n.DisablePacing
	c.Replicas = func() []netip.AddrPort { return bootstrap.Replicas(c.Service.Store.View()) }
	if n.KubeletCAFile == "" {
		return c, nil
	}
	if n.TrustAnyKubelet {
		return c, errors.New("a certificate authority for kubelets has no effect if they are not verified; give one of the two settings")
	}
	bundle, err := configfile.Text(n.KubeletCAFile)
	if err != nil {
		return c, fmt.Errorf("read the certificate authority for kubelets: %w", err)
	}
	if c.KubeletCAs = x509.NewCertPool(); !c.KubeletCAs.AppendCertsFromPEM(bundle) {
		return c, fmt.Errorf("%s has no certificate; it must hold PEM, from -----BEGIN CERTIFICATE----- on", n.KubeletCAFile)
	}
	return c, nil
}
