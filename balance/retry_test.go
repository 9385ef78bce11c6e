package balance_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson/balance"
)

func TestAWriteThatReachedNoServerGoesToTheNext(t *testing.T) {
	f := newFleet(t, echoes, echoes)
	f.servers[0].Close()
	if _, body, err := do(t, f.inOrder(), http.MethodPost, pods, "a pod"); err != nil || body != "a pod" {
		t.Fatalf("got %q, %v", body, err)
	}
}

func TestAWriteThatMayHaveArrivedIsNotRepeated(t *testing.T) {
	f := newFleet(t, breaks, echoes)
	_, _, err := do(t, f.inOrder(), http.MethodPost, pods, "a pod")
	if !errors.Is(err, balance.ErrOutcomeUnknown) || !strings.Contains(err.Error(), f.servers[0].Address) {
		t.Errorf("got %v", err)
	}
	if first, second := f.servers[0].requests.Load(), f.servers[1].requests.Load(); first != 1 || second != 0 {
		t.Errorf("the servers got %d and %d requests", first, second)
	}
}

func TestAWriteThatIsMarkedSafeIsRepeated(t *testing.T) {
	f := newFleet(t, breaks, echoes)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, pods, strings.NewReader("again"))
	request.Header["Idempotency-Key"] = nil
	response, err := f.inOrder().RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "again" {
		t.Errorf("got %q", body)
	}
}

func TestAReadThatBreaksHalfWayGoesToTheNext(t *testing.T) {
	whole := strings.Repeat("item,", 700_000)
	f := newFleet(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, whole[:len(whole)/2])
		w.(http.Flusher).Flush()
		breaks(w, r)
	}, says(whole))
	if got := get(t, f.inOrder(), pods); got != whole {
		t.Errorf("got %d bytes, want %d", len(got), len(whole))
	}
}

