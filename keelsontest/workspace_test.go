package keelsontest_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/keelsontest"
)

func TestEachTestGetsAFreshCopyOfATemplateUntilItEnds(t *testing.T) {
	server := keelsontest.Start(t)
	template := keelsontest.Workspace(t, server, keelsontest.CRDs("testdata/widgets.yaml"))
	var used []*kubernetes.Clientset
	for range 2 {
		t.Run("copy", func(t *testing.T) {
			ada := &keelsontest.User{Name: "ada"}
			admin := kubernetes.NewForConfigOrDie(keelsontest.Workspace(t, server, keelsontest.CopyOf(template), ada))
			used = append(used, admin)
			if _, err := admin.Discovery().ServerResourcesForGroupVersion("example.com/v1"); err != nil {
				t.Errorf("the template's definition: %v", err)
			}
			same := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "same"}}
			if _, err := admin.CoreV1().ConfigMaps("default").Create(t.Context(), same, metav1.CreateOptions{}); err != nil {
				t.Error(err)
			}
			_, err := kubernetes.NewForConfigOrDie(ada.Config).CoreV1().ConfigMaps("default").Get(t.Context(), "same", metav1.GetOptions{})
			if !apierrors.IsForbidden(err) {
				t.Errorf("a user without rights: %v", err)
			}
		})
	}
	for _, admin := range used {
		if _, err := admin.Discovery().ServerVersion(); !apierrors.IsUnauthorized(err) {
			t.Errorf("after the end of its test: %v", err)
		}
	}
}
