//go:build scenario

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelson-io/keelson/e2e/faults/history"
	"github.com/keelson-io/keelson/internal/testenv"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	// ours leaves out what the controllers put in the namespace.
	ours = configMaps + "?labelSelector=load"

	// requestLimit leaves a server the time to find that its store is away, and say so.
	requestLimit = 6 * time.Second
	// The clients fight over a few keys, and move on to new ones so that no key's history grows long.
	busyKeys, requestsPerKeys = 3, 300
)

// load is the clients of a cluster, and all that they have seen.
type load struct {
	*cluster
	began    time.Time
	stop     context.CancelFunc
	clients  sync.WaitGroup
	requests atomic.Int64

	// written counts the acknowledged writes of each replica, and reached has the revision of each watcher.
	written, reached []atomic.Int64
	// latest is a recent acknowledged revision.
	latest atomic.Int64
	// expired counts the watches that got 410, and handedOver those that went on at another replica.
	expired, handedOver atomic.Int64

	mu      sync.Mutex
	history history.History
	// delivered has the values that watchers have seen.
	delivered map[string]bool
	// surprise is an answer that no fault excuses, such as a 500.
	surprise string
}

// startLoad gives each replica two clients of its own, which go on while another is stuck, and adds as many
// that roam. Watchers and a lister roam too.
func startLoad(c *cluster) *load {
	const watchers = 3
	l := &load{
		cluster: c, began: time.Now(), delivered: map[string]bool{},
		written: make([]atomic.Int64, len(c.replicas)), reached: make([]atomic.Int64, watchers),
	}
	var ctx context.Context
	ctx, l.stop = context.WithCancel(c.t.Context())
	c.t.Cleanup(l.clients.Wait)
	streams := uint64(0)
	run := func(client func(*rand.Rand)) {
		streams++
		random := rand.New(rand.NewPCG(*seed, streams))
		l.clients.Go(func() { client(random) })
	}
	for home := range c.replicas {
		for range 2 {
			run(func(random *rand.Rand) { l.work(ctx, random, func() int { return home }) })
		}
		run(func(random *rand.Rand) { l.work(ctx, random, func() int { return random.IntN(len(c.replicas)) }) })
	}
	for i := range watchers {
		run(func(random *rand.Rand) { l.follow(ctx, random, &l.reached[i]) })
	}
	run(func(random *rand.Rand) {
		// Lists get rarer as they get longer, which keeps the history of a long run in proportion to its time.
		for ; ctx.Err() == nil; time.Sleep(time.Duration(50+l.requests.Load()/requestsPerKeys) * time.Millisecond) {
			l.list(random)
		}
	})
	return l
}

func (l *load) now() time.Duration { return time.Since(l.began) }

func (l *load) record(add func(*history.History)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	add(&l.history)
}

func (l *load) surprised(format string, args ...any) {
	l.record(func(*history.History) { l.surprise = fmt.Sprintf(format, args...) })
}

// work sends requests one after another.
func (l *load) work(ctx context.Context, random *rand.Rand, pick func() int) {
	verbs := []history.Verb{history.Get, history.Get, history.Create, history.Update, history.Update, history.Patch, history.Delete}
	seen := map[string]history.Version{}
	// Each write with an unknown outcome doubles the checker's work, so a replica that failed must first serve a read.
	doubted := map[int]bool{}
	for ; ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) {
		n, at := l.requests.Add(1), pick()
		op := history.Operation{Verb: verbs[random.IntN(len(verbs))]}
		op.Key = fmt.Sprintf("k%d-%d", n/requestsPerKeys, random.IntN(busyKeys))
		base, known := seen[op.Key]
		switch {
		case doubted[at], op.Verb == history.Update && !known:
			op.Verb = history.Get
		case op.Verb == history.Update, op.Verb == history.Delete && random.IntN(2) == 0:
			op.Expect = base.Value
		}
		op = l.perform(at, op, base.Revision)
		if doubted[at] = op.Outcome == history.Unknown; doubted[at] {
			time.Sleep(50 * time.Millisecond)
		} else if op.Revision != 0 {
			seen[op.Key] = op.Version
		}
	}
}

