package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Recalled is some objects of one scope as they were.
type Recalled struct {
	Collection
	// Purged has those that existed, but whose content has been erased. They have only their names.
	Purged []*Object
}

// PurgedError refuses an answer that would need an erased version. It matches storage.ErrCompacted.
type PurgedError struct{ storage.Key }

func (e *PurgedError) Error() string {
	name := e.Name
	if e.Namespace != "" {
		name = e.Namespace + "/" + name
	}
	return fmt.Sprintf("the past of %s %q has been purged", e.Resource, name)
}

func (*PurgedError) Unwrap() error { return storage.ErrCompacted }

// Graft returns an object with the status of another version, under that one's revision. It returns nil if they are
// versions of two objects that have had the same name.
type Graft func(rest, status *Object) (*Object, error)

// Recollection asks for the objects under a Key, in which an empty Name or Namespace stands for all.
type Recollection struct {
	storage.Key
	// Revision is one of the store that holds the resource.
	Revision int64
	Valid    time.Time
}

// version is what a key held. In valid time, writes to its status may follow.
type version struct {
	rest     *storage.Change
	statuses []*storage.Change
}

// object returns the version with the last status that is its own. A purge erases earlier versions first, so none of
// those is erased if the rest is not.
func (v version) object(graft Graft) (*Object, error) {
	obj, err := unpack(v.rest)
	for i := len(v.statuses) - 1; i >= 0 && err == nil; i-- {
		var status *Object
		if status, err = unpack(v.statuses[i]); err == nil && status != nil {
			if status, err = graft(obj, status); status != nil {
				return status, err
			}
		}
	}
	return obj, err
}

// Recall reads objects from the log, at a cost that goes with their number. Only valid time needs the graft.
//
// Every change is valid by the time it is recorded. So the state in valid time is the one recorded by that time, and
// over it, in order, the later changes that were backdated to it.
func (s *Store) Recall(ctx context.Context, asked Recollection, graft Graft) (*Recalled, error) {
	s = s.For(asked.Resource)
	settled := asked.Revision
	if !asked.Valid.IsZero() {
		found, err := s.when(ctx, storage.Moment{Recorded: asked.Valid})
		if start, ok := errors.AsType[*beyond](err); ok && start.Start {
			found = start.own
		} else if err != nil {
			return nil, err
		}
		settled = min(settled, found.Revision)
	}
	live, err := asking(ctx, s, func(ctx context.Context) ([]storage.Change, error) { return s.log.At(ctx, asked.Key, settled) })
	if err != nil {
		return nil, err
	}
	versions := make(map[[2]string]version, len(live))
	for i := range live {
		versions[[2]string{live[i].Namespace, live[i].Name}] = version{rest: &live[i]}
	}
	query := storage.Query{
		Scope: asked.Scope, Namespace: asked.Namespace, Name: asked.Name, After: settled, Through: asked.Revision,
		BackdatedTo: asked.Valid, Limit: eventsPerRead,
	}
	for v, err := range s.versions(ctx, query) {
		if err != nil {
			return nil, err
		}
		if key := [2]string{v.Namespace, v.Name}; v.Subresource != "status" || v.Deleted {
			versions[key] = version{rest: &v.Change}
		} else if held, ok := versions[key]; ok {
			versions[key] = version{held.rest, append(held.statuses, &v.Change)}
		}
	}
	return s.assemble(asked.Key, versions, graft)
}

func (s *Store) assemble(selection storage.Key, versions map[[2]string]version, graft Graft) (*Recalled, error) {
	r := &Recalled{Collection: Collection{scope: selection.Scope, undone: make([]undo, 0, len(versions))}}
	for _, v := range versions {
		if v.rest.Deleted || IsWhiteout(v.rest) {
			continue
		}
		if v.rest.Erased {
			r.Purged = append(r.Purged, &Object{Namespace: v.rest.Namespace, Name: v.rest.Name})
			continue
		}
		obj, err := v.object(graft)
		if err != nil {
			return nil, err
		}
		r.undone = append(r.undone, undo{obj, obj})
	}
	if selection.Workspace > Base {
		for obj := range s.View().own(baseOf(selection.Scope)).From("", "") {
			_, written := versions[[2]string{obj.Namespace, obj.Name}]
			if !written && cmp.Or(selection.Namespace, obj.Namespace) == obj.Namespace && cmp.Or(selection.Name, obj.Name) == obj.Name {
				r.undone = append(r.undone, undo{obj, obj})
			}
		}
	}
	slices.SortFunc(r.undone, func(a, b undo) int { return compare(a.place, b.place) })
	slices.SortFunc(r.Purged, compare)
	return r, nil
}

// versions yields all that a query selects, reading Limit at a time, or else an error.
func (s *Store) versions(ctx context.Context, query storage.Query) iter.Seq2[*storage.Version, error] {
	return func(yield func(*storage.Version, error) bool) {
		for query.After < query.Through {
			batch, err := asking(ctx, s, func(ctx context.Context) ([]storage.Version, error) { return s.log.Versions(ctx, query) })
			if err != nil {
				yield(nil, err)
			}
			for i := range batch {
				if !yield(&batch[i], nil) {
					return
				}
			}
			if len(batch) == 0 {
				return
			}
			query.After = batch[len(batch)-1].Revision
		}
	}
}

// WorkspaceAt visits the objects that a workspace had at a moment, in all stores, for the resources that want takes. It
// leaves out the standard objects that the workspace had not changed, and gives one that it had deleted as a key and nil.
// It fails with a *HorizonError or a *PurgedError rather than leave out anything else. It goes by recorded time.
func (s *Store) WorkspaceAt(
	ctx context.Context, workspace int64, m Moment, want func(resource string) bool, visit func(storage.Key, *Object) error,
) error {
	shelves, err := s.Pasts(ctx, workspace)
	if err != nil {
		return err
	}
	resources := map[string]bool{}
	for _, shelf := range shelves {
		resources[shelf.Resource] = true
	}
	for _, resource := range slices.Sorted(maps.Keys(resources)) {
		if !want(resource) {
			continue
		}
		revision, err := s.RevisionAt(ctx, m, resource)
		if err != nil {
			return err
		}
		home, scope := s.For(resource), storage.Scope{Workspace: workspace, Resource: resource}
		live, err := asking(ctx, home, func(ctx context.Context) ([]storage.Change, error) {
			return home.log.At(ctx, storage.Key{Scope: scope}, revision)
		})
		for i := 0; i < len(live) && err == nil; i++ {
			var obj *Object
			if live[i].Erased {
				err = &PurgedError{live[i].Key}
			} else if obj, err = unpack(&live[i]); err == nil {
				err = visit(live[i].Key, obj)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
