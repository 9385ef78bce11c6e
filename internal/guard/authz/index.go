package authz

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/keelson-io/keelson/internal/recent"
	"github.com/keelson-io/keelson/kind"
)

// Journal is a kind.Reader that knows of recent changes. With one, a changed binding costs the same however many others there are.
type Journal interface {
	// Touched returns the objects that changed after one value of Revision and up to another, if that is still known.
	Touched(resource string, after, through int64) (objects []types.NamespacedName, known bool)
}

// Heir is a kind.Reader of a workspace that may share the objects of a resource with others.
type Heir interface {
	// Owner returns the same id for all that do, and otherwise the workspace's own.
	Owner(resource string) int64
}

// subject is a user or a group as the bindings of one namespace name it, or those of the cluster with "".
type subject struct {
	namespace, name string
	isGroup         bool
}

// grant is what a decision needs of a binding. Roles are looked up when they are used, so that changing
// one changes no index.
type grant struct {
	types.NamespacedName
	role     rbacv1.RoleRef
	subjects []subject
}

func grantOf(binding kind.Object) *grant {
	g := &grant{NamespacedName: types.NamespacedName{Namespace: binding.GetNamespace(), Name: binding.GetName()}}
	var named []rbacv1.Subject
	switch b := binding.(type) {
	case *rbacv1.RoleBinding:
		g.role, named = b.RoleRef, b.Subjects
	case *rbacv1.ClusterRoleBinding:
		g.role, named = b.RoleRef, b.Subjects
	}
	for _, s := range named {
		if s.Kind == rbacv1.ServiceAccountKind {
			s.Name = serviceaccount.MakeUsername(cmp.Or(s.Namespace, g.Namespace), s.Name)
		}
		g.subjects = append(g.subjects, subject{g.Namespace, s.Name, s.Kind == rbacv1.GroupKind})
	}
	return g
}

// index finds the bindings of one resource by subject, as they were at a revision. It never changes, and
// shares all but the changed paths of its trees with the index that it was made from.
type index struct {
	revision int64
	seed     maphash.Seed
	// bySubject has the grants in the order of their names, under a hash so that a search compares no strings.
	// Subjects whose hashes collide share a list.
	bySubject *btree.Map[uint64, []*held]
	byName    *btree.Map[string, *grant]
}

// held is a grant as one of its subjects has it.
type held struct {
	by subject
	*grant
	words atomic.Pointer[string]
}

// reason is worded on first use, since most bindings never decide anything. Readers of audit logs search for this wording.
func (h *held) reason() string {
	if words := h.words.Load(); words != nil {
		return *words
	}
	binding, to := fmt.Sprintf("ClusterRoleBinding %q", h.Name), fmt.Sprintf("User %q", h.by.name)
	if h.Namespace != "" {
		binding = fmt.Sprintf("RoleBinding %q", h.Name+"/"+h.Namespace)
	}
	if h.by.isGroup {
		to = fmt.Sprintf("Group %q", h.by.name)
	} else if namespace, name, err := serviceaccount.SplitUsername(h.by.name); err == nil {
		to = fmt.Sprintf("ServiceAccount %q", name+"/"+namespace)
	}
	words := fmt.Sprintf("RBAC: allowed by %s of %s %q to %s", binding, h.role.Kind, h.role.Name, to)
	h.words.Store(&words)
	return words
}

// candidates returns the grants of a subject, and perhaps of others.
func (x *index) candidates(s subject) []*held {
	found, _ := x.bySubject.Get(maphash.Comparable(x.seed, s))
	return found
}

