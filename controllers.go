package keelson

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/clock"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/controller/aggregation"
	"github.com/keelson-io/keelson/internal/controller/apiservices"
	"github.com/keelson-io/keelson/internal/controller/csr"
	"github.com/keelson-io/keelson/internal/controller/definitions"
	"github.com/keelson-io/keelson/internal/controller/expiry"
	"github.com/keelson-io/keelson/internal/controller/flowcontrol"
	"github.com/keelson-io/keelson/internal/controller/furnish"
	"github.com/keelson-io/keelson/internal/controller/garbage"
	"github.com/keelson-io/keelson/internal/controller/namespace"
	"github.com/keelson-io/keelson/internal/controller/tokens"
	"github.com/keelson-io/keelson/internal/controller/typecheck"
	"github.com/keelson-io/keelson/internal/controller/usage"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/state"
)

// controllerUser is who the built-in controllers are to the server.
const controllerUser = "system:keelson-controller"

// builtInControllers returns the controllers by name. Where kube-controller-manager has the same one, it
// knows it by that name too.
func builtInControllers(authority *pki.Authority, view func() *state.View) map[string]controller.Constructor {
	// One copy serves all workspaces.
	certificate := sync.OnceValue(func() []byte { return authority.CertificatePEM() })
	text := sync.OnceValue(func() string { return string(certificate()) })
	return map[string]controller.Constructor{
		"clusterrole-aggregation": aggregation.New,
		"csrapproving":            csr.Approver,
		"csrcleaner":              csr.Cleaner,
		"tokencleaner":            tokens.Cleaner,
		"csrsigning": func(env controller.Env) controller.Controller {
			return csr.Signer(env, signer(authority, view, env.Workspace))
		},
		"serviceaccount-token": func(env controller.Env) controller.Controller { return tokens.Filler(env, certificate()) },
		"garbagecollector":     garbage.New,
		"namespace":            namespace.New,
		"resourcequota":        usage.New,
		"serviceaccount":       furnish.ServiceAccount,
		"event-expiry":         func(env controller.Env) controller.Controller { return expiry.New(env, clock.RealClock{}) },
		"root-ca-cert-publisher": func(env controller.Env) controller.Controller {
			return furnish.RootCA(env, text())
		},
		"validatingadmissionpolicy-status": typecheck.New,
	}
}

// signer returns what signs with the authority of the workspace that has a name now, whichever has it later.
func signer(root *pki.Authority, view func() *state.View, workspace string) func(x509.Certificate) ([]byte, error) {
	id, _ := rest.FindWorkspace(view(), workspace)
	return func(template x509.Certificate) ([]byte, error) {
		if id == 0 && workspace != "" {
			return nil, state.ErrClosed
		}
		return root.For(id).Sign(template)
	}
}

// controllers returns the names of the built-in controllers that are to run.
func (c *Config) controllers() ([]string, error) {
	return controller.Choose(slices.Sorted(maps.Keys(builtInControllers(nil, nil))), c.Controllers)
}

// startControllers runs the named controllers, and those of definitions, APIServices and FlowSchemas, in the background: at
// once, or among replicas while this one leads.
func (s *Server) startControllers(names []string, config Config, api http.Handler, authority *bootstrap.Authority, own *corev1.Service) {
	server := &controllerConnection{api: api, authority: authority}
	// When the authority changes they start afresh, and so look again at all that holds its certificate or a token.
	run := func(ctx context.Context) {
		authority.While(ctx, func(ctx context.Context, current *pki.Authority) {
			chosen := []controller.Constructor{definitions.New, apiservices.New, flowcontrol.New}
			chosen = append(chosen, func(env controller.Env) controller.Controller { return furnish.OwnService(env, own) })
			all := builtInControllers(current, authority.View)
			for _, name := range names {
				chosen = append(chosen, all[name])
			}
			controller.Run(ctx, server, config.Logger, chosen...)
		})
	}
	s.life.run(func(ctx context.Context) error {
		if ctx = authn.ConnContext(ctx, nil); config.Storage.Shared() {
			host, _ := os.Hostname() // It only helps a reader of the Lease.
			controller.Lead(ctx, server, config.Logger, host+"_"+rand.Text(), run)
		} else {
			run(ctx)
		}
		return nil
	})
}

// controllerConnection stands for the TLS connection of the controllers: it presents their certificate,
// which the server verifies and authorizes like any other.
type controllerConnection struct {
	api       http.Handler
	authority pki.Source

	mu     sync.Mutex
	state  *tls.ConnectionState
	issued *pki.Credentials
}

func (c *controllerConnection) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	if r.TLS, err = c.handshake(time.Now()); err != nil {
		http.Error(w, "issue the controllers' certificate: "+err.Error(), http.StatusInternalServerError)
		return
	}
	c.api.ServeHTTP(w, r)
}

func (c *controllerConnection) handshake(now time.Time) (*tls.ConnectionState, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	authority := c.authority.Current()
	if c.issued != nil && !c.issued.Due(authority, now) {
		return c.state, nil
	}
	issued, err := authority.Client(controllerUser, []string{user.SystemPrivilegedGroup}, now)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(issued.Certificate)
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, err
	}
	c.state, c.issued = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{certificate}}, issued
	return c.state, nil
}
