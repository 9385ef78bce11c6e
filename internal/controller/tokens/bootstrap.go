package tokens

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/controller"
)

type cleaner struct{ *secrets }

// Cleaner returns the controller that deletes each bootstrap token when it expires.
func Cleaner(env controller.Env) controller.Controller {
	c := &cleaner{}
	c.secrets = newSecrets(env, "delete an expired bootstrap token", corev1.SecretTypeBootstrapToken, metav1.NamespaceSystem, c.clean)
	return c
}

func (*cleaner) Watches(*controller.Resource) bool { return false }

func (*cleaner) Observe(*controller.Event) {}

func (c *cleaner) clean(ctx context.Context, name types.NamespacedName, token *corev1.Secret) error {
	if token == nil {
		return nil
	}
	expiry, err := time.Parse(time.RFC3339, string(token.Data["expiration"]))
	if err != nil {
		return nil //nolint:nilerr // A token with no time lasts. One with a bad time does not work, and is left to be mended.
	}
	if wait := time.Until(expiry); wait > 0 {
		c.queue.AddAfter(name, wait)
		return nil
	}
	return c.remove(ctx, name, token)
}
