// Package greeter is a small operator, here to show how one is tested on Keelson. It keeps a ConfigMap for each
// Greeting, and its webhook refuses those that shout.
package greeter

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Setup adds the reconciler and the webhook to a manager.
func Setup(manager ctrl.Manager) error {
	return errors.Join(
		ctrl.NewControllerManagedBy(manager).For(&Greeting{}).Owns(&corev1.ConfigMap{}).Complete(reconciler{manager.GetClient()}),
		ctrl.NewWebhookManagedBy(manager, &Greeting{}).WithValidator(validator{}).Complete(),
	)
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var greeting Greeting
	if err := r.Get(ctx, request.NamespacedName, &greeting); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector removes the ConfigMap.
	}
	card := &corev1.ConfigMap{ObjectMeta: ctrl.ObjectMeta{Namespace: greeting.Namespace, Name: greeting.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, card, func() error {
		card.Data = map[string]string{"text": greeting.Spec.Salutation + ", " + greeting.Spec.Name}
		return ctrl.SetControllerReference(&greeting, card, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	greeting.Status.ObservedGeneration = greeting.Generation
	return ctrl.Result{}, r.Status().Update(ctx, &greeting)
}

type validator struct{}

func (validator) ValidateCreate(_ context.Context, greeting *Greeting) (admission.Warnings, error) {
	if strings.Contains(greeting.Spec.Salutation, "!") {
		return nil, errors.New("please do not shout")
	}
	return nil, nil
}

func (v validator) ValidateUpdate(ctx context.Context, _, greeting *Greeting) (admission.Warnings, error) {
	return v.ValidateCreate(ctx, greeting)
}

func (validator) ValidateDelete(context.Context, *Greeting) (admission.Warnings, error) {
	return nil, nil
}
