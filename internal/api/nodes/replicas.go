package nodes

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/tunnel"
)

// Replicas prove themselves to each other with certificates that each issues to itself from the authority in the log.
// No signer issues the like: as a client one is in system:masters, and as a server it has the subject below.
const (
	replicaUser    = "system:keelson:replica"
	replicaName    = "replica.keelson.invalid"
	replicaSubject = "keelson"

	reportsPath = "/keelson/v1/replica/reports"
	tunnelPath  = "/keelson/v1/replica/tunnel"

	// replicaPatience is what a replica that has died, and is still listed, adds to an answer.
	replicaPatience = 3 * time.Second
)

// Present returns a tls.Config's GetCertificate that answers other replicas by itself, so that they can verify this
// one whichever certificate its users get.
func (f *Fleet) Present(usual func(*tls.ClientHelloInfo) (*tls.Certificate, error)) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return func(hello *tls.ClientHelloInfo) (_ *tls.Certificate, err error) {
		if hello.ServerName != replicaName {
			return usual(hello)
		}
		f.serving.Lock()
		defer f.serving.Unlock()
		if f.serving.Serving == nil {
			if f.serving.Serving, err = pki.NewServing(f.Authority, []string{replicaName}, time.Now); err != nil {
				return nil, err
			}
		}
		return f.serving.GetCertificate(hello)
	}
}

func (f *Fleet) dialReplica(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return handshake(ctx, conn, &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: replicaName, RootCAs: f.Authority.Current().Pool(),
		GetClientCertificate: f.asReplica.presenter(f.Authority),
		VerifyConnection: func(s tls.ConnectionState) error {
			if s.PeerCertificates[0].Subject.CommonName != replicaSubject {
				return errors.New("its certificate is not that of a replica")
			}
			return nil
		},
	})
}

// Paths returns the routes by which replicas ask each other, if there can be any.
func (f *Fleet) Paths() []httpapi.Path {
	if !f.Service.Store.Shared() {
		return nil
	}
	route := func(pattern, method string, serve func(http.ResponseWriter, *http.Request, question) error) httpapi.Path {
		return httpapi.Path{
			Pattern: pattern, Methods: []string{method}, RootOnly: true,
			Serve: func(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
				if c.User.GetName() != replicaUser || !slices.Contains(c.User.GetGroups(), user.SystemPrivilegedGroup) {
					return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("this path is for the server's replicas"))
				}
				query := r.URL.Query()
				workspace, err := strconv.ParseInt(query.Get("workspace"), 10, 64)
				if err != nil {
					return badRequest("the workspace must be an id")
				}
				return serve(w, r, question{workspace, query.Get("name"), query.Has("containers"), query.Get("containers")})
			},
		}
	}
	return []httpapi.Path{
		route(reportsPath, http.MethodGet, func(w http.ResponseWriter, _ *http.Request, q question) error {
			return answer(w, f.recall(q))
		}),
		route(tunnelPath, http.MethodPost, func(w http.ResponseWriter, r *http.Request, q question) error {
			conn, err := f.dialOwnTunnel(nodeID{q.Workspace, q.Name})
			if err != nil {
				return unavailable("%v", err)
			}
			return tunnel.Grant(r.Context(), w, conn)
		}),
	}
}

// question asks about one node, or without a name about all of a workspace. Only the first gets a status.
type question struct {
	Workspace int64
	Name      string
	// Containers asks for their figures: in a Namespace, or in all if that is empty.
	Containers bool
	Namespace  string
}

func (q question) String() string {
	query := url.Values{"workspace": {strconv.FormatInt(q.Workspace, 10)}, "name": {q.Name}}
	if q.Containers {
		query.Set("containers", q.Namespace)
	}
	return "?" + query.Encode()
}

// recall answers from this replica's memory, by the nodes' names. It gives ages, so that no two clocks are compared.
func (f *Fleet) recall(q question) map[string]keelsonv1.NodeReport {
	known, now := map[string]keelsonv1.NodeReport{}, time.Now()
	add := func(name string, n *node) {
		var report keelsonv1.NodeReport
		if n.report != nil {
			report = q.cut(*n.report)
			report.Age = &metav1.Duration{Duration: now.Sub(n.reported).Round(time.Millisecond)}
		}
		if n.tunnel != nil {
			report.Tunnel = &keelsonv1.NodeTunnel{Replica: f.Address.String(), Age: metav1.Duration{Duration: now.Sub(n.opened).Round(time.Millisecond)}}
		}
		if report.Age != nil || report.Tunnel != nil {
			known[name] = report
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if q.Name != "" {
		if n := f.nodes[nodeID{q.Workspace, q.Name}]; n != nil {
			add(q.Name, n)
		}
		return known
	}
	for id, n := range f.nodes {
		if id.workspace == q.Workspace {
			add(id.name, n)
		}
	}
	return known
}

// cut leaves out what has not been asked for.
func (q question) cut(report keelsonv1.NodeReport) keelsonv1.NodeReport {
	if q.Name == "" {
		report.Status = nil
	}
	if report.Usage == nil || q.Containers && q.Namespace == "" {
		return report
	}
	usage := *report.Usage
	usage.Containers = nil
	for _, c := range report.Usage.Containers {
		if q.Containers && c.Namespace == q.Namespace {
			usage.Containers = append(usage.Containers, c)
		}
	}
	report.Usage = &usage
	return report
}

// gather is recall over all replicas that answer: the youngest report, and the youngest tunnel.
func (f *Fleet) gather(ctx context.Context, q question) map[string]keelsonv1.NodeReport {
	others := slices.DeleteFunc(f.Replicas(), func(address netip.AddrPort) bool { return address == f.Address })
	answers := make([]map[string]keelsonv1.NodeReport, len(others))
	var asking sync.WaitGroup
	for i, address := range others {
		asking.Go(func() {
			var err error
			if answers[i], err = f.askReplica(ctx, address, q); err != nil {
				f.Logger.Debug("a replica did not say what it knows of nodes", "replica", address, "error", err)
			}
		})
	}
	known := f.recall(q)
	asking.Wait()
	for _, answer := range answers {
		for name, theirs := range answer {
			ours := known[name]
			if theirs.Age != nil && (ours.Age == nil || theirs.Age.Duration < ours.Age.Duration) {
				ours, theirs = theirs, ours
			}
			if theirs.Tunnel != nil && (ours.Tunnel == nil || theirs.Tunnel.Age.Duration < ours.Tunnel.Age.Duration) {
				ours.Tunnel = theirs.Tunnel
			}
			known[name] = ours
		}
	}
	return known
}

func (f *Fleet) askReplica(ctx context.Context, address netip.AddrPort, q question) (known map[string]keelsonv1.NodeReport, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address.String()+reportsPath+q.String(), nil)
	if err != nil {
		return nil, err
	}
	// A long answer that has begun gets more time.
	patience := time.AfterFunc(replicaPatience, cancel)
	defer patience.Stop()
	response, err := f.toReplicas.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if patience.Reset(10 * replicaPatience); response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&known)
	return known, err
}

func (f *Fleet) dialThrough(ctx context.Context, replica string, id nodeID) (net.Conn, error) {
	conn, err := f.dialReplica(ctx, "tcp", replica)
	if err != nil {
		return nil, err
	}
	return tunnel.Upgrade(ctx, conn, tunnelPath+question{Workspace: id.workspace, Name: id.name}.String(), tunnel.Bytes, http.Header{})
}
