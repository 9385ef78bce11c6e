// Package proxy passes a request that has been authorized on to another server, and its answer back: plain, streamed
// or upgraded. It is the one place that decides what of a client's request another server may see. Whom to call, and
// how to reach them, is the caller's business.
package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"
)

// ErrRedirect is the error of RefuseRedirects, in the words that people search for.
var ErrRedirect = errors.New("the backend attempted to redirect this request, which is not permitted")

// Target is where a request goes.
type Target struct {
	// Transport must speak HTTP/1.1 for a request that has an Upgrade header.
	Transport http.RoundTripper
	// URL replaces the request's own, path and query included.
	URL *url.URL
	// Header is added to what is left of the client's.
	Header http.Header
	// Stream lifts the server's time limits from the exchange. It then lasts until either side, or the request's
	// context, ends it.
	Stream bool
	// Inspect, if set, sees the answer before the client does. It may change it, or refuse it with an error.
	Inspect func(*http.Response) error
}

// Forward returns when the exchange is over. With an error, nothing has been written to w. If the target fails in the
// middle of its answer, Forward panics with http.ErrAbortHandler, so that the client sees a failure too.
//
// The target gets none of the client's credentials, and none of its claims about who it is.
func Forward(w http.ResponseWriter, r *http.Request, to Target) (err error) {
	reverse := httputil.ReverseProxy{
		Transport: to.Transport,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host, p.Out.Trailer = new(*to.URL), "", nil
			withhold(p.Out.Header)
			// Transports would take these for the target's promise that a write can be repeated.
			delete(p.Out.Header, "Idempotency-Key")
			delete(p.Out.Header, "X-Idempotency-Key")
			p.SetXForwarded()
			for name, values := range to.Header {
				p.Out.Header[name] = values
			}
		},
		ModifyResponse: func(answer *http.Response) error {
			// The answer comes from the API's origin, where a browser may hold a client certificate.
			answer.Header.Add("Content-Security-Policy", "sandbox allow-scripts allow-forms")
			if to.Stream && answer.StatusCode != http.StatusSwitchingProtocols {
				answer.Body = endingBody{answer.Body, r.Context()}
			}
			if to.Inspect != nil {
				return to.Inspect(answer)
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
	if to.Stream {
		reverse.FlushInterval = -1
		// A writer that has no deadlines has none to lift.
		controller := http.NewResponseController(w)
		_, _ = controller.SetReadDeadline(time.Time{}), controller.SetWriteDeadline(time.Time{})
	}
	reverse.ServeHTTP(w, r)
	return err
}

// IsUpgrade reports whether a request asks to change protocols, as exec and port-forward do.
func IsUpgrade(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }

// RefuseRedirects is an Inspect. A client follows a redirect with its credentials, so one would let the target
// make any request in the client's name.
func RefuseRedirects(answer *http.Response) error {
	if answer.StatusCode/100 == 3 && answer.Header.Get("Location") != "" {
		return ErrRedirect
	}
	return nil
}

// Dialing returns a transport that speaks HTTP/1.1 on a new connection for each request. For a URL whose scheme is
// "http" it adds no TLS.
func Dialing(dial func(context.Context) (net.Conn, error)) http.RoundTripper {
	return &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
	}
}

// withhold removes what signs a client in, here or behind a front proxy.
func withhold(header http.Header) {
	for name := range header {
		// Some servers read an underscore as a hyphen.
		switch plain := strings.ToLower(strings.ReplaceAll(name, "_", "-")); {
		case plain == "authorization", strings.HasPrefix(plain, "impersonate-"), strings.HasPrefix(plain, "x-remote-"):
			delete(header, name)
		}
	}
	const protocols = "Sec-Websocket-Protocol"
	for i, line := range header[protocols] {
		kept := slices.DeleteFunc(strings.Split(line, ","), func(protocol string) bool {
			return strings.HasPrefix(strings.TrimSpace(protocol), "base64url.bearer.")
		})
		header[protocols][i] = strings.TrimSpace(strings.Join(kept, ","))
	}
	if header[protocols] = slices.DeleteFunc(header[protocols], func(line string) bool { return line == "" }); len(header[protocols]) == 0 {
		delete(header, protocols)
	}
}

// endingBody ends a stream in good form when it is this server that ends it.
type endingBody struct {
	io.ReadCloser
	ctx context.Context
}

func (b endingBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if err != nil && b.ctx.Err() != nil {
		err = io.EOF
	}
	return n, err
}
