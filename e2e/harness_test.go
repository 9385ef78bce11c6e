// Package e2e tests the keelson program as its users run it: as a process, with real clients.
package e2e

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/internal/launch"
)

// built returns the path of the program, which the first test to need it builds.
var built func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "keelson-e2e-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	built = sync.OnceValues(func() (string, error) { return launch.Build(context.Background(), dir) })
	m.Run()
}

func program(t *testing.T) string {
	t.Helper()
	path, err := built()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// serve runs "keelson serve" on a data directory until the test ends, or kills or stops it.
func serve(t *testing.T, dataDir string, flags ...string) (*launch.Server, *kubernetes.Clientset) {
	t.Helper()
	server, err := launch.Keelson(t.Context(), program(t), dataDir, flags...)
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
