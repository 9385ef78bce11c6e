package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/internal/atomicfile"
	"github.com/keelson-io/keelson/internal/relay"
)

// proxy is what the flags of the command say.
type proxy struct {
	listen, writeKubeconfig string
	options                 balance.Options
	// config is the kubeconfig's, or nil if the flags make do without one.
	config *rest.Config
	out    io.Writer
}

func proxyCommand() *cobra.Command {
	var p proxy
	var policy string
	var verbose bool
	command := &cobra.Command{
		Use:   "proxy",
		Short: "Spread a machine's clients over several API servers",
		Long: `Offer several API servers on one local port, and ride out the loss of one.

By default the proxy passes TLS through and holds no credentials: clients keep their own, and verify the
servers themselves. With --write-kubeconfig it acts with the credentials of its kubeconfig, for whoever has the
file that it writes, and then also repeats requests and moves watches.`,
		Example: `  keelson proxy --listen 127.0.0.1:7443 --endpoints https://10.0.0.1:6443,https://10.0.0.2:6443
  keelson proxy --discover --save-to endpoints.json --write-kubeconfig proxy.kubeconfig`,
		Args: cobra.NoArgs,
	}
	client := addClientFlags(command)
	flags := command.Flags()
	flags.StringVar(&p.listen, "listen", "127.0.0.1:7443", "`HOST:PORT` to serve on; port 0 picks a free one")
	flags.StringSliceVar(&p.options.Endpoints, "endpoints", nil, "`URLs` of the servers; the default is those of the kubeconfig")
	flags.BoolVar(&p.options.LookUp, "look-up", false, "use every address that DNS gives for an endpoint")
	flags.BoolVar(&p.options.Discover, "discover", false,
		"also use the endpoints of the kubernetes Service, read with the kubeconfig's credentials")
	flags.StringVar(&p.options.SaveTo, "save-to", "", "`file` that keeps what --look-up and --discover have learnt")
	flags.StringVar(&policy, "policy", "spread", "spread, or local-first to prefer the first endpoint")
	flags.DurationVar(&p.options.Patience, "patience", 0, "how long a server may be silent before it counts as lost (default 2.5s)")
	flags.StringVar(&p.writeKubeconfig, "write-kubeconfig", "", "end TLS here, and write the kubeconfig for clients to this `file`")
	flags.BoolVarP(&verbose, "verbose", "v", false, "also log broken connections")

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		var known bool
		if p.options.Policy, known = map[string]balance.Policy{"spread": balance.Spread, "local-first": balance.LocalFirst}[policy]; !known {
			return fmt.Errorf("--policy %q is neither spread nor local-first", policy)
		}
		p.options.Logger, p.out = newLogger(command.ErrOrStderr(), verbose), command.OutOrStdout()
		if len(p.options.Endpoints) == 0 || p.options.Discover || p.writeKubeconfig != "" || client.kubeconfig != "" || client.context != "" {
			var listed []string
			if p.config, listed, err = client.load(); err != nil {
				return failure{err}
			}
			if len(listed) == 0 {
				listed = []string{originOf(p.config)}
			}
			if len(p.options.Endpoints) == 0 {
				p.options.Endpoints = listed
			}
		}
		if err := p.run(command.Context()); err != nil {
			return failure{err}
		}
		return nil
	}
	return command
}

// originOf returns a config's server without its path.
func originOf(config *rest.Config) string {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return config.Host // The balancer says what is wrong with it.
	}
	return server.Scheme + "://" + server.Host
}

func (p *proxy) run(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.listen)
	if err != nil {
		return fmt.Errorf("%w; free that address or give another with --listen", err)
	}
	defer listener.Close()
	host, _, _ := net.SplitHostPort(p.listen)
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		host = "127.0.0.1"
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	url := "https://" + net.JoinHostPort(host, port)
	own := listener.Addr().(*net.TCPAddr).AddrPort()
	if slices.ContainsFunc(p.options.Endpoints, func(endpoint string) bool { return leadsTo(ctx, endpoint, own) }) {
		return fmt.Errorf("the endpoint %s is the proxy itself; name the servers with --endpoints", url)
	}
	if p.writeKubeconfig != "" {
		return p.terminate(ctx, listener, host, url)
	}

	balancer, err := p.passingBalancer()
	if err != nil {
		return err
	}
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { balancer.Run(ctx) })
	fmt.Fprintf(p.out, "The proxy is serving at %s\n", url)
	relay.PassThrough(ctx, listener, balancer, p.options.Logger)
	return nil
}

// leadsTo reports whether an endpoint, however it is spelt, is a listener of this machine. Each connection that a proxy
// made to itself would cause another.
func leadsTo(ctx context.Context, endpoint string, listener netip.AddrPort) bool {
	host, port, _ := net.SplitHostPort(strings.TrimPrefix(strings.Trim(endpoint, " /"), "https://"))
	if port != strconv.Itoa(int(listener.Port())) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // The balancer deals with a name that has none.
	return slices.ContainsFunc(addresses, func(address netip.Addr) bool {
		return address.Unmap() == listener.Addr().Unmap() || listener.Addr().IsUnspecified() && address.IsLoopback()
	})
}

// passingBalancer returns the balancer of a proxy that passes TLS through. Its only requests are its own.
func (p *proxy) passingBalancer() (*balance.Balancer, error) {
	if p.config == nil {
		// With no CA to go by, a health check cannot verify its server. It sends nothing, and its answer only
		// steers connections whose clients do verify.
		return balance.New(&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}, p.options)
	}
	config := p.config
	if !p.options.Discover {
		config = rest.AnonymousClientConfig(config)
	}
	settings, err := config.TransportConfig()
	if err != nil {
		return nil, err
	}
	tlsConfig, err := transport.TLSConfigFor(settings)
	if err != nil {
		return nil, err
	}
	var unusable error
	p.options.Authenticate = func(own http.RoundTripper) http.RoundTripper {
		own, unusable = transport.HTTPWrappersForConfig(settings, own)
		return own
	}
	balancer, err := balance.New(&http.Transport{TLSClientConfig: tlsConfig}, p.options)
	return balancer, errors.Join(err, unusable)
}

func (p *proxy) terminate(ctx context.Context, listener net.Listener, host, url string) error {
	if err := checkWrittenByProxy(p.writeKubeconfig); err != nil {
		return err
	}
	if err := balance.Configure(ctx, p.config, p.options); err != nil {
		return err
	}
	terminator, err := relay.NewTerminator(p.config, host, p.options.Logger)
	if err != nil {
		return err
	}
	if err := atomicfile.WriteUnsynced(p.writeKubeconfig, terminator.Kubeconfig(url)); err != nil {
		return fmt.Errorf("write the kubeconfig: %w", err)
	}
	fmt.Fprintf(p.out, "The proxy is serving at %s\nexport KUBECONFIG=%s\n", url, shellQuote(p.writeKubeconfig))
	return terminator.Serve(ctx, listener)
}

// checkWrittenByProxy refuses a file that holds anything but what an earlier proxy wrote.
func checkWrittenByProxy(path string) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(content) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	if earlier, err := clientcmd.Load(content); err == nil && len(earlier.AuthInfos) == 1 && earlier.AuthInfos[relay.User] != nil {
		return nil
	}
	return fmt.Errorf("--write-kubeconfig %q exists, and no proxy wrote it; name another file", path)
}
