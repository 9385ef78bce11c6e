package launch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
)

// EtcdOptions describe a cluster. The zero value is one member without TLS.
type EtcdOptions struct {
	// Program is the path of etcd, which is otherwise looked for on PATH.
	Program string
	Members int
	// TLS makes the members serve TLS, and demand a client certificate.
	TLS bool
	// Flags go last on each member's command line.
	Flags []string
}

// Etcd is a cluster with its data in a temporary folder.
type Etcd struct {
	Members []*Service
	// CAFile, CertFile and KeyFile are what a client needs, if the cluster has TLS.
	CAFile, CertFile, KeyFile string

	dir   string
	peers *peerNetwork
}

// StartEtcd starts a cluster of etcd, and waits until each member has a leader.
func StartEtcd(ctx context.Context, options EtcdOptions) (_ *Etcd, err error) {
	program, err := findProgram(cmp.Or(options.Program, "etcd"), "")
	if err != nil {
		return nil, err
	}
	n := max(options.Members, 1)
	e := &Etcd{}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	if e.dir, err = os.MkdirTemp("", "etcd-"); err != nil {
		return nil, err
	}
	if e.peers, err = newPeerNetwork(n); err != nil {
		return nil, err
	}
	ports, err := freePorts(2 * n)
	if err != nil {
		return nil, err
	}
	var cluster []string
	for i := range n {
		cluster = append(cluster, fmt.Sprintf("m%d=%s", i, e.peers.urls[i]))
	}
	scheme, common := "http://", []string{"--initial-cluster", strings.Join(cluster, ","), "--log-level", "warn"}
	if options.TLS {
		if err := writeKeys(e.dir); err != nil {
			return nil, err
		}
		e.CAFile, e.CertFile, e.KeyFile = e.path("ca.crt"), e.path("admin.crt"), e.path("admin.key")
		scheme, common = "https://", append(common, "--client-cert-auth", "--trusted-ca-file", e.CAFile,
			"--cert-file", e.path("server.crt"), "--key-file", e.path("server.key"))
	}
	for i := range n {
		name, address, peer := fmt.Sprint("m", i), "127.0.0.1:"+ports[i], "127.0.0.1:"+ports[n+i]
		member := &Service{Address: address, program: program, args: append([]string{
			"--name", name, "--data-dir", e.path(name),
			"--listen-client-urls", scheme + address, "--advertise-client-urls", scheme + address,
			"--listen-peer-urls", "http://" + peer, "--initial-advertise-peer-urls", e.peers.urls[i],
		}, append(common, options.Flags...)...)}
		member.probe = func(ctx context.Context) error { return e.probe(ctx, scheme+address) }
		e.Members = append(e.Members, member)
		e.peers.serve(i, peer)
	}
	return e, e.Restart(ctx)
}

func (e *Etcd) path(name string) string { return filepath.Join(e.dir, name) }

func (e *Etcd) probe(ctx context.Context, host string) error {
	config, err := rest.TLSConfigFor(&rest.Config{
		TLSClientConfig: rest.TLSClientConfig{CAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile},
	})
	if err != nil {
		return err
	}
	return probeReady(ctx, &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}, host)
}

// URL returns the value of --storage for a prefix, with all members or else the given addresses.
func (e *Etcd) URL(prefix string, addresses ...string) string {
	if len(addresses) == 0 {
		for _, member := range e.Members {
			addresses = append(addresses, member.Address)
		}
	}
	location := "etcd://" + strings.Join(addresses, ",") + "/" + prefix
	if e.CAFile != "" {
		location += "?" + url.Values{"cacert": {e.CAFile}, "cert": {e.CertFile}, "key": {e.KeyFile}}.Encode()
	}
	return location
}

// Restart kills the members that run, starts them all, and waits until each has a leader.
func (e *Etcd) Restart(ctx context.Context) error {
	for _, member := range e.Members {
		member.Kill()
		if err := member.start(); err != nil {
			return err
		}
	}
	for _, member := range e.Members {
		if err := member.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Isolate cuts a member off from the others, in both directions. Its clients still reach it.
func (e *Etcd) Isolate(member int) { e.peers.isolate(member, true) }

// Rejoin ends an Isolate.
func (e *Etcd) Rejoin(member int) { e.peers.isolate(member, false) }

// Close ends the members and removes their data.
func (e *Etcd) Close() {
	for _, member := range e.Members {
		member.Kill()
	}
	if e.peers != nil {
		e.peers.close()
	}
	_ = os.RemoveAll(e.dir)
}
