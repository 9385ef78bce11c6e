package authz

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/clientcmd/api/latest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/keelson-io/keelson/internal/configfile"
)

// readWebhookFile returns the URL of a kubeconfig's current context, and a client with that context's credentials.
func readWebhookFile(path string) (string, *http.Client, error) {
	var written clientcmdv1.Config
	file, err := configfile.Read(path, &written)
	if err != nil {
		return "", nil, err
	}
	contexts, contextErr := places(file, "contexts", written.Contexts, func(c clientcmdv1.NamedContext) string { return c.Name })
	clusters, clusterErr := places(file, "clusters", written.Clusters, func(c clientcmdv1.NamedCluster) string { return c.Name })
	users, userErr := places(file, "users", written.AuthInfos, func(u clientcmdv1.NamedAuthInfo) string { return u.Name })
	if err := errors.Join(contextErr, clusterErr, userErr); err != nil {
		return "", nil, err
	}
	current, found := contexts[written.CurrentContext]
	if !found {
		return "", nil, file.Errorf("current-context", "must be the name of one of the contexts")
	}
	names, atContext := written.Contexts[current].Context, fmt.Sprintf("contexts[%d].context", current)
	cluster, found := clusters[names.Cluster]
	if !found {
		return "", nil, file.Errorf(atContext+".cluster", "must be the name of one of the clusters")
	}
	user, found := users[names.AuthInfo]
	if !found && names.AuthInfo != "" {
		return "", nil, file.Errorf(atContext+".user", "must be the name of one of the users")
	}
	server, atCluster := written.Clusters[cluster].Cluster.Server, fmt.Sprintf("clusters[%d].cluster", cluster)
	if !isPrivateChannel(server) {
		return "", nil, file.Errorf(atCluster+".server", "must be an https URL, or an http URL on loopback")
	}

	// A first client without credentials tells a mistake in the cluster from one in the user.
	written.Contexts[current].Context.AuthInfo = ""
	if _, err := clientOf(&written, path); err != nil {
		return "", nil, file.Errorf(atCluster, "%w", err)
	}
	written.Contexts[current].Context.AuthInfo = names.AuthInfo
	client, err := clientOf(&written, path)
	if err != nil {
		return "", nil, file.Errorf(fmt.Sprintf("users[%d].user", user), "%w", err)
	}
	return server, client, nil
}

// places finds the entries of a list by name.
func places[T any](file *configfile.File, list string, entries []T, nameOf func(T) string) (map[string]int, error) {
	found := map[string]int{}
	for i, entry := range entries {
		if _, repeated := found[nameOf(entry)]; repeated {
			return nil, file.Errorf(fmt.Sprintf("%s[%d].name", list, i), "an earlier one has the same name")
		}
		found[nameOf(entry)] = i
	}
	return found, nil
}

// isPrivateChannel reports whether no one on the network could answer in a server's place.
func isPrivateChannel(server string) bool {
	u, err := url.Parse(server)
	if err != nil || u.Host == "" {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname()) // A name gives the zero address.
	return u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost")
}

func clientOf(written *clientcmdv1.Config, path string) (*http.Client, error) {
	config := clientcmdapi.NewConfig()
	if err := latest.Scheme.Convert(written, config, nil); err != nil {
		// The library's words would repeat the entries, credentials and all.
		return nil, errors.New("two extensions have the same name, or one cannot be read")
	}
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	if err := clientcmd.ResolveLocalPaths(config); err != nil {
		return nil, err
	}
	current := clientcmd.NewNonInteractiveClientConfig(*config, config.CurrentContext, &clientcmd.ConfigOverrides{}, nil)
	resolved, err := current.ClientConfig()
	if err != nil {
		return nil, err
	}
	resolved.UserAgent = "keelson"
	transport, err := rest.TransportFor(resolved)
	if err != nil {
		return nil, err
	}
	// A redirect would take the credentials elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, CheckRedirect: stay}, nil
}

// withoutURL takes the URL, which may hold a key in its query, out of a client's error.
func withoutURL(err error) error {
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		return failed.Err
	}
	return err
}
