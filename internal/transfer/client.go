package transfer

import (
	"bytes"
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
)

// Cluster is a client of one API server.
type Cluster struct {
	client *http.Client
	url    string
}

// Connect returns a client. It sends no request.
func Connect(config *rest.Config) (*Cluster, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{client: client, url: strings.TrimSuffix(server.String(), "/")}, nil
}

func (c *Cluster) get(ctx context.Context, path string, into any) error {
	return c.do(ctx, http.MethodGet, path, nil, into)
}

// do decodes the answer to a request that is safe to repeat. A refusal is an API status.
func (c *Cluster) do(ctx context.Context, method, path string, body []byte, into any) error {
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 2*pause {
		err := c.once(ctx, method, path, body, into)
		if attempt == attempts || !isBusy(err) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func isBusy(err error) bool {
	return apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err) ||
		errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// isRefusal tells an answer about one object or resource from a failure that any other request would meet too.
func isRefusal(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && !apierrors.IsUnauthorized(err)
}

func (c *Cluster) once(ctx context.Context, method, path string, body []byte, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("reach %s: %w", c.url, failed.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := refusalIn(response); err != nil {
		return err
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(into); err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.url, err)
	}
	return nil
}

// refusalIn returns the API status in an answer, or nil for a success.
func refusalIn(response *http.Response) error {
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	const most = 1 << 20
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(response.Body, most)).Decode(&status) != nil || status.Code == 0 {
		status = metav1.Status{Code: int32(response.StatusCode), Message: "the server answered " + response.Status}
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// Backup asks Keelson for a backup. The caller reads it and closes it.
func (c *Cluster) Backup(ctx context.Context) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+"/keelson/v1/backup", nil)
	if err != nil {
		return nil, err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	if err := refusalIn(response); err != nil {
		_ = response.Body.Close()
		return nil, c.explainRoute(err)
	}
	return download{response.Body}, nil
}

// download keeps a connection that breaks from being taken for a backup that is damaged.
type download struct{ io.ReadCloser }

func (d download) Read(into []byte) (int, error) {
	n, err := d.ReadCloser.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the connection broke (%v); try again", err) //nolint:errorlint // Its cause may be an unexpected EOF.
	}
	return n, err
}

// explainRoute words the answer of a server that lacks Keelson's own routes.
func (c *Cluster) explainRoute(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
		return fmt.Errorf("%s is not a Keelson server; check --kubeconfig and --context", c.url)
	}
	return err
}
