package keelson

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"go.opentelemetry.io/otel/trace"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// Config says how to run a server. The zero Config runs one in memory, on a free port of loopback.
type Config struct {
	// Storage keeps the data, for example what sqlite.Open returns. The caller closes it once the server
	// has stopped. The default is a new memory store.
	Storage storage.Log
	// StorageFor puts resources in stores of their own, each with its own revisions. A key is a resource as in
	// storage.Scope, such as "events" or "widgets.example.com". The caller closes these stores too.
	StorageFor map[string]storage.Log
	// AbandonStorageFor names resources that are to do without the store that they have had of their own.
	// Start refuses to lose sight of such a store otherwise. Nothing in it is deleted.
	AbandonStorageFor []string
	// History says how much of its past each resource keeps. HistoryFor says so for some, named as in StorageFor, and
	// takes from History what it leaves zero. Leases and Events keep at most ten minutes, unless they are named there.
	History    Retention
	HistoryFor map[string]Retention
	// StorageLimit is the most bytes that live objects and history may take together. By default live objects may take a
	// quarter of the memory, and with history a quarter of an etcd's quota. The room on the disk limits them in any case.
	StorageLimit int64
	// DataDir, if set, is where the server writes admin.kubeconfig. Only one server at a time may use it.
	// It needs Storage to be set too, so that no one takes a memory store for a durable one.
	DataDir string

	// Listen is the HOST:PORT to serve on. Port 0 picks a free one. The default is "127.0.0.1:0".
	Listen string
	// AdvertiseAddress is where pods reach this server, for the endpoints of the "kubernetes" Service. The
	// default is the address that it listens on, or if that is unspecified the machine's first.
	AdvertiseAddress netip.Addr
	// ShutdownDelay is how long the server goes on serving, though unready, once it is told to stop, so that
	// balancers can turn away from it first.
	ShutdownDelay time.Duration
	// TLSNames are DNS names and IP addresses for the serving certificate, besides the host that the
	// server listens on, loopback, and the names of the "kubernetes" Service.
	TLSNames []string
	// Certificate, if set, is presented to clients in place of one from the server's own authority.
	Certificate *tls.Certificate

	// ClientCAFile names a PEM file of further authorities whose client certificates are trusted, TokenFile a CSV file
	// of tokens and their users, and AuthenticationConfigFile an AuthenticationConfiguration. Changes to them are followed.
	ClientCAFile, TokenFile, AuthenticationConfigFile string
	// DisableBootstrapTokens refuses bootstrap tokens, and DisableAnonymous refuses requests without credentials.
	DisableBootstrapTokens, DisableAnonymous bool
	// AuthorizationModes are the authorizers in the order in which they are asked, of Node, RBAC, Webhook, AlwaysAllow
	// and AlwaysDeny. The default is Node, RBAC, and Webhook if AuthorizationWebhook has a file.
	AuthorizationModes   []string
	AuthorizationWebhook AuthorizationWebhook
	// CORSOrigins are the sites, such as "https://app.example.com", whose pages may call the API with a token.
	CORSOrigins []string
	// Audit, if set, has requests written to an audit log.
	Audit Audit

	// ServiceAccountIssuers name the server in service account tokens. New tokens get the first, and those
	// with any of them are good. The default is "https://kubernetes.default.svc".
	ServiceAccountIssuers []string
	// APIAudiences are the audiences of which a token needs one to sign in. The default is the issuers.
	APIAudiences []string
	// ServiceAccountJWKSURI, if set, is where issuer discovery says that the token keys are.
	ServiceAccountJWKSURI string

	// EncryptionKeyFile names the file of keys that encrypt Secrets and the server's own keys in the stores.
	// Changes to it are followed. A store that has been encrypted does not start without it.
	EncryptionKeyFile string
	// EncryptedResources are further resources to encrypt, named as in StorageFor. The store remembers them.
	EncryptedResources []string

	// Kinds are served beside the built-in ones, in every workspace; see package kind. One that has the name of a
	// CustomResourceDefinition takes over its objects, and leaves them to it again once it is no longer listed.
	Kinds []*kind.Kind
	// WithoutWorkloads leaves out Pods, Nodes, and the kinds that make, place, feed or expose them, but for Services.
	WithoutWorkloads bool

	// WorkspaceEgress are the addresses that the webhooks, APIServices and proxies of workspaces other than the root may
	// reach, each an IP address or a range, with or without a port: "10.8.0.0/16", "127.0.0.1:9443". The default is none.
	WorkspaceEgress []string

	// ServiceRanges are where Services get their addresses: one range, or one for each IP family. They
	// count on the first start, and are then kept as a ServiceCIDR. The default is 10.96.0.0/12.
	ServiceRanges []netip.Prefix
	// NodePorts is where Services get their node ports. The default is "30000-32767".
	NodePorts string
	// DisabledAdmission names standard admission rules to switch off, such as "ServiceAccount".
	DisabledAdmission []string
	// Controllers picks the built-in controllers: {"none"}, some by name, or {"*", "-name"} for all but
	// some. The default is all.
	Controllers []string

	// Nodes says how kubelets are verified, and whether agents are paced.
	Nodes Nodes

	// Manifests are files and folders of objects in YAML or JSON, which are applied before the server is ready.
	Manifests []string

	// TracerProvider, if set, makes a span for each request.
	TracerProvider trace.TracerProvider
	// Logger gets the server's few messages. The default is slog.Default().
	Logger *slog.Logger
}

