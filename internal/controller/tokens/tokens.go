// Package tokens looks after the two types of Secret that hold a token: it fills those of service accounts,
// and deletes bootstrap tokens that have expired. Each has a controller of its own.
package tokens

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/controller"
)

// secrets runs a function on every Secret of a type, in one namespace or in all with "", whenever it changes.
type secrets struct {
	controller.Env
	queue *controller.Queue[types.NamespacedName]
}

// newSecrets takes a function that gets the live Secret, or nil if it is gone.
func newSecrets(env controller.Env, task string, of corev1.SecretType, namespace string,
	do func(context.Context, types.NamespacedName, *corev1.Secret) error,
) *secrets {
	work := func(ctx context.Context, name types.NamespacedName) error {
		live := &corev1.Secret{}
		err := env.Get(ctx, pathOf(name), live)
		if controller.IgnoreNotFound(err) != nil {
			return err
		}
		if err != nil || live.Type != of || live.DeletionTimestamp != nil {
			live = nil
		}
		return do(ctx, name, live)
	}
	s := &secrets{Env: env, queue: controller.NewQueue(env, controller.Work[types.NamespacedName]{Task: task, Do: work, Workers: 4})}
	selector := fields.OneTermEqualSelector("type", string(of))
	if namespace != "" {
		selector = fields.AndSelectors(selector, fields.OneTermEqualSelector("metadata.namespace", namespace))
	}
	env.Follow(controller.Core("secrets"), selector, func(e *controller.Event) {
		if e.Name != "" {
			s.queue.Add(types.NamespacedName{Namespace: e.Namespace, Name: e.Name})
		}
	})
	return s
}

func pathOf(name types.NamespacedName) string {
	return controller.Core("secrets").Path(name.Namespace, name.Name)
}

func (s *secrets) remove(ctx context.Context, name types.NamespacedName, seen *corev1.Secret) error {
	return controller.IgnoreNotFound(s.Delete(ctx, pathOf(name), &controller.Meta{UID: seen.UID, ResourceVersion: seen.ResourceVersion}, ""))
}
