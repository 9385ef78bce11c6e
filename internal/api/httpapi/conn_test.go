package httpapi

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// gathering returns a connection that gathers, and its peer.
func gathering(t *testing.T) (*gatheringConn, net.Conn) {
	near, far := net.Pipe()
	s := &site{conns: make(chan net.Conn, 1)}
	s.conns <- near
	conn := must(gatheringListener{s, t.Context()}.Accept()).(*gatheringConn)
	conn.on.Store(true)
	return conn, far
}

func TestGatheredBytesArriveInOrderAlsoWhenTheConnectionIsClosedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, peer := gathering(t)
		source := rand.NewChaCha8([32]byte{})
		sent := make([]byte, 8*gatherBytes)
		must(source.Read(sent))
		go func() {
			for rest := sent; len(rest) > 0; {
				rest = rest[must(conn.Write(rest[:min(len(rest), 1+rand.New(source).IntN(20_000))])):]
			}
			_ = conn.SetWriteDeadline(time.Now())
			conn.Close()
		}()
		if got := must(io.ReadAll(peer)); !bytes.Equal(got, sent) {
			t.Errorf("%d bytes arrived of %d, or others", len(got), len(sent))
		}
	})
}

func TestAPeerThatDoesNotReadHoldsLittleAndIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, _ := gathering(t)
		began, taken := time.Now(), 0
		for {
			n, err := conn.Write(make([]byte, 1024))
			if taken += n; err != nil {
				break
			}
		}
		if took := time.Since(began); taken > 2*gatherBytes || took != writeTimeout {
			t.Errorf("it took %d bytes, and failed after %s", taken, took)
		}
	})
}
