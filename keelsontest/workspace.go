package keelsontest

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/client"
)

// Workspace gives a test a fresh workspace on a server that several share, and deletes it when the test ends. It takes what
// Start has returned, or any configuration for an administrator of a Keelson's root, and returns one for the
// workspace's administrator. The options may be CopyOf, CRDs, Users and Webhooks; all else is the server's.
//
//	server := keelsontest.Start(t)
//	template := keelsontest.Workspace(t, server, keelsontest.CRDs("config/crd/bases"))
//	t.Run("something", func(t *testing.T) {
//		config := keelsontest.Workspace(t, server, keelsontest.CopyOf(template))
//		...
//	})
func Workspace(t testing.TB, server *rest.Config, options ...Option) *rest.Config {
	t.Helper()
	p := &plan{}
	for _, option := range options {
		option.addTo(p)
	}
	admin, err := p.workspace(t, server)
	if err != nil {
		t.Fatalf("keelsontest: %v", err)
	}
	return admin
}

// CopyOf makes a Workspace start as a copy of another, as that is now.
func CopyOf(workspace *rest.Config) Option {
	return optionFunc(func(p *plan) { p.from = &keelsonv1.WorkspaceSource{Name: path.Base(workspace.Host)} })
}

func (p *plan) workspace(t testing.TB, server *rest.Config) (*rest.Config, error) {
	t.Helper()
	if len(p.changes) > 0 || !reflect.DeepEqual(p.config, keelson.Config{}) {
		return nil, errors.New("a Workspace has the Controllers, Kinds and Config of its server; give those options to Start")
	}
	manifests, err := p.read(t)
	if err != nil {
		return nil, err
	}
	root, err := client.Connect(server)
	if err != nil {
		return nil, err
	}
	w := &keelsonv1.Workspace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}, Spec: keelsonv1.WorkspaceSpec{From: p.from}}
	err = root.CreateWorkspace(t.Context(), w)
	if w.UID != "" {
		t.Cleanup(func() {
			if err := root.DeleteWorkspace(context.WithoutCancel(t.Context()), w); err != nil {
				t.Errorf("keelsontest: %v", err)
			}
		})
	}
	if err != nil {
		return nil, err
	}
	issued, err := root.WorkspaceCredentials(t.Context(), w.Name)
	if err != nil {
		return nil, err
	}
	admin := rest.AnonymousClientConfig(server)
	admin.Host, admin.CertData, admin.KeyData = root.WorkspaceURL(w.Name), issued.Certificate, issued.Key
	for _, u := range p.users {
		if u.Config != nil {
			return nil, fmt.Errorf("the User %q has a Config already; Workspace sets it, so give each a new User", u.Name)
		}
		u.Config = rest.CopyConfig(admin)
		u.Config.Impersonate = rest.ImpersonationConfig{UserName: u.Name, Groups: u.Groups}
	}
	return admin, manifests.install(t, admin)
}
