package etcdops

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/configfile"
)

// The defaults that a command's help names.
const (
	DefaultName       = "main"
	DefaultVersion    = "3.6.17"
	DefaultReleaseURL = "https://github.com/etcd-io/etcd/releases/download"
)

const (
	format = 1

	serviceSystemd    = "systemd"
	serviceSupervised = "supervised"
	off               = "off"
)

// Config is an instance's settings. A field with its zero value is not given.
type Config struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Member is the name in the cluster.
	Member     string `json:"member"`
	Address    string `json:"address"`
	ClientPort int    `json:"clientPort"`
	PeerPort   int    `json:"peerPort"`
	// ExtraNames are further hosts under which clients may reach the member.
	ExtraNames []string `json:"extraNames"`
	Version    string   `json:"version"`
	// Binary is someone else's etcd. Without one, the instance owns a copy from the Version's archive.
	Binary        string   `json:"binary"`
	ReleaseURL    string   `json:"releaseURL"`
	Service       string   `json:"service"`
	SnapshotEvery string   `json:"snapshotEvery"`
	SnapshotKeep  int      `json:"snapshotKeep"`
	SnapshotDir   string   `json:"snapshotDir"`
	EtcdArgs      []string `json:"etcdArgs"`
}

// ReadConfig reads a file with some or all of the settings.
func ReadConfig(path string) (c Config, _ error) {
	text, err := configfile.Text(path)
	if err != nil {
		return c, err
	}
	file, err := configfile.Parse(path, text)
	if err != nil {
		return c, err
	}
	// The format comes first, since a newer one explains whatever else seems wrong.
	var fields map[string]any
	_ = file.Decode(&fields)
	if found, _ := fields["format"].(float64); found > format {
		return c, newerFormat(path, int(found))
	}
	if err := file.Decode(&c); err != nil {
		return c, err
	}
	if field, err := c.validate(); err != nil {
		return c, file.Errorf(field, "%w", err)
	}
	return c, nil
}

func newerFormat(path string, found int) error {
	return fmt.Errorf("%s has format %d, and this keelson knows only format %d; use a newer keelson", path, found, format)
}

// Over returns the settings, with those of base where they give none.
func (c Config) Over(base Config) Config {
	list := func(own, other []string) []string {
		if own == nil {
			return other
		}
		return own
	}
	return Config{
		Format: format, Name: cmp.Or(c.Name, base.Name), Member: cmp.Or(c.Member, base.Member), Address: cmp.Or(c.Address, base.Address),
		ClientPort: cmp.Or(c.ClientPort, base.ClientPort), PeerPort: cmp.Or(c.PeerPort, base.PeerPort),
		Version: strings.TrimPrefix(cmp.Or(c.Version, base.Version), "v"), Binary: cmp.Or(c.Binary, base.Binary),
		ReleaseURL: cmp.Or(c.ReleaseURL, base.ReleaseURL), Service: cmp.Or(c.Service, base.Service),
		SnapshotEvery: cmp.Or(c.SnapshotEvery, base.SnapshotEvery), SnapshotKeep: cmp.Or(c.SnapshotKeep, base.SnapshotKeep),
		SnapshotDir: cmp.Or(c.SnapshotDir, base.SnapshotDir),
		ExtraNames:  list(c.ExtraNames, base.ExtraNames), EtcdArgs: list(c.EtcdArgs, base.EtcdArgs),
	}
}

// withDefaults fills in all but the version of a Binary, which only running it tells.
func (m *Machine) withDefaults(c Config) (Config, error) {
	defaults := Config{
		ClientPort: 2379, PeerPort: 2380, ReleaseURL: DefaultReleaseURL, Service: serviceSupervised,
		SnapshotEvery: off, SnapshotKeep: 7, SnapshotDir: filepath.Join(m.Root, "var/backups/keelson/etcd", c.Name),
	}
	if m.Systemctl != "" {
		defaults.Service = serviceSystemd
	}
	if c.Version == "" && c.Binary == "" {
		if defaults.Binary = m.Packaged; m.Packaged == "" {
			defaults.Version = DefaultVersion
		}
	}
	var err error
	if c.Member == "" {
		if defaults.Member, err = os.Hostname(); err != nil {
			return c, fmt.Errorf("find the host's name: %w; give --member", err)
		}
	}
	if c.Address == "" {
		addresses, _ := net.InterfaceAddrs() // With none, the operator is asked for one.
		defaults.Address, err = onlyAddress(addresses)
	}
	return c.Over(defaults), err
}

// onlyAddress does not guess among several, because a member keeps its address for life.
func onlyAddress(addresses []net.Addr) (string, error) {
	var found []string
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			found = append(found, network.IP.String())
		}
	}
	if len(found) != 1 {
		return "", fmt.Errorf("give the address at which other machines reach this one with --address; it has %s",
			strings.Join(append(found, "127.0.0.1"), ", "))
	}
	return found[0], nil
}

