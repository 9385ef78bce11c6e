package webhook

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/kind"
)

const (
	// maxPools bounds the pools of connections, of which each CA bundle and port of a Service has one.
	maxPools = 256
	// patience is how long one of several servers may be silent before a call goes to another. It leaves room
	// for that within a webhook's default time-out of ten seconds.
	patience = 4 * time.Second
)

// Client keeps the connections of one server to its webhooks. The zero value is ready for use.
type Client struct {
	// Egress is where workspaces other than the root may connect. It must not change once the Client is in use.
	Egress Egress

	mu    sync.Mutex
	pools map[poolKey]*pool
}

// poolKey is what makes a connection acceptable. An empty serverName stands for the URL's host.
type poolKey struct {
	bundle, serverName string
	port               int32
	workspace          int64
	insecure           bool
	certificate        *tls.Certificate
}

// pool has the connections to a target. The balancer is made once the target has several servers: the only
// one deserves all the time that its caller gives it.
type pool struct {
	transport *http.Transport
	balancer  *balance.Balancer
}

// Transport returns what takes a request, whose URL it may change, to a server of the target. Connections are kept by
// endpoint, so one that has left its Service gets no further call.
func (c *Client) Transport(cluster kind.Reader, target Target) (_ http.RoundTripper, err error) {
	key := poolKey{
		bundle: string(target.CABundle), workspace: cluster.WorkspaceID(), insecure: target.Insecure, certificate: target.Certificate,
	}
	var servers []string
	if s := target.Service; s != nil {
		if servers, err = Resolve(cluster, *s); err != nil {
			return nil, err
		}
		key.serverName, key.port = s.host(), s.Port
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p, err := c.pool(key)
	switch {
	case err != nil:
		return nil, err
	case len(servers) == 0:
		return p.transport, nil
	case len(servers) == 1:
		return toServer{p.transport, servers[0]}, nil
	case p.balancer == nil:
		p.balancer, err = balance.New(p.transport, balance.Options{Endpoints: servers, Patience: patience})
	default:
		err = p.balancer.SetEndpoints(servers)
	}
	return toAny{p.balancer}, err
}

// toServer sends its caller's own request to an address.
type toServer struct {
	transport *http.Transport
	address   string
}

func (t toServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host = t.address; request.Header["Upgrade"] != nil {
		// The connection is the request's alone, and HTTP/2 has no upgrades.
		single := t.transport.Clone()
		single.Protocols, single.TLSNextProto, single.TLSClientConfig.NextProtos = new(http.Protocols), nil, nil
		single.Protocols.SetHTTP1(true)
		defer single.CloseIdleConnections()
		return single.RoundTrip(request)
	}
	return t.transport.RoundTrip(request)
}

// toAny sends its caller's own request to one server after another, as far as that is safe.
type toAny struct{ balancer *balance.Balancer }

func (t toAny) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Host == "" {
		request.Host = request.URL.Host
	}
	request.URL.Host = "" // The balancer then keeps the Service's name in the Host header.
	return t.balancer.RoundTrip(request)
}

func (c *Client) pool(key poolKey) (*pool, error) {
	if p := c.pools[key]; p != nil {
		return p, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: key.serverName}
	config.InsecureSkipVerify = key.insecure
	if key.certificate != nil {
		// It is presented even to a server that has yet to learn of its authority, since the connection outlasts that.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return key.certificate, nil }
	}
	if key.bundle != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(key.bundle)) {
			return nil, ErrBundle
		}
	}
	if len(c.pools) == maxPools {
		c.dropPools()
	}
	if c.pools == nil {
		c.pools = map[poolKey]*pool{}
	}
	c.pools[key] = &pool{transport: &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: 30 * time.Second,
		DialContext:         c.Dialer(key.workspace),
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 15 * time.Second},
	}}
	return c.pools[key], nil
}

// Close ends the connections that no call is using.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropPools()
	return nil
}

func (c *Client) dropPools() {
	for _, p := range c.pools {
		if p.transport.CloseIdleConnections(); p.balancer != nil {
			p.balancer.CloseIdleConnections()
		}
	}
	c.pools = nil
}
