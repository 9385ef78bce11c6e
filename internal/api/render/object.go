package render

import (
	"bytes"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// Item is an object to show: as it is stored, decoded with its TypeMeta set, or both. A format takes
// whichever is cheaper for it.
type Item struct {
	Stored *state.Object
	Value  runtime.Object
}

// Renderer writes the objects of one endpoint in one format.
type Renderer struct {
	Format
	// Endpoint may be nil for a Renderer of nothing but statuses and discovery documents.
	Endpoint *catalog.Endpoint
	// Now, if set, is the time from which a table counts ages.
	Now time.Time
}

func (r Renderer) now() time.Time {
	if r.Now.IsZero() {
		return time.Now()
	}
	return r.Now
}

// AppendObject appends a whole answer that is one object.
func (r Renderer) AppendObject(dst []byte, item Item) ([]byte, error) {
	if _, isObject := item.Value.(kind.Object); item.Stored == nil && !isObject {
		r.As = schema.GroupVersionKind{} // A Status has only one shape.
	}
	if r.Encoding == codec.Protobuf {
		return r.appendProtobuf(dst, item, codec.Envelope.Append)
	}
	start := len(dst)
	dst, err := r.appendJSON(dst, item, true)
	if err != nil {
		return dst, err
	}
	switch {
	case r.Encoding == codec.YAML:
		text, err := codec.ToYAML(dst[start:])
		return append(dst[:start], text...), err
	case r.Pretty:
		dst, err = indent(dst, start, "")
	}
	return append(dst, '\n'), err
}

// indent rewrites the JSON from start on with one member to a line.
func indent(dst []byte, start int, prefix string) ([]byte, error) {
	var indented bytes.Buffer
	err := json.Indent(&indented, dst[start:], prefix, "  ")
	return append(dst[:start], indented.Bytes()...), err
}

// appendJSON appends a single object in the format's shape. Only a table has use for withColumns.
func (r Renderer) appendJSON(dst []byte, item Item, withColumns bool) ([]byte, error) {
	switch r.As.Kind {
	case asObject:
		return r.appendWhole(dst, item, true)
	case asTable:
		obj, err := r.decoded(item)
		if err != nil {
			return dst, err
		}
		if dst, err = r.appendTableHead(dst, metav1.ListMeta{ResourceVersion: obj.GetResourceVersion()}, withColumns); err != nil {
			return dst, err
		}
		dst, err = r.appendRow(append(dst, `,"rows":[`...), Item{item.Stored, obj}, r.now())
		return append(dst, "]}"...), err
	}
	return r.appendMetadata(dst, item)
}

func (r Renderer) appendWhole(dst []byte, item Item, typed bool) ([]byte, error) {
	if item.Stored != nil {
		return r.Endpoint.Codec.AppendJSON(dst, item.Stored, typed)
	}
	return codec.AppendJSON(dst, item.Value)
}

func (r Renderer) appendMetadata(dst []byte, item Item) ([]byte, error) {
	if item.Stored != nil {
		dst = append(append(dst, `{"kind":"`+asMetadata+`","apiVersion":"`+metav1.GroupName+"/"...), r.As.Version...)
		return r.Endpoint.Codec.AppendMetadata(append(dst, `",`...), item.Stored)
	}
	return codec.AppendJSON(dst, r.partial(item.Value))
}

func (r Renderer) partial(value runtime.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(value.(kind.Object))
	partial.SetGroupVersionKind(r.metadataType())
	return partial
}

func (r Renderer) decoded(item Item) (kind.Object, error) {
	if item.Value != nil {
		return item.Value.(kind.Object), nil
	}
	return r.Endpoint.Codec.Decode(item.Stored)
}
