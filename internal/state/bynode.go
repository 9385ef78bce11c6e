package state

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/keelson-io/keelson/storage"
)

// The view has one index: Pods by their node. Each node lists its own, and is authorized by them, so without
// it the work of a cluster would grow with its nodes times its Pods.
const (
	indexedResource = "pods"
	indexedField    = "spec.nodeName"
)

// nodeIndex holds "NODE\x00NAMESPACE/NAME" for each Pod that has a node, so a node's Pods are in list order. It holds
// no objects, so only a write that binds or removes a Pod touches it.
type nodeIndex = btree.BTreeG[string]

func indexPrefix(node string) string { return node + "\x00" }

func nodeOf(obj *Object) string {
	if obj == nil {
		return ""
	}
	return obj.Field(indexedField)
}

// reindex follows the change of a key from old to obj, either of which may be nil.
func (b *builder) reindex(key storage.Key, old, obj *Object) {
	if key.Resource != indexedResource {
		return
	}
	was, is := nodeOf(old), nodeOf(obj)
	if was == is {
		return
	}
	index := b.byNode[key.Scope]
	if index == nil {
		index = btree.NewBTreeGOptions(func(a, b string) bool { return a < b }, treeOptions())
		b.byNode[key.Scope] = index
	}
	if was != "" {
		index.Delete(indexPrefix(was) + key.Namespace + "/" + key.Name)
	}
	if is != "" {
		index.Set(indexPrefix(is) + key.Namespace + "/" + key.Name)
	}
}

// Candidates is From for a reader that wants only the objects whose field has a value. It passes over the others
// where an index can tell them, so the reader must still test each object.
func (c Collection) Candidates(field, value, namespace, name string) iter.Seq[*Object] {
	if c.scope.Resource != indexedResource || field != indexedField || value == "" {
		return c.From(namespace, name)
	}
	return c.rewound(func(start *Object, visit func(*Object) bool) {
		if c.byNode == nil {
			return // No Pod has had a node.
		}
		prefix := indexPrefix(value)
		first := prefix
		if start != nil {
			first += start.Namespace + "/" + start.Name
		}
		c.byNode.Ascend(first, func(entry string) bool {
			key, found := strings.CutPrefix(entry, prefix)
			if !found {
				return false
			}
			namespace, name, _ := strings.Cut(key, "/")
			return visit(find(c.objects, namespace, name))
		})
	}, namespace, name)
}
