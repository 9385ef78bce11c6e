//go:build !linux

package balance

import (
	"net"
	"time"
)

func limitUnacknowledged(net.Conn, time.Duration) {}
