package tunnel

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// open returns the server's end of a tunnel whose agent serves each connection.
func open(t *testing.T, serve func(net.Conn)) *Dialer {
	near, far := net.Pipe()
	go func() {
		listener, err := Listen(far)
		for err == nil {
			var conn net.Conn
			if conn, err = listener.Accept(); err == nil {
				go serve(conn)
			}
		}
	}()
	d := NewDialer(near)
	t.Cleanup(d.Close)
	return d
}

// inBubble empties yamux's pool of timers, which must neither enter a bubble nor leave it.
func inBubble(t *testing.T, test func(*testing.T)) {
	empty := func() {
		runtime.GC()
		runtime.GC()
	}
	empty()
	defer empty()
	synctest.Test(t, test)
}

func dial(t *testing.T, d *Dialer) net.Conn {
	t.Helper()
	conn, err := d.Dial()
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestAnIdleTunnelStartsNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	for range 100 {
		near, _ := net.Pipe()
		defer NewDialer(near).Close()
	}
	if added := runtime.NumGoroutine() - before; added > 0 {
		t.Errorf("100 tunnels have %d goroutines", added)
	}
}

func TestAStalledReaderHoldsUpNoOneAndLosesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		data := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		d := open(t, func(conn net.Conn) {
			defer conn.Close()
			_, _ = conn.Write(data)
		})
		stalled, head := dial(t, d), make([]byte, len(data)-1000)
		synctest.Wait()
		if got, err := io.ReadAll(dial(t, d)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("beside a stalled connection, another got %d bytes and %v", len(got), err)
		}
		_, _ = io.ReadFull(stalled, head)
		time.Sleep(time.Hour)
		if tail, err := io.ReadAll(stalled); err != nil || !bytes.Equal(append(head, tail...), data) {
			t.Errorf("an hour after the agent closed it, the connection gave its last %d bytes and %v", len(tail), err)
		}
	})
}

func TestClosingFreesAWriterAtTheAgentAndAPlaceInTheTunnel(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		ended := make(chan error, MaxConnections+1)
		d := open(t, func(conn net.Conn) {
			_, err := conn.Write(make([]byte, 300<<10))
			ended <- err
		})
		first := dial(t, d)
		for range MaxConnections - 1 {
			dial(t, d)
		}
		if _, err := d.Dial(); err == nil || !strings.Contains(err.Error(), "limit of 256") {
			t.Errorf("one more connection got %v", err)
		}
		_ = first.Close()
		if err := <-ended; err == nil {
			t.Error("the writer was not told")
		}
		dial(t, d)
	})
}

func TestAnAgentThatDialsLosesItsTunnel(t *testing.T) {
	near, far := net.Pipe()
	d := NewDialer(near)
	agent, _ := yamux.Server(far, config())
	defer agent.Close()
	dial(t, d)
	_, _ = agent.Open()
	<-d.Done()
	if _, err := d.Dial(); err == nil {
		t.Error("the tunnel still dials")
	}
}

func TestANodesRefusalNeverReadsAsTheUsersOwn(t *testing.T) {
	for code, want := range map[int]int32{400: 400, 401: 503, 403: 503, 302: 503, 404: 404, 500: 500, 999: 503} {
		err := Refusal(&http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(`{"kind":"Status","code":200}`))})
		if status, _ := errors.AsType[*apierrors.StatusError](err); status.ErrStatus.Code != want {
			t.Errorf("%d became %v", code, status.ErrStatus)
		}
	}
}

func FuzzLogOptionsAreValidOrRefused(f *testing.F) {
	for _, seed := range []string{"tailLines=0&follow", "limitBytes=0", "sinceSeconds=1&sinceTime=2020-01-01T00:00:00Z", "tailLines=x", "stream=Stdout"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		o, err := LogOptions("a", query)
		if err != nil {
			if !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err) {
				t.Fatal(err)
			}
			return
		}
		if o.TailLines != nil && *o.TailLines < 0 || o.LimitBytes != nil && *o.LimitBytes < 1 ||
			o.SinceSeconds != nil && (*o.SinceSeconds < 1 || o.SinceTime != nil) {
			t.Errorf("%q gives %v", text, o)
		}
	})
}
