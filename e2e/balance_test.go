//go:build scenario && unix

package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/internal/testenv"
)

func TestABalancedClientRidesOutFaultsOfKeelson(t *testing.T) {
	t.Parallel()
	rideOutFaults(t, keelsonsOnPostgres(t, 3))
}

func TestABalancedClientRidesOutFaultsOfKubeAPIServer(t *testing.T) {
	t.Parallel()
	rideOutFaults(t, kubeAPIServersOnEtcd(t, 2))
}

func rideOutFaults(t *testing.T, set replicaSet) {
	health := &healthLog{}
	config := set.config()
	if err := balance.Configure(t.Context(), config, balance.Options{Endpoints: set.endpoints(), Logger: slog.New(health)}); err != nil {
		t.Fatal(err)
	}
	load := startSteadyLoad(t, config)
	through := func(r *replica, name string, fault, mend func()) {
		fault()
		until(t, name+": the replica is out", func() bool { return health.isOut(r) })
		load.progress(name)
		mend()
		until(t, name+": the replica is back", func() bool { return !health.isOut(r) })
		load.progress(name)
	}
	signal := func(r *replica, s syscall.Signal) func() {
		return func() { testenv.Must(t, syscall.Kill(r.PIDs[len(r.PIDs)-1], s)) }
	}

	for _, r := range set {
		through(r, "rolling restart", func() {
			if status, err := r.Stop(); status != 0 || err != nil {
				t.Fatalf("the replica stopped with %d, %v", status, err)
			}
		}, func() { r.restart(t) })
	}
	if n := load.unknown.Load(); n > 0 {
		t.Errorf("a rolling restart failed %d writes", n)
	}
	for _, r := range set {
		through(r, "pause", signal(r, syscall.SIGSTOP), signal(r, syscall.SIGCONT))
		through(r, "black hole", r.network.Blackhole, r.network.Heal)
		through(r, "kill", r.Kill, func() { r.restart(t) })
	}
	load.check()
}

func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// healthLog follows what a balancer logs of its endpoints.
type healthLog struct {
	slog.Handler
	out sync.Map
}

func (h *healthLog) Enabled(context.Context, slog.Level) bool { return true }

func (h *healthLog) Handle(_ context.Context, record slog.Record) error {
	record.Attrs(func(endpoint slog.Attr) bool {
		h.out.Store(endpoint.Value.String(), record.Level == slog.LevelWarn)
		return false
	})
	return nil
}

func (h *healthLog) isOut(r *replica) bool {
	out, _ := h.out.Load(r.network.Address)
	return out == true
}

// steadyLoad creates, reads and watches ConfigMaps. The server makes up their names, so a create that is
// applied twice leaves two objects with one number.
type steadyLoad struct {
	t       *testing.T
	client  *kubernetes.Clientset
	stop    context.CancelFunc
	workers sync.WaitGroup
	// steps counts the successes of each worker and watch.
	steps            []*atomic.Int64
	numbers, unknown atomic.Int64
	acknowledged     sync.Map
	watched          []chan []string
}

const loadSelector = "load=true"

func startSteadyLoad(t *testing.T, config *rest.Config) *steadyLoad {
	ctx, stop := context.WithCancel(t.Context())
	l := &steadyLoad{t: t, client: kubernetes.NewForConfigOrDie(config), stop: stop}
	t.Cleanup(l.workers.Wait)
	for _, encoding := range []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf} {
		config := rest.CopyConfig(config)
		config.ContentType = encoding
		for range 3 {
			l.watch(kubernetes.NewForConfigOrDie(config))
		}
	}
	for range 3 {
		l.repeat(ctx, l.write)
		l.repeat(ctx, l.reader())
	}
	l.progress("the start")
	return l
}

func (l *steadyLoad) counter() *atomic.Int64 {
	l.steps = append(l.steps, new(atomic.Int64))
	return l.steps[len(l.steps)-1]
}

func (l *steadyLoad) repeat(ctx context.Context, step func() error) {
	steps := l.counter()
	l.workers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
			if err := step(); err == nil {
				steps.Add(1)
			} else if errors.Is(err, balance.ErrOutcomeUnknown) {
				l.unknown.Add(1)
			} else if ctx.Err() == nil {
				l.t.Error(err)
			}
		}
	})
}

