package balance

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const defaultIdleTimeout = 90 * time.Second

// transport is a balancer over one way of connecting. client-go makes one for each client, and for each
// exec or port-forward, so each keeps the credentials of its own base.
type transport struct {
	balancer *Balancer
	base     http.RoundTripper
	// host, if set, is the only host whose requests are balanced: a copy of a rest.Config may name another server.
	host string
	// unwrap says that base is client-go's own holder of an *http.Transport, which it replaces when the CA changes.
	unwrap bool

	mu     sync.Mutex
	origin *http.Transport
	copies map[lane]*http.Transport
}

// lane is what tells the copies of a transport apart.
type lane struct {
	serverName string
	upgrade    bool
}

type wrapper interface{ WrappedRoundTripper() http.RoundTripper }

// WrappedRoundTripper lets client-go find the TLS configuration and the dialer.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.base }

func (t *transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closeCopies()
}

func (t *transport) closeCopies() {
	for _, c := range t.copies {
		c.CloseIdleConnections()
	}
}

func closeIdle(rt http.RoundTripper) {
	switch rt := rt.(type) {
	case interface{ CloseIdleConnections() }:
		rt.CloseIdleConnections()
	case wrapper:
		closeIdle(rt.WrappedRoundTripper())
	}
}

// copyFor returns the copy of the base for a lane, or nil if the base is of a kind that cannot be copied.
func (t *transport) copyFor(l lane) *http.Transport {
	base := t.base
	for w, ok := base.(wrapper); ok && t.unwrap; w, ok = base.(wrapper) {
		base = w.WrappedRoundTripper()
	}
	origin, ok := base.(*http.Transport)
	if !ok {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.origin != origin {
		t.closeCopies()
		t.origin, t.copies = origin, map[lane]*http.Transport{}
	}
	if t.copies[l] == nil {
		t.copies[l] = t.balancer.impatient(origin, l)
	}
	return t.copies[l]
}

// impatient returns a copy of a transport that notices a silent server within the patience.
func (b *Balancer) impatient(origin *http.Transport, l lane) *http.Transport {
	c := origin.Clone()
	config := cmp.Or(c.TLSClientConfig, &tls.Config{})
	config.ServerName = cmp.Or(config.ServerName, l.serverName)
	c.Protocols = new(http.Protocols)
	c.Protocols.SetHTTP1(true)
	c.Protocols.SetHTTP2(!l.upgrade && (len(config.NextProtos) == 0 || slices.Contains(config.NextProtos, "h2")))
	// What the origin has registered for HTTP/2 would put connections into the origin's pool.
	c.TLSClientConfig, c.TLSNextProto, config.NextProtos = config, nil, nil

	c.HTTP2 = cmp.Or(c.HTTP2, &http.HTTP2Config{})
	c.HTTP2.SendPingTimeout, c.HTTP2.PingTimeout = b.pace.ask, b.pace.answer
	c.TLSHandshakeTimeout = b.options.Patience
	c.IdleConnTimeout = cmp.Or(c.IdleConnTimeout, defaultIdleTimeout)
	dial := c.DialContext
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	c.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, b.options.Patience)
		defer cancel()
		conn, err := dial(ctx, network, address)
		// The far end of an exec or a port-forward may well stop reading for a while.
		if err == nil && !l.upgrade {
			limitUnacknowledged(conn, b.options.Patience)
		}
		return conn, err
	}
	return c
}

// send makes one attempt at one endpoint. With an error, unsent says that no server has processed the request;
// that is found out only if asked for.
func (t *transport) send(e *endpoint, original *http.Request, trace bool) (response *http.Response, unsent bool, err error) {
	own := t.copyFor(lane{serverName: e.name, upgrade: isUpgrade(original)})
	ctx := original.Context()
	var connected *atomic.Bool
	if trace && own != nil {
		// net/http starts over, by asking for a connection, only where the server has refused the request
		// unprocessed or got none of it. So what counts is whether its last such question was answered.
		connected = new(atomic.Bool)
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GetConn: func(string) { connected.Store(false) },
			GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
		})
	}
	request, address := original.WithContext(ctx), *original.URL
	request.URL = &address
	address.Scheme, address.Host = "https", e.address
	if original.Host == "" || original.Host == original.URL.Host {
		request.Host = e.host
	}
	if own != nil {
		response, err = own.RoundTrip(request)
		return response, connected != nil && !connected.Load(), err
	}
	address.Host = e.host
	if response, err = t.base.RoundTrip(request); err != nil {
		failure, ok := errors.AsType[*net.OpError](err)
		return nil, ok && failure.Op == "dial", err
	}
	return response, false, nil
}
