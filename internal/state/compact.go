package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

const (
	// The past is trimmed on this period for the limits on age, and for those on size whenever an overshoot'th part
	// of the smallest has been written. A first round comes early, for a server that never runs for long.
	compactPeriod = time.Minute
	firstRound    = 3 * time.Second
	overshoot     = 8
	// trimGap is the least time between two rounds for size, unless there is enough to tidy. Each round files a batch, whose
	// records would outgrow a small limit if it held only a change or two.
	trimGap = time.Second

	// The log is tidied whenever this much has been written, which bounds what a start reads besides live objects.
	tidyChanges = 1024
	tidyBytes   = 4 << 20
	// replicaLag is how far another server may be behind without having to load its objects anew.
	replicaLag = 30 * time.Second
)

// growth is what the committer has written since it last woke the compactor for each purpose.
type growth struct{ changes, bytes, untrimmed int64 }

func (s *Store) noteGrowth(g *growth, changes int, bytes int64) {
	if g.untrimmed += bytes; g.untrimmed >= s.policy.leastBytes/overshoot {
		g.untrimmed = 0
		notify(s.grown)
	}
	if g.changes, g.bytes = g.changes+int64(changes), g.bytes+bytes; g.changes >= tidyChanges || g.bytes >= tidyBytes {
		g.changes, g.bytes = 0, 0
		notify(s.untidy)
	}
}

func (s *Store) compact(ctx context.Context) {
	trouble := complaint{logger: s.logger, what: "compact the store"}
	timer := time.NewTimer(firstRound)
	defer timer.Stop()
	var seen trail
	grown, rested := s.grown, (<-chan time.Time)(nil)
	for {
		trim, periodic := true, false
		select {
		case <-timer.C:
			periodic = true
			timer.Reset(compactPeriod)
		case <-grown:
			grown, rested = nil, time.After(trimGap)
		case <-rested:
			grown = s.grown
			continue
		case <-s.untidy:
			select {
			case <-s.grown:
			default:
				trim = false
			}
		case <-ctx.Done():
			return
		}
		followed := s.revision()
		if s.Shared() {
			followed = seen.advance(time.Now(), followed)
		}
		err := s.bound(ctx, compactPeriod, func(ctx context.Context) error {
			// Where tidying fails for want of room, trimming may still make some.
			err := s.log.Tidy(ctx, followed, time.Now().Add(-s.policy.longestAge))
			if trim {
				err = errors.Join(err, s.retain(ctx))
			}
			return err
		})
		if periodic && err == nil {
			err = s.resumePurges(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		trouble.report(err)
	}
}

// trail remembers the view's recent revisions, oldest first.
type trail []storage.Moment

// advance notes the revision of now, and returns one that the view had replicaLag ago, or 0.
func (t *trail) advance(now time.Time, revision int64) (earlier int64) {
	*t = append(*t, storage.Moment{Revision: revision, Recorded: now})
	for ; now.Sub((*t)[0].Recorded) >= replicaLag; *t = (*t)[1:] {
		earlier = (*t)[0].Revision
	}
	return earlier
}

// retain drops what the retention does not keep. It looks at no shelf that has no past.
func (s *Store) retain(ctx context.Context) error {
	pasts, err := s.log.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces, Trimmable: true})
	if err != nil {
		return err
	}
	return s.log.Compact(ctx, s.policy.excess(pasts, time.Now()))
}

// everyStore returns the main store and the others.
func (s *Store) everyStore() []*Store {
	main := s.For("")
	return slices.AppendSeq([]*Store{main}, maps.Values(main.others))
}

// Pasts describes the past of a workspace, or of storage.AllWorkspaces, in all stores.
func (s *Store) Pasts(ctx context.Context, workspace int64) (all []storage.Past, _ error) {
	for _, store := range s.everyStore() {
		pasts, err := store.pasts(ctx, workspace)
		if err != nil {
			return nil, err
		}
		// The main store may have what a resource left behind when it moved out.
		all = append(all, slices.DeleteFunc(pasts, func(p storage.Past) bool { return s.For(p.Resource) != store })...)
	}
	return all, nil
}

func (s *Store) pasts(ctx context.Context, workspace int64) (pasts []storage.Past, err error) {
	if err := s.attached(); err != nil {
		return nil, err
	}
	err = s.bound(ctx, callLimit, func(ctx context.Context) (err error) {
		pasts, err = s.log.Shelves(ctx, storage.ShelfQuery{Workspace: workspace})
		return err
	})
	return pasts, err
}

// Trim drops past from shelves now, in whichever stores they are.
func (s *Store) Trim(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	for _, store := range s.everyStore() {
		own := maps.Clone(retention)
		maps.DeleteFunc(own, func(shelf storage.Shelf, _ storage.Retention) bool { return s.For(shelf.Resource) != store })
		if err := store.trim(ctx, own); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) trim(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	if len(retention) == 0 {
		return nil
	}
	if err := s.attached(); err != nil {
		return err
	}
	return s.bound(ctx, compactPeriod, func(ctx context.Context) error { return s.log.Compact(ctx, retention) })
}

// Erase removes from all stores the past and the horizons of a workspace that is closed and has no objects left. It may
// be called again, and goes on where it stopped.
func (s *Store) Erase(ctx context.Context, workspace int64) error {
	for _, store := range s.everyStore() {
		pasts, err := store.pasts(ctx, workspace)
		if err != nil {
			return err
		}
		retention := make(map[storage.Shelf]storage.Retention, 2*len(pasts))
		for _, p := range pasts {
			if p.Live > 0 && s.For(p.Resource) == store {
				return fmt.Errorf("the workspace still has %d %s", p.Live, p.Resource)
			}
			// Another server may be forgetting the shelf just now.
			for _, namespace := range []string{p.Namespace, storage.Forgotten} {
				retention[storage.Shelf{Scope: p.Scope, Namespace: namespace}] = storage.Retention{Erase: true}
			}
		}
		if err := store.trim(ctx, retention); err != nil {
			return err
		}
	}
	return nil
}
