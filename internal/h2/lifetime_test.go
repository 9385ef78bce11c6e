package h2

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

func TestSlowClientsAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, routes).start()
		p := s.connect(clientTLS())
		p.drain()
		p.wantAfter(headerTimeout, "closed")

		p = s.peer()
		p.do(p.WriteHeaders(http2.HeadersFrameParam{StreamID: 1}))
		p.wantAfter(headerTimeout, "closed")

		p = s.peer(window(0))
		p.post(1, "/read")
		p.wantAfter(readTimeout, "HEADERS 1 400 end")
		p.wantAfter(resetDelay, "RST_STREAM 1 NO_ERROR")
		p.get(3, "/bytes/1")
		p.want("HEADERS 3 200")
		p.wantAfter(writeTimeout, "RST_STREAM 3 INTERNAL_ERROR")
		p.wantAfter(idleTimeout, "GOAWAY 3 NO_ERROR")
		p.wantAfter(lingerTimeout, "closed")
	})
}

func TestASilentClientIsPingedAndThenDropped(t *testing.T) {
	scene(t, routes, func(_ *testing.T, p *peer) {
		p.post(1, "/forever")
		p.wantAfter(pingAfter, "PING")
		p.do(p.WritePing(true, [8]byte{}))
		p.wantAfter(pingAfter, "PING")
		p.wantAfter(pingTimeout, "closed")
	})
}

func TestAClientThatDoesNotReadHoldsLittleAndIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		taken := make(chan int)
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/endless" {
				_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
				n, _ := w.Write(make([]byte, 8<<20))
				taken <- n
			}
		}).start()
		p, began := s.peer(window(maxWindow)), time.Now()
		p.do(p.WriteWindowUpdate(0, 1<<30))
		p.get(1, "/endless")
		other := s.peer()
		other.get(1, "/")
		other.want("HEADERS 1 200 end")
		if n, took := <-taken, time.Since(began); n > 2*(roomBytes+turnBytes) || took != writeTimeout {
			t.Errorf("it took %d bytes, and failed after %s", n, took)
		}
	})
}

func TestDeadlinesFreeAHandlerWhileItsConnectionIsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		done := make(chan struct{})
		p := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			defer close(done)
			controller, began := http.NewResponseController(w), time.Now()
			_ = controller.SetReadDeadline(began.Add(time.Second))
			_, readErr := r.Body.Read(make([]byte, 1))
			time.AfterFunc(time.Second, func() { _ = controller.SetWriteDeadline(time.Unix(1, 0)) })
			_, writeErr := w.Write(make([]byte, 8<<20))
			if !errors.Is(readErr, os.ErrDeadlineExceeded) || !errors.Is(writeErr, os.ErrDeadlineExceeded) ||
				time.Since(began) != 2*time.Second || r.Context().Err() == nil {
				t.Errorf("got %v and %v after %s", readErr, writeErr, time.Since(began))
			}
		}).start().peer(window(maxWindow))
		p.do(p.WriteWindowUpdate(0, 1<<30))
		p.post(1, "/")
		<-done
		p.wantAmong("RST_STREAM 1 INTERNAL_ERROR")
	})
}

func TestARequestHasItsConnectionsValuesAndEndsWithIt(t *testing.T) {
	type key int
	for name, end := range map[string]func(*peer, context.CancelFunc){
		"a reset":          func(p *peer, _ context.CancelFunc) { p.do(p.WriteRSTStream(1, http2.ErrCodeCancel)) },
		"a close":          func(p *peer, _ context.CancelFunc) { p.conn.NetConn().Close() },
		"the base context": func(_ *peer, cancel context.CancelFunc) { cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				read := make(chan error)
				s := newSite(t, func(_ http.ResponseWriter, r *http.Request) {
					ctx := r.Context()
					if ctx.Value(key(1)) != 1 || ctx.Value(key(2)) != 2 || ctx.Value(http.LocalAddrContextKey) == nil || !r.TLS.HandshakeComplete {
						t.Errorf("got %v and %v", ctx, r.TLS)
					}
					<-ctx.Done()
					_, err := io.ReadAll(r.Body)
					read <- err
				})
				base, cancel := context.WithCancel(context.WithValue(t.Context(), key(1), 1))
				defer cancel()
				s.BaseContext = func(net.Listener) context.Context { return base }
				s.ConnContext = func(ctx context.Context, _ net.Conn) context.Context { return context.WithValue(ctx, key(2), 2) }
				p := s.start().peer()
				p.post(1, "/")
				p.do(p.WriteData(1, true, []byte("unread")))
				p.want()
				began := time.Now()
				if end(p, cancel); <-read == nil || time.Since(began) != 0 {
					t.Errorf("the body seems whole, or ended only after %s", time.Since(began))
				}
			})
		})
	}
}

