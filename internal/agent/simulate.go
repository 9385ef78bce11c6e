package agent

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-io/keelson/internal/agent/engine/simulated"
	"github.com/keelson-io/keelson/internal/agent/inputs"
	"github.com/keelson-io/keelson/internal/agent/join"
	"github.com/keelson-io/keelson/internal/agent/pods"
)

const (
	// joiningAtOnce bounds the nodes that are between their request for a certificate and their registration.
	joiningAtOnce  = 100
	simulatedLabel = "keelson.dev/simulated"
)

// simulatedName has at least four digits, so that names sort in order.
func (c *Config) simulatedName(i int) string {
	return fmt.Sprintf("%s-%0*d", c.Name, max(4, len(strconv.Itoa(c.Simulate-1))), i)
}

// simulate runs nodes that share nothing but the connection with which they ask for their first certificates.
func simulate(outer context.Context, c *Config) error {
	authority, err := trust(outer, c, "")
	if err != nil {
		return err
	}
	bootstrap, err := bootstrapClient(c, authority)
	if err != nil {
		return err
	}
	defer bootstrap.Close()
	ctx, fail := context.WithCancelCause(outer)
	defer fail(nil)

	var nodes sync.WaitGroup
	var registered atomic.Int64
	turns := make(chan struct{}, joiningAtOnce)
	runtimes := make([]*simulated.Runtime, c.Simulate)
	for i := range runtimes {
		runtimes[i] = simulated.New(i)
	}
	nodes.Go(func() { failOnDemand(ctx, c, runtimes) })
	for i := 0; i < c.Simulate && ctx.Err() == nil; i++ {
		m := simulatedMember(ctx, c, i, runtimes[i])
		m.authority, m.identity.Bootstrap = authority, bootstrap
		m.registered = func() {
			if <-turns; registered.Add(1) == int64(c.Simulate) {
				c.Logger.Info("all simulated nodes are registered", "nodes", c.Simulate)
			}
		}
		select {
		case <-ctx.Done():
		case turns <- struct{}{}:
			nodes.Go(func() {
				err := m.join(ctx)
				if err == nil {
					err = m.run(ctx)
				}
				fail(fmt.Errorf("%s: %w", m.node.Name, err))
			})
		}
	}
	nodes.Wait()
	return context.Cause(ctx)
}

func simulatedMember(ctx context.Context, c *Config, i int, runtime *simulated.Runtime) *member {
	version, _ := runtime.Version(ctx)
	node := describe(c, c.simulatedName(i), runtime.Address(), version)
	node.Labels[simulatedLabel] = "true"
	node.Status.Capacity[corev1.ResourceCPU] = *resource.NewQuantity(32, resource.DecimalSI)
	node.Status.Capacity[corev1.ResourceMemory] = *resource.NewQuantity(128<<30, resource.BinarySI)
	// What befalls one node befalls thousands, so the first speaks for all unless the user wants every detail.
	logger := slog.New(slog.DiscardHandler)
	if i == 0 || c.Logger.Enabled(ctx, slog.LevelDebug) {
		logger = c.Logger.With("node", node.Name)
	}
	return &member{
		Config: c, node: node, identity: join.Identity{Name: node.Name, Logger: logger},
		pods: pods.Config{Runtime: runtime, Node: inputs.Node{Address: runtime.Address()}, Logger: logger},
	}
}

func failOnDemand(ctx context.Context, c *Config, runtimes []*simulated.Runtime) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.Fail:
		}
		for _, runtime := range runtimes {
			runtime.Fail()
		}
		c.Logger.Info("every simulated container has failed")
	}
}
