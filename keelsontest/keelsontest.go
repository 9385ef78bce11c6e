// Package keelsontest gives a Go test a control plane of its own. The server runs inside the test's process, in
// memory, on a free port of loopback, so there is nothing to download and tests can run in parallel.
//
//	func TestSomething(t *testing.T) {
//		config := keelsontest.Start(t, keelsontest.CRDs("config/crd/bases"))
//		client, err := dynamic.NewForConfig(config)
//		...
//	}
//
// As in controller-runtime's envtest, the built-in controllers are off unless asked for, and a Pod needs no
// service account.
package keelsontest

import (
	"errors"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/kind"
)

// Option is what CRDs, Kinds, Controllers or Configure return, or a *User, or a *Webhooks.
type Option interface {
	addTo(*plan)
}

// plan is what the options ask for.
type plan struct {
	config   keelson.Config
	changes  []func(*keelson.Config)
	crds     []string
	users    []*User
	webhooks []*Webhooks
}

type optionFunc func(*plan)

func (f optionFunc) addTo(p *plan) { f(p) }

// Controllers runs built-in controllers: all of them, or those named, such as "garbagecollector" and "namespace".
// If it is given more than once, the names add up.
func Controllers(names ...string) Option {
	if len(names) == 0 {
		names = []string{"*"}
	}
	return optionFunc(func(p *plan) { p.config.Controllers = append(p.config.Controllers, names...) })
}

// Kinds serves kinds that are defined in Go. If it is given more than once, they add up.
func Kinds(kinds ...*kind.Kind) Option {
	return optionFunc(func(p *plan) { p.config.Kinds = append(p.config.Kinds, kinds...) })
}

// Configure changes the server's Config, after the other options have filled it in.
func Configure(change func(*keelson.Config)) Option {
	return optionFunc(func(p *plan) { p.changes = append(p.changes, change) })
}

// Start runs a server and returns an administrator's client configuration, with no client-side rate limit. All that
// the options ask for is in force when it returns; if something fails, it ends the test.
//
// The server logs to the test's output. It stops in a clean-up function of t, so those that the test registers
// afterwards can still use it.
func Start(t testing.TB, options ...Option) *rest.Config {
	t.Helper()
	p := &plan{config: keelson.Config{DisabledAdmission: []string{"ServiceAccount"}}}
	for _, option := range options {
		option.addTo(p)
	}
	if len(p.config.Controllers) == 0 {
		p.config.Controllers = []string{"none"}
	}
	admin, err := p.start(t)
	if err != nil {
		t.Fatalf("keelsontest: %v", err)
	}
	return admin
}

func (p *plan) start(t testing.TB) (*rest.Config, error) {
	t.Helper()
	signIn, err := certify(t, p.users, &p.config)
	if err != nil {
		return nil, err
	}
	usersAuthority := p.config.ClientCAFile
	for _, change := range p.changes {
		change(&p.config)
	}
	if usersAuthority != "" && p.config.ClientCAFile != usersAuthority {
		return nil, errors.New("ClientCAFile has been changed, and each User needs it; append your authority to the file instead")
	}
	crds, err := readManifests(p.crds, "CustomResourceDefinition")
	if err != nil {
		return nil, err
	}
	var hooks []manifest
	for _, w := range p.webhooks {
		prepared, err := w.prepare(t, crds)
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, prepared...)
	}

	server := servertest.Start(t, p.config)
	signIn(server.RESTConfig())
	config := server.RESTConfig()
	config.WarningHandler = warningLog{t}
	client, err := dynamic.NewForConfigAndClient(config, server.Client)
	if err != nil {
		return nil, err
	}
	if err := define(t.Context(), client, crds); err != nil {
		return nil, err
	}
	// Webhooks come last, because the server that answers them is not running yet.
	for _, m := range hooks {
		if err := m.create(t.Context(), client); err != nil {
			return nil, err
		}
	}
	return server.RESTConfig(), nil
}

// warningLog passes on what the server says about a manifest, such as a field that it does not know.
type warningLog struct{ t testing.TB }

func (w warningLog) HandleWarningHeader(_ int, _, text string) {
	w.t.Log("keelsontest: warning:", text)
}