func TestAHandlerThatDoesNotReturnResetsItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/fault":
				panic("a fault")
			case "/exit":
				runtime.Goexit()
			}
			routes(w, r)
		})
		var logged strings.Builder
		s.ErrorLog = log.New(&logged, "", 0)
		p := s.start().peer()
		p.get(1, "/panic")
		p.want("HEADERS 1 200", "RST_STREAM 1 INTERNAL_ERROR")
		p.get(3, "/exit")
		p.want("RST_STREAM 3 INTERNAL_ERROR")
		p.get(5, "/fault")
		p.want("RST_STREAM 5 INTERNAL_ERROR")
		if text := logged.String(); strings.Count(text, "panicked") != 1 || !strings.Contains(text, "a fault") {
			t.Errorf("the log has %q", text)
		}
	})
}

func TestBothBodiesFlowAtOnce(t *testing.T) {
	scene(t, func(w http.ResponseWriter, r *http.Request) {
		time.AfterFunc(time.Second, func() { r.Body.Close() })
		for buffer := make([]byte, 9); ; w.(http.Flusher).Flush() {
			n, err := r.Body.Read(buffer)
			if err != nil {
				return
			}
			must(w.Write(buffer[:n]))
		}
	}, func(_ *testing.T, p *peer) {
		p.post(1, "/")
		p.upload(1, 3)
		p.want("HEADERS 1 200", "DATA 1 3")
		p.upload(1, 5)
		p.want("DATA 1 5")
		p.wantAfter(time.Second, "DATA 1 0 end")
	})
}

func TestABodyHasArrivedOnceItHasEnded(t *testing.T) {
	requests := make(chan *http.Request, 1)
	scene(t, func(_ http.ResponseWriter, r *http.Request) {
		requests <- r
		<-r.Context().Done()
	}, func(t *testing.T, p *peer) {
		p.post(1, "/", "content-length", "9")
		r := <-requests
		p.upload(1, 9)
		if p.want(); Arrived(r) {
			t.Error("it has arrived before its end")
		}
		p.do(p.WriteData(1, true, nil))
		if p.want(); !Arrived(r) {
			t.Error("it has not arrived at its end")
		}
	})
}

func TestShutdownAnswersWhatItHasTakenAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, routes)
		var mu sync.Mutex
		var states []http.ConnState
		s.ConnState = func(_ net.Conn, state http.ConnState) {
			mu.Lock()
			defer mu.Unlock()
			states = append(states, state)
		}
		p := s.start().peer()
		p.post(1, "/read")
		p.want()
		stopped := make(chan error)
		go func() { stopped <- s.Shutdown(t.Context()) }()
		p.want("GOAWAY 1 NO_ERROR")
		p.post(3, "/")
		p.upload(3, 1)
		p.want()
		p.do(p.WriteData(1, true, nil))
		p.want("HEADERS 1 200 end")
		p.wantAfter(lingerTimeout, "closed")
		p.do(<-stopped)
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(states, []http.ConnState{http.StateNew, http.StateActive, http.StateIdle, http.StateClosed}) {
			t.Errorf("the states were %v", states)
		}
	})
}

func TestAHandlerMayAskForTheConnectionsEnd(t *testing.T) {
	scene(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }, func(_ *testing.T, p *peer) {
		p.get(1, "/")
		p.want("GOAWAY 1 NO_ERROR", "HEADERS 1 200 end")
		p.wantAfter(lingerTimeout, "closed")
	})
}

func TestAClientThatSaysItIsLeavingHasTimeToReadItsAnswers(t *testing.T) {
	scene(t, routes, func(_ *testing.T, p *peer) {
		p.post(1, "/read")
		p.do(p.WriteGoAway(0, http2.ErrCodeNo, nil))
		p.do(p.WriteData(1, true, nil))
		p.want("HEADERS 1 200 end")
		p.wantAfter(idleTimeout, "GOAWAY 1 NO_ERROR")
		p.wantAfter(lingerTimeout, "closed")
	})
}

func TestAnOfferIsTakenWholeOrNotAtAllAndLeavesWithThePush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writers := make(chan http.ResponseWriter)
		p := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			writers <- w
			<-r.Context().Done()
		}).start().peer(window(10))
		p.get(1, "/")
		w := <-writers
		offer := func(bytes int, want bool) {
			if t.Helper(); w.(QuickWriter).Offer(make([]byte, bytes)) != want {
				t.Errorf("an offer of %d bytes did not give %t", bytes, want)
			}
		}
		offer(1, false)
		w.(http.Flusher).Flush()
		p.want("HEADERS 1 200")
		offer(4, true)
		offer(7, false)
		offer(5, true)
		p.want()
		w.(QuickWriter).Push()
		p.want("DATA 1 9")
		p.do(p.WriteRSTStream(1, http2.ErrCodeCancel))
		p.want()
		offer(1, false)
		w.(QuickWriter).Push()
		p.want()
	})
}
