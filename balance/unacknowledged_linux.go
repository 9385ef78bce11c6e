package balance

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// limitUnacknowledged has the kernel break a connection whose peer acknowledges nothing for so long. That finds
// a black hole under HTTP/1.1, which has no pings.
func limitUnacknowledged(conn net.Conn, limit time.Duration) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		// A dialer may return any kind of socket, and one without the option still works.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
		})
	}
}
