//go:build scenario

package stores

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// wantWorkspacesOnEveryReplica creates, copies and deletes a workspace through one server, and uses it through another.
func wantWorkspacesOnEveryReplica(t *testing.T, binary, url string) {
	var servers [2]*launch.Server
	for i := range servers {
		var err error
		servers[i], err = launch.Keelson(t.Context(), binary, t.TempDir(), "--storage", url)
		testenv.Must(t, err)
		defer servers[i].Kill()
	}
	root, err := client.Connect(servers[0].Config)
	testenv.Must(t, err)
	create := func(name string, from *keelsonv1.WorkspaceSource) (*keelsonv1.Workspace, *kubernetes.Clientset) {
		w := &keelsonv1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: keelsonv1.WorkspaceSpec{From: from}}
		testenv.Must(t, root.CreateWorkspace(t.Context(), w))
		issued, err := root.WorkspaceCredentials(t.Context(), name)
		testenv.Must(t, err)
		config := rest.AnonymousClientConfig(servers[1].Config)
		config.Host, config.CertData, config.KeyData = config.Host+"/clusters/"+name, issued.Certificate, issued.Key
		return w, kubernetes.NewForConfigOrDie(config)
	}
	source, inSource := create("source", nil)
	const maps = 210 // more than one transaction of a copy or an erasure
	for i := range maps {
		m := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i), Labels: map[string]string{"mine": ""}}}
		_, err := inSource.CoreV1().ConfigMaps("default").Create(t.Context(), m, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	testenv.Must(t, inSource.RbacV1().ClusterRoles().Delete(t.Context(), "view", metav1.DeleteOptions{}))
	_, inCopy := create("copy", &keelsonv1.WorkspaceSource{Name: "source"})

	watch, err := inSource.CoreV1().Secrets("").Watch(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	testenv.Must(t, root.DeleteWorkspace(t.Context(), source))
	for range watch.ResultChan() {
	}
	list, err := inCopy.CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{LabelSelector: "mine"})
	if testenv.Must(t, err); len(list.Items) != maps {
		t.Errorf("the copy has %d of %d ConfigMaps", len(list.Items), maps)
	}
	if _, err := inCopy.RbacV1().ClusterRoles().Get(t.Context(), "view", metav1.GetOptions{}); err == nil {
		t.Error("the copy has a standard role that its source had deleted")
	}
}

func TestWorkspacesOnASharedStore(t *testing.T) {
	t.Parallel()
	binary, err := launch.Build(t.Context(), t.TempDir())
	testenv.Must(t, err)
	t.Run("PostgreSQL", func(t *testing.T) {
		server, err := launch.StartPostgres(t.Context(), "fsync=off")
		testenv.Must(t, err)
		defer server.Close()
		url, err := server.NewDatabase(t.Context())
		testenv.Must(t, err)
		wantWorkspacesOnEveryReplica(t, binary, url)
	})
	t.Run("etcd", func(t *testing.T) {
		cluster, _ := startEtcd(t, 1)
		wantWorkspacesOnEveryReplica(t, binary, cluster.URL("workspaces"))
	})
}
