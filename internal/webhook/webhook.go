// Package webhook calls the HTTPS servers that objects name in a clientConfig: admission and conversion
// webhooks. It knows how to reach them and whom to trust, and nothing of what is said. It reads Services and
// their endpoints through a kind.Reader.
package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/kind"
)

const (
	// maxTransports bounds the pools of connections, of which each CA bundle and Service has one.
	maxTransports = 256
	// maxQuoted is how much of a failed answer's body an error repeats.
	maxQuoted = 2048
)

// Target is a clientConfig. It has either a URL or a Service.
type Target struct {
	URL     string
	Service *Service
	// CABundle holds the authorities, in PEM, of which one must have signed the server's certificate. Without
	// it the system's count.
	CABundle []byte
}

// Service is a port of a Service, whose servers have a certificate for NAME.NAMESPACE.svc.
type Service struct {
	Namespace, Name string
	Port            int32
	Path            string
}

// Limits bound one call.
type Limits struct {
	Timeout     time.Duration
	AnswerBytes int64
}

// Client keeps the connections of one server to its webhooks. The zero value is ready for use.
type Client struct {
	mu         sync.Mutex
	transports map[trust]*http.Transport
}

// trust is what makes a connection acceptable. An empty serverName stands for the URL's host.
type trust struct{ bundle, serverName string }

// Post sends JSON to a target and returns the body of a successful answer. It follows no redirect.
func (c *Client) Post(ctx context.Context, cluster kind.Reader, target Target, limits Limits, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, limits.Timeout)
	defer cancel()
	address, err := target.address()
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	address.RawQuery = "timeout=" + (time.Until(deadline) + time.Second - 1).Truncate(time.Second).String()

	response, err := c.send(ctx, cluster, target, address, body)
	if err != nil {
		return nil, &url.Error{Op: "Post", URL: address.String(), Err: err}
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK || response.StatusCode > http.StatusPartialContent {
		return nil, failure(response)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, limits.AnswerBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the answer: %w", err)
	}
	if int64(len(answer)) > limits.AnswerBytes {
		return nil, fmt.Errorf("the answer is larger than the limit of %d bytes", limits.AnswerBytes)
	}
	return answer, nil
}

// address returns the URL by which users know a target. Its path is cleaned, as client-go would: envtest, for one,
// writes two slashes, which a Go server answers with a redirect.
func (t Target) address() (*url.URL, error) {
	if s := t.Service; s != nil {
		return &url.URL{
			Scheme: "https", Host: net.JoinHostPort(s.host(), strconv.Itoa(int(s.Port))), Path: path.Join("/", s.Path),
		}, nil
	}
	address, err := url.Parse(t.URL)
	if err != nil || address.Scheme != "https" {
		return nil, errors.New("the webhook's URL must be of the form https://host[:port][/path]")
	}
	address.Path, address.RawPath = path.Join("/", address.Path), ""
	return address, nil
}

func (s *Service) host() string { return s.Name + "." + s.Namespace + ".svc" }

func (c *Client) send(ctx context.Context, cluster kind.Reader, target Target, address *url.URL, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"keelson"}}
	wanted := trust{bundle: string(target.CABundle)}
	if target.Service != nil {
		// Connections are kept by endpoint, so one that has left its Service gets no further call.
		if request.URL.Host, err = Resolve(cluster, *target.Service); err != nil {
			return nil, err
		}
		wanted.serverName = target.Service.host()
	}
	transport, err := c.transport(wanted)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

// failure words an unsuccessful answer as client-go would, since that is how users know it.
func failure(response *http.Response) error {
	text := "unknown"
	if contentType := response.Header.Get("Content-Type"); contentType == "" || strings.HasPrefix(contentType, "text/") {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxQuoted)) // The code is the news.
		text = strings.TrimSpace(string(body))
	}
	// Not the status itself: the webhook's code must not become that of the server's own answer.
	return errors.New(apierrors.NewGenericServerResponse(response.StatusCode, "", schema.GroupResource{}, "", text, 0, true).Error())
}

func (c *Client) transport(wanted trust) (*http.Transport, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if transport := c.transports[wanted]; transport != nil {
		return transport, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: wanted.serverName}
	if wanted.bundle != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(wanted.bundle)) {
			return nil, errors.New("unable to load root certificates: the caBundle holds no certificate in PEM")
		}
	}
	if len(c.transports) == maxTransports {
		c.dropTransports()
	}
	if c.transports == nil {
		c.transports = map[trust]*http.Transport{}
	}
	c.transports[wanted] = &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: 30 * time.Second,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 15 * time.Second},
	}
	return c.transports[wanted], nil
}

// Close ends the connections that no call is using.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropTransports()
	return nil
}

func (c *Client) dropTransports() {
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
	c.transports = nil
}
