package h2

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
)

func TestMalformedRequestsAreResetAndTheConnectionGoesOn(t *testing.T) {
	whole := request("GET", "/")
	scene(t, routes, func(_ *testing.T, p *peer) {
		id := uint32(1)
		for _, fields := range [][]string{
			whole[2:], slices.Delete(slices.Clone(whole), 2, 4), whole[:6],
			request("GET", ""), request("GET", "relative"), request("GET", "https://other/"), request("GET", "/%zz"), request("GET", "/\n"),
			request("G T", "/"), request("", "/"), request("CONNECT", "/"),
			request("GET", "/", ":path", "/"), request("GET", "/", ":status", "200"), request("GET", "/", ":protocol", "websocket"),
			append([]string{"early", "x"}, whole...),
			{":method", "GET", ":scheme", "ftp", ":path", "/"},
			{":method", "GET", ":scheme", "https", ":path", "/", ":authority", "user@site"},
			request("GET", "/", "host", "other"), request("GET", "/", "Upper", "x"), request("GET", "/", "a b", "x"), request("GET", "/", "", "x"),
			request("GET", "/", "a", "x\r\nb: y"), request("GET", "/", "a", "\x00"),
			request("GET", "/", "connection", "close"), request("GET", "/", "transfer-encoding", "chunked"), request("GET", "/", "te", "gzip"),
			request("GET", "/", "content-length", "1"), request("GET", "/", "content-length", "+0"),
			request("GET", "/", "content-length", "0", "content-length", "1"),
			request("GET", "/", "trailer", strings.Repeat("a,", maxTrailerNames+1)),
		} {
			p.headers(id, true, fields...)
			p.want(fmt.Sprintf("RST_STREAM %d PROTOCOL_ERROR", id))
			id += 2
		}
		p.get(id, "/", "te", "trailers", "host", "site")
		p.want(fmt.Sprintf("HEADERS %d 200 end", id))
	})
}

func TestFaultsOfAStreamEndOnlyThat(t *testing.T) {
	for name, c := range map[string]struct {
		length, code string
		send         func(*peer)
	}{
		"more than the length": {"1", "PROTOCOL_ERROR", func(p *peer) { p.upload(1, 2) }},
		"less than the length": {"2", "PROTOCOL_ERROR", func(p *peer) { p.do(p.WriteData(1, true, []byte("x"))) }},
		"early trailers":       {"2", "PROTOCOL_ERROR", func(p *peer) { p.headers(1, true, "a", "b") }},
		"unended trailers":     {"0", "PROTOCOL_ERROR", func(p *peer) { p.headers(1, false, "a", "b") }},
		"pseudo-trailers":      {"0", "PROTOCOL_ERROR", func(p *peer) { p.headers(1, true, ":path", "/") }},
		"forbidden trailers":   {"0", "PROTOCOL_ERROR", func(p *peer) { p.headers(1, true, "authorization", "x") }},
		"data after the end":   {"0", "STREAM_CLOSED", func(p *peer) { p.do(p.WriteData(1, true, nil)); p.upload(1, 1) }},
		"an empty update":      {"0", "PROTOCOL_ERROR", func(p *peer) { p.do(p.WriteWindowUpdate(1, 0)) }},
		"too wide a window":    {"0", "FLOW_CONTROL_ERROR", func(p *peer) { p.do(p.WriteWindowUpdate(1, maxWindow)) }},
		"beyond the window":    {"9999999", "FLOW_CONTROL_ERROR", func(p *peer) { p.upload(1, streamWindow+1) }},
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, routes, func(_ *testing.T, p *peer) {
				p.post(1, "/wait", "content-length", c.length)
				c.send(p)
				p.wantAmong("RST_STREAM 1 " + c.code)
				p.get(3, "/")
				p.want("HEADERS 3 200 end")
			})
		})
	}
}

