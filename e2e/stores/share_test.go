//go:build scenario

package stores

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// wantWithinItsShare fills a server on an etcd with a small quota, in which a neighbour must still be able to write.
func wantWithinItsShare(t *testing.T, binary string) {
	const quota, objectBytes = 64 << 20, 150_000
	// etcd tells its size as of its last batch, so that interval shrinks with the quota, from 100 ms for 2 GiB.
	cluster, neighbour := startEtcd(t, 1, fmt.Sprint("--quota-backend-bytes=", quota), "--backend-batch-interval=3ms")
	server, err := launch.Keelson(t.Context(), binary, t.TempDir(), "--storage", cluster.URL("share"))
	testenv.Must(t, err)
	defer server.Kill()
	configMaps := kubernetes.NewForConfigOrDie(server.Config).CoreV1().ConfigMaps("default")
	noise := func(i int) *corev1.ConfigMap {
		data := make([]byte, objectBytes*3/4)
		_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int())}).Read(data)
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i)}, BinaryData: map[string][]byte{"k": data}}
	}
	full := func(err error) bool {
		status, ok := err.(*apierrors.StatusError) //nolint:errorlint // The client does not wrap it.
		return ok && status.ErrStatus.Code == http.StatusInsufficientStorage
	}
	made := 0
	for ; err == nil; made++ {
		_, err = configMaps.Create(t.Context(), noise(made), metav1.CreateOptions{})
	}
	if stored := (made - 1) * objectBytes; !full(err) || stored > quota/4 || stored < quota/5 {
		t.Fatalf("after %d bytes: %v", stored, err)
	}
	// These would fill etcd with the versions that it keeps.
	for range quota / objectBytes {
		if _, err := configMaps.Update(t.Context(), noise(0), metav1.UpdateOptions{}); err != nil && !full(err) {
			t.Fatal(err)
		}
	}
	_, err = neighbour.Put(t.Context(), "/neighbour", string(make([]byte, 1<<20)))
	testenv.Must(t, err)
	testenv.Must(t, configMaps.Delete(t.Context(), "m1", metav1.DeleteOptions{}))
}
