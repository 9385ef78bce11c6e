package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	callTimeout    = 30 * time.Second
	maxAnswerBytes = 64 << 20
)

// caller sends small JSON requests to a server.
type caller struct {
	config *rest.Config
	client *http.Client
	server *url.URL
}

// calling runs the part of a command that talks to the server. Its errors are no errors of usage.
func (c *clientFlags) calling(command *cobra.Command, work func(context.Context, *caller) error) error {
	api, err := c.caller()
	if err == nil {
		err = work(command.Context(), api)
	}
	if err != nil {
		return failure{err}
	}
	return nil
}

func (c *clientFlags) caller() (api *caller, err error) {
	api = &caller{}
	if api.config, err = c.config(); err != nil {
		return nil, err
	}
	if api.server, _, err = rest.DefaultServerUrlFor(api.config); err != nil {
		return nil, err
	}
	api.config.Timeout = callTimeout
	api.client, err = rest.HTTPClientFor(api.config)
	return api, err
}

// call sends a body, if there is one, and decodes the answer, if there is something to decode it into.
// A refusal is an API status.
func (c *caller) call(ctx context.Context, method, path string, body, into any) (err error) {
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.server.String(), "/")+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	response, err := c.client.Do(request)
	if err != nil {
		return fmt.Errorf("%w; is the server running, and is the kubeconfig its latest?", err)
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		var status metav1.Status
		if json.Unmarshal(data, &status) != nil || status.Message == "" {
			return fmt.Errorf("%s %s: the server answers %s", method, path, response.Status)
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	if into == nil {
		return nil
	}
	return json.Unmarshal(data, into)
}