// ConfigError is within the error of Start if the Config, or a file that it names, is wrong. The store has then not
// been touched, and another try would fail too.
type ConfigError struct{ cause error }

func (e *ConfigError) Error() string { return e.cause.Error() }

func (e *ConfigError) Unwrap() error { return e.cause }

// complete checks a Config and fills in its defaults.
func (c *Config) complete() error {
	if c.Storage == nil {
		if c.DataDir != "" {
			return errors.New("the Config has a DataDir but no Storage; set it to what sqlite.Open returns, or to memory.New()")
		}
		c.Storage = memory.New()
	}
	if c.StorageLimit < 0 {
		return errors.New("the Config's StorageLimit is negative; give a number of bytes, or 0 for the default")
	}
	if c.Listen == "" {
		c.Listen = "127.0.0.1:0"
	}
	if _, _, err := net.SplitHostPort(c.Listen); err != nil {
		return fmt.Errorf("listen on %q: give HOST:PORT, such as 127.0.0.1:6443", c.Listen)
	}
	if c.Certificate != nil && (len(c.Certificate.Certificate) == 0 || c.Certificate.PrivateKey == nil) {
		return errors.New("the Config's Certificate lacks its chain or its key; set it to what tls.LoadX509KeyPair returns")
	}
	if len(c.ServiceRanges) == 0 {
		c.ServiceRanges = []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}
	}
	if err := checkServiceRanges(c.ServiceRanges); err != nil {
		return err
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	return nil
}

func checkServiceRanges(ranges []netip.Prefix) error {
	for _, r := range ranges {
		if !r.IsValid() || r != r.Masked() {
			return fmt.Errorf("the Service range %s must be a prefix with no host bits, such as 10.96.0.0/12", r)
		}
		if r.Addr().BitLen()-r.Bits() < 2 {
			return fmt.Errorf("the Service range %s is too small; give one with at least four addresses", r)
		}
	}
	if len(ranges) > 2 || len(ranges) == 2 && ranges[0].Addr().Is4() == ranges[1].Addr().Is4() {
		return fmt.Errorf("give one Service range, or one for IPv4 and one for IPv6, not %v", ranges)
	}
	return nil
}

func (c *Config) nodePorts() (ports utilnet.PortRange, err error) {
	if err := ports.Set(c.NodePorts); err != nil || c.NodePorts != "" && ports.Base == 0 {
		return ports, fmt.Errorf("the node ports %q are no range of ports; give FIRST-LAST, such as 30000-32767", c.NodePorts)
	}
	return ports, nil
}

// host returns the name by which a client on this machine reaches the server.
func (c *Config) host() string {
	host, _, _ := net.SplitHostPort(c.Listen)
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		return "127.0.0.1"
	}
	return host
}

// servingNames returns every name by which clients may know a server that listens on the address.
func (c *Config) servingNames(address netip.Addr) []string {
	names := []string{
		c.host(), "localhost", "127.0.0.1", "::1", c.ServiceRanges[0].Addr().Next().String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	}
	if address.IsUnspecified() {
		for _, own := range ownAddresses() {
			names = append(names, own.String())
		}
	}
	if c.AdvertiseAddress.IsValid() {
		names = append(names, c.AdvertiseAddress.String())
	}
	return append(names, c.TLSNames...)
}

// advertised returns the address at which other machines reach a server that listens on the given one.
func (c *Config) advertised(listening netip.AddrPort) netip.AddrPort {
	if c.AdvertiseAddress.IsValid() && !c.AdvertiseAddress.IsUnspecified() {
		return netip.AddrPortFrom(c.AdvertiseAddress.Unmap().WithZone(""), listening.Port())
	}
	if listening.Addr().IsUnspecified() {
		if own := ownAddresses(); len(own) > 0 {
			return netip.AddrPortFrom(own[0], listening.Port())
		}
	}
	return listening
}

// ownAddresses returns the machine's addresses that reach beyond it. Without any, loopback still works.
func ownAddresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs()
	for _, a := range addresses {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	return own
}