func TestFaultsOfAConnectionEndIt(t *testing.T) {
	raw := func(kind http2.FrameType, flags http2.Flags, id uint32, payload ...byte) func(*peer) {
		return func(p *peer) { p.do(p.WriteRawFrame(kind, flags, id, payload)) }
	}
	for name, c := range map[string]struct {
		code string
		send func(*peer)
	}{
		"an even stream":          {"PROTOCOL_ERROR", func(p *peer) { p.get(4, "/") }},
		"an earlier stream":       {"PROTOCOL_ERROR", func(p *peer) { p.get(1, "/") }},
		"data for no stream":      {"PROTOCOL_ERROR", raw(http2.FrameData, 0, 5)},
		"a reset of no stream":    {"PROTOCOL_ERROR", raw(http2.FrameRSTStream, 0, 5, 0, 0, 0, 0)},
		"an update for no stream": {"PROTOCOL_ERROR", raw(http2.FrameWindowUpdate, 0, 2, 0, 0, 0, 1)},
		"a push":                  {"PROTOCOL_ERROR", raw(http2.FramePushPromise, 4, 3, 0, 0, 0, 2)},
		"too much padding":        {"PROTOCOL_ERROR", raw(http2.FrameHeaders, 12, 5, 9)},
		"a stray continuation":    {"PROTOCOL_ERROR", raw(http2.FrameContinuation, 4, 3)},
		"a bad setting":           {"PROTOCOL_ERROR", raw(http2.FrameSettings, 0, 0, 0, 2, 0, 0, 0, 2)},
		"a bad header block":      {"COMPRESSION_ERROR", raw(http2.FrameHeaders, 4, 5, 0xff)},
		"a large frame":           {"FRAME_SIZE_ERROR", raw(http2.FrameData, 0, 3, make([]byte, maxFrameBytes+1)...)},
		"too wide a window":       {"FLOW_CONTROL_ERROR", func(p *peer) { p.do(p.WriteWindowUpdate(0, maxWindow)) }},
		"too wide by a setting": {"FLOW_CONTROL_ERROR", func(p *peer) {
			p.do(p.WriteWindowUpdate(3, 1))
			p.do(p.WriteSettings(window(maxWindow)))
		}},
		"many settings": {"ENHANCE_YOUR_CALM", func(p *peer) {
			p.do(p.WriteSettings(slices.Repeat([]http2.Setting{window(1)}, maxSettings+1)...))
		}},
		"endless headers": {"ENHANCE_YOUR_CALM", func(p *peer) {
			raw(http2.FrameHeaders, 0, 5)(p)
			for range maxHeaderFrames {
				p.do(p.WriteContinuation(5, false, nil))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, routes, func(_ *testing.T, p *peer) {
				p.post(3, "/wait")
				c.send(p)
				p.want("GOAWAY 3 "+c.code, "closed")
			})
		})
	}
}

func TestAConnectionMustBeginWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, routes).start()
		p := s.connect(clientTLS())
		must(io.WriteString(p.conn, strings.ToLower(http2.ClientPreface)))
		p.wantAmong("GOAWAY 0 PROTOCOL_ERROR")

		p = s.connect(clientTLS())
		must(io.WriteString(p.conn, http2.ClientPreface))
		p.get(1, "/")
		p.wantAmong("GOAWAY 0 PROTOCOL_ERROR")

		weak := clientTLS()
		weak.MaxVersion, weak.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA}
		s.connect(weak).wantAmong("GOAWAY 0 INADEQUATE_SECURITY")
		weak.CipherSuites = nil
		s.connect(weak).want("SETTINGS", "WINDOW_UPDATE 0")
	})
}

func TestAnAnswerKeepsToTheWindowsAsTheyChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newSite(t, routes).start().peer(window(0))
		p.get(1, "/bytes/100")
		p.want("HEADERS 1 200")
		p.do(p.WriteSettings(window(30)))
		p.want("SETTINGS ack", "DATA 1 30")
		p.do(p.WriteSettings(window(10)))
		p.do(p.WriteWindowUpdate(1, 20))
		p.want("SETTINGS ack")
		p.do(p.WriteWindowUpdate(1, 1000))
		p.want("DATA 1 70 end")

		p.do(p.WriteSettings(window(maxWindow)))
		p.get(3, fmt.Sprint("/bytes/", initialWindow-100+7))
		p.drain()
		p.get(5, "/")
		p.want("HEADERS 5 200 end")
		p.do(p.WriteWindowUpdate(0, 6))
		p.want("DATA 3 6")
		p.do(p.WriteWindowUpdate(0, 1))
		p.want("DATA 3 1 end")
	})
}

func TestAStalledStreamHoldsUpNoOtherInEitherDirection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newSite(t, routes).start().peer(window(10))
		p.get(1, "/bytes/100000")
		p.want("HEADERS 1 200", "DATA 1 10")
		p.get(3, "/bytes/10")
		p.want("HEADERS 3 200", "DATA 3 10 end")

		p.post(5, "/wait")
		p.upload(5, streamWindow)
		p.want()
		p.post(7, "/read")
		for range 2 * connWindow / streamWindow {
			p.upload(7, streamWindow)
			p.wantAmong("WINDOW_UPDATE 7")
		}
		p.do(p.WriteData(7, true, nil))
		p.want("HEADERS 7 200 end")
	})
}

