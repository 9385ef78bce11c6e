package codec

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/skim"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// An object is stored as JSON without kind, apiVersion and resourceVersion, and so always opens like this.
// A read puts those three back by copying bytes.
const opening = `{"metadata":{`

// The value of the metadata lies from metadataStart to metadataEnd.
const metadataStart = len(opening) - len("{")

func metadataEnd(bare []byte) int {
	return metadataStart + cmp.Or(skim.Container(bare[metadataStart:]), len(bare)-metadataStart)
}

// decodedGrowth is about how many times larger than its JSON a decoded object is.
const decodedGrowth = 3

// Codec moves the objects of one kind between their stored form and the others.
type Codec struct {
	kind     *kind.Kind
	typeMeta string // the start of an object's JSON, up to "metadata"
	envelope Envelope
	versions []*kind.Kind
	// edition is set for a kind whose Go type is not a generated one.
	edition func() string

	decoded   *state.Form[kind.Object]
	converted *state.Form[[]byte]
	remote    *remote

	// Protobuf is an object's message, without an envelope, and MetadataProtobuf its PartialObjectMetadata.
	Protobuf, MetadataProtobuf *state.Encoding
}

// New returns the codec of a stored or converted kind, which keeps what it derives in cache. It can read objects
// that were stored in any of the versions.
func New(k *kind.Kind, cache *state.Cache, versions []*kind.Kind) *Codec {
	c := &Codec{kind: k, typeMeta: TypeMeta(k.GroupVersionKind()), versions: versions}
	if k.StoredAs().JSONOnly && k.Definition == nil {
		c.edition = sync.OnceValue(func() string { return editionOf(k.StoredAs()) })
	}
	c.envelope = NewEnvelope(k.GroupVersionKind())
	c.decoded = state.NewForm(cache, func(stored *state.Object) (kind.Object, int, error) {
		obj, err := c.Decode(stored)
		return obj, decodedGrowth * len(stored.JSON()), err
	})
	c.converted = state.NewForm(cache, func(stored *state.Object) ([]byte, int, error) {
		data, err := c.buildConverted(stored)
		return data, cap(data), err
	})
	c.Protobuf, c.MetadataProtobuf = c.messages(cache), c.metadataMessages(cache)
	if k.Definition != nil && k.Definition.Remote {
		c.remote = &remote{cache: cache}
	}
	return c
}

// TypeMeta returns the start of a JSON object of a type, up to and including the comma before its next field.
func TypeMeta(gvk schema.GroupVersionKind) string {
	return `{"kind":"` + gvk.Kind + `","apiVersion":"` + gvk.GroupVersion().String() + `",`
}

// Encode returns an object as it is to be stored, with its JSON appended to buffer.
func (c *Codec) Encode(ctx context.Context, buffer []byte, obj kind.Object) (state.Content, error) {
	k := c.kind.StoredAs()
	obj, err := kind.Convert(ctx, obj, c.kind, k)
	if err != nil {
		return state.Content{}, err
	}
	if k != c.kind && k.Definition != nil {
		Trim(k, obj)
		k.Default(obj)
	}
	content, err := contentOf(buffer, k, obj)
	if c.edition != nil {
		content.Fields[editionField] = c.edition()
	}
	return content, err
}

// contentOf encodes an object in its own version.
func contentOf(buffer []byte, k *kind.Kind, obj kind.Object) (state.Content, error) {
	content := state.Content{APIVersion: k.APIVersion(), Compress: k.Compressed, Labels: obj.GetLabels(), Fields: map[string]string{}}
	if k.Definition != nil {
		content.Fields[editionField] = k.Definition.Edition
	}
	for name, valueOf := range k.Fields {
		if value := valueOf(obj); value != "" {
			content.Fields[name] = value
		}
	}
	var err error
	if content.JSON, err = appendBare(buffer, obj); err != nil {
		return content, err
	}
	return content, checkShape(content.JSON)
}

// appendBare encodes an object without the three fields that a read puts back.
func appendBare(dst []byte, obj kind.Object) ([]byte, error) {
	typeMeta := obj.GetObjectKind().(*metav1.TypeMeta)
	defer func(saved metav1.TypeMeta, version string) {
		*typeMeta = saved
		obj.SetResourceVersion(version)
	}(*typeMeta, obj.GetResourceVersion())
	*typeMeta = metav1.TypeMeta{}
	obj.SetResourceVersion("")
	return AppendJSON(dst, obj)
}

