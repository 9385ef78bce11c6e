package render

import (
	"math/rand/v2"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
)

// List is a page of objects.
type List struct {
	Meta  metav1.ListMeta
	Items []*state.Object
}

// Spill is called with the buffer after each item of a list. It may send the bytes on, and returns the
// buffer to continue with, so that a list of any length needs little memory. It may also wait, to let others run.
type Spill func(buffer []byte) ([]byte, error)

// AppendList appends a whole answer that is a list.
func (r Renderer) AppendList(dst []byte, list *List, spill Spill) ([]byte, error) {
	if r.Encoding == codec.Protobuf {
		return r.appendProtobufList(dst, list, spill)
	}
	start, member := len(dst), "items"
	var err error
	if r.As.Kind == asTable {
		member = "rows"
		dst, err = r.appendTableHead(dst, list.Meta, true)
	} else {
		dst, err = appendListHead(dst, r.listType(), list.Meta)
	}
	if err == nil && r.As.Kind == asObject && r.Endpoint.Kind.JSONOnly && list.Meta.Continue == "" {
		// Scripts rely on finding this member in every list of custom objects.
		dst = append(dst[:len(dst)-len("}")], `,"continue":""}`...)
	}
	if err != nil {
		return dst, err
	}

	style := r.style()
	if dst, err = style.open(append(dst, '}'), start, member); err != nil {
		return dst, err
	}
	if len(list.Items) == 0 {
		return append(dst, style.empty...), nil
	}
	dst = append(dst, style.first...)
	now := r.now()
	for i, stored := range list.Items {
		if i > 0 {
			dst = append(dst, style.next...)
		}
		start = len(dst)
		if dst, err = r.appendItem(dst, Item{Stored: stored}, now); err != nil {
			return dst, err
		}
		if dst, err = style.item(dst, start); err != nil {
			return dst, err
		}
		if dst, err = spill(dst); err != nil {
			return dst, err
		}
	}
	return append(dst, style.end...), nil
}

func (r Renderer) appendItem(dst []byte, item Item, now time.Time) ([]byte, error) {
	switch r.As.Kind {
	case asObject:
		return r.appendWhole(dst, item, false)
	case asTable:
		return r.appendRow(dst, item, now)
	}
	return r.appendMetadata(dst, item)
}

func (r Renderer) listType() schema.GroupVersionKind {
	if r.As.Kind != asObject {
		return r.As
	}
	return r.Endpoint.Kind.WithKind(r.Endpoint.Kind.ListKind)
}

// appendListHead appends a list up to its metadata, without a closing brace.
func appendListHead(dst []byte, gvk schema.GroupVersionKind, listMeta metav1.ListMeta) ([]byte, error) {
	return codec.AppendJSON(append(append(dst, codec.TypeMeta(gvk)...), `"metadata":`...), &listMeta)
}

// appendProtobufList has to have every message before it can write the size that comes first.
func (r Renderer) appendProtobufList(dst []byte, list *List, spill Spill) ([]byte, error) {
	listMeta, err := list.Meta.Marshal()
	if err != nil {
		return dst, err
	}
	size := codec.FieldSize(len(listMeta))
	messages := make([][]byte, len(list.Items))
	// In a random order, clients that list at once share the work of making the messages, rather than each
	// making the one that another is just making.
	for _, i := range rand.Perm(len(messages)) {
		if messages[i], err = r.message(list.Items[i]); err != nil {
			return dst, err
		}
		size += codec.FieldSize(len(messages[i]))
		if dst, err = spill(dst); err != nil {
			return dst, err
		}
	}
	dst = codec.AppendField(codec.NewEnvelope(r.listType()).Append(dst, size), 1, listMeta)
	for _, message := range messages {
		if dst, err = spill(codec.AppendField(dst, 2, message)); err != nil {
			return dst, err
		}
	}
	return dst, nil
}
