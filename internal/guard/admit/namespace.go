package admit

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// namespaceLifecycle lets a namespace that is being deleted run empty, and keeps those that the cluster needs.
// It is a mutating rule only so as to run first: its refusal says more than one that follows from a half-empty namespace.
func namespaceLifecycle() match.Admission {
	return match.Admission{Name: "NamespaceLifecycle", Mutate: func(c *kind.Call, _, old kind.Object) error {
		_, isNamespace := old.(*corev1.Namespace)
		switch {
		case c.Operation == kind.Delete && isNamespace:
			if c.Name == metav1.NamespaceDefault || c.Name == metav1.NamespaceSystem || c.Name == metav1.NamespacePublic {
				return errors.New("this namespace may not be deleted")
			}
		// A review stores nothing, and its answer must not depend on whether the namespace exists.
		case c.Operation == kind.Create && c.Kind.Namespaced && c.Kind.Group != "authorization.k8s.io":
			return refuseIfTerminating(c)
		}
		return nil
	}}
}

func refuseIfTerminating(c *kind.Call) error {
	namespace, err := c.Get("namespaces", "", c.Namespace)
	if err != nil || namespace.GetDeletionTimestamp() == nil {
		return err
	}
	// Controllers know this refusal by its cause, and stop trying; some tools know it by its text.
	refusal := apierrors.NewForbidden(c.Kind.GroupResource(), c.Name,
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", c.Namespace))
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace", Message: "the namespace is being deleted",
	}}
	return refusal
}
