package state

import (
	"iter"
	"sort"
	"sync"
	"unique"

	"github.com/tidwall/btree"

	"github.com/keelson-io/keelson/storage"
)

// View is every live object at one revision. It never changes, so readers take no lock.
type View struct {
	Revision int64
	scopes   *scopeTree
	// elsewhere returns the view that has a resource, or nil for this one. It is nil if the server has one store.
	elsewhere func(resource string) *View
	// bytes is the size of the objects of the view's own store.
	bytes int64
	// feed is the one that shows the view, if any does.
	feed *feed
}

// Collection is the objects of one scope at one revision, in list order.
type Collection struct {
	// Changed is at least the revision of the last change to the collection, and grows with each. It is 0 again
	// for a collection outside the root that is empty.
	Changed int64

	scope   storage.Scope
	objects *objectTree
	// inherited, if set, has the standard objects that show where objects has nothing.
	inherited *objectTree
	byNode    *nodeIndex
	// undone turns the tree into an earlier state. It is in list order.
	undone []undo
	// wanted has the bits of the labels that the reader asks for.
	wanted uint64
}

type (
	objectTree = btree.BTreeG[entry]
	scopeTree  = btree.BTreeG[scoped]
)

// entry has the sketch of an object's labels beside it, so that a list by label need not fetch the object.
type entry struct {
	*Object
	sketch uint64
}

// scoped is small, since each request searches for some twenty of them.
type scoped struct {
	scope      storage.Scope
	collection *Collection
}

// collections visits those of the view's own store from a scope on. They are in the order of their workspaces.
func (v *View) collections(from storage.Scope, visit func(Collection) bool) {
	v.scopes.Ascend(scoped{scope: from}, func(s scoped) bool { return visit(*s.collection) })
}

// undo says that the key of place held was, or nothing if that is nil.
type undo struct{ place, was *Object }

// Collection returns the objects of a scope.
func (v *View) Collection(scope storage.Scope) Collection {
	c := v.own(scope)
	if scope.Workspace > Base {
		base := v.own(baseOf(scope))
		if c.objects == nil {
			return base
		}
		c.inherited = base.objects
	}
	return c
}

// Counts yields how many objects the root has of each resource in the view's own store.
func (v *View) Counts() iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		v.collections(storage.Scope{}, func(c Collection) bool { return c.scope.Workspace == 0 && yield(c.scope.Resource, c.objects.Len()) })
	}
}

// own returns what is stored in a scope, whiteouts too.
func (v *View) own(scope storage.Scope) Collection {
	if other := v.holder(scope.Resource); other != nil {
		return other.own(scope)
	}
	if found, ok := v.scopes.Get(scoped{scope: scope}); ok {
		return *found.collection
	}
	return Collection{scope: scope}
}

// holder returns the view of the other store that holds a resource, or nil.
func (v *View) holder(resource string) *View {
	if v.elsewhere == nil {
		return nil
	}
	return v.elsewhere(resource)
}

// Get returns the live version of a key, or nil.
func (v *View) Get(key storage.Key) *Object {
	if obj := v.stored(key); obj != nil {
		return shown(obj)
	}
	return v.Inherited(key)
}

// Empty reports whether the collection is sure to yield nothing.
func (c Collection) Empty() bool {
	return len(c.undone) == 0 && c.inherited == nil && (c.objects == nil || c.objects.Len() == 0)
}

// From yields the objects in list order, starting at the given key or the first one after it.
func (c Collection) From(namespace, name string) iter.Seq[*Object] {
	return c.rewound(c.ascend, namespace, name)
}

// rewound yields what live visits from a key on, with the collection's later changes undone.
func (c Collection) rewound(live func(start *Object, visit func(*Object) bool), namespace, name string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		// No namespace and no name is the very start, which "/" is not: some bytes sort before a slash.
		var start *Object
		undone := c.undone
		if namespace != "" || name != "" {
			start = &Object{Namespace: namespace, Name: name}
			undone = undone[sort.Search(len(undone), func(i int) bool { return compare(undone[i].place, start) >= 0 }):]
		}
		if len(undone) == 0 {
			live(start, yield)
			return
		}
		more := true
		emit := func(obj *Object) {
			more = more && (obj == nil || yield(obj))
		}
		live(start, func(obj *Object) bool {
			for ; more && len(undone) > 0 && compare(undone[0].place, obj) <= 0; undone = undone[1:] {
				if compare(undone[0].place, obj) == 0 {
					emit(undone[0].was)
					undone = undone[1:]
					return more
				}
				emit(undone[0].was)
			}
			emit(obj)
			return more
		})
		for ; more && len(undone) > 0; undone = undone[1:] {
			emit(undone[0].was)
		}
	}
}