// Decode returns a stored object as a new value that the caller may change.
func (c *Codec) Decode(stored *state.Object) (kind.Object, error) {
	if c.kind.Definition != nil {
		return c.decodeStoredCustom(stored)
	}
	obj, _, err := c.decodeTyped(stored)
	if err != nil {
		return nil, err
	}
	if c.kind.Conversion != nil {
		obj = c.kind.Conversion.FromStored(obj)
	}
	obj.GetObjectKind().SetGroupVersionKind(c.kind.GroupVersionKind())
	obj.SetResourceVersion(strconv.FormatInt(stored.Revision, 10))
	return obj, nil
}

func (c *Codec) unreadable(stored *state.Object, err error) error {
	return fmt.Errorf("read the stored %s %s/%s: %w", c.kind.Kind, stored.Namespace, stored.Name, err)
}

// Shared is Decode through the cache. The value must not be changed.
func (c *Codec) Shared(stored *state.Object) (kind.Object, error) { return c.decoded.Of(stored) }

// Field returns the value that a field selector sees.
func (c *Codec) Field(stored *state.Object, name string) string {
	if valueOf := c.kind.Fields[name]; valueOf != nil && c.kind.Definition != nil && !c.asStored(stored) {
		if obj, err := c.Shared(stored); err == nil {
			return valueOf(obj)
		}
	}
	if c.Outdated(stored) {
		if valueOf := c.kind.StoredAs().Fields[name]; valueOf != nil {
			return c.outdatedField(stored, valueOf)
		}
	}
	return stored.Field(name)
}

// AppendJSON appends an object's JSON. The items of a list go without kind and apiVersion, unless their kind is JSONOnly.
func (c *Codec) AppendJSON(dst []byte, stored *state.Object, typed bool) ([]byte, error) {
	dst, rest, err := c.StartJSON(dst, stored, typed)
	return append(dst, rest...), err
}

// StartJSON is AppendJSON without the rest, which is shared and nearly all.
func (c *Codec) StartJSON(dst []byte, stored *state.Object, typed bool) (_, rest []byte, err error) {
	bare, err := c.bare(stored)
	if err != nil {
		return dst, nil, err
	}
	if typed || c.kind.JSONOnly {
		dst = append(dst, c.typeMeta...)
	} else {
		dst = append(dst, '{')
	}
	return appendMembers(dst, bare[:len(opening)], stored.Revision), bare[len(opening):], nil
}

// AppendMetadata appends an object's "metadata" member and a closing brace.
func (c *Codec) AppendMetadata(dst []byte, stored *state.Object) ([]byte, error) {
	bare, err := c.withMetadata(stored)
	if err != nil {
		return dst, err
	}
	return append(appendMembers(dst, bare[:metadataEnd(bare)], stored.Revision), '}'), nil
}

// withMetadata returns bare JSON of which only the metadata is sure to be as the kind shows it.
func (c *Codec) withMetadata(stored *state.Object) ([]byte, error) {
	// Only a converter changes the metadata of a custom object, and that has been asked by now.
	if c.kind.Definition != nil {
		return stored.JSON(), nil
	}
	return c.bare(stored)
}

// appendMembers appends what follows the first brace of bare JSON, with the resourceVersion spliced in.
func appendMembers(dst, bare []byte, revision int64) []byte {
	dst = append(dst, `"metadata":{"resourceVersion":"`...)
	dst = append(strconv.AppendInt(dst, revision, 10), `",`...)
	return append(dst, bare[len(opening):]...)
}

func (c *Codec) bare(stored *state.Object) ([]byte, error) {
	if c.asStored(stored) {
		return stored.JSON(), nil
	}
	return c.converted.Of(stored)
}

// asStored reports whether the kind shows an object just as it is stored.
func (c *Codec) asStored(stored *state.Object) bool {
	if c.kind.Definition != nil {
		return isCurrent(stored, c.kind)
	}
	return c.kind.Conversion == nil && !c.Outdated(stored)
}

// Envelope returns what goes before a message of the kind.
func (c *Codec) Envelope() Envelope { return c.envelope }

func (c *Codec) buildConverted(stored *state.Object) ([]byte, error) {
	obj, err := c.Decode(stored)
	if err != nil {
		return nil, err
	}
	return appendBare(make([]byte, 0, len(stored.JSON())), obj)
}
