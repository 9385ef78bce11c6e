// Package client is how a node calls the API: JSON over connections that it opens itself, balanced over the
// servers. It knows nothing of what the calls mean.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/balance"
)

const (
	// userAgent also names the agent in managedFields.
	userAgent = "keelson-agent"
	plainJSON = "application/json"

	// patience is how long a server may be silent. It suits slow links, and servers with thousands of nodes.
	patience = 30 * time.Second
	// requestTimeout bounds every request of Do.
	requestTimeout = time.Minute
	maxAnswerBytes = 64 << 20
)

// Servers are the replicas of one cluster.
type Servers struct {
	// Endpoints are each https://HOST[:PORT].
	Endpoints []string
	// Prefix is empty or /clusters/NAME.
	Prefix string
}

// ParseServers reads URLs, which must all name the same workspace.
func ParseServers(urls []string) (servers Servers, err error) {
	for i, text := range urls {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
			// The text is not repeated: a URL may hold a password.
			return servers, fmt.Errorf("server %d of %d is not of the form https://HOST[:PORT][/clusters/NAME]", i+1, len(urls))
		}
		prefix := strings.TrimRight(u.EscapedPath(), "/")
		if name, ok := strings.CutPrefix(prefix, "/clusters/"); prefix != "" && (!ok || strings.ContainsAny(name, "/*%")) {
			return servers, fmt.Errorf("the server %s has the path %.80q; give none, or /clusters/NAME", u.Host, prefix)
		}
		if i > 0 && prefix != servers.Prefix {
			return servers, errors.New("the servers have different paths; a node is in one workspace")
		}
		servers.Endpoints, servers.Prefix = append(servers.Endpoints, (&url.URL{Scheme: u.Scheme, Host: u.Host}).String()), prefix
	}
	return servers, nil
}

// Options describe a client.
type Options struct {
	Servers   Servers
	Authority *x509.CertPool
	// Token signs the client in, if it is set. Otherwise the certificate does.
	Token       string
	Certificate *tls.Certificate
	// Learn names the file for the endpoints that DNS and the cluster tell of. If it is empty, none are learnt.
	Learn string
	// Observe, if set, sees the header of every answer to Do and Watch.
	Observe func(http.Header)
	Logger  *slog.Logger
}

// Client is safe for concurrent use.
type Client struct {
	options Options
	link    atomic.Pointer[link]
}

// link is the connections that present one certificate.
type link struct {
	*balance.Balancer
	certificate *tls.Certificate
	replaced    chan struct{}
}

// New returns a client that has not yet connected.
func New(options Options) (*Client, error) {
	c := &Client{options: options}
	return c, c.Present(options.Certificate)
}

// Present makes later requests go over new connections, with this certificate. Those under way go on.
func (c *Client) Present(certificate *tls.Certificate) error {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: c.options.Authority}
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	// Without the limit, requests that start together would each make a handshake for a connection that is not kept.
	base := &http.Transport{TLSClientConfig: config, DisableCompression: true, MaxConnsPerHost: 1}
	learns := c.options.Learn != ""
	balancer, err := balance.New(base, balance.Options{
		Endpoints: c.options.Servers.Endpoints, LookUp: learns, Discover: learns, SaveTo: c.options.Learn,
		Patience: patience, SpareLoneServer: true, Logger: c.options.Logger,
		// Watches that moved would all come back at once, and have the server search its log for each node.
		EndWatches: true,
	})
	if err != nil {
		return err
	}
	if old := c.link.Swap(&link{balancer, certificate, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
	return nil
}

// Run checks the servers' health and learns of new ones, until ctx ends.
func (c *Client) Run(ctx context.Context) {
	for ctx.Err() == nil {
		l := c.link.Load()
		inUse, stop := context.WithCancel(ctx)
		go func() {
			defer stop()
			select {
			case <-l.replaced:
			case <-ctx.Done():
			}
		}()
		l.Run(inUse)
	}
}

// Close ends the connections that carry no request.
func (c *Client) Close() { c.link.Load().CloseIdleConnections() }

// Certificate returns the one that the client presents now.
func (c *Client) Certificate() *tls.Certificate { return c.link.Load().certificate }

// Authority returns what the servers' certificates are checked against.
func (c *Client) Authority() *x509.CertPool { return c.options.Authority }

// URL returns the address of a path of the API, for HTTP.
func (c *Client) URL(path string) string {
	return c.options.Servers.Endpoints[0] + c.options.Servers.Prefix + path
}

// HTTP returns a client with no time limit, for requests that Do cannot make. A request whose body is a stream must
// have a GetBody that fails, or the balancer reads the body ahead in order to be able to repeat it.
func (c *Client) HTTP() *http.Client {
	return &http.Client{
		Transport:     transport{c},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type transport struct{ client *Client }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.client.link.Load().RoundTrip(r)
}

// Request is one call. The method is GET unless it says otherwise, and both media types are JSON.
type Request struct {
	Method, Path        string
	ContentType, Accept string
	Header              http.Header
	// Body is sent as it is if it is a []byte, and otherwise as JSON.
	Body any
}

// Get reads an object.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	_, err := c.Do(ctx, Request{Path: path}, into)
	return err
}

// Post sends an object, and reads the answer if there is something to read it into.
func (c *Client) Post(ctx context.Context, path string, body, into any) error {
	_, err := c.Do(ctx, Request{Method: http.MethodPost, Path: path, Body: body}, into)
	return err
}

// Do sends a request, and decodes the answer if there is something to decode it into, which may be an io.ReaderFrom.
// A refusal is an API status, and comes with its header.
func (c *Client) Do(ctx context.Context, r Request, into any) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.open(ctx, r)
	if response == nil {
		return nil, err
	}
	defer response.Body.Close()
	body := io.LimitReader(response.Body, maxAnswerBytes)
	switch reader, reads := into.(io.ReaderFrom); {
	case err != nil || into == nil:
	case reads:
		_, err = reader.ReadFrom(body)
	default:
		err = json.UnmarshalRead(body, into)
	}
	if err == nil {
		// Closing an answer before its end would reset its stream.
		_, err = io.Copy(io.Discard, body)
	}
	return response.Header, err
}

// open returns an answer whose body the caller must close, if there is one, even with an error.
func (c *Client) open(ctx context.Context, r Request) (_ *http.Response, err error) {
	header := http.Header{"Accept": {cmp.Or(r.Accept, plainJSON)}, "User-Agent": {userAgent}}
	maps.Copy(header, r.Header)
	if c.options.Token != "" {
		header.Set("Authorization", "Bearer "+c.options.Token)
	}
	data, encoded := r.Body.([]byte)
	if r.Body != nil {
		header.Set("Content-Type", cmp.Or(r.ContentType, plainJSON))
		if !encoded {
			if data, err = jsonv1.Marshal(r.Body); err != nil {
				return nil, err
			}
		}
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, c.URL(r.Path), bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := c.link.Load().RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if c.options.Observe != nil {
		c.options.Observe(response.Header)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return response, Refusal(response)
	}
	return response, nil
}

// Refusal reads an answer that is no success as an API status.
func Refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Code == 0 {
		status = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s: %.200q", response.Status, body)}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// Refused reports whether an error is the server's last word on a request, which repeating would not change.
func Refused(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code < http.StatusInternalServerError &&
		status.ErrStatus.Code != http.StatusTooManyRequests && status.ErrStatus.Code != http.StatusRequestTimeout
}
