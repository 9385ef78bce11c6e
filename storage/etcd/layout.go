package etcd

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

const format = 1

// keys is the store's prefix, and names the keys under it. A prefix has no colon, so no store's keys lie
// within another's ranges. A SCOPE is WORKSPACE/RESOURCE, names are escaped as in a URL, and a REVISION is
// 16 hexadecimal digits.
//
//	:format                      the format, in decimal
//	:head                        a head
//	:commit/REVISION             a commit, by its last revision; the order for followers
//	:change/SCOPE/REVISION       the time, the revision it replaced, and the change
//	:live/SCOPE/NAMESPACE/NAME   a pointer to the live change
//	:past/SCOPE/REVISION         a replacement, if that change replaced one; the order for compaction
//	:scope/SCOPE                 a summary
//	:turn                        a token of the handle that has lost two races in a row
//	:mark                        a time and the head's bytes then; its etcd revision is the next to be compacted
type keys string

const (
	commits = "/:commit"
	changes = "/:change/"
	live    = "/:live/"
	pasts   = "/:past/"
	scopes  = "/:scope/"
)

func (k keys) format() string { return string(k) + "/:format" }
func (k keys) head() string   { return string(k) + "/:head" }
func (k keys) turn() string   { return string(k) + "/:turn" }
func (k keys) mark() string   { return string(k) + "/:mark" }

func (k keys) in(folder, name string) string { return string(k) + folder + name }

func (k keys) at(folder, scope string, revision int64) string {
	return fmt.Sprintf("%s%s%s/%016x", k, folder, scope, revision)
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
func (k keys) between(folder, scope string, after, through, limit int64) span {
	return span{from: k.at(folder, scope, max(after, 0)) + "\x00", to: k.at(folder, scope, max(through, 0)) + "\x00", limit: limit}
}

// revisionIn returns the revision that ends a key.
func revisionIn(key []byte) int64 {
	revision, _ := strconv.ParseInt(string(key[max(len(key)-16, 0):]), 16, 64) // No change has revision 0.
	return revision
}

func scopeName(scope storage.Scope) string {
	return strconv.FormatInt(scope.Workspace, 10) + "/" + url.PathEscape(scope.Resource)
}

// scopeIn returns the scope that follows a folder in a key.
func (k keys) scopeIn(folder string, key []byte) (scope storage.Scope, err error) {
	workspace, rest, _ := strings.Cut(strings.TrimPrefix(string(key), k.in(folder, "")), "/")
	resource, _, _ := strings.Cut(rest, "/")
	if scope.Workspace, err = strconv.ParseInt(workspace, 10, 64); err == nil {
		scope.Resource, err = url.PathUnescape(resource)
	}
	if err != nil {
		return scope, damaged(string(key))
	}
	return scope, nil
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
	base     int64 // no scope's past can be read below this
	horizon  int64 // the highest of any scope, and at least base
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
	scopes []string
}

func (c commit) encode() string {
	return string(record.AppendBytes(record.AppendInts(nil, c.parent.Revision, c.parent.Token, c.bytes), c.scopes...))
}

func decodeCommit(value []byte) (c commit, ok bool) {
	d := record.Decode(value)
	c.parent.Revision, c.parent.Token, c.bytes = d.Int(), d.Int(), d.Int()
	for d.More() {
		c.scopes = append(c.scopes, string(d.Bytes()))
	}
	return c, d.Done()
}

func encodeChange(c *storage.Change, previous int64) string {
	return string(record.AppendChange(record.AppendInts(make([]byte, 0, c.Size()+64), c.Recorded.UnixMicro(), previous), c))
}

func decodeChange(key, value []byte) (c storage.Change, previous int64, err error) {
	d := record.Decode(value)
	recorded, previous := d.Int(), d.Int()
	if c = d.Change(revisionIn(key), recorded); !d.Done() {
		err = damaged(string(key))
	}
	return c, previous, err
}

type pointer struct{ revision, size int64 }

func (p *pointer) fields() []*int64 { return []*int64{&p.revision, &p.size} }

// replacement is what a change made past: the previous version, and itself too if deletion is not 0.
type replacement struct{ recorded, previous, bytes, deletion int64 }

func (r *replacement) fields() []*int64 {
	return []*int64{&r.recorded, &r.previous, &r.bytes, &r.deletion}
}

// summary is a scope's horizon, the size of its past, and when the oldest of that became past.
type summary struct{ horizon, bytes, oldest int64 }

func (s *summary) fields() []*int64 { return []*int64{&s.horizon, &s.bytes, &s.oldest} }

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