// object is a ConfigMap, a list of them, or a Status.
type object struct {
	Metadata struct {
		Name, Continue  string
		ResourceVersion int64 `json:",string"`
	}
	Data   struct{ V string }
	Items  []object
	Code   int
	Reason history.Outcome
}

func (o *object) version() history.Version {
	return history.Version{Key: o.Metadata.Name, Value: o.Data.V, Revision: o.Metadata.ResourceVersion}
}

// perform sends one request and records it. A write without a value gets a new one.
func (l *load) perform(at int, op history.Operation, base int64) history.Operation {
	if op.Verb != history.Get && op.Verb != history.Delete && op.Value == "" {
		op.Value = fmt.Sprint("v", l.requests.Add(1))
	}
	var condition string
	if op.Expect != "" {
		condition = fmt.Sprint(base)
	}
	method, path, headers := http.MethodPut, configMaps+"/"+op.Key, []string(nil)
	text := fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":%q,"labels":{"load":""}},"data":{"v":%q}}`, op.Key, condition, op.Value)
	switch op.Verb {
	case history.Get:
		method, text = http.MethodGet, ""
	case history.Create:
		method, path = http.MethodPost, configMaps
	case history.Patch:
		method, text = http.MethodPatch, fmt.Sprintf(`{"data":{"v":%q}}`, op.Value)
		headers = append(headers, "Content-Type: application/merge-patch+json")
	case history.Delete:
		if method, text = http.MethodDelete, ""; condition != "" {
			text = fmt.Sprintf(`{"preconditions":{"resourceVersion":%q}}`, condition)
		}
	}

	op.Call = l.now()
	reply := l.replicas[at].reach.Load().send(requestLimit, method, path, strings.NewReader(text), headers...)
	op.Return = l.now()

	var answer object
	switch err := json.Unmarshal(reply.Body, &answer); {
	case reply.Code == 0, reply.Code == http.StatusServiceUnavailable, reply.Code == http.StatusGatewayTimeout:
		op.Outcome = history.Unknown
	case err == nil && (reply.Code == http.StatusNotFound || reply.Code == http.StatusConflict):
		op.Outcome = answer.Reason
	case err != nil, reply.Code > http.StatusCreated:
		l.surprised("%s %s: %d %s", method, path, reply.Code, reply.Body)
		op.Outcome = history.Unknown
	case op.Verb == history.Delete:
		op.Outcome = history.OK
	case op.Verb == history.Get:
		op.Outcome, op.Version = history.OK, answer.version()
	default:
		op.Outcome, op.Revision = history.OK, answer.Metadata.ResourceVersion
		l.written[at].Add(1)
		l.latest.Store(op.Revision)
	}
	l.record(func(h *history.History) { h.Operations = append(h.Operations, op) })
	return op
}

// list asks any replica for each page, and returns the list's revision, or 0 if it failed.
func (l *load) list(random *rand.Rand) int64 {
	list := history.List{Call: l.now()}
	// There are a few pages however many objects there are.
	limit := 1 + l.requests.Load()/requestsPerKeys
	for token := ""; ; {
		path := fmt.Sprintf("%s&limit=%d&continue=%s", ours, limit, token)
		reply := l.replicas[random.IntN(len(l.replicas))].reach.Load().send(requestLimit, http.MethodGet, path, nil)
		var page object
		if reply.Code == 0 || reply.Code == http.StatusServiceUnavailable || reply.Code == http.StatusGone {
			return 0
		}
		if err := json.Unmarshal(reply.Body, &page); err != nil || reply.Code != http.StatusOK {
			l.surprised("GET %s: %d %s", path, reply.Code, reply.Body)
			return 0
		}
		if token == "" {
			list.Revision = page.Metadata.ResourceVersion
		}
		for _, item := range page.Items {
			list.Items = append(list.Items, item.version())
		}
		if token = page.Metadata.Continue; token == "" {
			l.record(func(h *history.History) { h.Lists = append(h.Lists, list) })
			return list.Revision
		}
	}
}

