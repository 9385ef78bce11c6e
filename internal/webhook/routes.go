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
	// Each CA bundle and port of a Service has a pool of connections. A workspace that needs more than its limit starts
	// anew, which no other notices.
	maxRootPools, maxTenantPools = 256, 64
	// idleTime is how long an unused connection stays open, and a workspace's pools outlast its last call.
	idleTime = 90 * time.Second
	// patience is how long one of several servers may be silent before a call goes to another. It leaves room
	// for that within a webhook's default time-out of ten seconds.
	patience = 4 * time.Second
)

// Client keeps the connections of one server to its webhooks. The zero value is ready for use.
type Client struct {
	// Egress is where workspaces other than the root may connect. It must not change once the Client is in use.
	Egress Egress

	mu          sync.Mutex
	byWorkspace map[int64]*pools
}

// pools are those of one workspace. No other uses their connections.
type pools struct {
	byKey  map[poolKey]*pool
	retire *time.Timer
}

// poolKey is what makes a connection acceptable. An empty serverName stands for the URL's host.
type poolKey struct {
	bundle, serverName string
	port               int32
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
	key := poolKey{bundle: string(target.CABundle), insecure: target.Insecure, certificate: target.Certificate}
	var servers []string
	if s := target.Service; s != nil {
		if servers, err = Resolve(cluster, *s); err != nil {
			return nil, err
		}
		key.serverName, key.port = s.host(), s.Port
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p, err := c.pool(cluster.WorkspaceID(), key)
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

// poolsOf returns a workspace's pools, and keeps them for a while from now.
func (c *Client) poolsOf(workspace int64) *pools {
	if own := c.byWorkspace[workspace]; own != nil {
		own.retire.Reset(idleTime)
		return own
	}
	own := &pools{byKey: map[poolKey]*pool{}}
	own.retire = time.AfterFunc(idleTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if own.drop(); c.byWorkspace[workspace] == own {
			delete(c.byWorkspace, workspace)
		}
	})
	if c.byWorkspace == nil {
		c.byWorkspace = map[int64]*pools{}
	}
	c.byWorkspace[workspace] = own
	return own
}

func (c *Client) pool(workspace int64, key poolKey) (*pool, error) {
	own := c.poolsOf(workspace)
	if p := own.byKey[key]; p != nil {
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
	if n := len(own.byKey); n == maxRootPools || workspace != 0 && n == maxTenantPools {
		own.drop()
	}
	own.byKey[key] = &pool{transport: &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: 30 * time.Second,
		DialContext:         c.Dialer(workspace),
		MaxIdleConnsPerHost: 64, IdleConnTimeout: idleTime, MaxResponseHeaderBytes: 64 << 10,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 15 * time.Second},
	}}
	return own.byKey[key], nil
}

// Close ends the connections that no call is using.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, own := range c.byWorkspace {
		own.retire.Stop()
		own.drop()
	}
	c.byWorkspace = nil
	return nil
}

func (own *pools) drop() {
	for _, p := range own.byKey {
		if p.transport.CloseIdleConnections(); p.balancer != nil {
			p.balancer.CloseIdleConnections()
		}
	}
	clear(own.byKey)
}