// validate returns the first field that is given and wrong.
func (c Config) validate() (field string, _ error) {
	for _, f := range []struct {
		name string
		err  error
	}{
		{"name", ifGiven(checkName, c.Name)}, {"member", ifGiven(checkMember, c.Member)}, {"address", ifGiven(checkAddress, c.Address)},
		{"clientPort", ifGiven(checkPort, c.ClientPort)}, {"peerPort", ifGiven(checkPort, c.PeerPort)},
		{"peerPort", unless(c.PeerPort == 0 || c.PeerPort != c.ClientPort, "must differ from the client port")},
		{"extraNames", each(checkHost, c.ExtraNames)}, {"version", ifGiven(checkVersion, c.Version)},
		{"binary", ifGiven(checkPath, c.Binary)}, {"releaseURL", ifGiven(checkReleaseURL, c.ReleaseURL)},
		{"service", unless(slices.Contains([]string{"", serviceSystemd, serviceSupervised}, c.Service), "must be systemd or supervised")},
		{"snapshotEvery", unless(c.SnapshotEvery == "" || c.SnapshotEvery == off || c.snapshotInterval() >= time.Second,
			"must be off, or a duration of at least a second, such as 30m or 24h")},
		{"snapshotKeep", unless(c.SnapshotKeep >= 0, "must be at least 1")},
		{"snapshotDir", ifGiven(checkPath, c.SnapshotDir)}, {"etcdArgs", each(checkArg, c.EtcdArgs)},
	} {
		if f.err != nil {
			return f.name, f.err
		}
	}
	return "", nil
}

// check is validate for settings that come from no file.
func (c Config) check() error {
	if field, err := c.validate(); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

// snapshotInterval is 0 if there is no timer.
func (c Config) snapshotInterval() time.Duration {
	d, _ := time.ParseDuration(c.SnapshotEvery)
	return d
}

// checkSameMember refuses a change of what a member keeps for life, or until an upgrade.
func (c Config) checkSameMember(stored Config) error {
	for _, f := range []struct {
		name      string
		want, has any
	}{
		{"member", c.Member, stored.Member}, {"address", c.Address, stored.Address}, {"clientPort", c.ClientPort, stored.ClientPort},
		{"peerPort", c.PeerPort, stored.PeerPort}, {"service", c.Service, stored.Service},
		{"version", c.Version, stored.Version}, {"binary", c.Binary, stored.Binary},
	} {
		if f.want != f.has {
			return fmt.Errorf("the instance %q exists, and its %s is \"%v\"; pick another --name, reset it, or, for another etcd, upgrade it",
				c.Name, f.name, f.has)
		}
	}
	return nil
}

func ifGiven[T comparable](check func(T) error, value T) error {
	if value == *new(T) {
		return nil
	}
	return check(value)
}

func each(check func(string) error, values []string) error {
	for _, value := range values {
		if err := check(value); err != nil {
			return err
		}
	}
	return nil
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

func checkName(name string) error {
	return unless(len(validation.IsDNS1123Label(name)) == 0,
		"an instance's name has up to 63 lower-case letters, digits and inner hyphens, such as events")
}

func checkMember(name string) error {
	return unless(regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,252}$`).MatchString(name),
		"must have only letters, digits, dots, hyphens and underscores, and start with a letter or digit")
}

func checkAddress(text string) error {
	address, err := netip.ParseAddr(text)
	return unless(err == nil && !address.IsUnspecified() && !address.IsMulticast() && address.Zone() == "",
		"must be one IP address of this machine, such as 10.0.0.1; give host names with --extra-name")
}

func checkPort(port int) error { return unless(port > 0 && port < 1<<16, "must be from 1 to 65535") }

func checkHost(host string) error {
	return unless(net.ParseIP(host) != nil || len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimPrefix(host, "*.")))) == 0,
		"must be host names or IP addresses, without ports")
}

func isText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkPath(path string) error {
	return unless(filepath.IsAbs(path) && isText(path), "must be an absolute path without control characters")
}

// checkArg keeps further flags for etcd from undoing those on which the commands rely.
func checkArg(arg string) error {
	parts := regexp.MustCompile(`^--([a-z][a-z0-9-]*)(=.*)?$`).FindStringSubmatch(arg)
	if parts == nil || !isText(arg) {
		return errors.New("each must have the form --FLAG or --FLAG=VALUE, on one line")
	}
	const own = `^(name|data-dir|wal-dir|config-file|force-new-cluster|pre-vote|discovery.*|initial-(cluster|advertise).*|` +
		`(listen|advertise)-(client|peer)-urls|(peer-)?((client-)?(cert|key)-file|trusted-ca-file|client-cert-auth|auto-tls|cert-allowed-.*))$`
	return unless(!regexp.MustCompile(own).MatchString(parts[1]), "--"+parts[1]+" is for keelson etcd to decide; leave it out")
}
