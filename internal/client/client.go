// Package client is how the command line talks to a server, Keelson or any other: JSON requests, discovery, and
// kubectl's ways of naming things. It uses only the public API, and keeps the path prefix of the server's URL.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = 2 * time.Minute
	// A request that a server is too busy for is made this often, with a pause that doubles.
	attempts   = 5
	firstPause = 200 * time.Millisecond
	// maxAnswerBytes bounds one page of a list.
	maxAnswerBytes = 1 << 30

	plainJSON = "application/json"
)

// Client is a client of one API server. Where the server refuses a request, the error is its API status.
type Client struct {
	http *http.Client
	url  string
	// accept, if set, takes the place of plain JSON in Get, Send and List.
	accept string
}

// Connect returns a client. It sends no request.
func Connect(config *rest.Config) (*Client, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{http: client, url: strings.TrimSuffix(server.String(), "/")}, nil
}

// URL returns the server's address, with no slash at its end.
func (c *Client) URL() string { return c.url }

// Under returns a client that puts a prefix before every path.
func (c *Client) Under(prefix string) *Client { return &Client{http: c.http, url: c.url + prefix} }

// Accepting returns a client that asks for other media types, all of which must be JSON.
func (c *Client) Accepting(mediaTypes string) *Client {
	return &Client{http: c.http, url: c.url, accept: mediaTypes}
}

// Get decodes the answer at a path. It asks again while the server is busy.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return Retry(ctx, func() error { return c.Send(ctx, http.MethodGet, path, nil, into) })
}

// Send makes one request, and decodes its answer unless into is nil. A body is nil, bytes, or a value to send as
// JSON; that of a PATCH is a merge patch.
func (c *Client) Send(ctx context.Context, method, path string, body, into any) (err error) {
	data, encoded := body.([]byte)
	if body != nil && !encoded {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	return c.exchange(ctx, method, path, cmp.Or(c.accept, plainJSON), data, into)
}

// Apply sends an object's JSON for server-side apply. The path has the query.
func (c *Client) Apply(ctx context.Context, path string, object []byte) error {
	return c.exchange(ctx, methodApply, path, plainJSON, object, nil)
}

// methodApply stands for a PATCH whose body is to be applied.
const methodApply = "APPLY"

func (c *Client) exchange(ctx context.Context, method, path, accept string, body []byte, into any) error {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, requestTimeout)
		defer cancel()
	}
	answer, err := c.open(ctx, method, path, accept, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	if into == nil {
		into = new(json.RawMessage)
	}
	if err := json.NewDecoder(io.LimitReader(answer, maxAnswerBytes)).Decode(into); err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.url, err)
	}
	return nil
}

// Stream returns the body at a path, with no limit on time or size. The caller closes it.
func (c *Client) Stream(ctx context.Context, path string) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, path, "*/*", nil)
}

func (c *Client) open(ctx context.Context, method, path, accept string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	switch {
	case method == http.MethodPatch:
		request.Header.Set("Content-Type", "application/merge-patch+json")
	case method == methodApply:
		request.Method = http.MethodPatch
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	case body != nil:
		request.Header.Set("Content-Type", plainJSON)
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("reach %s: %w; is the server running, and is the kubeconfig its latest?", c.url, failed.Err)
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	const most = 1 << 20
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(response.Body, most)).Decode(&status) != nil || status.Code == 0 {
		status = metav1.Status{Code: int32(response.StatusCode), Message: "the server answered " + response.Status}
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

// Retry repeats a request that is safe to repeat, a few times, while the server is busy.
func Retry(ctx context.Context, request func() error) error {
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 2*pause {
		err := request()
		if attempt == attempts || !IsBusy(err) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// IsBusy reports whether the same request may fare better in a moment.
func IsBusy(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// IsRefusal tells an answer about one object or resource from a failure that any other request would meet too.
func IsRefusal(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && !apierrors.IsUnauthorized(err)
}

// ExplainRoute words the answer of a server that lacks one of Keelson's own routes. Other errors stay as they are.
func (c *Client) ExplainRoute(err error) error {
	// An answer in other words is about something else, such as a workspace that does not exist.
	if (apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err)) && strings.HasPrefix(err.Error(), "the server ") {
		return fmt.Errorf("%s is not a Keelson server; check --kubeconfig and --context", c.url)
	}
	return err
}

// List visits the objects of a collection page by page. The path may have a query. The items of a built-in kind
// have no apiVersion and kind.
func (c *Client) List(ctx context.Context, path string, visit func(item json.RawMessage) error) error {
	const pageSize = "250"
	path, given, _ := strings.Cut(path, "?")
	query, err := url.ParseQuery(given)
	if err != nil {
		return err
	}
	for query.Set("limit", pageSize); ; {
		var page struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}
		if err := c.Get(ctx, path+"?"+query.Encode(), &page); err != nil {
			return err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		if page.Metadata.Continue == "" {
			return nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}