func TestBytesThatNoOneFlushesDoNotKeepOthersFromSending(t *testing.T) {
	const hoarders = 2 * roomBytes / heldBytes
	synctest.Test(t, func(t *testing.T) {
		write := make(chan struct{})
		p := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/wait" {
				w.(http.Flusher).Flush()
				<-write
				must(w.Write(make([]byte, heldBytes)))
			}
			routes(w, r)
		}).start().peer()
		p.do(p.WriteWindowUpdate(0, 1<<30))
		for i := range uint32(hoarders) {
			p.get(3+2*i, "/wait")
		}
		p.drain()
		// The sender gets stuck on this, and a line forms.
		p.do(p.WritePing(false, [8]byte{}))
		synctest.Wait()
		close(write)
		synctest.Wait()
		p.get(999, "/")
		synctest.Wait()
		p.wantAmong("HEADERS 999 200 end")
	})
}

func TestUnreadBodiesAreBoundedAndTheirWindowComesBack(t *testing.T) {
	fill := func(p *peer, first uint32) {
		for i := range uint32(connWindow / streamWindow) {
			p.post(first+2*i, "/wait")
			p.upload(first+2*i, streamWindow)
		}
		p.want()
	}
	scene(t, routes, func(_ *testing.T, p *peer) {
		fill(p, 1)
		for i := range uint32(connWindow / streamWindow) {
			p.do(p.WriteRSTStream(1+2*i, http2.ErrCodeCancel))
			p.want("WINDOW_UPDATE 0")
		}
		fill(p, 101)
		p.post(201, "/wait")
		p.upload(201, 1)
		p.wantAmong("GOAWAY 201 FLOW_CONTROL_ERROR")
	})
}

func TestPaddingTakesNoWindowForLong(t *testing.T) {
	scene(t, routes, func(_ *testing.T, p *peer) {
		p.post(1, "/wait")
		for range 2 * streamWindow / 256 {
			p.do(p.WriteDataPadded(1, false, []byte("x"), make([]byte, 255)))
		}
		if got := slices.Compact(slices.Sorted(slices.Values(p.drain()))); !slices.Equal(got, []string{"WINDOW_UPDATE 0", "WINDOW_UPDATE 1"}) {
			t.Errorf("got %q", got)
		}
	})
}

func TestTheRestOfARequestThatHasBeenAnsweredIsIgnored(t *testing.T) {
	scene(t, routes, func(_ *testing.T, p *peer) {
		p.post(1, "/", "expect", "100-continue")
		p.want("HEADERS 1 200 end")
		p.wantAfter(resetDelay, "RST_STREAM 1 NO_ERROR")
		p.upload(1, streamWindow/8)
		p.headers(1, true, "a", "b")
		p.want("WINDOW_UPDATE 0")

		p.post(3, "/read", "expect", "100-continue")
		p.want("HEADERS 3 100")
		p.do(p.WriteData(3, true, nil))
		p.want("HEADERS 3 200 end")
		p.upload(3, 1)
		p.want("RST_STREAM 3 STREAM_CLOSED")

		// A client that stops by itself need not be told to.
		p.post(5, "/")
		p.want("HEADERS 5 200 end")
		p.do(p.WriteData(5, true, nil))
		time.Sleep(resetDelay)
		p.want()
	})
}

func TestLargeHeadersAreRefusedInBothDirections(t *testing.T) {
	scene(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Long", strings.Repeat("x", int(lengthOf(r.URL.Path[1:]))))
	}, func(_ *testing.T, p *peer) {
		p.get(1, "/0", "long", strings.Repeat("x", 64<<10))
		p.wantAmong("HEADERS 1 431")
		p.get(3, "/100000", "long", strings.Repeat("x", 60<<10))
		p.want("HEADERS 3 200 end")
		p.get(5, fmt.Sprint("/", maxAnswerHeaderBytes))
		p.want("RST_STREAM 5 INTERNAL_ERROR")
	})
}

