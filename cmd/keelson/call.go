package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/client"
)

// callTimeout is how long a command waits for a small step of the server's.
const callTimeout = 30 * time.Second

// caller is a client, with the settings that it was made from.
type caller struct {
	*client.Client
	config *rest.Config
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
	api.Client, err = client.Connect(api.config)
	return api, err
}

// call sends a body, if there is one, and decodes the answer, if there is something to decode it into.
// A refusal is an API status.
func (c *caller) call(ctx context.Context, method, path string, body, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.Send(ctx, method, path, body, into)
}
