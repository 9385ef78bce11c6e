package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/client"
)

// Cluster is one API server.
type Cluster struct{ api *client.Client }

// Connect returns a client. It sends no request.
func Connect(config *rest.Config) (*Cluster, error) {
	api, err := client.Connect(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{api}, nil
}

// do decodes the answer to a write that is safe to repeat.
func (c *Cluster) do(ctx context.Context, method, path string, body []byte, into any) error {
	return client.Retry(ctx, func() error { return c.api.Send(ctx, method, path, body, into) })
}

// Backup asks Keelson for a backup. The caller reads it and closes it.
func (c *Cluster) Backup(ctx context.Context) (io.ReadCloser, error) {
	body, err := c.api.Stream(ctx, "/keelson/v1/backup")
	if err != nil {
		return nil, c.api.ExplainRoute(err)
	}
	return download{body}, nil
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
