// Package agent makes a machine a node. It only wires the packages below it:
//
//	join, client      who the node is, and its connections
//	cluster           Pods from a server, and their status back; manifests is the same for a folder
//	pods              the Pods of one node: lifecycle decides, inputs and an engine carry it out
//	presence          the node's own status, the tunnel, and its HTTPS server
//
// Like a controller, the agent uses only the public API.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/engine/simulated"
	"github.com/keelson-io/keelson/internal/agent/inputs"
	"github.com/keelson-io/keelson/internal/agent/join"
	"github.com/keelson-io/keelson/internal/agent/manifests"
	"github.com/keelson-io/keelson/internal/agent/pods"
	"github.com/keelson-io/keelson/internal/agent/presence"
)

// Config describes a node, or with Simulate many.
type Config struct {
	// Name is the node's. Simulated nodes add their number to it.
	Name   string
	Labels map[string]string
	// Taints are set when the Node is made.
	Taints []corev1.Taint
	// Address is the node's IP address. By default it is the one from which the server is reached.
	Address string
	DataDir string

	// Either Servers or Manifests says where the Pods come from.
	Servers   client.Servers
	Manifests string
	// Token is needed until the node has a certificate.
	Token join.Token
	// Authority is the PEM of what the servers are checked against, in place of the token's pin.
	Authority []byte

	Presence presence.Options

	// Runtime names the runtime, and Connect makes it. The folder is its own.
	Runtime string
	Connect func(dir string) (engine.Runtime, error)
	// Owner is the user of every container, if the runtime has only one.
	Owner *inputs.Owner

	// Simulate is a number of nodes that run nothing. Each value on Fail makes all their containers fail.
	Simulate int
	Fail     <-chan os.Signal

	Logger *slog.Logger
}

// Check refuses a configuration that cannot work.
func (c *Config) Check() error {
	switch hasServer := len(c.Servers.Endpoints) > 0; {
	case hasServer == (c.Manifests != ""):
		return errors.New("give either --server, to join a cluster, or --manifests, to run a folder without one")
	case c.Simulate < 0 || c.Simulate > simulated.MaxNodes:
		return fmt.Errorf("--simulate is %d; give from 1 to %d", c.Simulate, simulated.MaxNodes)
	case c.Simulate > 0 && (!hasServer || c.Token.Bearer == ""):
		return errors.New("simulated nodes join anew at every start, so they need --server and --token")
	}
	name := c.Name
	if c.Simulate > 0 {
		name = c.simulatedName(c.Simulate - 1)
	}
	if faults := content.IsDNS1123Subdomain(name); len(faults) > 0 {
		return fmt.Errorf("%.300q cannot be a node's name (%s); give another with --name", name, strings.Join(faults, "; "))
	}
	for key, value := range c.Labels {
		if faults := append(content.IsLabelKey(key), content.IsLabelValue(value)...); len(faults) > 0 {
			return fmt.Errorf("the label %.300q is not valid: %s", key+"="+value, strings.Join(faults, "; "))
		}
	}
	return c.Presence.Check()
}

// Run runs the node until ctx ends. Its Pods go on running afterwards, unless they are simulated.
func Run(ctx context.Context, c Config) (err error) {
	defer func() {
		if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
			err = nil
		}
	}()
	if c.Simulate > 0 {
		return simulate(ctx, &c)
	}
	dir, err := openDataDir(ctx, &c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.lock.Release()) }()
	runtime, err := c.Connect(dir.file("runtime"))
	if err != nil {
		return err
	}
	version, err := runtime.Version(ctx)
	if err != nil {
		return err
	}
	node := describe(&c, c.Name, dir.Address, version)
	examine(node)
	config := pods.Config{
		Runtime: runtime, Dir: dir.file("pods"), Measure: measure, Logger: c.Logger,
		Node: inputs.Node{Address: dir.Address, Allocatable: node.Status.Allocatable, Owner: c.Owner},
	}
	if c.Manifests != "" {
		return runFolder(ctx, &c, config)
	}
	return runJoined(ctx, &c, dir, node, config)
}

func runFolder(ctx context.Context, c *Config, config pods.Config) error {
	folder, err := manifests.Open(c.Manifests, filepath.Join(filepath.Dir(config.Dir), "status"), c.Name, c.Logger)
	if err != nil {
		return err
	}
	config.Sink, config.Node.Source = folder, folder
	set, err := pods.Open(config)
	if err != nil {
		return err
	}
	c.Logger.Info("running a folder of manifests", "folder", c.Manifests)
	var parts sync.WaitGroup
	parts.Go(func() { folder.Follow(ctx, set) })
	set.Run(ctx)
	parts.Wait()
	return nil
}
