// Package webhook calls the HTTPS servers that objects name in a clientConfig: admission and conversion
// webhooks, and aggregated servers. It knows how to reach them and whom to trust, and nothing of what is said. It reads
// Services and their endpoints through a kind.Reader.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/span"
	"github.com/keelson-io/keelson/kind"
)

// maxQuoted is how much of a failed answer's body an error repeats.
const maxQuoted = 2048

// ErrBundle is the error for a CA bundle that holds no certificate, in the words that people search for.
var ErrBundle = errors.New("unable to load root certificates: unable to parse bytes as PEM block")

// Target is a clientConfig. It has either a URL or a Service.
type Target struct {
	URL     string
	Service *Service
	// CABundle holds the authorities, in PEM, of which one must have signed the server's certificate. Without
	// it the system's count.
	CABundle []byte
	// Insecure takes any certificate instead, and Certificate is one to present. Only an APIService has these.
	Insecure    bool
	Certificate *tls.Certificate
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

// Post sends JSON to a target and returns the body of a successful answer. It follows no redirect.
func (c *Client) Post(ctx context.Context, cluster kind.Reader, target Target, limits Limits, body []byte) ([]byte, error) {
	ctx, step := span.Start(ctx, "webhook")
	defer step.End()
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
	// A server that sees the call given up may end its answer early, and in good form.
	if err = cmp.Or(err, ctx.Err()); err != nil {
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
	span.Pass(request)
	request.Header["Idempotency-Key"] = nil // A webhook must bear being called again, on another of its servers.
	route, err := c.Transport(cluster, target)
	if err != nil {
		return nil, err
	}
	return route.RoundTrip(request)
}

// Failure is an answer that is no success. It is no API status, since a webhook's code must not become the server's.
type Failure struct {
	Code int
	// text may quote the answer, which may quote the request.
	text string
}

func (f *Failure) Error() string { return f.text }

// failure words an answer as client-go would, since that is how users know it.
func failure(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxQuoted)) // The code is the news.
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" && status.Status == metav1.StatusFailure {
		return &Failure{response.StatusCode, status.Message}
	}
	text := "unknown"
	if contentType := response.Header.Get("Content-Type"); contentType == "" || strings.HasPrefix(contentType, "text/") {
		text = strings.TrimSpace(string(body))
	}
	worded := apierrors.NewGenericServerResponse(response.StatusCode, "", schema.GroupResource{}, "", text, 0, true)
	return &Failure{response.StatusCode, worded.Error()}
}
