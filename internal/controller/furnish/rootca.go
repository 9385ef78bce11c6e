package furnish

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/kind"
)

const (
	rootCAName     = "kube-root-ca.crt"
	certificateKey = "ca.crt"
)

// RootCAMap returns what RootCA makes in a namespace.
func RootCAMap(namespace, authorityPEM string) kind.Object {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: rootCAName, Annotations: map[string]string{
			"kubernetes.io/description": "The certificates by which a Pod can verify the API server.",
		}},
		Data: map[string]string{certificateKey: authorityPEM},
	}
}

// RootCA returns the controller that keeps the ConfigMap "kube-root-ca.crt", with an authority's certificate in it.
func RootCA(env controller.Env, authorityPEM string) controller.Controller {
	wanted := func(namespace string) kind.Object { return RootCAMap(namespace, authorityPEM) }
	return newKeeper(env, "configmaps", rootCAName, wanted, func(ctx context.Context, path string) error {
		var live corev1.ConfigMap
		if err := env.Get(ctx, path, &live); err != nil {
			return err
		}
		if strings.Contains(live.Data[certificateKey], authorityPEM) || slices.ContainsFunc(live.ManagedFields, publishedByManager) {
			return nil
		}
		live.Data, live.BinaryData = map[string]string{certificateKey: authorityPEM}, nil
		return env.Update(ctx, path, &live)
	})
}

// publishedByManager holds if kube-controller-manager wrote the certificate. It may have been given
// another with --root-ca-file, and would write that again after each correction.
func publishedByManager(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == "kube-controller-manager" && entry.FieldsV1 != nil &&
		strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+certificateKey+`"`)
}
