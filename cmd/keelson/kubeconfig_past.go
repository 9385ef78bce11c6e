package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-io/keelson/internal/history"
)

// pastServer returns the address of the past, once the server has shown that it can answer there.
func pastServer(ctx context.Context, api *caller, at, valid history.Moment) (string, error) {
	if strings.Contains(api.URL(), "/at/") {
		return "", history.ErrPastKubeconfig
	}
	prefix := at.Prefix()
	if valid != "" {
		prefix += "/valid/" + string(valid)
	}
	return api.URL() + prefix, api.ExplainRoute(api.Get(ctx, prefix+"/api", nil))
}

// writeMoved writes the kubeconfig's own context, with its credentials, for another address of its server.
func (c *clientFlags) writeMoved(to io.Writer, server, suffix string) error {
	config, err := c.loader().RawConfig()
	if err != nil {
		return err
	}
	if c.context != "" {
		config.CurrentContext = c.context
	}
	if err := errors.Join(clientcmdapi.MinifyConfig(&config), clientcmdapi.FlattenConfig(&config)); err != nil {
		return err
	}
	// Under names of their own they can be merged with the present's, and show in a prompt which is which.
	context := config.Contexts[config.CurrentContext]
	cluster := config.Clusters[context.Cluster]
	cluster.Server, context.Cluster, config.CurrentContext = server, context.Cluster+suffix, config.CurrentContext+suffix
	config.Clusters = map[string]*clientcmdapi.Cluster{context.Cluster: cluster}
	config.Contexts = map[string]*clientcmdapi.Context{config.CurrentContext: context}
	data, err := clientcmd.Write(config)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}
