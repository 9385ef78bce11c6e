//go:build scenario

package moving

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage/etcd"
	"github.com/keelson-io/keelson/storage/postgres"
	"github.com/keelson-io/keelson/storage/sqlite"
)

// interruptMigration leaves a migration from a data directory unfinished, with most of its changes written.
func interruptMigration(t *testing.T, dataDir, main, events string) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	source, err := sqlite.Open(ctx, filepath.Join(dataDir, "keelson.db"))
	testenv.Must(t, err)
	defer source.Close()
	toMain, err := postgres.Open(ctx, main, postgres.Options{})
	testenv.Must(t, err)
	defer toMain.Close()
	toEvents, err := etcd.Open(ctx, events, etcd.Options{})
	testenv.Must(t, err)
	defer toEvents.Close()
	options := backup.Options{Scratch: t.TempDir(), Progress: func(done, total int64) {
		if done == total {
			interrupt()
		}
	}}
	_, err = backup.Migrate(ctx, backup.Stores{"": source}, backup.Stores{"": toMain, "events": toEvents}, 0, options)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the migration interrupted", err)
	}
}

func TestAMigrationCanBeRepeatedAfterItsSourceWasUsedAgain(t *testing.T) {
	t.Parallel()
	database, err := launch.StartPostgres(t.Context(), "fsync=off")
	testenv.Must(t, err)
	t.Cleanup(database.Close)
	main, err := database.NewDatabase(t.Context())
	testenv.Must(t, err)
	cluster, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	dir, events := t.TempDir(), "events="+cluster.URL("events")
	keelson(t, 0, "Restored and verified", "restore", seeded(t, 0), "--data-dir", dir)
	record := func(name string) {
		server := serve(t, dir)
		event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: name}, InvolvedObject: corev1.ObjectReference{Namespace: "default"}}
		client := kubernetes.NewForConfigOrDie(server.Config).CoreV1().Events("default")
		event, err := client.Create(t.Context(), event, metav1.CreateOptions{})
		testenv.Must(t, err)
		event.Message = "with a past"
		_, err = client.Update(t.Context(), event, metav1.UpdateOptions{})
		testenv.Must(t, err)
		stop(t, server)
	}
	wantWhole := func(server *launch.Server) {
		wantStory(t, server)
		list, err := kubernetes.NewForConfigOrDie(server.Config).CoreV1().Events("default").List(t.Context(), metav1.ListOptions{})
		if testenv.Must(t, err); len(list.Items) != 2 {
			t.Errorf("got the events %v, want two", list.Items)
		}
		stop(t, server)
	}

	record("before")
	interruptMigration(t, dir, main, cluster.URL("events"))
	record("after")
	serveMain := []string{"serve", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--storage", main}
	keelson(t, 1, "has not finished", serveMain...)
	keelson(t, 0, "Copied and verified", "migrate", "--from", "sqlite", "--data-dir", dir, "--to", main, "--to-storage-for", events)
	keelson(t, 1, "would seem to be gone", serveMain...)
	wantWhole(serve(t, t.TempDir(), "--storage", main, "--storage-for", events))

	back := t.TempDir()
	keelson(t, 0, "now in the main store", "migrate", "--from", main, "--from-storage-for", events, "--to", "sqlite", "--data-dir", back)
	wantWhole(serve(t, back))
}