// builder makes each view from the last. Trees are copied on write, so views share what has not changed.
// Only one goroutine uses it at a time.
type builder struct {
	scopes  *scopeTree
	objects map[storage.Scope]*objectTree
	byNode  map[storage.Scope]*nodeIndex
	changed map[storage.Scope]struct{}
	bytes   int64

	elsewhere func(resource string) *View
}

// treeOptions keeps nodes small: each batch of writes copies one path of them for every key.
func treeOptions() btree.Options { return btree.Options{NoLocks: true, Degree: 16} }

// scopeBefore reads the names of resources only within one workspace, and only those of one length. Each lies elsewhere in
// memory, and a search would spend its time fetching them.
func scopeBefore(a, b scoped) bool {
	switch x, y := a.scope, b.scope; {
	case x.Workspace != y.Workspace:
		return x.Workspace < y.Workspace
	case len(x.Resource) != len(y.Resource):
		return len(x.Resource) < len(y.Resource)
	default:
		return x.Resource < y.Resource
	}
}

// probes has objects that stand for a key during a search, which would otherwise allocate one.
var probes = sync.Pool{New: func() any { return new(Object) }}

// find returns what a tree, which may be nil, has under a namespace and a name.
func find(objects *objectTree, namespace, name string) *Object {
	if objects == nil {
		return nil
	}
	probe := probes.Get().(*Object)
	probe.Namespace, probe.Name = namespace, name
	found, _ := objects.Get(entry{Object: probe})
	probes.Put(probe)
	return found.Object
}

func newBuilder() *builder {
	return &builder{
		scopes:  btree.NewBTreeGOptions(scopeBefore, treeOptions()),
		objects: map[storage.Scope]*objectTree{},
		byNode:  map[storage.Scope]*nodeIndex{},
		changed: map[storage.Scope]struct{}{},
	}
}

// emptied returns a builder with no objects, in whose first view every scope of this one has changed: what is
// derived from a collection must also notice that all of it went while the follower was away.
func (b *builder) emptied() *builder {
	next := newBuilder()
	next.elsewhere = b.elsewhere
	for scope := range b.objects {
		next.set(storage.Key{Scope: scope}, nil)
	}
	return next
}

// set makes obj the live version of a key, or removes the key if obj is nil, and returns what was there. No one else has obj yet.
func (b *builder) set(key storage.Key, obj *Object) *Object {
	objects := b.objects[key.Scope]
	if objects == nil {
		objects = btree.NewBTreeGOptions(func(a, b entry) bool { return compare(a.Object, b.Object) < 0 }, treeOptions())
		b.objects[key.Scope] = objects
	}
	b.changed[key.Scope] = struct{}{}
	var old entry
	if obj == nil {
		old, _ = objects.Delete(entry{Object: &Object{Namespace: key.Namespace, Name: key.Name}})
	} else {
		// Searches and lists read the namespace of each object, which is quick if most have the same bytes for it.
		obj.Namespace = unique.Make(obj.Namespace).Value()
		old, _ = objects.Set(entry{obj, obj.labels.sketch()})
	}
	b.reindex(key, old.Object, obj)
	b.bytes += usageOf(obj).Bytes - usageOf(old.Object).Bytes
	return old.Object
}

func (b *builder) view(revision int64) *View {
	loaded := len(b.changed) > batchTxns
	for scope := range b.changed {
		if scope.Workspace != 0 && b.objects[scope].Len() == 0 {
			// Workspaces come and go, and leave nothing behind.
			delete(b.objects, scope)
			delete(b.byNode, scope)
			b.scopes.Delete(scoped{scope: scope})
			continue
		}
		c := &Collection{scope: scope, objects: b.objects[scope].Copy(), Changed: revision}
		if index := b.byNode[scope]; index != nil {
			c.byNode = index.Copy()
		}
		b.scopes.Set(scoped{scope, c})
	}
	if clear(b.changed); loaded {
		b.changed = map[storage.Scope]struct{}{} // Every later view would walk the room that a load has needed.
	}
	return &View{Revision: revision, scopes: b.scopes.Copy(), bytes: b.bytes, elsewhere: b.elsewhere}
}
