package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/keelson-io/keelson/storage"
)

// plainJSON is the first byte of a stored body, which names its envelope. It is followed by the length
// of the apiVersion as a varint, the apiVersion, and JSON that is neither compressed nor sealed.
const plainJSON = 1

// Object is one version of one object, as encoded bytes. It never changes.
type Object struct {
	Namespace, Name string
	Revision        int64

	// body is the change's, with its envelope.
	body           []byte
	labels, fields Pairs
	forms          atomic.Pointer[slot]
	// made is for Encoding, and 0 until a reader needs it.
	made atomic.Uint64
}

// Content is an object on its way to the log. Its JSON is part of the API for a group's own server.
type Content struct {
	// APIVersion is the group and version that JSON is written in.
	APIVersion string `json:"apiVersion"`
	JSON       []byte `json:"json"`
	// Compress is set for an object that may be large, and is seldom read.
	Compress bool `json:"-"`
	// Labels and Fields are what selectors match.
	Labels map[string]string `json:"labels,omitempty"`
	Fields map[string]string `json:"fields,omitempty"`
}

// pack returns the body and the index of a change. The index is the length of the labels, the labels,
// and the fields.
func (c Content) pack() (body, index []byte) {
	body = append(make([]byte, 0, 3+len(c.APIVersion)+len(c.JSON)), plainJSON)
	body = append(binary.AppendUvarint(body, uint64(len(c.APIVersion))), c.APIVersion...)
	if c.Compress && len(c.JSON) >= leastDeflated {
		body[0] = deflatedJSON
		body = appendDeflated(body, c.JSON)
	} else {
		body = append(body, c.JSON...)
	}

	var scratch [512]byte
	labels := appendPairs(scratch[:0], c.Labels)
	pairs := appendPairs(labels, c.Fields)
	index = binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen32+len(pairs)), uint64(len(labels)))
	return body, append(index, pairs...)
}

// unpack returns the object that a change leaves behind: nil for a deletion.
func unpack(c *storage.Change) (*Object, error) {
	if c == nil || c.Deleted || IsWhiteout(c) {
		return nil, nil
	}
	if c.Erased {
		return nil, errErased
	}
	if c.Resource == RestoreResource {
		return nil, ErrUnfinished
	}
	if len(c.Body) > 0 && c.Body[0] == Sealed {
		return nil, errors.New("the store is encrypted, and this server has no key; name its key file with --encryption-key-file")
	}
	if len(c.Body) > 0 && c.Body[0] > deflatedJSON {
		return nil, fmt.Errorf("%s %s/%s is stored in object format %d, and this program reads up to %d; use a newer keelson",
			c.Resource, c.Namespace, c.Name, c.Body[0], deflatedJSON)
	}
	labels, fields, indexOK := cutSized(string(c.Index))
	if !indexOK || !isIntact(c.Body) {
		return nil, fmt.Errorf("%s %s/%s is damaged at revision %d; restore the store from a backup",
			c.Resource, c.Namespace, c.Name, c.Revision)
	}
	return &Object{
		Namespace: c.Namespace, Name: c.Name, Revision: c.Revision,
		body: c.Body, labels: Pairs(labels), fields: Pairs(fields),
	}, nil
}

func isIntact(body []byte) bool {
	if len(body) == 0 {
		return false
	}
	_, data, ok := cutSized(body[1:])
	return ok && (body[0] == plainJSON || body[0] == deflatedJSON && inflate(data) != nil)
}

// JSON returns the bytes that were stored. They are shared and must not be modified.
func (o *Object) JSON() []byte {
	_, data, _ := cutSized(o.body[1:])
	if o.body[0] == deflatedJSON {
		return inflate(data)
	}
	return data
}

// Size returns the bytes of the object's content, uncompressed.
func (o *Object) Size() int { return unpackedSize(o.body) }

// APIVersion returns the group and version that JSON is written in.
func (o *Object) APIVersion() string {
	version, _, _ := cutSized(o.body[1:])
	return string(version)
}

// With returns an object with o's name and revision, and other content.
func (o *Object) With(content Content) *Object {
	body, index := content.pack()
	labels, fields, _ := cutSized(string(index))
	return &Object{Namespace: o.Namespace, Name: o.Name, Revision: o.Revision, body: body, labels: Pairs(labels), fields: Pairs(fields)}
}

// Labels returns the object's labels.
func (o *Object) Labels() *Pairs { return &o.labels }

// Field returns the value that a field selector sees, which is empty for a field that is not set.
func (o *Object) Field(name string) string {
	switch name {
	case "metadata.name":
		return o.Name
	case "metadata.namespace":
		return o.Namespace
	}
	return o.fields.Get(name)
}

// at returns the same content under another revision.
func (o *Object) at(revision int64) *Object {
	return &Object{Namespace: o.Namespace, Name: o.Name, Revision: revision, body: o.body, labels: o.labels, fields: o.fields}
}

// compare orders objects by the bytes of "namespace/name", without building those strings.
func compare(a, b *Object) int {
	x, y := a.Namespace, b.Namespace
	switch {
	case x == y:
		return strings.Compare(a.Name, b.Name)
	case strings.HasPrefix(y, x):
		return cmp.Or(cmp.Compare('/', y[len(x)]), -1)
	case strings.HasPrefix(x, y):
		return cmp.Or(cmp.Compare(x[len(y)], '/'), 1)
	}
	return strings.Compare(x, y)
}

// Pairs is a small map, packed as keys and values that each follow their length. It serves label
// selectors as it is, so that neither start-up nor a list decodes an object.
type Pairs string

func appendPairs(dst []byte, pairs map[string]string) []byte {
	keys := make([]string, 0, 16)
	for key := range pairs {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for _, key := range keys {
		dst = append(binary.AppendUvarint(dst, uint64(len(key))), key...)
		dst = append(binary.AppendUvarint(dst, uint64(len(pairs[key]))), pairs[key]...)
	}
	return dst
}

// Lookup returns a key's value, and whether the key is there.
func (p *Pairs) Lookup(key string) (string, bool) {
	for rest := string(*p); rest != ""; {
		var k, v string
		k, rest, _ = cutSized(rest)
		v, rest, _ = cutSized(rest)
		if k == key {
			return v, true
		}
	}
	return "", false
}

// Has reports whether a key is there.
func (p *Pairs) Has(key string) bool {
	_, ok := p.Lookup(key)
	return ok
}

// Get returns a key's value, or "".
func (p *Pairs) Get(key string) string {
	value, _ := p.Lookup(key)
	return value
}

// Map returns the pairs as a new map, or nil if there are none.
func (p *Pairs) Map() (pairs map[string]string) {
	for rest := string(*p); rest != ""; {
		if pairs == nil {
			pairs = map[string]string{}
		}
		var key string
		key, rest, _ = cutSized(rest)
		pairs[key], rest, _ = cutSized(rest)
	}
	return pairs
}

// cutSized splits off a string that follows its length, a varint.
func cutSized[T string | []byte](s T) (first, rest T, ok bool) {
	var length uint64
	for i := range min(len(s), binary.MaxVarintLen32) {
		length |= uint64(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			if s = s[i+1:]; length <= uint64(len(s)) {
				return s[:length], s[length:], true
			}
			break
		}
	}
	return first, rest, false
}
