package httpapi

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage/memory"
)

// These tests run the real server over in-memory pipes, where testing/synctest lets hours pass at once.

type site struct {
	t      *testing.T
	tls    *tls.Config
	conns  chan net.Conn
	closed chan struct{}
	close  func()
	// peer is the address that new connections come from.
	peer string
	stop func()
}

func (s *site) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *site) Close() error {
	s.close()
	return nil
}

func (s *site) Addr() net.Addr { return &net.TCPAddr{} }

type peerConn struct {
	net.Conn
	peer string
}

func (c peerConn) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.peer))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T) *site {
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	store := must(state.Open(t.Context(), memory.New(), logger, state.Options{}))
	authority := must(pki.NewAuthority(time.Now()))
	admin := must(authority.Client("admin", []string{"system:masters"}, time.Now()))
	service := &rest.Service{Store: store, Catalogs: catalog.NewSource(kinds.All(kinds.Options{}), nil, state.NewCache(1<<20)), Authorizer: authz.New()}
	handler := New(service, authn.New(authority, time.Now), logger)
	serving := must(pki.NewServing(authority, []string{"keelson"}, time.Now))

	s := &site{t: t, conns: make(chan net.Conn), closed: make(chan struct{}), peer: "127.0.0.1:1", tls: &tls.Config{
		ServerName: "keelson", RootCAs: authority.Pool(), Certificates: []tls.Certificate{must(tls.X509KeyPair(admin.Certificate, admin.Key))},
	}}
	s.close = sync.OnceFunc(func() { close(s.closed) })
	ctx, cancel := context.WithCancel(t.Context())
	var parts sync.WaitGroup
	for _, part := range []func() error{
		func() error { return store.Run(ctx) },
		func() error { return handler.Serve(ctx, s, serving.GetCertificate) },
	} {
		parts.Go(func() {
			if err := part(); err != nil {
				t.Error(err)
			}
		})
	}
	s.stop = func() {
		cancel()
		parts.Wait()
	}
	t.Cleanup(s.stop)
	return s
}

// send opens an HTTP/1.1 connection and writes text to it.
func (s *site) send(text string) *tls.Conn {
	near, far := net.Pipe()
	s.conns <- peerConn{far, s.peer}
	s.t.Cleanup(func() { near.Close() })
	conn := tls.Client(near, s.tls)
	if err := conn.Handshake(); err != nil {
		s.t.Fatal(err)
	}
	go io.WriteString(conn, text) //nolint:errcheck // The server may refuse before it has read everything.
	return conn
}

// ask sends a request's line, further headers and body, and reads the whole answer.
func (s *site) ask(line, headers, body string) (code int, header http.Header, answer string) {
	if body != "" {
		headers += fmt.Sprintf("Content-Length: %d\r\n", len(body))
	}
	response, err := http.ReadResponse(bufio.NewReader(s.send(line+" HTTP/1.1\r\nHost: keelson\r\n"+headers+"\r\n"+body)), nil)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(data)
}

func TestSlowClientsAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		began := time.Now()
		_, _ = io.ReadAll(s.send("GET /version HTTP/1.1\r\nHost: keel"))
		if took := time.Since(began); took != headerTimeout {
			t.Errorf("unfinished headers were borne for %s", took)
		}
		began = time.Now()
		code, _, answer := s.ask("POST /api/v1/nodes", "Content-Length: 10\r\n", "")
		if took := time.Since(began); code != http.StatusRequestTimeout || took != readTimeout {
			t.Errorf("a body that never came got %d after %s: %s", code, took, answer)
		}
	})
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		code, _, _ := newSite(t).ask("GET /version", "X-Long: "+strings.Repeat("x", 2*maxHeaderBytes)+"\r\n", "")
		if code != http.StatusRequestHeaderFieldsTooLarge {
			t.Errorf("got %d", code)
		}
	})
}

func TestAWatchOutlastsTheTimeoutsOfOtherRequestsWithABookmarkEachMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		began := time.Now()
		_, _, events := s.ask("GET /api/v1/nodes?watch=1&resourceVersionMatch=NotOlderThan&sendInitialEvents=false"+
			"&allowWatchBookmarks=true&timeoutSeconds=630", "", "")
		if took, count := time.Since(began), strings.Count(events, `{"type":"BOOKMARK"`); took != 630*time.Second || count != 11 {
			t.Errorf("the watch took %s and had %d bookmarks", took, count)
		}
		began = time.Now()
		_, _, events = s.ask("GET /api/v1/nodes?watch=1", "", "")
		if took := time.Since(began); took < 30*time.Minute || took > time.Hour || events != "" {
			t.Errorf("a watch with no options took %s and had %q", took, events)
		}
	})
}

func TestAClientThatDoesNotReadCannotHoldUpTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.send("GET /api/v1/nodes?watch=1 HTTP/1.1\r\nHost: keelson\r\n\r\n")
		synctest.Wait()
		began := time.Now()
		s.stop()
		if took := time.Since(began); took != drainTimeout {
			t.Errorf("stopping took %s", took)
		}
	})
}

func TestOnlyLargeAnswersToOtherMachinesAreCompressed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		for _, name := range []string{"a", "b", "c"} {
			s.ask("POST /api/v1/nodes", "", fmt.Sprintf(`{"metadata":{"name":%q,"annotations":{"a":%q}}}`, name, strings.Repeat("x", 100<<10)))
		}
		for _, c := range []struct{ peer, path, accepts, want string }{
			{"192.0.2.1:1", "/api/v1/nodes", "br, gzip;q=0.5", "gzip"},
			{"192.0.2.1:1", "/api/v1/nodes", "gzip;q=0", ""},
			{"192.0.2.1:1", "/api/v1/nodes", "identity", ""},
			{"192.0.2.1:1", "/api/v1/nodes/a", "gzip", ""},
			{"[::1]:1", "/api/v1/nodes", "gzip", ""},
		} {
			s.peer = c.peer
			_, header, answer := s.ask("GET "+c.path, "Accept-Encoding: "+c.accepts+"\r\n", "")
			if c.want == "gzip" {
				answer = string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(answer))))))
			}
			if got := header.Get("Content-Encoding"); got != c.want || !json.Valid([]byte(answer)) {
				t.Errorf("%+v: got the encoding %q and %.50s", c, got, answer)
			}
		}
	})
}
