package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// request is a call and what its answer must be.
type request struct {
	method, path, contentType string
	body                      []byte

	code     int
	expected []expectation
}

// expectation is a text that an answer must hold so many times.
type expectation struct {
	text  []byte
	times int
}

func get(path string) request {
	return request{method: http.MethodGet, path: path, code: http.StatusOK}
}

func (r request) expecting(text string, times int) request {
	r.expected = append(r.expected, expectation{[]byte(text), times})
	return r
}

type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string { return e.message }

// client has client-go's transport, one for each connection, and none of its decoding.
type client struct {
	host, token string
	encoding    encoding
	transports  []*http.Transport
	buffers     sync.Pool
	// turnedAway counts the answers with 429 after which a request was repeated.
	turnedAway atomic.Int64
}

// connect opens all the connections, so that no workload pays for a handshake.
func connect(ctx context.Context, config *rest.Config, encodingName string, connections int) (*client, error) {
	e, err := newEncoding(encodingName)
	if err != nil {
		return nil, err
	}
	c := &client{host: config.Host, token: config.BearerToken, encoding: e, buffers: sync.Pool{New: func() any { return new([64 << 10]byte) }}}
	for i := range connections {
		tlsConfig, err := rest.TLSConfigFor(config)
		if err != nil {
			return nil, err
		}
		// The reference would compress large answers, which Keelson does not do on loopback.
		transport := &http.Transport{TLSClientConfig: tlsConfig, DisableCompression: true}
		c.transports = append(c.transports, utilnet.SetTransportDefaults(transport))
		if _, err := c.fetch(ctx, i, "/readyz"); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *client) close() {
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

// create is for the benchmark's own objects, which always encode.
func (c *client) create(path string, obj runtime.Object) request {
	body, err := c.encoding.marshal(obj)
	if err != nil {
		panic(err)
	}
	return request{method: http.MethodPost, path: path, contentType: c.encoding.mediaType, body: body, code: http.StatusCreated}
}

// open sends a request on a caller's connection and returns the body of an answer with the right
// code and media type.
func (c *client) open(ctx context.Context, caller int, r request, mediaType string) (io.ReadCloser, error) {
	call, err := http.NewRequestWithContext(ctx, r.method, c.host+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	call.Header = http.Header{"User-Agent": {"bench"}}
	if c.token != "" {
		call.Header.Set("Authorization", "Bearer "+c.token)
	}
	if mediaType != "" {
		call.Header.Set("Accept", mediaType)
	}
	if r.body != nil {
		call.Header.Set("Content-Type", r.contentType)
	}
	response, err := c.transports[caller%len(c.transports)].RoundTrip(call)
	if err != nil {
		return nil, err
	}
	got := response.Header.Get("Content-Type")
	if response.StatusCode == r.code && response.ProtoMajor == 2 && strings.HasPrefix(got, mediaType) {
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
	return nil, &statusError{response.StatusCode, fmt.Sprintf("%s %s: want HTTP/2.0 %d %s, got %s %d %s: %q",
		r.method, r.path, r.code, mediaType, response.Proto, response.StatusCode, got, text)}
}

// fetch reads something that is no API object.
func (c *client) fetch(ctx context.Context, caller int, path string) ([]byte, error) {
	body, err := c.open(ctx, caller, get(path), "")
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// do makes a request and checks the answer.
func (c *client) do(ctx context.Context, caller int, r request) error {
	body, err := c.open(ctx, caller, r, c.encoding.mediaType)
	if err != nil {
		return err
	}
	defer body.Close()
	buffer := c.buffers.Get().(*[64 << 10]byte)
	defer c.buffers.Put(buffer)
	if err := verify(body, buffer[:], r.expected); err != nil {
		return fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	return nil
}

// verify reads a body to its end, through a buffer that is longer than any expected text.
func verify(body io.Reader, buffer []byte, expected []expectation) error {
	counts := make([]int, len(expected))
	longest := 1
	for _, e := range expected {
		longest = max(longest, len(e.text))
	}
	// The end of one read is kept before the next, for a text that spans the two.
	for kept, done := 0, false; !done; {
		n, err := body.Read(buffer[kept:])
		if done = errors.Is(err, io.EOF); err != nil && !done {
			return err
		}
		filled := buffer[:kept+n]
		for i, e := range expected {
			counts[i] += bytes.Count(filled[max(0, kept-len(e.text)+1):], e.text)
		}
		kept = copy(buffer, filled[max(0, len(filled)-longest+1):])
	}
	for i, e := range expected {
		if counts[i] != e.times {
			return fmt.Errorf("the answer holds %q %d times, want %d", e.text, counts[i], e.times)
		}
	}
	return nil
}

// insist repeats a request that flow control has turned away, as client-go does.
func (c *client) insist(ctx context.Context, caller int, r request) error {
	return c.patiently(func() error { return c.do(ctx, caller, r) })
}

func (c *client) patiently(attempt func() error) error {
	const repeats = 10
	for i := 0; ; i++ {
		err := attempt()
		if refusal, ok := errors.AsType[*statusError](err); !ok || refusal.code != http.StatusTooManyRequests || i == repeats {
			return err
		}
		c.turnedAway.Add(1)
		time.Sleep(time.Second)
	}
}

// doAll shares requests out among callers, and returns the latency of each. The first failure ends it.
func (c *client) doAll(ctx context.Context, requests []request, callers int) ([]time.Duration, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	latencies := make([]time.Duration, len(requests))
	var next atomic.Int64
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(requests) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				began := time.Now()
				if err := c.insist(ctx, caller, requests[i]); err != nil {
					fail(err)
				}
				latencies[i] = time.Since(began)
			}
		})
	}
	running.Wait()
	return latencies, context.Cause(ctx)
}
