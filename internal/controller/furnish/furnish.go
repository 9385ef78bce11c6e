// Package furnish keeps in every namespace the two objects that its Pods need: the default service
// account, and the certificate by which they know the server. Each has a controller of its own.
package furnish

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/kind"
)

// keeper keeps one named object in every namespace that is not being deleted.
type keeper struct {
	controller.Env
	*controller.Queue[string]
	resource *controller.Resource
	name     string
	wanted   func(namespace string) kind.Object
	// check reads the object at a path, and mends it if need be.
	check func(ctx context.Context, path string) error

	mu     sync.Mutex
	active map[string]bool
}

func newKeeper(env controller.Env, resource, name string, wanted func(string) kind.Object, check func(context.Context, string) error,
) *keeper {
	k := &keeper{Env: env, resource: controller.Core(resource), name: name, wanted: wanted, check: check, active: map[string]bool{}}
	k.Queue = controller.NewQueue(env, controller.Work[string]{Task: "furnish a namespace", Do: k.furnish, Workers: 8})
	return k
}

const accountName = "default"

// DefaultAccount returns what ServiceAccount makes in a namespace.
func DefaultAccount(namespace string) kind.Object {
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: accountName}}
}

// ServiceAccount returns the controller that keeps the account "default".
func ServiceAccount(env controller.Env) controller.Controller {
	return newKeeper(env, "serviceaccounts", accountName, DefaultAccount, func(ctx context.Context, path string) error {
		_, err := env.GetMeta(ctx, path)
		return err
	})
}

func (k *keeper) Watches(r *controller.Resource) bool {
	return r.Is("", "namespaces") || r.GroupResource == k.resource.GroupResource
}

func (k *keeper) Observe(e *controller.Event) {
	if e.Resource.Namespaced && e.Name != k.name && e.Type != controller.Synced {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case e.Type == controller.Synced:
		// One may have been deleted while no one was watching.
		for name := range k.active {
			k.Add(name)
		}
	case e.Resource.Namespaced:
		// Nothing tells of the standard namespaces of a workspace.
		if e.Type != controller.Existing && (k.active[e.Namespace] || k.Workspace != "") {
			k.Add(e.Namespace)
		}
	case e.Type == controller.Reset:
		clear(k.active)
	case e.Type == controller.Deleted, e.Deletion != nil:
		delete(k.active, e.Name)
	default:
		k.active[e.Name] = true
		if e.Type == controller.Added {
			k.Add(e.Name)
		}
	}
}

func (k *keeper) furnish(ctx context.Context, namespace string) error {
	if err := k.check(ctx, k.resource.Path(namespace, k.name)); !apierrors.IsNotFound(err) {
		return err
	}
	err := k.Create(ctx, k.resource.Path(namespace, ""), k.wanted(namespace))
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return controller.IgnoreNotFound(err)
}
