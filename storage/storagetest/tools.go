package storagetest

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// These are for the tests of what stands on a log.

// DropPast drops all of a log's past, and frees all that followers could need.
func DropPast(ctx context.Context, log storage.Log) error {
	pasts, err := log.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces})
	if err != nil {
		return err
	}
	retention := map[storage.Shelf]storage.Retention{}
	for _, past := range pasts {
		retention[past.Shelf] = storage.Retention{}
	}
	if err := log.Compact(ctx, retention); err != nil {
		return err
	}
	return log.Tidy(ctx, math.MaxInt64, time.Time{})
}

// Horizons returns the horizon of each scope as a whole.
func Horizons(ctx context.Context, log storage.Log) (map[storage.Scope]int64, error) {
	pasts, err := log.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces})
	horizons := map[storage.Scope]int64{}
	for _, past := range pasts {
		horizons[past.Scope] = max(horizons[past.Scope], past.Horizon.Revision)
	}
	return horizons, err
}

// Versions returns the changes that follow those horizons, oldest first.
func Versions(ctx context.Context, log storage.Log) (all []storage.Version, _ error) {
	horizons, err := Horizons(ctx, log)
	if err != nil {
		return nil, err
	}
	for scope, after := range horizons {
		for {
			page, err := log.Versions(ctx, storage.Query{Scope: scope, After: after, Through: math.MaxInt64, Limit: math.MaxInt})
			if err != nil {
				return nil, err
			}
			if len(page) == 0 {
				break
			}
			all, after = append(all, page...), page[len(page)-1].Revision
		}
	}
	slices.SortFunc(all, func(a, b storage.Version) int { return cmp.Compare(a.Revision, b.Revision) })
	return all, nil
}
