package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	v1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/atomicfile"
)

const (
	// answerTimeout is how long a request may wait for its approval before another is filed.
	answerTimeout = 15 * time.Minute
	// slowAnswer is when the user is told what the agent waits for.
	slowAnswer = 20 * time.Second
	// lookEvery is how often the clock is read. A timer for the whole wait would not count time in suspend.
	lookEvery = 5 * time.Minute
)

// Identity is one node's.
type Identity struct {
	Name string
	// File keeps the certificate and its key. If it is empty they are only in memory.
	File string
	// Bootstrap signs in with the token. It is nil if there is none.
	Bootstrap *client.Client
	Logger    *slog.Logger
}

// First gets a certificate with the token.
func (id Identity) First(ctx context.Context) (*tls.Certificate, error) {
	if id.Bootstrap == nil {
		return nil, errors.New(`the node has no valid certificate; pass --token with one from "keelson token create"`)
	}
	certificate, err := id.obtain(ctx, id.Bootstrap)
	if apierrors.IsUnauthorized(err) {
		err = fmt.Errorf(`the server does not accept the token (%w); make a new one with "keelson token create"`, err)
	}
	return certificate, err
}

func (id Identity) obtain(ctx context.Context, c *client.Client) (*tls.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	defer time.AfterFunc(slowAnswer, func() {
		id.Logger.Info(`waiting for the node's certificate to be approved and signed; see "kubectl get csr"`)
	}).Stop()
	asked := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:" + id.Name, Organization: []string{"system:nodes"}}}
	text, err := client.Certify(ctx, c, v1.KubeAPIServerClientKubeletSignerName, asked, v1.UsageClientAuth)
	if err != nil {
		return nil, err
	}
	certificate, err := client.ParseKeyPair(text)
	if err == nil && id.File != "" {
		err = atomicfile.Write(id.File, text)
	}
	return certificate, err
}

// KeepRenewed replaces a client's certificate, and its key, after 70 to 90% of its life. One that has expired, as
// after a long time offline, takes the token to replace.
func (id Identity) KeepRenewed(ctx context.Context, c *client.Client, now func() time.Time) {
	share := 0.7 + 0.2*rand.Float64()
	for {
		leaf := c.Certificate().Leaf
		due := leaf.NotBefore.Add(time.Duration(share * float64(leaf.NotAfter.Sub(leaf.NotBefore))))
		wait := due.Sub(now())
		if wait <= 0 {
			if err := id.renew(ctx, c, now().After(leaf.NotAfter)); err == nil {
				id.Logger.Info("renewed the node's certificate", "expires", c.Certificate().Leaf.NotAfter)
			} else if ctx.Err() == nil {
				id.Logger.Warn("cannot renew the node's certificate", "expires", leaf.NotAfter, "error", err)
			}
			wait = time.Minute
		}
		select {
		case <-time.After(min(wait, lookEvery)):
		case <-ctx.Done():
			return
		}
	}
}

func (id Identity) renew(ctx context.Context, c *client.Client, expired bool) (err error) {
	var certificate *tls.Certificate
	if expired {
		certificate, err = id.First(ctx)
	} else {
		certificate, err = id.obtain(ctx, c)
	}
	if err != nil {
		return err
	}
	return c.Present(certificate)
}
