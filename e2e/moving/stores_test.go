//go:build scenario

package moving

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	clientv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func configMaps(server *launch.Server) clientv1.ConfigMapInterface {
	return kubernetes.NewForConfigOrDie(server.Config).CoreV1().ConfigMaps("default")
}

// seeded returns a backup in which the ConfigMap "story" has had three versions since "anchor" was made.
func seeded(t *testing.T, more int) (file string) {
	server := serve(t, t.TempDir())
	client := configMaps(server)
	for i := range more {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)}}
		filler.Data = map[string]string{"a": strings.Repeat("x", 500<<10)}
		_, err := client.Create(t.Context(), filler, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	for _, name := range []string{"anchor", "story"} {
		_, err := client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	for _, text := range []string{"second", "third"} {
		story := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "story"}, Data: map[string]string{"text": text}}
		_, err := client.Update(t.Context(), story, metav1.UpdateOptions{})
		testenv.Must(t, err)
	}
	file = filepath.Join(t.TempDir(), "cluster.backup")
	keelson(t, 0, "Saved and verified", "backup", file, "--kubeconfig", server.Kubeconfig)
	stop(t, server)
	return file
}

func wantStory(t *testing.T, server *launch.Server) {
	t.Helper()
	client := configMaps(server)
	anchor, err := client.Get(t.Context(), "anchor", metav1.GetOptions{})
	testenv.Must(t, err)
	watch, err := client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: anchor.ResourceVersion, FieldSelector: "metadata.name=story"})
	testenv.Must(t, err)
	defer watch.Stop()
	for _, want := range []string{"", "second", "third"} {
		event := <-watch.ResultChan()
		if story, ok := event.Object.(*corev1.ConfigMap); !ok || story.Data["text"] != want {
			t.Fatalf("got %v, want the version %q", event, want)
		}
	}
}

func TestDataMovesBetweenEveryPairOfStores(t *testing.T) {
	t.Parallel()
	postgres, err := launch.StartPostgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(postgres.Close)
	database, err := postgres.NewDatabase(t.Context())
	testenv.Must(t, err)
	etcd, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{})
	testenv.Must(t, err)
	t.Cleanup(etcd.Close)
	dir, file := t.TempDir(), seeded(t, 1)
	stores := map[string]func(name string) string{
		"sqlite":   func(name string) string { return "sqlite:" + filepath.Join(dir, name) },
		"postgres": func(name string) string { return database + "&schema=" + name },
		"etcd":     func(name string) string { return etcd.URL(name) },
	}

	// The pairs run at once, whatever -parallel says, since most of their time is the wait for a quiet source.
	var pairs sync.WaitGroup
	for _, from := range slices.Sorted(maps.Keys(stores)) {
		for _, to := range slices.Sorted(maps.Keys(stores)) {
			pairs.Go(func() {
				t.Run(from+" to "+to, func(t *testing.T) {
					source, destination := stores[from](from+"_"+to+"_from"), stores[to](from+"_"+to+"_to")
					keelson(t, 0, "Restored and verified", "restore", file, "--storage", source)
					keelson(t, 0, "Copied and verified", "migrate", "--from", source, "--to", destination)
					keelson(t, 1, "is not empty", "restore", file, "--storage", destination)

					server := serve(t, t.TempDir(), "--storage", destination)
					wantStory(t, server)
					if from != "sqlite" {
						return
					}
					// A backup of each kind of store restores, and none is migrated from under a server.
					again := filepath.Join(t.TempDir(), "again.backup")
					keelson(t, 0, "Saved and verified", "backup", again, "--kubeconfig", server.Kubeconfig)
					restored := t.TempDir()
					keelson(t, 0, "Restored and verified", "restore", again, "--data-dir", restored)
					wantStory(t, serve(t, restored))
					keelson(t, 1, "; stop ", "migrate", "--from", destination, "--to", "sqlite")
				})
			})
		}
	}
	pairs.Wait()
}

func TestAKilledRestoreIsNotServedAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	file, dir := seeded(t, 80), t.TempDir()
	restore := exec.Command(built.Path(t), "restore", file, "--data-dir", dir)
	progress, err := restore.StderrPipe()
	testenv.Must(t, err)
	testenv.Must(t, restore.Start())
	for lines := bufio.NewScanner(progress); lines.Scan() && !strings.HasPrefix(lines.Text(), "Restoring"); {
	}
	testenv.Must(t, restore.Process.Kill())
	_ = restore.Wait()

	keys := filepath.Join(t.TempDir(), "keys.yaml")
	keelson(t, 0, "", "encryption-key", keys)
	for _, flag := range []string{"--verbose", "--encryption-key-file=" + keys} {
		keelson(t, 1, "has not finished; run that command again", "serve", "--data-dir", dir, "--listen", "127.0.0.1:0", flag)
	}
	keelson(t, 0, "Restored and verified", "restore", file, "--data-dir", dir)
	wantStory(t, serve(t, dir))
}

