package storagequota

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/recent"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	// Statuses are written at most once in a reportPeriod, and with at most a tenth of a core. All quotas are looked at
	// once in a reviewPeriod, for history that has aged and for the writes of a replica that has stopped.
	reportPeriod = time.Second
	restFactor   = 9
	reviewPeriod = time.Minute
	choreTimeout = 30 * time.Second
	// manyWorkspaces is from how many on it is cheaper to ask for the history of all.
	manyWorkspaces = 32
)

// Options say what the server as a whole may store.
type Options struct {
	// Limit, if set, is for live objects and history together. It replaces the defaults that come from the machine's
	// memory and from the store's Share.
	Limit int64
	// InMemory is set if the history takes memory too.
	InMemory bool
	// Space, if set, says how much room the store has.
	Space func(context.Context) (storage.Space, error)
}

// Keeper is the state.Limiter of one server. Writes may have to wait for its Run.
type Keeper struct {
	service *rest.Service
	store   *state.Store
	logger  *slog.Logger
	options Options
	memory  func() int64

	server  server
	indexes recent.ByWorkspace[index]
	// ledgers maps the id of a workspace to its *ledger.
	ledgers sync.Map
	chores  chores
	refused refusals
}

// New returns the keeper of a service's store.
func New(service *rest.Service, logger *slog.Logger, options Options) *Keeper {
	k := &Keeper{
		service: service, store: service.Store, logger: logger, options: options,
		memory: sync.OnceValue(func() int64 { return memoryOf(os.DirFS("/")) }),
	}
	k.server.keeper, k.server.wake = k, make(chan struct{}, 1)
	k.chores.toTrim, k.chores.toReport = make(chan struct{}, 1), make(chan struct{}, 1)
	return k
}

// chores is what writes have left to do.
type chores struct {
	toTrim, toReport chan struct{}

	mu sync.Mutex
	// overfull has the workspaces whose history is over a quota, and written those whose usage has changed. edited has the
	// root's quotas that have changed.
	overfull, written map[int64]bool
	edited            map[string]bool
}

func mark[K comparable](set *map[K]bool, key K) {
	if *set == nil {
		*set = map[K]bool{}
	}
	(*set)[key] = true
}

func (c *chores) trim(workspace int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mark(&c.overfull, workspace)
	notify(c.toTrim)
}

func (c *chores) report(workspace int64, quotas []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	mark(&c.written, workspace)
	for i := 0; workspace == 0 && i < len(quotas); i++ {
		mark(&c.edited, quotas[i])
	}
	notify(c.toReport)
}

// Run trims history and writes statuses until ctx ends. With no quota and no write, it does nothing.
func (k *Keeper) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { k.server.run(ctx) })
	loops.Go(func() { k.keepTrimmed(ctx) })
	k.keepReported(ctx)
	loops.Wait()
	return nil
}

func (k *Keeper) keepTrimmed(ctx context.Context) {
	for {
		select {
		case <-k.chores.toTrim:
		case <-ctx.Done():
			return
		}
		k.chores.mu.Lock()
		overfull := k.chores.overfull
		k.chores.overfull = nil
		k.chores.mu.Unlock()
		// A lasting failure is logged by the other loop, which meets it too.
		began := time.Now()
		_ = k.review(ctx, slices.Collect(maps.Keys(overfull)), nil)
		// A tenant who makes history as fast as it can does not get a core of the server's to trim it.
		pause(ctx, min(time.Since(began), reportPeriod))
	}
}

func (k *Keeper) keepReported(ctx context.Context) {
	var review <-chan time.Time
	for range k.store.View().Workspaces(quotaResource) {
		review = time.After(0)
		break
	}
	for failing := false; ; {
		all := false
		select {
		case <-k.chores.toReport:
		case <-review:
			all, review = true, nil
		case <-ctx.Done():
			return
		}
		began := time.Now()
		inUse, err := k.report(ctx, all)
		if err != nil && !failing && ctx.Err() == nil {
			k.logger.Warn("cannot keep the history and the status of storage quotas", "error", err)
		}
		if failing = err != nil; review == nil && (!all || k.sweepLedgers(began) || inUse) {
			review = time.After(reviewPeriod)
		}
		pause(ctx, max(reportPeriod, min(restFactor*time.Since(began), reviewPeriod)))
	}
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// report reviews the workspaces that have been written to, or all that are under a quota, and writes the statuses that
// have changed. It reports whether it has met any quota.
func (k *Keeper) report(ctx context.Context, all bool) (inUse bool, err error) {
	k.chores.mu.Lock()
	workspaces, edited := k.chores.written, k.chores.edited
	k.chores.written, k.chores.edited = nil, nil
	k.chores.mu.Unlock()

	view, found, targets := k.store.View(), findings{}, map[string]bool{}
	if all {
		for home := range view.Workspaces(quotaResource) {
			mark(&workspaces, home)
		}
		for stored := range view.Collection(quotaScope(0)).From("", "") {
			mark(&edited, stored.Name)
		}
	}
	for _, q := range k.indexes.Of(0).named(k.store, edited) {
		// A quota whose workspace does not exist has a status too.
		found[q.id], targets[q.spec.Workspace] = &finding{quota: q, whole: true}, true
	}
	if len(targets) > 0 {
		for workspace, name := range view.Tenancies() {
			if targets[name] || targets[v1.Each] {
				mark(&workspaces, workspace)
			}
		}
	}
	if err = k.review(ctx, slices.Collect(maps.Keys(workspaces)), found); err == nil {
		err = k.writeStatuses(ctx, found)
	}
	return len(found) > 0, err
}

// named returns those of the root's quotas that exist.
func (x *index) named(store *state.Store, names map[string]bool) (found []*quota) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.follow(store, 0)
	for name := range names {
		if q := x.byName[name]; q != nil {
			found = append(found, q)
		}
	}
	return found
}

// review trims the history of workspaces to their quotas, and adds their usage to found, unless that is nil.
func (k *Keeper) review(ctx context.Context, workspaces []int64, found findings) error {
	var known map[int64][]storage.Past
	var failure error
	if len(workspaces) >= manyWorkspaces {
		if pasts, err := k.store.Trimmable(ctx, storage.AllWorkspaces); err == nil {
			known = byWorkspace(pasts)
		}
	}
	for _, workspace := range workspaces {
		s := &survey{keeper: k, workspace: workspace, quotas: k.quotasFor(nil, workspace, v1.Each), pasts: known[workspace]}
		err := s.trim(ctx, known != nil)
		s.tellLedger(err == nil)
		if err != nil {
			failure = err
		} else if found != nil {
			found.add(s)
		}
	}
	return failure
}
