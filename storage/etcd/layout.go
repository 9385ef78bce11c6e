package etcd

import (
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

const format = 2

// keys is the store's prefix, and names the keys under it. A prefix has no colon, so no store's keys lie
// within another's ranges. A SCOPE is WORKSPACE/RESOURCE, names are escaped as in a URL, and a REVISION is
// 16 hexadecimal digits.
//
//	:format                      the format, in decimal
//	:head                        a head
//	:commit/REVISION             a commit, by its last revision; the order for followers
//	:change/REVISION             the time, the pointer that it replaced, and the change
//	:live/SCOPE/NAMESPACE/NAME   a pointer to the live change
//	:archive/KEY                 the past, as the ordered map of package archive
//	:filed                       the mark of that
//	:turn                        a token of the handle that has lost two races in a row
//	:mark                        a time and the head's bytes then; its etcd revision is the next to be compacted
type keys string

const (
	commits = "/:commit"
	changes = "/:change"
	live    = "/:live/"
	pairs   = "/:archive/"
)

func (k keys) format() string { return string(k) + "/:format" }
func (k keys) head() string   { return string(k) + "/:head" }
func (k keys) filed() string  { return string(k) + "/:filed" }
func (k keys) turn() string   { return string(k) + "/:turn" }
func (k keys) mark() string   { return string(k) + "/:mark" }

func (k keys) in(folder, name string) string { return string(k) + folder + name }

func (k keys) at(folder string, revision int64) string {
	return fmt.Sprintf("%s%s/%016x", k, folder, revision)
}

func (k keys) live(key storage.Key) string {
	return k.in(live, scopeName(key.Scope)+"/"+url.PathEscape(key.Namespace)+"/"+url.PathEscape(key.Name))
}

// span is a key, or the first limit keys in [from, to).
type span struct {
	from, to string
	limit    int64
}

func (k keys) all(folder string) span {
	return span{from: k.in(folder, ""), to: k.in(folder, "\xff")}
}

// between covers the revisions in (after, through].
func (k keys) between(folder string, after, through, limit int64) span {
	return span{from: k.at(folder, max(after, 0)) + "\x00", to: k.at(folder, max(through, 0)) + "\x00", limit: limit}
}

// revisionIn returns the revision that ends a key.
func revisionIn(key []byte) int64 {
	revision, _ := strconv.ParseInt(string(key[max(len(key)-16, 0):]), 16, 64) // No change has revision 0.
	return revision
}

func scopeName(scope storage.Scope) string {
	return strconv.FormatInt(scope.Workspace, 10) + "/" + url.PathEscape(scope.Resource)
}

func damaged(key string) error {
	return fmt.Errorf("the key %q is missing or damaged; restore a backup", key)
}

func encodeInts(values ...int64) string { return string(record.AppendInts(nil, values...)) }

func decodeInts(value []byte, into ...*int64) bool {
	d := record.Decode(value)
	for _, field := range into {
		*field = d.Int()
	}
	return d.Done()
}

type head struct {
	remote.Position
	recorded int64
	base     int64 // no past can be read below this
	horizon  int64 // every change above this is there; it is at least base
	bytes    int64 // the size of all changes ever
}

func newHead() head { return head{recorded: time.Time{}.UnixMicro()} }

func (h head) encode() string {
	return encodeInts(h.Revision, h.Token, h.recorded, h.base, h.horizon, h.bytes)
}

func decodeHead(value []byte) (h head, ok bool) {
	ok = decodeInts(value, &h.Revision, &h.Token, &h.recorded, &h.base, &h.horizon, &h.bytes)
	return h, ok
}

type commit struct {
	parent remote.Position
	bytes  int64
}

func (c commit) encode() string { return encodeInts(c.parent.Revision, c.parent.Token, c.bytes) }

func decodeCommit(value []byte) (c commit, ok bool) {
	ok = decodeInts(value, &c.parent.Revision, &c.parent.Token, &c.bytes)
	return c, ok
}

func encodeRow(r *archive.Row) string {
	p := r.Previous
	value := record.AppendInts(make([]byte, 0, r.Size()+64), r.Recorded.UnixMicro(), p.Revision, p.Born, p.Depth, p.Size)
	return string(record.AppendChange(value, &r.Change))
}

func decodeRow(key, value []byte) (r archive.Row, err error) {
	d := record.Decode(value)
	recorded := d.Int()
	r.Previous = archive.Pointer{Revision: d.Int(), Born: d.Int(), Depth: d.Int(), Size: d.Int()}
	if r.Change = d.Change(revisionIn(key), recorded); !d.Done() {
		err = damaged(string(key))
	}
	return r, err
}

type pointer archive.Pointer

func (p *pointer) fields() []*int64 { return []*int64{&p.Revision, &p.Born, &p.Depth, &p.Size} }

type mark struct{ time, bytes int64 }

func (m *mark) fields() []*int64 { return []*int64{&m.time, &m.bytes} }

// numbers is a value that is a fixed row of them.
type numbers interface{ fields() []*int64 }

func encode(n numbers) string {
	var value []byte
	for _, field := range n.fields() {
		value = record.AppendInts(value, *field)
	}
	return string(value)
}

// decode reads the first of what a span gave, and leaves n as it is if that is nothing.
func decode(found found, n numbers) error {
	if len(found) > 0 && !decodeInts(found[0].Value, n.fields()...) {
		return damaged(string(found[0].Key))
	}
	return nil
}
