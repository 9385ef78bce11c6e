package etcdops

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Connection is what a client needs.
type Connection struct {
	Endpoints []string `json:"endpoints"`
	CACert    string   `json:"cacert"`
	Cert      string   `json:"cert"`
	Key       string   `json:"key"`
	// Storage is all of that as a value for the --storage of "keelson serve".
	Storage string `json:"storage"`
}

// Connection returns the way to an instance's cluster. If no member answers, it has the endpoints that were last known.
func (m *Machine) Connection(ctx context.Context, name string) (Connection, error) {
	i := m.instance(name)
	_, members, err := i.open(ctx)
	c := Connection{Endpoints: members.endpoints(), CACert: i.pki("ca.crt"), Cert: i.pki("client.crt"), Key: i.pki("client.key")}
	if errors.Is(err, errSilent) {
		m.say("no member answers, so these are the endpoints that were last known")
		c.Endpoints = i.knownEndpoints()
	} else if err != nil {
		return c, err
	}
	escape := strings.NewReplacer("%2F", "/", "+", "%20")
	option := func(path string) string { return escape.Replace(url.QueryEscape(path)) }
	c.Storage = fmt.Sprintf("etcd://%s/keelson?cacert=%s&cert=%s&key=%s",
		strings.ReplaceAll(strings.Join(c.Endpoints, ","), "https://", ""), option(c.CACert), option(c.Cert), option(c.Key))
	return c, nil
}

// Shell returns commands for a POSIX shell that export the connection.
func (c Connection) Shell() (script string) {
	for _, v := range [][2]string{
		{"ETCDCTL_ENDPOINTS", strings.Join(c.Endpoints, ",")}, {"ETCDCTL_CACERT", c.CACert}, {"ETCDCTL_CERT", c.Cert},
		{"ETCDCTL_KEY", c.Key}, {"KEELSON_STORAGE", c.Storage},
	} {
		script += fmt.Sprintf("export %s='%s'\n", v[0], strings.ReplaceAll(v[1], "'", `'\''`))
	}
	return script + `# keelson serve --storage "$KEELSON_STORAGE"
# kube-apiserver --etcd-servers "$ETCDCTL_ENDPOINTS" --etcd-cafile "$ETCDCTL_CACERT" \
#   --etcd-certfile "$ETCDCTL_CERT" --etcd-keyfile "$ETCDCTL_KEY"
`
}
