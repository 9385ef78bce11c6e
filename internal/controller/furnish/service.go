package furnish

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/controller"
)

type restorer struct {
	*controller.Queue[struct{}]
	workspace string
}

// OwnService returns the controller that brings back the Service "kubernetes" of a workspace when it is deleted. That of
// the root is the server's to keep.
func OwnService(env controller.Env, wanted *corev1.Service) controller.Controller {
	restore := func(ctx context.Context, _ struct{}) error {
		// Another Service may have taken the address, and then the failure does not pass.
		if err := env.Create(ctx, controller.Core("services").Path(wanted.Namespace, ""), wanted); !apierrors.IsAlreadyExists(err) {
			return controller.IgnoreNotFound(err)
		}
		return nil
	}
	return restorer{controller.NewQueue(env, controller.Work[struct{}]{Task: "restore a Service", Do: restore, Workers: 1}), env.Workspace}
}

func (r restorer) Watches(resource *controller.Resource) bool {
	return r.workspace != "" && resource.Is("", "services")
}

func (r restorer) Observe(e *controller.Event) {
	if e.Type == controller.Deleted && e.Namespace == metav1.NamespaceDefault && e.Name == "kubernetes" {
		r.Add(struct{}{})
	}
}