// set puts a binding in place of the one of that name, or only removes that if binding is nil.
func (x *index) set(name types.NamespacedName, binding kind.Object) {
	if old, ok := x.byName.Delete(name.String()); ok {
		for _, s := range old.subjects {
			x.put(s, slices.DeleteFunc(slices.Clone(x.candidates(s)), func(h *held) bool { return h.grant == old }))
		}
	}
	if binding == nil {
		return
	}
	g := grantOf(binding)
	x.byName.Set(name.String(), g)
	for _, s := range g.subjects {
		others := x.candidates(s)
		at, _ := slices.BinarySearchFunc(others, g.Name, func(h *held, name string) int { return cmp.Compare(h.Name, name) })
		x.put(s, slices.Concat(others[:at], []*held{{by: s, grant: g}}, others[at:]))
	}
}

func (x *index) put(s subject, grants []*held) {
	if hash := maphash.Comparable(x.seed, s); len(grants) == 0 {
		x.bySubject.Delete(hash)
	} else {
		x.bySubject.Set(hash, grants)
	}
}

// indexes has those of one binding resource. Workspaces that have only the standard bindings share one.
type indexes struct {
	resource   string
	workspaces recent.ByWorkspace[indexCache]
}

// of returns the index of the bindings in cluster.
func (x *indexes) of(cluster kind.Reader) (*index, error) {
	owner := cluster.WorkspaceID()
	if heir, ok := cluster.(Heir); ok && owner != 0 {
		owner = heir.Owner(x.resource)
	}
	return x.workspaces.Of(owner).index(cluster, x.resource)
}

// indexCache keeps the two newest indexes of a workspace, because requests that began just before a
// change still ask for the older one.
type indexCache struct {

	// building lets one request make an index while those that need the same wait for it.
	building         sync.Mutex
	newest, previous atomic.Pointer[index]
}

func (c *indexCache) index(cluster kind.Reader, resource string) (*index, error) {
	revision := cluster.Revision(resource)
	if found := c.lookup(revision); found != nil {
		return found, nil
	}
	c.building.Lock()
	defer c.building.Unlock()
	if found := c.lookup(revision); found != nil {
		return found, nil
	}
	newest := c.newest.Load()
	made, err := deriveIndex(newest, cluster, resource, revision)
	if made == nil && err == nil {
		made, err = buildIndex(cluster, resource, revision)
	}
	if err == nil && (newest == nil || revision > newest.revision) {
		c.previous.Store(newest)
		c.newest.Store(made)
	}
	return made, err
}

func (c *indexCache) lookup(revision int64) *index {
	for _, x := range [...]*index{c.newest.Load(), c.previous.Load()} {
		if x != nil && x.revision == revision {
			return x
		}
	}
	return nil
}

// deriveIndex makes the index of a later or an earlier revision by reading only the bindings that differ. It
// returns nil if there is no telling which those are.
func deriveIndex(from *index, cluster kind.Reader, resource string, revision int64) (*index, error) {
	journal, ok := cluster.(Journal)
	if !ok || from == nil {
		return nil, nil
	}
	touched, known := journal.Touched(resource, min(from.revision, revision), max(from.revision, revision))
	if !known {
		return nil, nil
	}
	made := &index{revision: revision, seed: from.seed, bySubject: from.bySubject.Copy(), byName: from.byName.Copy()}
	for _, name := range touched {
		binding, err := cluster.Get(resource, name.Namespace, name.Name)
		if err != nil && cluster.Has(resource, name.Namespace, name.Name) {
			return nil, err
		}
		made.set(name, binding)
	}
	return made, nil
}

func buildIndex(cluster kind.Reader, resource string, revision int64) (*index, error) {
	bindings, err := cluster.List(resource, "")
	if err != nil {
		return nil, err
	}
	// Small nodes make the path that a change copies short.
	const degree = 8
	made := &index{
		revision: revision, seed: maphash.MakeSeed(),
		bySubject: btree.NewMap[uint64, []*held](degree), byName: btree.NewMap[string, *grant](degree),
	}
	for _, binding := range bindings {
		g := grantOf(binding)
		made.byName.Set(g.String(), g)
		for _, s := range g.subjects {
			made.put(s, append(made.candidates(s), &held{by: s, grant: g}))
		}
	}
	return made, nil
}
