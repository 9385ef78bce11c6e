package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson/balance"
)

// clientFlags say which server a client command talks to, and as whom.
type clientFlags struct {
	command             *cobra.Command
	kubeconfig, context string
	// namespace is the value of -n. Once the kubeconfig is loaded, it is never empty.
	namespace string
}

// addClientFlags gives a command, and those under it, the flags --kubeconfig and --context.
func addClientFlags(command *cobra.Command) *clientFlags {
	c := &clientFlags{command: command}
	flags := command.PersistentFlags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file` to use; the default is $KUBECONFIG, then ~/.kube/config")
	flags.StringVar(&c.context, "context", "", "`name` of the kubeconfig's context to use")
	return c
}

// withNamespace also gives the command the flag -n.
func (c *clientFlags) withNamespace() *clientFlags {
	c.command.PersistentFlags().StringVarP(&c.namespace, "namespace", "n", "", "`name` of the namespace; the default is the context's")
	return c
}

// config returns the kubeconfig's settings, balanced over its endpoints.
func (c *clientFlags) config() (*rest.Config, error) {
	config, endpoints, err := c.load()
	if err != nil {
		return nil, err
	}
	return config, balance.Configure(c.command.Root().Context(), config, balance.Options{Endpoints: endpoints})
}

func (c *clientFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil // Reading must not move files in the user's home.
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
}

// load reads the kubeconfig as kubectl does, and the endpoints that it lists. The result has no client-side rate limit.
func (c *clientFlags) load() (config *rest.Config, endpoints []string, err error) {
	loader := c.loader()
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, errors.New("no kubeconfig names a server; " +
			"set KUBECONFIG to the admin.kubeconfig in the data directory, or pass --kubeconfig")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	if c.namespace == "" {
		if c.namespace, _, err = loader.Namespace(); err != nil {
			return nil, nil, fmt.Errorf("read the kubeconfig: %w", err)
		}
	}
	config.QPS, config.UserAgent = -1, "keelson"
	raw, err := loader.RawConfig()
	if err == nil {
		endpoints, err = balance.KubeconfigEndpoints(raw, c.context)
	}
	return config, endpoints, err
}