func TestAConnectionKeepsNoRoomForLargeHeaders(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		const connections, size = 20, 1 << 20
		s, before := newSite(t, routes).start(), heap()
		for range connections {
			p := s.peer()
			p.get(1, "/", "long", strings.Repeat("~", size))
			p.wantAmong("HEADERS 1 431")
		}
		if each := (heap() - before) / connections; each > size/2 {
			t.Errorf("each connection holds %d bytes", each)
		}
	})
}

func TestStreamsAndTheHandlersOfResetOnesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		p := newSite(t, func(http.ResponseWriter, *http.Request) { <-release }).start().peer()
		id := uint32(1)
		for range 2 {
			for range testStreams + 1 {
				p.get(id, "/")
				id += 2
			}
			p.want(fmt.Sprintf("RST_STREAM %d REFUSED_STREAM", id-2))
			for i := range uint32(testStreams) {
				p.do(p.WriteRSTStream(id-4-2*i, http2.ErrCodeCancel))
			}
		}
		p.get(id, "/")
		p.want(fmt.Sprintf("RST_STREAM %d REFUSED_STREAM", id))
		close(release)
		synctest.Wait()
		p.get(999, "/")
		p.want("HEADERS 999 200 end")
	})
}

func TestFloodsOfFutileFramesEndTheConnection(t *testing.T) {
	block := encode(request("GET", "/wait")...)
	for name, send := range map[string]func(p *peer, id uint32) error{
		"pings":      func(p *peer, _ uint32) error { return p.WritePing(false, [8]byte{}) },
		"settings":   func(p *peer, _ uint32) error { return p.WriteSettings() },
		"empty data": func(p *peer, _ uint32) error { return p.WriteData(1, false, nil) },
		"priorities": func(p *peer, id uint32) error { return p.WritePriority(id, http2.PriorityParam{}) },
		"unknown":    func(p *peer, _ uint32) error { return p.WriteRawFrame(0xee, 0, 0, nil) },
		"rapid resets": func(p *peer, id uint32) error {
			p.do(p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block, EndStream: true, EndHeaders: true}))
			return p.WriteRSTStream(id, http2.ErrCodeCancel)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scene(t, routes, func(t *testing.T, p *peer) {
				p.post(1, "/wait")
				for i := range uint32(maxFutile + 10) {
					p.do(send(p, 3+2*i))
				}
				if got := p.drain(); len(got) < 2 || !strings.HasSuffix(got[len(got)-2], "ENHANCE_YOUR_CALM") {
					t.Errorf("the last frames are %q", got[max(len(got)-2, 0):])
				}
			})
		})
	}
}

func TestTimeExcusesFutileFrames(t *testing.T) {
	scene(t, routes, func(_ *testing.T, p *peer) {
		for range 2 {
			for range maxFutile - 1 {
				p.do(p.WritePing(true, [8]byte{}))
			}
			time.Sleep(maxFutile * futileExcusedIn)
			p.want()
		}
	})
}

// FuzzConnection holds that no bytes crash the server, make it send a bad frame, or leave a goroutine behind.
func FuzzConnection(f *testing.F) {
	for _, path := range []string{"/bytes/70000", "/read", "/wait", "/panic"} {
		var seed strings.Builder
		p := &peer{Framer: http2.NewFramer(&seed, nil)}
		block := encode(request("POST", path, "expect", "100-continue", "trailer", "a")...)
		_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block[:9], PadLength: 1})
		_, _ = p.WriteContinuation(1, true, block[9:]), p.WriteDataPadded(1, false, []byte("body"), []byte{0})
		_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: encode("a", "b"), EndHeaders: true, EndStream: true})
		_, _, _ = p.WriteSettings(window(9)), p.WriteWindowUpdate(1, 99), p.WritePing(false, [8]byte{})
		_, _ = p.WriteRSTStream(1, http2.ErrCodeCancel), p.WriteGoAway(0, http2.ErrCodeNo, nil)
		f.Add([]byte(seed.String()), uint8(40))
	}
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		scene(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.URL.Path, "/") || strings.HasPrefix(r.URL.Path, "/bytes") {
				r.URL.Path = "/bytes/70000"
			}
			routes(w, r)
		}, func(t *testing.T, p *peer) {
			for part := range slices.Chunk(input, 1+int(step)) {
				_, _ = p.conn.Write(part)
				synctest.Wait()
			}
			_ = p.conn.SetReadDeadline(time.Time{})
			for {
				if _, err := p.ReadFrame(); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
					return
				} else if err != nil {
					t.Fatal(err)
				}
			}
		})
	})
}
