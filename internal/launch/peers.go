package launch

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
)

// peerNetwork carries the traffic between the members of an etcd. Cutting the connections to one member
// would not isolate it, since it also receives over those that it makes. So this is a proxy for HTTP, where
// each request names its sender.
type peerNetwork struct {
	urls      []string // what each member advertises
	listeners []net.Listener
	servers   []*http.Server

	mu       sync.Mutex
	isolated map[int]bool
	requests map[*peerRequest]bool
}

type peerRequest struct {
	from, to int
	cancel   context.CancelFunc
}

func newPeerNetwork(members int) (*peerNetwork, error) {
	n := &peerNetwork{isolated: map[int]bool{}, requests: map[*peerRequest]bool{}}
	for range members {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			n.close()
			return nil, err
		}
		n.listeners, n.urls = append(n.listeners, listener), append(n.urls, "http://"+listener.Addr().String())
	}
	return n, nil
}

// serve passes a member's requests on to the address where it listens.
func (n *peerNetwork) serve(member int, address string) {
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.FlushInterval, proxy.ErrorLog, proxy.Transport = -1, quiet, &http.Transport{DisableKeepAlives: true}
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := &http.Server{ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		request := &peerRequest{from: slices.Index(n.urls, r.Header.Get("X-PeerURLs")), to: member, cancel: cancel}
		defer n.forget(request)
		n.admit(request)
		proxy.ServeHTTP(w, r.WithContext(ctx))
	})}
	n.servers = append(n.servers, server)
	go func() { _ = server.Serve(n.listeners[member]) }() // It ends with close.
}

func (n *peerNetwork) admit(r *peerRequest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.requests[r] = true; n.isolated[r.from] || n.isolated[r.to] {
		panic(http.ErrAbortHandler)
	}
}

func (n *peerNetwork) forget(r *peerRequest) {
	r.cancel()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.requests, r)
}

func (n *peerNetwork) isolate(member int, isolated bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated[member] = isolated
	for r := range n.requests {
		if n.isolated[r.from] || n.isolated[r.to] {
			r.cancel()
		}
	}
}

func (n *peerNetwork) close() {
	for _, server := range n.servers {
		_ = server.Close()
	}
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
}
