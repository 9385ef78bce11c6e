package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"github.com/keelson-io/keelson/storage"
)

// The first byte of a key of the map says what it is.
const (
	blocks     = 'b' // shelf, last revision: a block
	anchors    = 'a' // shelf, name, revision: nothing
	runs       = 'n' // scope, last revision: the namespaces in which one batch has changes of the scope
	lives      = 'l' // scope, interval: a key, from its creation to its deletion, in revisions
	backdates  = 'v' // scope, interval: a change, from when it was valid to when it was recorded
	scopes     = 'h' // scope: its record
	trimmables = 'p' // shelf: its record, if it has a past or no live keys
	quiets     = 'q' // shelf: its record otherwise
	sheds      = 'd' // last revision: the rows that a batch has made needless
	byRevision = 'r' // last revision: the times of a batch
	byTime     = 't' // last time, last revision: the same
)

// key is a key of the map, or the start of some. Adding to one leaves it as it is.
type key string

func kind(k byte) key { return key([]byte{k}) }

// number keeps the order of numbers.
func (k key) number(n int64) key {
	var encoded [8]byte
	binary.BigEndian.PutUint64(encoded[:], uint64(n)^1<<63)
	return k + key(encoded[:])
}

// text takes the digest of a long text, since a name can be too long for an index.
func (k key) text(s string) key {
	const longest = 48
	if len(s) <= longest {
		return k + kind(byte(len(s))) + key(s)
	}
	digest := sha256.Sum256([]byte(s))
	return k + kind(longest+1) + key(digest[:20])
}

func (k key) scope(s storage.Scope) key { return k.number(s.Workspace).text(s.Resource) }
func (k key) shelf(s storage.Shelf) key { return k.scope(s.Scope).text(s.Namespace) }
func (k key) object(o storage.Key) key  { return k.shelf(o.Shelf()).text(o.Name) }

func (k key) only() Span { return Span{From: string(k), To: string(k) + "\x00"} }

// all covers the keys that go on from this one with a number or a text.
func (k key) all() Span {
	return Span{From: string(k), To: string(k.number(math.MaxInt64)) + "\xff"}
}

// after covers the first keys that go on from this one with a higher number.
func (k key) after(n int64, limit int) Span {
	return Span{From: string(k.number(n)) + "\xff", To: k.all().To, Limit: limit}
}

// through covers the keys that go on from this one with a number that is no higher.
func (k key) through(n int64) Span { return Span{From: string(k), To: string(k.number(n)) + "\xff"} }

// lastNumber returns the number that ends a key.
func lastNumber(k string) int64 {
	if len(k) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64([]byte(k[len(k)-8:])) ^ 1<<63)
}