func (l *steadyLoad) create(number string) (*corev1.ConfigMap, error) {
	meta := metav1.ObjectMeta{GenerateName: number + "-", Labels: map[string]string{"load": "true", "number": number}}
	return l.client.CoreV1().ConfigMaps("default").Create(l.t.Context(), &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
}

func (l *steadyLoad) write() error {
	number := strconv.FormatInt(l.numbers.Add(1), 10)
	if _, err := l.create(number); err != nil {
		return fmt.Errorf("a write failed: %w", err)
	}
	l.acknowledged.Store(number, true)
	return nil
}

// reader lists at any revision, as informers do, and with client-go's own retries off.
func (l *steadyLoad) reader() func() error {
	var latest int64
	return func() error {
		var list corev1.ConfigMapList
		err := l.client.CoreV1().RESTClient().Get().Namespace("default").Resource("configmaps").MaxRetries(0).
			Param("resourceVersion", "0").Param("limit", "5").Do(l.t.Context()).Into(&list)
		if err != nil {
			return fmt.Errorf("a read failed: %w", err)
		}
		before := latest
		if latest = revisionOf(list.ResourceVersion); latest < before {
			return fmt.Errorf("a read at %d followed one at %d", latest, before)
		}
		return nil
	}
}

func revisionOf(text string) int64 {
	revision, _ := strconv.ParseInt(text, 10, 64)
	return revision
}

// watch records names up to the last object, with one call that nothing opens again.
func (l *steadyLoad) watch(client *kubernetes.Clientset) {
	events, err := client.CoreV1().ConfigMaps("default").Watch(l.t.Context(), metav1.ListOptions{LabelSelector: loadSelector})
	testenv.Must(l.t, err)
	steps, result := l.counter(), make(chan []string, 1)
	l.watched = append(l.watched, result)
	go func() {
		var names []string
		defer func() { result <- names }()
		for event := range events.ResultChan() {
			object, ok := event.Object.(*corev1.ConfigMap)
			if !ok || event.Type != watch.Added {
				names = append(names, fmt.Sprint(event))
				return
			}
			steps.Add(1)
			if names = append(names, object.Name); object.Labels["number"] == "last" {
				return
			}
		}
	}()
}

// progress waits until every worker and every watch has got further.
func (l *steadyLoad) progress(when string) {
	l.t.Helper()
	var before []int64
	for _, steps := range l.steps {
		before = append(before, steps.Load())
	}
	for i, steps := range l.steps {
		until(l.t, fmt.Sprintf("%s: progress of worker %d", when, i), func() bool { return steps.Load() >= before[i]+10 })
	}
}

func (l *steadyLoad) check() {
	l.stop()
	l.workers.Wait()
	last, err := l.create("last")
	testenv.Must(l.t, err)
	list, err := l.client.CoreV1().ConfigMaps("default").List(l.t.Context(), metav1.ListOptions{LabelSelector: loadSelector})
	testenv.Must(l.t, err)
	slices.SortFunc(list.Items, func(a, b corev1.ConfigMap) int {
		return int(revisionOf(a.ResourceVersion) - revisionOf(b.ResourceVersion))
	})

	var history []string
	applied := map[string]int{}
	for _, object := range list.Items {
		if applied[object.Labels["number"]]++; applied[object.Labels["number"]] > 1 {
			l.t.Errorf("write %s was applied twice", object.Labels["number"])
		}
		if revisionOf(object.ResourceVersion) <= revisionOf(last.ResourceVersion) {
			history = append(history, object.Name)
		}
	}
	for number := range l.acknowledged.Range {
		if applied[number.(string)] == 0 {
			l.t.Errorf("write %s was acknowledged and lost", number)
		}
	}
	for i, result := range l.watched {
		if names := <-result; !slices.Equal(names, history) {
			l.t.Errorf("watch %d saw %d events that end in %q, and the store has %d", i, len(names), names[len(names)-1], len(history))
		}
	}
	if l.unknown.Load() == 0 {
		l.t.Error("no fault met a write, so none could have been applied twice")
	}
	l.t.Logf("%d writes, %d of unknown outcome", l.numbers.Load(), l.unknown.Load())
}
