// Package pods runs the Pods of one node. It carries out what package lifecycle decides, stores each Pod's state, and
// queues what there is to report. It does not know where Pods come from or where their status goes, so it works the
// same with a server, cut off from one, and with none.
//
// A Pod at rest has no goroutine.
package pods

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
	"github.com/keelson-io/keelson/internal/agent/inputs"
	"github.com/keelson-io/keelson/internal/agent/lifecycle"
)

// refreshEvery is how often the files of volumes are brought up to date.
const refreshEvery = time.Minute

// Config describes a node.
type Config struct {
	Runtime engine.Runtime
	Node    inputs.Node
	// Dir has a folder for each Pod. It is empty for a simulated node, which stores nothing and has no inputs and no
	// logs, and whose probes and hooks all succeed.
	Dir  string
	Sink Sink
	// Measure returns what the whole node uses. If it is nil, that is the sum over the containers.
	Measure func() host.Figures
	Logger  *slog.Logger
}

// Set is the Pods of one node. It is safe for concurrent use.
type Set struct {
	config Config
	// ctx ends with Run. From then on nothing is started, stopped or stored, and what runs goes on running.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	// mu is taken after a worker's, never before.
	mu     sync.Mutex
	byUID  map[types.UID]*worker
	byName map[types.NamespacedName]*worker
	// queue has the workers with something to report, and queued signals that it has grown.
	queue  []*worker
	queued chan struct{}
}

// Open reads what an earlier agent has stored, and resumes it. Run must follow, unless there is an error.
func Open(config Config) (*Set, error) {
	s := &Set{
		config: config, byUID: map[types.UID]*worker{}, byName: map[types.NamespacedName]*worker{}, queued: make(chan struct{}, 1),
	}
	records, err := load(config.Dir)
	if err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	for _, r := range records {
		s.add(r)
	}
	var resuming sync.WaitGroup
	for _, w := range s.workers() {
		resuming.Go(w.resume)
	}
	resuming.Wait()
	return s, nil
}

// Run reports and refreshes until ctx ends, and then lets go of the Pods, which keep running.
func (s *Set) Run(ctx context.Context) {
	if !s.simulated() {
		s.tasks.Go(func() {
			for sleep(ctx, refreshEvery) {
				for _, w := range s.workers() {
					w.step(func() {
						w.refresh()
						w.askAgain()
					})
				}
			}
		})
	}
	s.report(ctx)
	s.stop()
	for _, w := range s.workers() {
		// A step that is under way ends first, so none adds a task later.
		w.mu.Lock()
		w.wakeAt(time.Time{})
		w.mu.Unlock()
	}
	s.tasks.Wait()
}

func (s *Set) simulated() bool { return s.config.Dir == "" }

// Put takes a Pod that is new or has changed, and keeps it. Calls of Put, Drop and Retain must not overlap.
func (s *Set) Put(pod *corev1.Pod) {
	s.mu.Lock()
	w, namesake := s.byUID[pod.UID], s.byName[nameOf(pod)]
	s.mu.Unlock()
	if w == nil {
		if namesake != nil {
			namesake.drop()
		}
		w = s.add(record{Pod: pod, State: lifecycle.New(pod, time.Now())})
	}
	w.step(func() { w.update(pod) })
}

// Drop stops a Pod that no longer exists, and then removes all trace of it.
func (s *Set) Drop(uid types.UID) {
	s.mu.Lock()
	w := s.byUID[uid]
	s.mu.Unlock()
	if w != nil {
		w.drop()
	}
}

// Retain drops all Pods but these.
func (s *Set) Retain(uids map[types.UID]bool) {
	for _, w := range s.workers() {
		if !uids[w.uid] {
			w.drop()
		}
	}
}

func (s *Set) add(r record) *worker {
	w := newWorker(s, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byUID[w.uid], s.byName[w.name] = w, w
	return w
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// hasNamesake reports whether another Pod of a worker's name is still here. All but the newest are on their way out.
func (s *Set) hasNamesake(w *worker) bool {
	return slices.ContainsFunc(s.workers(), func(other *worker) bool { return other != w && other.name == w.name })
}

func (s *Set) forget(w *worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.byUID, w.uid); s.byName[w.name] == w {
		delete(s.byName, w.name)
	}
}

func (s *Set) workers() []*worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byUID))
}

// sleep reports whether ctx is still alive afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
