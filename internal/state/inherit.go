package state

import "github.com/keelson-io/keelson/storage"

// Every workspace but the root starts with the same hundred and more standard objects. They are stored once, as those
// of the workspace Base, and the view shows them wherever a workspace has nothing of its own under their key. Writing
// one stores the workspace's own version. Deleting one stores a whiteout: a live record that stands for no object.
//
// So a transaction's conditions are on what the workspace has stored, and readers and watchers see only objects. Base is
// written before the first workspace is opened, and never again.

// Base is the id under which the standard objects are stored. No request reaches it.
const Base = 1

// whiteout is the whole body of such a record. No envelope has this name.
const whiteout = 0x7f

// IsWhiteout reports whether a change deletes an inherited object, although to the log it is no deletion.
func IsWhiteout(c *storage.Change) bool { return len(c.Body) == 1 && c.Body[0] == whiteout }

// unpackStored is unpack for the view's own trees, which hold whiteouts too.
func unpackStored(c *storage.Change) (*Object, error) {
	if IsWhiteout(c) {
		return &Object{Namespace: c.Namespace, Name: c.Name, Revision: c.Revision, body: c.Body}, nil
	}
	return unpack(c)
}

// shown returns what a stored record stands for: itself, or nil for a whiteout.
func shown(stored *Object) *Object {
	if stored != nil && stored.body[0] == whiteout {
		return nil
	}
	return stored
}

func baseOf(scope storage.Scope) storage.Scope {
	return storage.Scope{Workspace: Base, Resource: scope.Resource}
}

// Inherited returns the standard object that a key shows until its workspace writes it, or nil.
func (v *View) Inherited(key storage.Key) *Object {
	if key.Workspace <= Base {
		return nil
	}
	key.Scope = baseOf(key.Scope)
	return v.stored(key)
}

func (b *builder) inherited(key storage.Key) *Object {
	return find(b.objects[baseOf(key.Scope)], key.Namespace, key.Name)
}

// stored returns what the log has under a key, which may be a whiteout.
func (v *View) stored(key storage.Key) *Object {
	return find(v.own(key.Scope).objects, key.Namespace, key.Name)
}

// Owner returns the workspace for which the collection is stored: Base for one that its workspace has not changed.
// With Changed it is the key for what is derived from the objects.
func (c Collection) Owner() int64 { return c.scope.Workspace }

// ascend visits the live objects in order, from start on, or all if that is nil.
func (c Collection) ascend(start *Object, visit func(*Object) bool) {
	if c.objects == nil {
		return
	}
	if c.inherited == nil {
		ascend(c.objects, start, sieve(c.wanted, visit))
		return
	}
	below := c.inherited.Iter()
	defer below.Release()
	more, left, pass := true, below.First(), sieve(c.wanted, visit)
	if start != nil {
		left = below.Seek(entry{Object: start})
	}
	ascend(c.objects, start, func(own entry) bool {
		for ; more && left && compare(below.Item().Object, own.Object) <= 0; left = below.Next() {
			more = compare(below.Item().Object, own.Object) == 0 || pass(below.Item())
		}
		more = more && (shown(own.Object) == nil || pass(own))
		return more
	})
	for ; more && left; left = below.Next() {
		more = pass(below.Item())
	}
}

func ascend(objects *objectTree, start *Object, visit func(entry) bool) {
	if start == nil {
		objects.Scan(visit)
	} else {
		objects.Ascend(entry{Object: start}, visit)
	}
}
