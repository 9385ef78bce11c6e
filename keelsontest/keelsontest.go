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
	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/kind"
)

// Option is what CRDs, CopyOf, Kinds, Controllers or Configure return, or a *User, or a *Webhooks.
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
	from     *keelsonv1.WorkspaceSource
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
	p := &plan{config: keelson.Config{
		DisabledAdmission: []string{"ServiceAccount"},
		WorkspaceEgress:   []string{"127.0.0.1"}, // That is where Webhooks are.
	}}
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
	if p.from != nil {
		return nil, errors.New("only a Workspace can be a CopyOf another")
	}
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
	manifests, err := p.read(t)
	if err != nil {
		return nil, err
	}
	server := servertest.Start(t, p.config)
	signIn(server.RESTConfig())
	return server.RESTConfig(), manifests.install(t, server.RESTConfig())
}

// contents is what a plan puts into a server or a workspace.
type contents struct{ crds, hooks []manifest }

func (p *plan) read(t testing.TB) (c contents, err error) {
	if c.crds, err = readManifests(p.crds, "CustomResourceDefinition"); err != nil {
		return c, err
	}
	for _, w := range p.webhooks {
		prepared, err := w.prepare(t, c.crds)
		if err != nil {
			return c, err
		}
		c.hooks = append(c.hooks, prepared...)
	}
	return c, nil
}

func (c contents) install(t testing.TB, admin *rest.Config) error {
	config := rest.CopyConfig(admin)
	config.WarningHandler = warningLog{t}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := define(t.Context(), client, c.crds); err != nil {
		return err
	}
	// Webhooks come last, because the server that answers them is not running yet.
	for _, m := range c.hooks {
		if err := m.create(t.Context(), client); err != nil {
			return err
		}
	}
	return nil
}

// warningLog passes on what the server says about a manifest, such as a field that it does not know.
type warningLog struct{ t testing.TB }

func (w warningLog) HandleWarningHeader(_ int, _, text string) {
	w.t.Log("keelsontest: warning:", text)
}