func TestAFailureLeavesNoFileAndNoStore(t *testing.T) {
	t.Parallel()
	file, dir := seeded(t, 0), t.TempDir()
	whole, err := os.ReadFile(file)
	testenv.Must(t, err)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v and %v, want a file for its owner alone", info, err)
	}
	server := serve(t, t.TempDir())
	stop(t, server)
	keelson(t, 1, "take a backup", "backup", file, "--kubeconfig", server.Kubeconfig)
	if now, _ := os.ReadFile(file); !bytes.Equal(now, whole) {
		t.Error("a backup that failed has changed the earlier one")
	}

	testenv.Must(t, os.WriteFile(file, whole[:len(whole)-9], 0o600))
	keelson(t, 1, "it is cut short", "restore", file, "--data-dir", filepath.Join(dir, "new"))
	keelson(t, 1, "no such file", "migrate", "--from", "sqlite", "--data-dir", dir, "--to", "sqlite:"+filepath.Join(dir, "to"))
	keelson(t, 2, "memory does not", "restore", file, "--storage", "memory")
	for folder, want := range map[string]int{dir: 0, filepath.Dir(file): 1} {
		if left, _ := os.ReadDir(folder); len(left) != want {
			t.Errorf("got the files %v, want %d", left, want)
		}
	}
}

func TestTheCommandsInTheDocsWork(t *testing.T) {
	t.Parallel()
	dir, old, server := t.TempDir(), serve(t, t.TempDir()), serve(t, t.TempDir())
	testenv.Must(t, os.Symlink(old.Kubeconfig, filepath.Join(dir, "old.kubeconfig")))
	for _, name := range []string{"backup.md", "import.md"} {
		page, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
		testenv.Must(t, err)
		blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no commands", name)
		}
		for _, block := range blocks {
			shell := exec.CommandContext(t.Context(), "sh", "-ec", string(block[1]))
			shell.Dir = dir
			shell.Env = append(os.Environ(), "KUBECONFIG="+server.Kubeconfig, "PATH="+filepath.Dir(built.Path(t))+":"+os.Getenv("PATH"))
			if out, err := shell.CombinedOutput(); err != nil {
				t.Fatalf("%s: %s: %v: %s", name, block[1], err, out)
			}
		}
	}
	for _, restored := range []string{"restored", "moved"} {
		serve(t, filepath.Join(dir, restored))
	}
	keelson(t, 1, "would seem to be gone", "serve", "--data-dir", filepath.Join(dir, "split"), "--listen", "127.0.0.1:0")
	serve(t, filepath.Join(dir, "split"), "--storage-for", "events=sqlite")
}

func TestWhatIsSealedStaysSealed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	keys, file := filepath.Join(dir, "keys"), filepath.Join(dir, "cluster.backup")
	keelson(t, 0, "", "encryption-key", keys)
	server := serve(t, t.TempDir(), "--encryption-key-file", keys,
		"--encrypted-resources", "configmaps,events", "--storage-for", "events=sqlite")
	const canary = "CanaryInTheBackup"
	about := corev1.ObjectReference{Namespace: "default"}
	_, err := configMaps(server).Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"a": canary}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	_, err = kubernetes.NewForConfigOrDie(server.Config).CoreV1().Events("default").Create(t.Context(),
		&corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "a"}, InvolvedObject: about, Message: canary}, metav1.CreateOptions{})
	testenv.Must(t, err)
	keelson(t, 0, "Saved and verified", "backup", file, "--kubeconfig", server.Kubeconfig)

	whole, err := os.ReadFile(file)
	testenv.Must(t, err)
	_, compressed, _ := bytes.Cut(whole, []byte("\n"))
	stream, err := gzip.NewReader(bytes.NewReader(compressed))
	testenv.Must(t, err)
	records, err := io.ReadAll(stream)
	testenv.Must(t, err)
	for text, want := range map[string]bool{canary: false, "tokenKeys": false, "cluster-admin": true} {
		if bytes.Contains(records, []byte(text)) != want {
			t.Errorf("is %q readable in the backup? want %v", text, want)
		}
	}

	keelson(t, 0, "now in the main store", "restore", file, "--data-dir", dir)
	keelson(t, 1, "--encryption-key-file", "serve", "--data-dir", dir, "--listen", "127.0.0.1:0")
	restored := serve(t, dir, "--encryption-key-file", keys)
	if objects := keelson(t, 0, "", "export", "--kubeconfig", restored.Kubeconfig); strings.Count(objects, canary) != 2 {
		t.Error("the restored server does not show both sealed objects")
	}
}
