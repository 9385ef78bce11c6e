package nodes_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/host"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/agent/presence"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	pods = "/api/v1/namespaces/default/pods"
	web  = pods + "/web"
	// workingSet is a figure that nothing else has.
	workingSet = 987654321
)

// cluster is one replica, as an administrator sees it. The tests with real runtimes and kubectl are in e2e/agent.
type cluster struct {
	*servertest.Server
	t   *testing.T
	log storage.Log
}

type sharedLog struct{ storage.Log }

func (sharedLog) Shared() bool { return true }

func start(t *testing.T, config keelson.Config) *cluster {
	if config.Storage == nil {
		config.Storage = memory.New()
	}
	config.Controllers, config.DisabledAdmission = []string{"none"}, []string{"ServiceAccount"}
	return &cluster{Server: servertest.Start(t, config), t: t, log: config.Storage}
}

func (c *cluster) view() *state.Store {
	store, err := state.Open(c.t.Context(), c.log, slog.New(slog.DiscardHandler), state.Options{})
	testenv.Must(c.t, err)
	return store
}

func (c *cluster) authority() *pki.Authority {
	source, err := bootstrap.OpenAuthority(c.t.Context(), c.view())
	testenv.Must(c.t, err)
	return source.Current()
}

func issue(t *testing.T, by *pki.Authority, user string, groups ...string) *tls.Certificate {
	issued, err := by.Client(user, groups, time.Now())
	testenv.Must(t, err)
	pair, err := tls.X509KeyPair(issued.Certificate, issued.Key)
	testenv.Must(t, err)
	return &pair
}

func (c *cluster) clientWith(prefix string, certificate *tls.Certificate) *client.Client {
	api, err := client.New(client.Options{
		Servers: client.Servers{Endpoints: []string{c.URL()}, Prefix: prefix}, Authority: c.authority().Pool(), Certificate: certificate,
	})
	testenv.Must(c.t, err)
	c.t.Cleanup(api.Close)
	return api
}

func (c *cluster) grant(user, verb, resource string) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	name := strings.ReplaceAll(user+verb+resource, "/", "-")
	c.Must(201, "POST", rbac+"clusterroles", fmt.Sprintf(`{"metadata":{"name":%q},"rules":[{"apiGroups":[""],"verbs":[%q],"resources":[%q]}]}`, name, verb, resource))
	c.Must(201, "POST", rbac+"clusterrolebindings",
		fmt.Sprintf(`{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":%[1]q},"subjects":[{"kind":"User","name":%q}]}`, name, user))
}

// join runs the node "edge" with the Pod "web", whose log is its motto.
func (c *cluster) join(prefix string, by *pki.Authority, options presence.Options, motto string) (stop func()) {
	api := c.clientWith(prefix, issue(c.t, by, "system:node:edge", "system:nodes"))
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "edge"},
		Status:     corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}},
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/new?a=b", http.StatusFound)
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, "%s %s %q %s", r.Method, r.RequestURI, r.Header.Get("Authorization"), body)
	}))
	c.t.Cleanup(site.Close)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := presence.Run(ctx, presence.Config{
			Options: options, Client: api, Pace: pace.New(), Node: node, Host: parrot{motto, site.Listener.Addr().String()},
			Register: func(ctx context.Context) error { return api.Post(ctx, "/api/v1/nodes", node, nil) },
			Logger:   slog.New(slog.DiscardHandler),
		}); err != nil {
			c.t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	c.t.Cleanup(stop)
	c.Do("POST", prefix+pods, `{"metadata":{"name":"web","labels":{"app":"web"}},
		"spec":{"nodeName":"edge","containers":[{"name":"c","image":"x","ports":[{"name":"http","containerPort":80}]}]}}`)
	c.await(prefix+web+"/log", motto)
	return stop
}

func (c *cluster) await(path, part string) servertest.Reply {
	c.t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if reply := c.Do("GET", path, ""); strings.Contains(string(reply.Body), part) {
			return reply
		} else if time.Since(began) > time.Minute {
			c.t.Fatalf("%s never had %q: %d %s", path, part, reply.Code, reply.Body)
		}
	}
}

func wantIn[T string | []byte](t *testing.T, text T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is missing from %s", part, text)
		}
	}
}

// parrot is a node whose commands repeat their input.
type parrot struct{ motto, site string }

func (parrot) Pods() []*corev1.Pod {
	return []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}}
}

func (parrot) Health(context.Context) error { return nil }

func (p parrot) Logs(ctx context.Context, _, _ string, o *corev1.PodLogOptions, w io.Writer) error {
	if o.Previous {
		return apierrors.NewBadRequest("no earlier run")
	}
	if _, _ = io.WriteString(w, p.motto); o.Follow {
		<-ctx.Done()
	}
	return nil
}

func (parrot) Exec(ctx context.Context, _, _, _ string, command []string, s host.Streams) (int, error) {
	_, _ = fmt.Fprint(s.Stdout, command)
	if s.TTY {
		_, _ = fmt.Fprint(s.Stdout, <-s.Resize)
	}
	if s.Stdin != nil {
		_, _ = io.Copy(s.Stdout, s.Stdin)
	}
	if command[0] == "hang" {
		<-ctx.Done()
		time.Sleep(50 * time.Millisecond)
	}
	return len(command) - 1, nil
}

func (p parrot) Attach(ctx context.Context, namespace, pod, container string, s host.Streams) error {
	_, err := p.Exec(ctx, namespace, pod, container, []string{"attached"}, s)
	return err
}

func (p parrot) Dial(ctx context.Context, _, _ string, port int32) (net.Conn, error) {
	if port != 80 {
		return nil, fmt.Errorf("nothing listens on %d", port)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", p.site)
}

// Usage also claims a Pod of another node.
func (parrot) Usage(context.Context) (host.Usage, error) {
	containers := []host.ContainerUsage{{Name: "c", Figures: host.Figures{Memory: workingSet}}}
	return host.Usage{Time: time.Now(), Node: host.Figures{Memory: workingSet}, Pods: []host.PodUsage{
		{Namespace: "default", Name: "web", UID: "1", Containers: containers}, {Namespace: "default", Name: "foreign", UID: "2", Containers: containers},
	}}, nil
}
