package balance

import (
	"cmp"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const extensionName = "keelson.dev/endpoints"

// KubeconfigEndpoints returns the endpoints that the cluster of a context lists in its extension
// keelson.dev/endpoints, if it has one. An empty name stands for the current context.
func KubeconfigEndpoints(kubeconfig clientcmdapi.Config, contextName string) ([]string, error) {
	context := kubeconfig.Contexts[cmp.Or(contextName, kubeconfig.CurrentContext)]
	if context == nil || kubeconfig.Clusters[context.Cluster] == nil {
		return nil, nil
	}
	cluster := kubeconfig.Clusters[context.Cluster]
	extension, ok := cluster.Extensions[extensionName].(*runtime.Unknown)
	if !ok {
		return nil, nil
	}
	var content struct{ Endpoints []string }
	if json.Unmarshal(extension.Raw, &content) != nil || content.Endpoints == nil {
		return nil, fmt.Errorf("the extension %s of cluster %q must be of the form {endpoints: [https://HOST:PORT]}",
			extensionName, context.Cluster)
	}
	if len(content.Endpoints) > 0 {
		if _, err := parseEndpoints(content.Endpoints); err != nil {
			return nil, fmt.Errorf("in the extension %s of cluster %q, %w", extensionName, context.Cluster, err)
		}
	}
	return content.Endpoints, nil
}
