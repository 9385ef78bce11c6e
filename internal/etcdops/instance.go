package etcdops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

// instance is a name on a machine. It exists from when its config file is written, which is first, until that is
// removed, which is last. It owns that file, its pki, its folder of state and its units, and nothing else.
type instance struct {
	*Machine
	Config
	dryRun bool
}

func (m *Machine) instance(name string) *instance {
	return &instance{Machine: m, Config: Config{Name: name}}
}

func (i *instance) etc(name string) string   { return filepath.Join(i.configDir(), i.Name, name) }
func (i *instance) state(name string) string { return filepath.Join(i.stateDir(), i.Name, name) }
func (i *instance) configFile() string       { return i.etc("config.yaml") }
func (i *instance) originFile() string       { return i.state("origin.json") }
func (i *instance) dataDir() string          { return i.state("data") }
func (i *instance) hasData() bool            { return exists(filepath.Join(i.dataDir(), "member/wal")) }
func (i *instance) clientURL() string        { return httpsURL(i.Address, i.ClientPort) }
func (i *instance) peerURL() string          { return httpsURL(i.Address, i.PeerPort) }

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
func httpsURL(host string, port int) string { return "https://" + hostPort(host, port) }

func (i *instance) load() error {
	if err := checkName(i.Name); err != nil {
		return err
	}
	c, err := ReadConfig(i.configFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no instance %q under %s; \"keelson etcd list\" shows those that there are", i.Name, i.Root)
	case err != nil:
		return err
	case c.Name != i.Name:
		return fmt.Errorf("%s: name must be %s, as the folder is; an instance cannot be renamed", i.configFile(), i.Name)
	case slices.Contains([]string{c.Member, c.Address, c.Version, c.ReleaseURL, c.Service, c.SnapshotDir}, "") ||
		slices.Contains([]int{c.ClientPort, c.PeerPort, c.SnapshotKeep}, 0):
		return fmt.Errorf("%s lacks some of the settings that init wrote; put them back", i.configFile())
	}
	i.Config = c.Over(Config{})
	return nil
}

func (i *instance) configText() ([]byte, error) { return yaml.Marshal(i.Config) }

func (i *instance) save() error {
	text, err := i.configText()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(i.etc(""), 0o755); err != nil {
		return err
	}
	if err := atomicfile.Write(i.configFile(), text); err != nil {
		return err
	}
	return os.MkdirAll(i.state(""), 0o700)
}

// origin is what etcd needs to know when it starts without data.
type origin struct {
	Format int `json:"format"`
	// Peers is etcd's initial cluster.
	Peers string `json:"peers"`
	// Token is there only until a new cluster's first start. A member that later loses its disk then fails to start,
	// rather than serving an empty cluster.
	Token string `json:"token,omitempty"`
}

func (i *instance) readOrigin() (o origin, _ error) {
	text, err := os.ReadFile(i.originFile())
	if errors.Is(err, fs.ErrNotExist) {
		return o, fmt.Errorf("the instance %q is in no cluster yet; run its init or join to the end", i.Name)
	}
	if err == nil {
		err = json.Unmarshal(text, &o)
	}
	if err != nil {
		return o, fmt.Errorf("read %s: %w", i.originFile(), err)
	}
	if o.Format != format {
		return o, newerFormat(i.originFile(), o.Format)
	}
	return o, nil
}

func (i *instance) writeOrigin(peers, token string) error {
	text, err := json.Marshal(origin{Format: format, Peers: peers, Token: token})
	if err != nil {
		return err
	}
	return atomicfile.Write(i.originFile(), text)
}

// spendToken follows any start that may have been a cluster's first.
func (i *instance) spendToken(ctx context.Context) error {
	o, err := i.readOrigin()
	if err != nil || o.Token == "" || !i.hasData() {
		return err
	}
	if err := i.writeOrigin(o.Peers, ""); err != nil {
		return err
	}
	return i.service().install(ctx)
}

// alone is the initial cluster that has only this member.
func (i *instance) alone() string { return i.Member + "=" + i.peerURL() }

// knownEndpoints returns this member's endpoint, and those that its cluster had when it was last asked.
func (i *instance) knownEndpoints() []string {
	text, _ := os.ReadFile(i.state("endpoints")) // They are hints.
	others := slices.DeleteFunc(strings.Fields(string(text)), func(url string) bool { return url == i.clientURL() })
	return append([]string{i.clientURL()}, others...)
}

func (i *instance) rememberEndpoints(urls []string) {
	if !i.dryRun {
		_ = atomicfile.WriteUnsynced(i.state("endpoints"), []byte(strings.Join(urls, "\n")+"\n"))
	}
}

// command returns the member's command line.
func (i *instance) command() ([]string, error) {
	o, err := i.readOrigin()
	start := "--initial-cluster-state=existing"
	if o.Token != "" {
		start = "--initial-cluster-token=" + o.Token
	}
	return append(i.commandFor(i.dataDir(), i.clientURL(), i.peerURL()), "--initial-cluster="+o.Peers, start), err
}

func (i *instance) commandFor(dataDir, listenClient, listenPeer string) []string {
	return slices.Concat([]string{
		i.program("etcd"), "--name=" + i.Member, "--data-dir=" + dataDir, "--pre-vote=true",
		"--listen-client-urls=" + listenClient, "--advertise-client-urls=" + i.clientURL(),
		"--listen-peer-urls=" + listenPeer, "--initial-advertise-peer-urls=" + i.peerURL(),
		"--client-cert-auth=true", "--trusted-ca-file=" + i.pki("ca.crt"),
		"--cert-file=" + i.pki("server.crt"), "--key-file=" + i.pki("server.key"),
		"--peer-client-cert-auth=true", "--peer-trusted-ca-file=" + i.pki("ca.crt"), "--peer-cert-allowed-cn=" + memberCommonName,
		"--peer-cert-file=" + i.pki("server.crt"), "--peer-key-file=" + i.pki("server.key"),
		"--peer-client-cert-file=" + i.pki("peer.crt"), "--peer-client-key-file=" + i.pki("peer.key"),
		"--enable-grpc-gateway=false",
	}, i.EtcdArgs)
}

// erase removes all that the instance owns. It must not be running.
func (i *instance) erase() error {
	if err := removeAll(i.state(""), i.pki(""), i.configFile()); err != nil {
		return err
	}
	if others, _ := os.ReadDir(i.etc("")); len(others) > 0 {
		i.say("  %s stays, as it has other files", i.etc(""))
		return nil
	}
	return removeAll(i.etc(""))
}
