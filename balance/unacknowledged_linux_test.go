package balance_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/keelson-io/keelson/balance"
)

func TestTheKernelFindsABlackHoleUnderHTTP1(t *testing.T) {
	f := newFleet(t, says("first"), says("second"))
	conns := make(chan syscall.Conn, 100)
	b, err := balance.New(&http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: f.roots(), NextProtos: []string{"http/1.1"}},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				conns <- conn.(syscall.Conn)
			}
			return conn, err
		},
	}, balance.Options{Endpoints: []string{f.servers[0].url(), f.servers[1].url()}, Policy: balance.LocalFirst, Patience: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer b.CloseIdleConnections()
	eventually(t, "the first server answers", func() bool { return get(t, b, pods) == "first" })

	// A filter that drops every packet that arrives makes the peer a black hole to these sockets.
	for len(conns) > 0 {
		raw, _ := (<-conns).SyscallConn()
		_ = raw.Control(func(fd uintptr) {
			drop := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
			if err := unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &drop); err != nil {
				t.Error(err)
			}
		})
	}
	f.servers[0].Blackhole()
	if got := get(t, b, pods); got != "second" {
		t.Errorf("got %q", got)
	}
}
