package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

var (
	crashSeed   = flag.Uint64("crash.seed", 1, "seed of the crash test's writes")
	crashRounds = flag.Int("crash.rounds", 10, "how many times the crash test kills the server")
)

// After each kill, the next server must replay every acknowledged write to a watch, with the revision
// that was acknowledged, and hold exactly what those writes add up to.
func TestEveryAcknowledgedWriteSurvivesAKill(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(*crashSeed, 0))
	writers := make([]*crashWriter, 16)
	for i := range writers {
		writers[i] = &crashWriter{
			prefix: fmt.Sprintf("writer-%d-", i), random: rand.New(rand.NewPCG(*crashSeed, uint64(i+1))),
			live: map[string]crashWrite{},
		}
	}
	server, client := serve(t, dir)
	since, total := markLog(t, client.CoreV1().ConfigMaps("default")), 0
	for range *crashRounds {
		writeUntilKilled(t, client.CoreV1().ConfigMaps("default"), writers, 1+random.Int64N(700), server.Kill)
		server, client = serve(t, dir)
		configMaps := client.CoreV1().ConfigMaps("default")
		mark := markLog(t, configMaps)
		replayed, live := replayLog(t, configMaps, since, mark), map[string]crashWrite{}
		for _, w := range writers {
			total += len(w.acknowledged)
			w.reconcile(t, replayed)
			maps.Copy(live, w.live)
		}
		wantLive(t, configMaps, live)
		since = mark
	}
	t.Logf("found all %d acknowledged writes after %d kills", total, *crashRounds)
}

// crashWrite is one write to a ConfigMap. A deletion has no value.
type crashWrite struct {
	name, value string
	revision    int64 // 0 where the answer did not say
}

func crashWriteOf(c *corev1.ConfigMap) crashWrite {
	revision, _ := strconv.ParseInt(c.ResourceVersion, 10, 64)
	return crashWrite{name: c.Name, value: c.Data["value"], revision: revision}
}

// crashWriter is the only one to write its few ConfigMaps, and makes one request at a time.
type crashWriter struct {
	prefix string
	random *rand.Rand
	live   map[string]crashWrite

	acknowledged []crashWrite // since the last start
	unanswered   crashWrite
}

func (w *crashWriter) write(ctx context.Context, client corev1client.ConfigMapInterface) (err error) {
	name := w.prefix + strconv.Itoa(w.random.IntN(6))
	// The padding makes the kills fall among checkpoints and compactions.
	padding := strings.Repeat("p", w.random.IntN(32<<10))
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       map[string]string{"value": fmt.Sprint(w.random.Uint64()), "padding": padding},
	}
	w.unanswered = crashWriteOf(object)
	switch current, exists := w.live[name]; {
	case !exists:
		object, err = client.Create(ctx, object, metav1.CreateOptions{})
	case w.random.IntN(4) > 0:
		object.ResourceVersion = fmt.Sprint(current.revision)
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	default:
		object.Data, w.unanswered.value = nil, ""
		err = client.Delete(ctx, name, metav1.DeleteOptions{})
	}
	if err == nil {
		w.acknowledged = append(w.acknowledged, crashWriteOf(object))
		w.apply(crashWriteOf(object))
	}
	return err
}

func (w *crashWriter) apply(write crashWrite) {
	if w.live[write.name] = write; write.value == "" {
		delete(w.live, write.name)
	}
}

// reconcile requires the writer's part of the log to be what was acknowledged, and then at most the unanswered write.
func (w *crashWriter) reconcile(t *testing.T, replayed []crashWrite) {
	t.Helper()
	got := slices.DeleteFunc(slices.Clone(replayed), func(c crashWrite) bool { return !strings.HasPrefix(c.name, w.prefix) })
	want := w.acknowledged
	if len(got) > len(want) {
		want = append(want, w.unanswered)
		w.apply(got[len(got)-1])
	}
	same := func(got, want crashWrite) bool {
		want.revision = cmp.Or(want.revision, got.revision)
		return got == want
	}
	if !slices.EqualFunc(got, want, same) {
		t.Fatalf("the log has\n%v\nbut acknowledged were\n%v\nand unanswered %v", got, w.acknowledged, w.unanswered)
	}
	w.acknowledged = nil
}

// writeUntilKilled kills the server, with all writers at work, once so many writes have been acknowledged.
func writeUntilKilled(t *testing.T, client corev1client.ConfigMapInterface, writers []*crashWriter, writes int64, kill func()) {
	var acknowledged atomic.Int64
	var running sync.WaitGroup
	for _, w := range writers {
		running.Go(func() {
			for {
				if err := w.write(t.Context(), client); err != nil {
					if acknowledged.Load() < writes {
						t.Errorf("a write failed before the kill: %v", err)
					}
					return
				}
				if acknowledged.Add(1) == writes {
					running.Go(kill)
				}
			}
		})
	}
	if running.Wait(); t.Failed() {
		t.FailNow()
	}
}

// markLog makes a write, and returns its revision.
func markLog(t *testing.T, client corev1client.ConfigMapInterface) int64 {
	t.Helper()
	mark := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "mark-"}}
	mark, err := client.Create(t.Context(), mark, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return crashWriteOf(mark).revision
}

// replayLog returns the writes between two marks. Since the later mark was made after the restart and
// revisions must rise up to it, none of those that it returns has been issued twice.
func replayLog(t *testing.T, client corev1client.ConfigMapInterface, after, mark int64) (writes []crashWrite) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watcher, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: fmt.Sprint(after)})
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			t.Fatalf("the watch failed: %v", event.Object)
		}
		write := crashWriteOf(object)
		if write.revision <= after {
			t.Fatalf("revision %d follows %d", write.revision, after)
		}
		if after = write.revision; after == mark {
			return writes
		}
		if event.Type == watch.Deleted {
			write.value = ""
		}
		writes = append(writes, write)
	}
	t.Fatalf("the watch ended at revision %d, before %d", after, mark)
	return nil
}

// wantLive compares the ConfigMaps that have a value.
func wantLive(t *testing.T, client corev1client.ConfigMapInterface, want map[string]crashWrite) {
	t.Helper()
	list, err := client.List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]crashWrite{}
	for i := range list.Items {
		if write := crashWriteOf(&list.Items[i]); write.value != "" {
			got[write.name] = write
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("live are\n%v\nbut written were\n%v", got, want)
	}
}