func TestWhichAnswersSendARequestOn(t *testing.T) {
	for _, c := range []struct {
		method, path string
		code         int
		header       string
		want         int
	}{
		{"POST", "", 429, "", 200},
		{"POST", "", 503, "Retry-After", 200},
		{"POST", "", 503, "Keelson-Unprocessed", 200},
		{"POST", "", 503, "", 503},
		{"POST", "", 500, "Retry-After", 500},
		{"DELETE", "/x", 504, "", 504},
		{"POST", "/x/eviction", 429, "Retry-After", 429},
		{"GET", "", 503, "", 200},
		{"GET", "", 500, "", 200},
		{"GET", "/x", 404, "", 404},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			f := newFleet(t, func(w http.ResponseWriter, _ *http.Request) {
				if c.header != "" {
					w.Header().Set(c.header, "1")
				}
				w.WriteHeader(c.code)
			}, echoes)
			if code, _, err := do(t, f.inOrder(), c.method, pods+c.path, ""); code != c.want {
				t.Errorf("got %d, %v", code, err)
			}
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	later := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	f := newFleet(t, later, echoes)
	b := f.inOrder()
	for range 5 {
		get(t, b, pods)
	}
	if n := f.servers[0].requests.Load(); n != 1 {
		t.Errorf("the server that asked for a pause got %d requests", n)
	}

	// With every server resting, the caller gets the refusal, and no server gets a retry.
	third, fourth := f.add(later, "127.0.0.1"), f.servers[0]
	b = f.balancer(balance.Options{Endpoints: []string{third.url(), fourth.url()}, Patience: time.Minute})
	for range 5 {
		if code, _, _ := do(t, b, http.MethodGet, pods, ""); code != http.StatusTooManyRequests {
			t.Fatalf("got %d", code)
		}
	}
	if n := third.requests.Load() + fourth.requests.Load() - 1; n != 6 {
		t.Errorf("5 requests made %d attempts, want 6", n)
	}
}

func TestACertificateIsVerifiedForEveryEndpoint(t *testing.T) {
	f := newFleet(t)
	impostor := f.add(says("impostor"), "another.example")
	f.add(says("right"), "127.0.0.1")
	if _, body, err := do(t, f.inOrder(), http.MethodPost, pods, ""); body != "right" || impostor.requests.Load() > 0 {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestPingsFindABlackHole(t *testing.T) {
	f := newFleet(t, says("first"), says("second"))
	b := f.balancer(balance.Options{Policy: balance.LocalFirst, Patience: time.Second})
	eventually(t, "the first server answers", func() bool { return get(t, b, pods) == "first" })
	f.servers[0].Blackhole()
	if got := get(t, b, pods); got != "second" {
		t.Errorf("got %q", got)
	}
}

func TestIfAllAreDownItStillTries(t *testing.T) {
	f := newFleet(t, says("first"), says("second"))
	b := f.inOrder()
	f.servers[0].Cut()
	f.servers[1].Cut()
	if _, _, err := do(t, b, http.MethodPost, pods, ""); err == nil || errors.Is(err, balance.ErrOutcomeUnknown) {
		t.Fatalf("got %v, want an error of a write that was never sent", err)
	}
	f.servers[1].Heal()
	if got := get(t, b, pods); got != "second" {
		t.Errorf("got %q", got)
	}
}

func TestTheLocalServerIsLeftWhileItIsUnready(t *testing.T) {
	f := newFleet(t, says("local"), says("remote"))
	b := f.balancer(balance.Options{Policy: balance.LocalFirst, Patience: 500 * time.Millisecond})
	run(t, b)
	for _, want := range []string{"local", "remote", "local"} {
		f.servers[0].unready.Store(want == "remote")
		eventually(t, "the "+want+" server answers", func() bool {
			_, got, _ := do(t, b, http.MethodGet, pods, "")
			return got == want
		})
	}
}

func TestNoRequestAcceptsAnyRevision(t *testing.T) {
	f := newFleet(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.RawQuery) })
	b := f.inOrder()
	for asked, want := range map[string]string{
		"?limit=500&resourceVersion=0":                         "limit=500",
		"?resourceVersion=0&resourceVersionMatch=NotOlderThan": "",
		"?resourceVersion=012":                                 "resourceVersion=012",
		"/x/proxy/page?resourceVersion=0":                      "resourceVersion=0",
	} {
		if got := get(t, b, pods+asked); got != want {
			t.Errorf("%s: the server got %q, want %q", asked, got, want)
		}
	}
}

func TestALogStreams(t *testing.T) {
	f := newFleet(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "a line\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	for _, url := range []string{pods + "/x/log?follow=true", "https://cluster/api/v1/nodes/n/proxy/logs", "https://cluster/events"} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		response, err := f.inOrder().RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "a line\n" {
			t.Errorf("%s: got %q, %v", url, line, err)
		}
		response.Body.Close()
	}
}

func TestSpreadFillsEveryServerAlike(t *testing.T) {
	var open atomic.Int64
	waits := func(w http.ResponseWriter, r *http.Request) {
		open.Add(1)
		<-r.Context().Done()
	}
	f := newFleet(t, waits, waits, waits)
	b := f.balancer(balance.Options{Patience: time.Minute})
	for i := range int64(12) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, pods, nil)
		go b.RoundTrip(request) //nolint:errcheck // It fails when the test ends.
		eventually(t, "the request arrives", func() bool { return open.Load() > i })
	}
	for i, s := range f.servers {
		if n := s.requests.Load(); n != 4 {
			t.Errorf("server %d has %d of 12 requests", i, n)
		}
	}
}

func TestAnExecEndsWhenItsServerFallsSilent(t *testing.T) {
	upgrades := func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	}
	f := newFleet(t, upgrades, upgrades)
	b := f.balancer(balance.Options{Policy: balance.LocalFirst})
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, pods+"/x/exec", nil)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	response, err := b.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.WriteString(response.Body.(io.Writer), "ping\n")
	lines := bufio.NewReader(response.Body)
	if line, err := lines.ReadString('\n'); line != "ping\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	for _, s := range f.servers {
		if s.requests.Load() > 0 {
			s.Blackhole()
		}
	}
	run(t, b)
	stuck := time.AfterFunc(time.Minute, func() { response.Body.Close() })
	if _, err := lines.ReadByte(); !stuck.Stop() || err == nil {
		t.Errorf("the connection was not ended: %v", err)
	}
}
