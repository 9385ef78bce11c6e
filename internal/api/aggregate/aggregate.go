// Package aggregate is the server's side of APIServices that name a Service: it passes requests on, asks whether
// those servers are there, and remembers what they say about themselves. Which versions are aggregated it reads from
// the view, so an APIService is in force for the next request. Without one it holds nothing and runs nothing.
package aggregate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/transport"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	"k8s.io/utils/lru"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/proxy"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

// remembered is how many APIServices have their documents kept, and how many workspaces their certificate.
const remembered = 1024

// Servers is the way to the aggregated servers of all workspaces.
type Servers struct {
	client    *webhook.Client
	authority pki.Source
	// compiled has the rungs of the versions that no APIService can take away.
	compiled map[schema.GroupVersion]string

	// lifetime ends the fetches that no request waits for any more.
	lifetime context.Context
	end      context.CancelFunc

	mu           sync.Mutex
	certificates *lru.Cache // workspace to *pki.ProxyCredentials
	documents    *lru.Cache // documentKey to *document
}

// New returns the Servers of a server that has kinds compiled in, of which a program has added some.
func New(served, added []*kind.Kind, client *webhook.Client, authority pki.Source) *Servers {
	s := &Servers{
		client: client, authority: authority, compiled: map[schema.GroupVersion]string{},
		certificates: lru.New(remembered), documents: lru.New(documentsEach * remembered),
	}
	s.lifetime, s.end = context.WithCancel(context.Background())
	for _, k := range served {
		s.compiled[k.GroupVersion] = builtIn
	}
	for _, k := range added {
		s.compiled[k.GroupVersion] = goKind
	}
	return s
}

// Close ends the fetches that are under way.
func (s *Servers) Close() error {
	s.end()
	return nil
}

// BuiltIn reports whether this process serves a version whatever its APIService says.
func (s *Servers) BuiltIn(version schema.GroupVersion) bool { return s.compiled[version] != "" }

// Backend is an APIService that names a Service, as one view shows it.
type Backend struct {
	*v1.APIService
	servers *Servers
	cluster *catalog.Reader
}

// Find returns the backend of a version, or nil if requests for it stay here.
func (s *Servers) Find(cluster *catalog.Reader, version schema.GroupVersion) *Backend {
	if s.BuiltIn(version) {
		return nil
	}
	return s.backend(cluster, cluster.View.Get(cluster.Key(apiregistration.Resource, "", version.Version+"."+version.Group)))
}

// All returns the backends of a workspace, in the order of their names.
func (s *Servers) All(cluster *catalog.Reader) (all []*Backend) {
	for stored := range cluster.View.Collection(cluster.Key(apiregistration.Resource, "", "").Scope).From("", "") {
		if b := s.backend(cluster, stored); b != nil && !s.BuiltIn(b.Version()) {
			all = append(all, b)
		}
	}
	return all
}

func (s *Servers) backend(cluster *catalog.Reader, stored *state.Object) *Backend {
	// Most APIServices are local, and are not decoded to find that out.
	if stored == nil || !bytes.Contains(stored.JSON(), []byte(`"service":`)) {
		return nil
	}
	api, err := kind.Get[*v1.APIService](cluster, apiregistration.Resource, "", stored.Name)
	if err != nil || api.Spec.Service == nil {
		return nil
	}
	return &Backend{api, s, cluster}
}

// Version returns what the backend serves.
func (b *Backend) Version() schema.GroupVersion {
	return schema.GroupVersion{Group: b.Spec.Group, Version: b.Spec.Version}
}

// Path returns the path of the backend's version.
func (b *Backend) Path() string { return "/apis/" + b.Spec.Group + "/" + b.Spec.Version }

// Available reports whether the last probe has passed.
func (b *Backend) Available() bool {
	return helper.IsAPIServiceConditionTrue(b.APIService, v1.Available)
}

// StoresHere reports whether the backend is the server of a group whose objects are in this server's store.
func (b *Backend) StoresHere() bool { return b.Labels[apiregistration.OwnServerLabel] != "" }

// Forward passes a request on in the name of a user, to the path and query of a URL. An error is the client's answer.
func (b *Backend) Forward(w http.ResponseWriter, r *http.Request, who user.Info, to url.URL, stream bool) error {
	if !b.Available() {
		why := "it has not been reached yet"
		if c := helper.GetAPIServiceConditionByType(b.APIService, v1.Available); c != nil {
			why = c.Reason
		}
		return apierrors.NewServiceUnavailable(fmt.Sprintf("service unavailable: see the APIService %s (%s)", b.Name, why))
	}
	header, err := identity(who)
	if err != nil {
		return err
	}
	const auditID = "Audit-Id"
	if id := w.Header()[auditID]; id != nil {
		header[auditID] = id
	}
	inspect := func(answer *http.Response) error {
		if header[auditID] != nil {
			delete(answer.Header, auditID)
		}
		return proxy.RefuseRedirects(answer)
	}
	route, err := b.transport()
	if err == nil {
		to.Scheme, to.Host = "https", b.host()
		err = proxy.Forward(w, r, proxy.Target{Transport: route, URL: &to, Header: header, Stream: stream, Inspect: inspect})
	}
	switch {
	case errors.Is(err, proxy.ErrRedirect):
		return apierrors.NewGenericServerResponse(http.StatusBadGateway, "", schema.GroupResource{}, "", err.Error(), 0, true)
	case err != nil && r.Context().Err() != nil:
		return r.Context().Err()
	case err != nil:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("error trying to reach service: %v", err))
	}
	return nil
}

// identity returns the headers by which an aggregated server knows a user.
func identity(who user.Info) (http.Header, error) {
	// A header loses the spaces at its ends, which would make " system:masters" another group than was authorized.
	altered := func(name string) bool {
		return strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl)
	}
	if altered(who.GetName()) || slices.ContainsFunc(who.GetGroups(), altered) {
		return nil, apierrors.NewBadRequest("an aggregated server cannot be told of a user or group whose name has " +
			"a control character, or a space at either end")
	}
	carrier := &http.Request{Header: http.Header{}}
	transport.SetAuthProxyHeaders(carrier, who.GetName(), who.GetUID(), who.GetGroups(), who.GetExtra())
	return carrier.Header, nil
}

func (b *Backend) service() webhook.Service {
	s := b.Spec.Service
	return webhook.Service{Namespace: s.Namespace, Name: s.Name, Port: *s.Port}
}

func (b *Backend) host() string {
	s := b.service()
	return net.JoinHostPort(s.Name+"."+s.Namespace+".svc", strconv.Itoa(int(s.Port)))
}

func (b *Backend) transport() (http.RoundTripper, error) {
	credentials, err := b.servers.credentials(b.cluster.Workspace)
	if err != nil {
		return nil, err
	}
	return b.servers.client.Transport(b.cluster, webhook.Target{
		Service: new(b.service()), CABundle: b.Spec.CABundle, Insecure: b.Spec.InsecureSkipTLSVerify, Certificate: &credentials.Certificate,
	})
}

// credentials returns a workspace's front-proxy certificate, which it makes on first use and renews on later ones.
func (s *Servers) credentials(workspace int64) (*pki.ProxyCredentials, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	authority, now := s.authority.Current(), time.Now()
	if kept, ok := s.certificates.Get(workspace); ok && !kept.(*pki.ProxyCredentials).Due(authority, now) {
		return kept.(*pki.ProxyCredentials), nil
	}
	issued, err := authority.For(workspace).ProxyClient(now)
	if err == nil {
		s.certificates.Add(workspace, issued)
	}
	return issued, err
}
