package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/cluster"
	"github.com/keelson-io/keelson/internal/agent/join"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/agent/pods"
	"github.com/keelson-io/keelson/internal/agent/presence"
)

// member is one node of a cluster.
type member struct {
	*Config
	node        *corev1.Node
	pods        pods.Config
	authority   *x509.CertPool
	identity    join.Identity
	certificate *tls.Certificate
	// dir is nil for a simulated node.
	dir *dataDir
	// registered is called when the Node first exists.
	registered func()
}

// runJoined needs the server only if the node has never joined.
func runJoined(ctx context.Context, c *Config, dir *dataDir, node *corev1.Node, config pods.Config) (err error) {
	m := &member{Config: c, node: node, pods: config, dir: dir, registered: func() { c.Logger.Info("the node is registered", "name", c.Name) }}
	m.identity = join.Identity{Name: c.Name, File: dir.file("node.pem"), Logger: c.Logger}
	if m.authority, err = trust(ctx, c, dir.file("authority.crt")); err != nil {
		return err
	}
	if m.identity.Bootstrap, err = bootstrapClient(c, m.authority); err != nil {
		return err
	}
	text, err := os.ReadFile(m.identity.File)
	if errors.Is(err, fs.ErrNotExist) {
		err = m.join(ctx)
	} else if err == nil {
		if m.certificate, err = client.ParseKeyPair(text); err != nil {
			err = fmt.Errorf("read %s: %w; delete it, and join again with --token", m.identity.File, err)
		}
	}
	if err != nil {
		return err
	}
	if m.identity.Bootstrap != nil {
		m.identity.Bootstrap.Close()
	}
	return m.run(ctx)
}

func bootstrapClient(c *Config, authority *x509.CertPool) (*client.Client, error) {
	if c.Token.Bearer == "" {
		return nil, nil //nolint:nilnil // A node that has joined needs no token.
	}
	return client.New(client.Options{Servers: c.Servers, Authority: authority, Token: c.Token.Bearer})
}

func (m *member) join(ctx context.Context) error {
	return persist(ctx, m.pods.Logger, func() (final bool, err error) {
		m.certificate, err = m.identity.First(ctx)
		_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
		_, unsaved := errors.AsType[*fs.PathError](err)
		return m.identity.Bootstrap == nil || client.Refused(err) || errors.Is(err, client.ErrDenied) || unverified || unsaved, err
	})
}

func (m *member) run(outer context.Context) error {
	link := &cluster.Link{Node: m.node, Pace: pace.New(), Logger: m.pods.Logger}
	options := client.Options{
		Servers: m.Servers, Authority: m.authority, Certificate: m.certificate, Observe: link.Pace.Observe, Logger: link.Logger,
	}
	if m.dir != nil {
		options.Learn = m.dir.file("endpoints.json")
	}
	server, err := url.Parse(m.Servers.Endpoints[0])
	if err != nil {
		return err
	}
	if link.Client, err = client.New(options); err != nil {
		return err
	}
	defer link.Client.Close()
	config := m.pods
	config.Sink, config.Node.Source = link, link
	config.Node.ServerHost, config.Node.ServerPort = server.Hostname(), cmp.Or(server.Port(), "443")
	set, err := pods.Open(config)
	if err != nil {
		return err
	}

	ctx, fail := context.WithCancelCause(outer)
	defer fail(nil)
	var parts sync.WaitGroup
	parts.Go(func() { set.Run(ctx) })
	parts.Go(func() { m.identity.KeepRenewed(ctx, link.Client, time.Now) })
	if m.dir != nil || len(m.Servers.Endpoints) > 1 {
		parts.Go(func() { link.Client.Run(ctx) })
	}
	// The first report should find the Node, but scrapers must not have to wait for a server.
	err = link.Register(ctx)
	parts.Go(func() { fail(m.present(ctx, link, set)) })
	if err := m.register(ctx, link, err); err != nil {
		fail(err)
	}
	link.Follow(ctx, set)
	parts.Wait()
	return context.Cause(ctx)
}

func (m *member) present(ctx context.Context, link *cluster.Link, set *pods.Set) error {
	config := presence.Config{
		Options: m.Presence, Client: link.Client, Pace: link.Pace, Host: set, Node: m.node, Register: link.Register, Logger: link.Logger,
	}
	if m.dir != nil {
		config.DataDir = m.dir.path
	}
	return presence.Run(ctx, config)
}

// register goes on from a first try until the Node exists. It gives up only if the server finds fault with that.
func (m *member) register(ctx context.Context, link *cluster.Link, err error) error {
	for failures := 1; err != nil; failures++ {
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			return fmt.Errorf("register the node: %w", err)
		}
		if failures == 1 && ctx.Err() == nil {
			link.Logger.Warn("cannot reach the server, and will keep trying; the node's Pods keep running", "error", err)
		}
		if err := link.Pace.Retry(ctx, failures); err != nil {
			return err
		}
		err = link.Register(ctx)
	}
	m.registered()
	return nil
}
