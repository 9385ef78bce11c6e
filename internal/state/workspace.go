package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/keelson-io/keelson/storage"
)

// A workspace takes writes while it is open, which is while the root has a record under its id. Every transaction that
// writes to it is conditional on that record, which never changes. So none lands after the one that closes it.
const (
	// TenancyResource is that of those records, and of the one that has the last id.
	TenancyResource = "tenancies.keelson.dev"
	tenancyVersion  = "keelson.dev/v1"
	tenancyFormat   = 1
	// nameField has the workspace's name among the fields of its record.
	nameField = "name"
)

// ErrClosed refuses a write to a workspace whose deletion has begun.
var ErrClosed = errors.New("the workspace has been deleted")

// errBaseInUse is what a replica gets that is slower than another at making the base.
var errBaseInUse = errors.New("the standard objects of workspaces are in use, and cannot be changed")

// lastID is the content of the record that keeps an id from being used twice.
type lastID struct {
	Format int   `json:"format"`
	Last   int64 `json:"last"`
}

func tenancies() storage.Scope { return storage.Scope{Resource: TenancyResource} }

func lastIDKey() storage.Key { return storage.Key{Scope: tenancies(), Namespace: "id", Name: "last"} }

func tenancyKey(workspace int64) storage.Key {
	return storage.Key{Scope: tenancies(), Name: strconv.FormatInt(workspace, 10)}
}

// OpenWorkspace returns the id of a new workspace, to which the transaction may write too. Ids only grow. They also keep
// up with the clock, so that a store that is restored from a backup gives out none that credentials may still name.
func (t *Txn) OpenWorkspace(name string) (int64, error) {
	ids := lastID{Format: tenancyFormat, Last: Base}
	if stored := t.View.Get(lastIDKey()); stored != nil {
		if err := json.Unmarshal(stored.JSON(), &ids); err != nil {
			return 0, errors.New("the record of the ids of workspaces is damaged; restore the store from a backup")
		}
	}
	if ids.Format > tenancyFormat {
		return 0, fmt.Errorf("the workspaces are stored in format %d, and this program reads up to %d; use a newer keelson",
			ids.Format, tenancyFormat)
	}
	ids.Last = max(ids.Last+1, t.Now.UnixMicro())
	data, _ := json.Marshal(ids) // Numbers always encode.
	t.Put(lastIDKey(), Content{APIVersion: tenancyVersion, JSON: data})
	t.Put(tenancyKey(ids.Last), Content{APIVersion: tenancyVersion, JSON: []byte("{}"), Fields: map[string]string{nameField: name}})
	t.exempt = ids.Last
	return ids.Last, nil
}

// CloseWorkspace makes the transaction the last before which a workspace has taken a write.
func (t *Txn) CloseWorkspace(workspace int64) { t.Delete(tenancyKey(workspace)) }

// requireOpen makes the transaction depend on the workspaces that it writes to. For a store apart, see Fence.
func (t *Txn) requireOpen() error {
	checked := t.exempt
	for i := range t.txn.Changes {
		switch workspace := t.txn.Changes[i].Workspace; workspace {
		case 0, checked:
		case Base:
			if t.Require(lastIDKey()); t.View.HasBase() {
				return errBaseInUse
			}
		default:
			key := tenancyKey(workspace)
			if t.Require(key); t.View.Get(key) == nil {
				return ErrClosed
			}
			checked = workspace
		}
	}
	return nil
}

// HasBase reports whether the standard objects are complete, as they are once a workspace has been opened.
func (v *View) HasBase() bool { return v.Get(lastIDKey()) != nil }

// Tenancy returns the name of an open workspace and the revision at which it was opened, or else "" and 0.
func (v *View) Tenancy(workspace int64) (name string, opened int64) {
	if record := v.Get(tenancyKey(workspace)); record != nil {
		return record.Field(nameField), record.Revision
	}
	return "", 0
}

// Predates reports whether a revision is from before a workspace was opened, and so from another that had its name.
// The revisions of its standard objects are not.
func (v *View) Predates(revision int64, scope storage.Scope) bool {
	if scope.Workspace <= Base || revision == 0 {
		return false
	}
	if _, opened := v.Tenancy(scope.Workspace); revision >= opened {
		return false
	}
	for obj := range v.own(baseOf(scope)).From("", "") {
		if obj.Revision == revision {
			return false
		}
	}
	return true
}

// OnClose calls closed when a workspace is closed, or at once if it is not open, unless release comes first. It may do
// so more than once, and also does if the store has lost touch with its log. closed must be quick, and must not use the store.
func (s *Store) OnClose(workspace int64, closed func()) (release func()) {
	key := tenancyKey(workspace)
	release = s.OnChange(key.Scope, Interest{"metadata.name", key.Name}, closed)
	if s.View().Get(key) == nil {
		closed()
	}
	return release
}

// Empty deletes all that a workspace has stored, in all stores. The view must show that it is closed.
func (s *Store) Empty(ctx context.Context, workspace int64) error {
	for _, store := range s.everyStore() {
		if store.apart != nil {
			if err := store.Fence(ctx, s.revision()); err != nil {
				return err
			}
		}
		for revision := int64(-1); revision != 0; {
			var err error
			if _, revision, err = store.Update(ctx, Author{Verb: "erase"}, func(t *Txn) error {
				t.deleteSome(workspace)
				return nil
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteSome removes a batch of a workspace's records from the transaction's own store, whiteouts too.
func (t *Txn) deleteSome(workspace int64) {
	const batch = 200
	t.exempt = workspace
	t.View.collections(storage.Scope{Workspace: workspace}, func(c Collection) bool {
		// What a store of its own hides in the main store is beyond any transaction.
		if c.scope.Workspace == workspace && t.View.holder(c.scope.Resource) == nil {
			c.objects.Scan(func(obj entry) bool {
				t.change(storage.Change{Key: storage.Key{Scope: c.scope, Namespace: obj.Namespace, Name: obj.Name}, Deleted: true})
				return len(t.txn.Changes) < batch
			})
		}
		return c.scope.Workspace == workspace && len(t.txn.Changes) < batch
	})
}

// Workspaces yields, in order, the ids of the workspaces that have stored objects of a resource. The root may be one.
func (v *View) Workspaces(resource string) iter.Seq[int64] {
	if other := v.holder(resource); other != nil {
		return other.Workspaces(resource)
	}
	return func(yield func(int64) bool) {
		v.collections(storage.Scope{}, func(c Collection) bool {
			return c.scope.Resource != resource || c.scope.Workspace == Base || c.objects.Len() == 0 || yield(c.scope.Workspace)
		})
	}
}
