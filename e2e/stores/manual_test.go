//go:build scenario

package stores

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// inManual returns what a pattern's group matches in a page, each time.
func inManual(t *testing.T, page, pattern string) (found []string) {
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", page))
	testenv.Must(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s", page, pattern)
	}
	return found
}

func TestTheManualsCommandsGiveAServerThatKeepsItsData(t *testing.T) {
	t.Parallel()
	binary, err := launch.Build(t.Context(), t.TempDir())
	testenv.Must(t, err)
	const serve = `(?m)^keelson serve --storage '(.*)'$`

	t.Run("PostgreSQL", func(t *testing.T) {
		server, err := launch.StartPostgres(t.Context())
		testenv.Must(t, err)
		defer server.Close()
		for _, statement := range append([]string{"DROP ROLE keelson"}, inManual(t, "postgres.md", `(?m)^(CREATE .*);$`)...) {
			_, err := server.SQL(t.Context(), "postgres", statement)
			testenv.Must(t, err)
		}
		file := filepath.Join(t.TempDir(), "password")
		testenv.Must(t, os.WriteFile(file, []byte("change-me\n"), 0o600))
		here := strings.NewReplacer("db.example.com", server.Address, "/etc/keelson/password", file)
		wantKept(t, binary, here.Replace(inManual(t, "postgres.md", serve)[0]), func(err error) bool { return err == nil })
	})
	t.Run("a shared etcd", func(t *testing.T) { wantWithinItsShare(t, binary) })
	t.Run("etcd", func(t *testing.T) {
		cluster, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{TLS: true})
		testenv.Must(t, err)
		defer cluster.Close()
		address := cluster.Members[0].Address
		here := strings.NewReplacer("e1:2379", address, "e2:2379", address, "e3:2379", address,
			"ca.crt", cluster.CAFile, "client.crt", cluster.CertFile, "client.key", cluster.KeyFile)
		wantKept(t, binary, here.Replace(inManual(t, "etcd-store.md", serve)[0]), apierrors.IsRequestEntityTooLargeError)
	})
}

// wantKept writes through one server, kills it, and reads through another that has nothing of it but the store.
func wantKept(t *testing.T, binary, url string, rightForLarge func(error) bool) {
	for round := range 2 {
		server, err := launch.Keelson(t.Context(), binary, t.TempDir(), "--storage", url, "-v")
		testenv.Must(t, err)
		defer server.Kill()
		configMaps := kubernetes.NewForConfigOrDie(server.Config).CoreV1().ConfigMaps("default")
		create := func(name, value string) error {
			_, err := configMaps.Create(t.Context(),
				&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"key": value}}, metav1.CreateOptions{})
			return err
		}
		if round == 0 {
			// As JSON, this takes 2 MB.
			if err := create("large", strings.Repeat(`"`, 1_000_000)); !rightForLarge(err) {
				t.Errorf("a large object got %v", err)
			}
			testenv.Must(t, create("kept", "value"))
		} else if err := create("kept", "again"); !apierrors.IsAlreadyExists(err) {
			t.Errorf("the second server answered %v", err)
		}
		if server.Kill(); strings.Contains(server.Log(), "change-me") {
			t.Errorf("the log has the password:\n%s", server.Log())
		}
	}
}
