package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// A store apart has a marker with a random id, and the main store has a record with that id. So a server
// notices when a resource's store is left out or swapped. Its objects would seem to be gone, and the garbage
// collector would delete all that they own.
const (
	placements       = "placements.keelson.dev"
	placementVersion = "keelson.dev/v1"
	placementFormat  = 1
)

// placement is the content of a marker and of a record.
type placement struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

func recordKey(resource string) storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: placements}, Name: resource}
}

func markerKey(resource string) storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: placements}, Namespace: "marker", Name: resource}
}

func placementOf(id string) Content {
	data, _ := json.Marshal(placement{placementFormat, id}) // A number and a string always encode.
	return Content{APIVersion: placementVersion, JSON: data}
}

// idIn returns the id in a marker or a record, or "" if there is none.
func idIn(obj *Object) (string, error) {
	if obj == nil {
		return "", nil
	}
	var p placement
	if err := json.Unmarshal(obj.JSON(), &p); err != nil {
		return "", fmt.Errorf("the record of where %s are kept is damaged; restore the store from a backup", obj.Name)
	}
	if p.Format > placementFormat {
		return "", fmt.Errorf("the record of where %s are kept has format %d, and this program reads up to %d; use a newer keelson",
			obj.Name, p.Format, placementFormat)
	}
	return p.ID, nil
}

// CheckPlacement fails if a resource's objects are in another store than the one that is to serve them. It
// first forgets the stores of the resources for which abandoned is true.
func (s *Store) CheckPlacement(ctx context.Context, abandoned func(resource string) bool) error {
	_, _, err := s.Update(ctx, Author{Verb: "delete"}, func(t *Txn) error {
		for obj := range t.View.Collection(storage.Scope{Resource: placements}).From("", "") {
			switch resource := obj.Name; {
			case obj.Namespace != "":
			case abandoned(resource):
				t.Delete(recordKey(resource))
			case s.others[resource] == nil:
				return fmt.Errorf("%[1]s are kept in a store of their own, and would seem to be gone; name it with --storage-for %[1]s=URL, "+
					"or go on without them with --abandon-storage-for %[1]s, which deletes nothing in that store", resource)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	view := s.View()
	for resource := range s.others {
		switch left := view.count(resource); {
		case left == 0:
		case view.Get(recordKey(resource)) == nil:
			return fmt.Errorf("the main store holds %[2]d %[1]s, which --storage-for would hide; start without it and delete them, "+
				"or take a backup and restore that with --storage-for %[1]s=URL", resource, left)
		default:
			s.logger.Warn("the main store holds objects that a store of their own hides; a start with --abandon-storage-for "+
				"in place of --storage-for shows them", "resource", resource, "objects", left)
		}
	}
	return nil
}

// count returns how many objects of a resource the view's own store has, in all workspaces.
func (v *View) count(resource string) (objects int) {
	v.collections(storage.Scope{}, func(c Collection) bool {
		if c.scope.Resource == resource {
			objects += c.objects.Len()
		}
		return true
	})
	return objects
}

// SyncFor completes Sync of the main store for a request to one resource: it is the barrier of the resource's
// own store, and fails if another replica has moved the resource since this one started.
func (s *Store) SyncFor(ctx context.Context, resource string) error {
	home := s.For(resource)
	if err := home.attached(); err != nil {
		return err
	}
	if s.barrier != nil {
		var used string
		if home != s {
			used = *cmp.Or(home.apart.id.Load(), new(""))
		}
		if recorded, _ := idIn(s.View().Get(recordKey(resource))); recorded != used {
			return fmt.Errorf("%w: %s have moved to another store; start this replica with the same --storage-for as the others",
				storage.ErrUnavailable, resource)
		}
	}
	if home == s {
		return nil
	}
	return home.Sync(ctx)
}

// attach loads a store apart, makes sure that it is the right one, and ties it to the main store.
func (s *Store) attach(ctx context.Context) error {
	a := s.apart
	if err := s.load(ctx); err != nil {
		return err
	}
	view := s.feed.view.Load()
	if other := view.otherThan(a.resource); other != "" {
		return fmt.Errorf("the store also holds %s, so it is the main store or that of another resource; give each a store of its own", other)
	}
	id, err := idIn(view.Get(markerKey(a.resource)))
	if err != nil {
		return err
	}
	if id == "" {
		return s.mark(ctx)
	}
	if err := a.record(ctx, id); err != nil {
		return err
	}
	a.id.Store(&id)
	return nil
}

// otherThan returns another resource that the view's own store is used for, or "". Keelson's own records are none.
func (v *View) otherThan(resource string) (other string) {
	for obj := range v.Collection(storage.Scope{Resource: placements}).From("", "") {
		if obj.Name != resource {
			return obj.Name
		}
	}
	v.collections(storage.Scope{}, func(c Collection) bool {
		if name := c.scope.Resource; name != resource && c.objects.Len() > 0 && !strings.HasSuffix(name, ".keelson.dev") {
			other = name
		}
		return other == ""
	})
	return other
}

// mark gives a store its marker, unless another replica is first, and attaches it.
func (s *Store) mark(ctx context.Context) error {
	a := s.apart
	if a.main.View().Get(recordKey(a.resource)) != nil {
		// A record is written after its marker, but perhaps both were written since the store was loaded.
		if err := s.load(ctx); err != nil {
			return err
		}
		if s.feed.view.Load().Get(markerKey(a.resource)) == nil {
			return a.wrongStore()
		}
		return s.attach(ctx)
	}
	bounded, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	// Clients may hold revisions that the main store gave this resource. They must get 410, not other changes.
	err := s.log.Rebase(bounded, a.main.revision()+1)
	if err == nil || errors.Is(err, storage.ErrConflict) {
		t := &Txn{View: s.feed.view.Load(), Now: time.Now(), author: Author{Verb: "create"}}
		t.Put(markerKey(a.resource), placementOf(rand.Text()))
		_, err = s.log.Append(bounded, []storage.Txn{t.txn})
	}
	if err != nil && bounded.Err() != nil {
		err = fmt.Errorf("%w: it did not answer within %s", storage.ErrUnavailable, callLimit)
	}
	if err != nil {
		return fmt.Errorf("set up the store: %w", err)
	}
	return s.attach(ctx)
}

// record notes a store's id in the main store, unless that knows of another.
func (a *apart) record(ctx context.Context, id string) error {
	_, _, err := a.main.Update(ctx, Author{Verb: "create"}, func(t *Txn) error {
		recorded, err := idIn(t.View.Get(recordKey(a.resource)))
		switch {
		case err != nil:
			return err
		case recorded != "" && recorded != id:
			return a.wrongStore()
		case recorded == "" && !a.transient:
			t.Put(recordKey(a.resource), placementOf(id))
		}
		return nil
	})
	return err
}

func (a *apart) wrongStore() error {
	return fmt.Errorf("the store is not the one that %[1]s have been kept in, so they would seem to be gone; name that one, "+
		"or change to this one by adding --abandon-storage-for %[1]s, which deletes nothing in either", a.resource)
}