// follow does what an informer does, at another replica each time.
func (l *load) follow(ctx context.Context, random *rand.Rand, reached *atomic.Int64) {
	for after, last := int64(0), -1; ctx.Err() == nil; time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond) {
		if after == 0 {
			after, last = l.list(random), -1
			continue
		}
		at := random.IntN(len(l.replicas))
		next := l.watch(at, after)
		if next > after {
			if reached.Store(next); last >= 0 && last != at {
				l.handedOver.Add(1)
			}
			last = at
		}
		after = next
	}
}

// watch records one watch of a second, which ends with a bookmark. It returns the revision to go on from, or 0 after a 410.
func (l *load) watch(at int, after int64) int64 {
	ctx, cancel := context.WithTimeout(context.Background(), requestLimit)
	defer cancel()
	path := fmt.Sprintf("%s&watch=1&allowWatchBookmarks=1&timeoutSeconds=1&resourceVersion=%d", ours, after)
	response, err := l.replicas[at].reach.Load().open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return after
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		if response.StatusCode != http.StatusServiceUnavailable {
			l.surprised("GET %s: %s", path, response.Status)
		}
		return after
	}
	w := history.Watch{After: after}
	defer l.record(func(h *history.History) {
		h.Watches = append(h.Watches, w)
		for _, e := range w.Events {
			l.delivered[e.Value] = true
		}
	})
	for events := json.NewDecoder(response.Body); ; {
		var e struct {
			Type   string
			Object object
		}
		switch err := events.Decode(&e); {
		case err != nil, e.Object.Code == http.StatusServiceUnavailable:
			return after
		case e.Object.Code == http.StatusGone:
			l.expired.Add(1)
			return 0
		case e.Object.Code != 0:
			l.surprised("GET %s: an error event with code %d", path, e.Object.Code)
			return 0
		}
		w.Events, after = append(w.Events, history.Event{Type: e.Type, Version: e.Object.version()}), e.Object.Metadata.ResourceVersion
	}
}

// awaitWrites waits until each of the replicas has acknowledged some more writes.
func (l *load) awaitWrites(replicas ...int) {
	l.t.Helper()
	const some = 10
	wanted := map[int]int64{}
	for _, at := range replicas {
		wanted[at] = l.written[at].Load() + some
	}
	for at, writes := range wanted {
		await(l.t, fmt.Sprint("replica ", at, " takes writes"), func() bool { return l.written[at].Load() >= writes })
	}
}

// awaitWatchers waits until every watcher has got past the writes so far.
func (l *load) awaitWatchers() {
	l.t.Helper()
	latest := l.latest.Load()
	for i := range l.reached {
		await(l.t, fmt.Sprint("watcher ", i, " reaches revision ", latest), func() bool { return l.reached[i].Load() >= latest })
	}
}

// finish stops the clients, takes a last list, and checks the history.
func (l *load) finish() history.Violations {
	l.stop()
	l.clients.Wait()
	random := rand.New(rand.NewPCG(*seed, 0))
	await(l.t, "a last list succeeds", func() bool { return l.list(random) != 0 })

	outcomes, events := map[history.Outcome]int{}, map[string]int{}
	for _, op := range l.history.Operations {
		if op.Verb != history.Get || op.Outcome != history.Unknown {
			outcomes[op.Outcome]++
		}
	}
	for _, w := range l.history.Watches {
		for _, e := range w.Events {
			events[e.Type]++
		}
	}
	l.t.Logf("seed %d: requests %v, %d lists, events %v, %d watches handed over and %d expired",
		*seed, outcomes, len(l.history.Lists), events, l.handedOver.Load(), l.expired.Load())
	for _, outcome := range []history.Outcome{history.OK, history.NotFound, history.AlreadyExists, history.Conflict} {
		if outcomes[outcome] == 0 {
			l.t.Errorf("no request ended with %s", outcome)
		}
	}
	for _, what := range []string{history.Added, history.Modified, history.Deleted, history.Bookmark} {
		if events[what] == 0 {
			l.t.Errorf("no watch had an event of type %s", what)
		}
	}
	violations, err := l.history.Check(patience + *length)
	testenv.Must(l.t, err)
	if l.surprise != "" {
		violations["free of other errors"] = l.surprise
	}
	return violations
}
