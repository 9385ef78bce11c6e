package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// clientFlags say which server a client command talks to, and as whom.
type clientFlags struct{ kubeconfig, context string }

// addClientFlags gives a command, and those under it, the flags --kubeconfig and --context.
func addClientFlags(command *cobra.Command) *clientFlags {
	c := &clientFlags{}
	flags := command.PersistentFlags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "kubeconfig `file` to use; the default is $KUBECONFIG, then ~/.kube/config")
	flags.StringVar(&c.context, "context", "", "`name` of the kubeconfig's context to use")
	return c
}

// config reads the kubeconfig as kubectl does. The result has no client-side rate limit.
func (c *clientFlags) config() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	rules.MigrationRules = nil // Reading must not move files in the user's home.
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a server; set KUBECONFIG to the admin.kubeconfig in the data directory, or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.QPS, config.UserAgent = -1, "keelson"
	return config, nil
}
