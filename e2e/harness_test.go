// Package e2e tests the keelson program as its users run it: as a process, with real clients.
package e2e

import (
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

var built testenv.Keelson

func TestMain(m *testing.M) {
	defer built.Remove()
	m.Run()
}

// serve runs "keelson serve" on a data directory until the test ends, or kills or stops it.
func serve(t *testing.T, dataDir string, flags ...string) (*launch.Server, *kubernetes.Clientset) {
	t.Helper()
	server, err := launch.Keelson(t.Context(), built.Path(t), dataDir, flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	client, err := kubernetes.NewForConfig(server.Config)
	if err != nil {
		t.Fatal(err)
	}
	return server, client
}
