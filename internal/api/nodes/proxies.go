package nodes

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/keelson-io/keelson/internal/api/proxy"
	"github.com/keelson-io/keelson/internal/tunnel"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

// destination is where a proxy leads.
type destination struct {
	// what names it in errors, and host in the request.
	what, host string
	dial       func(context.Context) (net.Conn, error)
	// secure adds TLS. No one vouches for what listens in a Pod, so it is not verified, and is shown no certificate.
	secure bool
}

// splitName reads [SCHEME:]NAME[:PORT].
func splitName(c *kind.Connection, of string) (secure bool, name, port string, err error) {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(c.Name)
	if !valid {
		err = badRequest("invalid %s request %q", of, c.Name)
	}
	return scheme == "https", name, port, err
}

func (f *Fleet) servePodProxy(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	secure, name, port, err := splitName(c, "pod")
	if err != nil {
		return err
	}
	pod, err := kind.Get[*corev1.Pod](c.Cluster(), "pods", c.Namespace, name)
	if err != nil {
		return err
	}
	for i := range pod.Spec.Containers {
		for _, p := range pod.Spec.Containers[i].Ports {
			if port == "" || port == p.Name {
				port = strconv.Itoa(int(p.ContainerPort))
			}
		}
	}
	if port == "" {
		port = map[bool]string{false: "80", true: "443"}[secure]
	}
	to, err := f.toPod(c, pod, pod.Status.PodIP, port)
	if err != nil {
		return err
	}
	to.secure = secure
	return relay(w, r, c, c.Options.(*corev1.PodProxyOptions).Path, to)
}

// toPod leads through the Pod's agent, which is told no address. Any other Pod is dialled from here.
func (f *Fleet) toPod(c *kind.Connection, pod *corev1.Pod, ip, port string) (destination, error) {
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return destination{}, badRequest("pod %s has no port %q; give a number from 1 to 65535, or the name of a container's port", pod.Name, port)
	}
	to := destination{what: fmt.Sprintf("pod %q", pod.Name), host: net.JoinHostPort(cmp.Or(ip, "localhost"), port)}
	id, target := nodeID{c.Workspace, pod.Spec.NodeName}, path.Join("/dial", pod.Namespace, pod.Name, port)
	if f.mode(id) != "" {
		to.dial = func(ctx context.Context) (net.Conn, error) {
			conn, err := f.dialNode(ctx, id, false)
			if err != nil {
				return nil, err
			}
			return tunnel.Upgrade(ctx, conn, target, tunnel.Bytes, http.Header{})
		}
		return to, nil
	}
	if address, err := netip.ParseAddr(ip); err != nil || !address.IsGlobalUnicast() {
		return to, badRequest("address not allowed")
	}
	to.dial = func(ctx context.Context) (net.Conn, error) { return f.Dialer(c.Workspace)(ctx, "tcp", to.host) }
	return to, nil
}

// serveServiceProxy picks a ready endpoint that is a Pod of the Service's namespace, so that the right to write
// endpoints does not lead to any address that the server can reach.
func (f *Fleet) serveServiceProxy(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	secure, name, port, err := splitName(c, "service")
	if err != nil {
		return err
	}
	cluster := c.Cluster()
	service, err := kind.Get[*corev1.Service](cluster, "services", c.Namespace, name)
	if err != nil {
		return err
	}
	if number, err := strconv.Atoi(port); err == nil {
		i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return int(p.Port) == number })
		if i < 0 {
			return unavailable("no service port %d found for service %q", number, name)
		}
		port = service.Spec.Ports[i].Name
	}
	ready, err := webhook.ReadyEndpoints(cluster, service, port)
	if err != nil {
		return err
	}
	for _, i := range rand.Perm(len(ready)) {
		ip, port, _ := net.SplitHostPort(ready[i].Address)
		pod, err := kind.Get[*corev1.Pod](cluster, "pods", c.Namespace, ready[i].Pod)
		if err != nil || !slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: ip}) {
			continue
		}
		if to, err := f.toPod(c, pod, ip, port); err == nil {
			to.what, to.secure = "service", secure
			return relay(w, r, c, c.Options.(*corev1.ServiceProxyOptions).Path, to)
		}
	}
	return unavailable("no endpoints available for service %q", c.Name)
}

func (f *Fleet) serveNodeProxy(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	secure, name, port, err := splitName(c, "node")
	if err != nil {
		return err
	}
	node, err := kind.Get[*corev1.Node](c.Cluster(), "nodes", "", name)
	if err != nil {
		return err
	}
	id, to := nodeID{c.Workspace, name}, destination{what: fmt.Sprintf("node %q", name), host: name}
	switch {
	case port == "" || port == apiPort(node):
		to.dial = func(ctx context.Context) (net.Conn, error) { return f.dialNode(ctx, id, false) }
	case f.mode(id) != "":
		return badRequest("the agent of node %q leads only to itself and to its Pods; leave out the port, or use the proxy of a Pod", name)
	default:
		address, err := netip.ParseAddr(addressOf(node))
		if err != nil || !address.IsGlobalUnicast() {
			return badRequest("address not allowed")
		}
		to.host, to.secure = net.JoinHostPort(address.String(), port), secure
		to.dial = func(ctx context.Context) (net.Conn, error) { return f.Dialer(c.Workspace)(ctx, "tcp", to.host) }
	}
	return relay(w, r, c, c.Options.(*corev1.NodeProxyOptions).Path, to)
}

// relay passes a request on to a path of a destination, and keeps the destination's redirects within the proxy.
func relay(w http.ResponseWriter, r *http.Request, c *kind.Connection, subpath string, to destination) error {
	asked, err := url.ParseRequestURI(r.RequestURI)
	if err != nil {
		return badRequest("the path cannot be read: %v", err)
	}
	prefix := strings.TrimSuffix(asked.Path, c.Subpath)
	if c.Subpath == "" && !proxy.IsUpgrade(r) && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		// Relative links need the slash.
		w.Header().Set("Location", (&url.URL{Path: prefix + "/", RawQuery: r.URL.RawQuery}).String())
		w.WriteHeader(http.StatusMovedPermanently)
		return nil
	}
	dial := to.dial
	if to.secure {
		dial = func(ctx context.Context) (net.Conn, error) {
			conn, err := to.dial(ctx)
			if err != nil {
				return nil, err
			}
			return handshake(ctx, conn, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // See destination.
		}
	}
	return unreached(to.what, proxy.Forward(w, r, proxy.Target{
		Transport: proxy.Dialing(dial), Stream: true, Header: http.Header{"X-Forwarded-Uri": {asked.EscapedPath()}},
		URL: &url.URL{Scheme: "http", Host: to.host, Path: "/" + strings.TrimPrefix(subpath, "/"), RawQuery: r.URL.RawQuery},
		Inspect: func(answer *http.Response) error {
			if location := answer.Header.Get("Location"); location != "" {
				answer.Header.Set("Location", rebase(location, to.host, prefix))
			}
			return nil
		},
	}))
}

// rebase puts a prefix before a location on a host. Any other location stays as it is.
func rebase(location, host, prefix string) string {
	u, err := url.Parse(location)
	if err != nil || u.Host != "" && u.Host != host || u.Host == "" && !strings.HasPrefix(u.Path, "/") {
		return location
	}
	return (&url.URL{Path: prefix + u.Path, RawQuery: u.RawQuery, Fragment: u.Fragment}).String()
}
