package storagequota

import (
	"encoding/json"
	"math"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	quotaResource = "storagequotas." + v1.GroupName
	unlimited     = math.MaxInt64 / 2
)

// quota is one version of a StorageQuota. It never changes.
type quota struct {
	id
	spec     v1.StorageQuotaSpec
	status   v1.StorageQuotaStatus
	revision int64
	// A limit that is not set is unlimited, and a rate that is not set is 0.
	bytes, objects, rate int64
}

// id names a quota by the workspace that holds it.
type id struct {
	home int64
	name string
}

func readQuota(home int64, stored *state.Object) *quota {
	var obj v1.StorageQuota
	_ = json.Unmarshal(stored.JSON(), &obj) // It was encoded from this type.
	or := func(amount *resource.Quantity, unset int64) int64 {
		if amount == nil {
			return unset
		}
		return amount.Value()
	}
	hard := obj.Spec.Hard
	q := &quota{
		id: id{home, stored.Name}, spec: obj.Spec, status: obj.Status, revision: stored.Revision,
		bytes: or(hard.Bytes, unlimited), objects: unlimited, rate: or(hard.WriteRate, 0),
	}
	if hard.Objects != nil {
		q.objects = *hard.Objects
	}
	return q
}

// regionFor returns the region in which the quota counts a shelf of a workspace that it is for, if it counts it at all.
// It leaves out the quotas beside it, so that its own status is no part of its usage and it can always be raised.
func (q *quota) regionFor(shelf storage.Shelf) (state.Region, bool) {
	region := state.Region{Workspace: shelf.Workspace, Namespace: q.spec.Namespace, Resource: q.spec.Resource}
	if q.home == shelf.Workspace {
		region.Except = quotaResource
	}
	if q.spec.Namespace == v1.Each {
		region.Namespace = shelf.Namespace
		return region, shelf.Namespace != "" && region.Covers(shelf)
	}
	return region, region.Covers(shelf)
}

// index has the quotas that one workspace holds. It follows the view by what has changed, since each status is a change.
type index struct {
	mu       sync.Mutex
	revision int64
	byName   map[string]*quota
	// byTarget goes by the workspace and then the namespace in the spec. Its slices are replaced, never changed.
	byTarget map[string]map[string][]*quota
}

func quotaScope(home int64) storage.Scope {
	return storage.Scope{Workspace: home, Resource: quotaResource}
}

// follow brings the index up to the store's view. The caller holds mu.
func (x *index) follow(store *state.Store, home int64) {
	view, scope := store.View(), quotaScope(home)
	c := view.Collection(scope)
	if c.Changed == x.revision {
		return
	}
	var changed []string
	if x.revision == 0 || c.Changed == 0 ||
		!view.Touched(scope, x.revision, c.Changed, func(_, name string) { changed = append(changed, name) }) {
		x.byName, x.byTarget = map[string]*quota{}, map[string]map[string][]*quota{}
		for stored := range c.From("", "") {
			changed = append(changed, stored.Name)
		}
	}
	for _, name := range changed {
		x.remove(x.byName[name])
		if stored := view.Get(storage.Key{Scope: scope, Name: name}); stored != nil {
			x.add(readQuota(home, stored))
		}
	}
	x.revision = c.Changed
}

func (x *index) add(q *quota) {
	if x.byTarget[q.spec.Workspace] == nil {
		x.byTarget[q.spec.Workspace] = map[string][]*quota{}
	}
	byNamespace := x.byTarget[q.spec.Workspace]
	x.byName[q.name], byNamespace[q.spec.Namespace] = q, append(slices.Clip(byNamespace[q.spec.Namespace]), q)
}

func (x *index) remove(q *quota) {
	if q == nil {
		return
	}
	delete(x.byName, q.name)
	byNamespace := x.byTarget[q.spec.Workspace]
	byNamespace[q.spec.Namespace] = slices.DeleteFunc(slices.Clone(byNamespace[q.spec.Namespace]), func(other *quota) bool { return other == q })
	if len(byNamespace[q.spec.Namespace]) == 0 {
		delete(byNamespace, q.spec.Namespace)
	}
	if len(byNamespace) == 0 {
		delete(x.byTarget, q.spec.Workspace)
	}
}

// appendFor appends the quotas that name one of the workspaces, and that may cover the namespace. With v1.Each for
// the namespace it appends those of all.
func (x *index) appendFor(found []*quota, store *state.Store, home int64, namespace string, workspaces ...string) []*quota {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.follow(store, home)
	for _, workspace := range workspaces {
		switch byNamespace := x.byTarget[workspace]; namespace {
		case v1.Each:
			for _, quotas := range byNamespace {
				found = append(found, quotas...)
			}
		case "":
			found = append(found, byNamespace[""]...)
		default:
			found = append(append(append(found, byNamespace[""]...), byNamespace[v1.Each]...), byNamespace[namespace]...)
		}
	}
	return found
}

// quotasFor appends the quotas that hold in a workspace, those from above first, and that may cover a namespace.
func (k *Keeper) quotasFor(found []*quota, workspace int64, namespace string) []*quota {
	view := k.store.View()
	if workspace != 0 && view.Collection(quotaScope(0)).Changed != 0 {
		if name, _ := view.Tenancy(workspace); name != "" {
			found = k.indexes.Of(0).appendFor(found, k.store, 0, namespace, name, v1.Each)
		}
	}
	if view.Collection(quotaScope(workspace)).Changed != 0 {
		found = k.indexes.Of(workspace).appendFor(found, k.store, workspace, namespace, "")
	}
	return found
}
