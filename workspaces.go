package keelson

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/controller/apiservices"
	"github.com/keelson-io/keelson/internal/controller/furnish"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/kind"
)

// startWorkspaces lets a service create, copy and delete workspaces.
func (s *Server) startWorkspaces(ctx context.Context, w *bootstrap.Workspaces, controllers []string) {
	w.Furniture = func(namespaces []string, groups []metav1.APIGroup) (objects []kind.Object) {
		for _, namespace := range namespaces {
			if slices.Contains(controllers, "serviceaccount") {
				objects = append(objects, furnish.DefaultAccount(namespace))
			}
			if slices.Contains(controllers, "root-ca-cert-publisher") {
				objects = append(objects, furnish.RootCAMap(namespace, string(w.Authority.Current().CertificatePEM())))
			}
		}
		for _, local := range apiservices.Local(groups) {
			objects = append(objects, local)
		}
		return objects
	}
	w.Service.Furnisher = w
	s.life.onStop(w.Start(context.WithoutCancel(ctx)))
}

// credentialsPath is the route by which a master of a workspace gets a certificate that is good there, and nowhere else.
func credentialsPath(authority pki.Source) httpapi.Path {
	serve := func(w http.ResponseWriter, _ *http.Request, c httpapi.Caller) error {
		if c.Workspace == 0 {
			return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "only a workspace below the root has this route")
		}
		// Like those of a master, the certificate's rights cannot be taken away.
		if !slices.Contains(c.User.GetGroups(), user.SystemPrivilegedGroup) {
			return rest.Failure(http.StatusForbidden, metav1.StatusReasonForbidden, fmt.Sprintf(
				`user %q is not among the %s of the workspace %q; the verb "admin" on that Workspace, in the root, would make them one`,
				c.User.GetName(), user.SystemPrivilegedGroup, c.WorkspaceName))
		}
		issued, err := authority.Current().For(c.Workspace).Client(c.WorkspaceName+"-admin", []string{user.SystemPrivilegedGroup}, time.Now())
		if err != nil {
			return err
		}
		w.Header().Set("Cache-Control", "no-store")
		return answer(w, "application/json", issued)
	}
	return httpapi.Path{Pattern: pki.CredentialsPath, Methods: []string{http.MethodPost}, Serve: serve}
}
