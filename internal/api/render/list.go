package render

import (
	"iter"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
)

// List is a page of objects.
type List struct {
	Meta metav1.ListMeta
	// Items yields the same objects each time.
	Items iter.Seq[*state.Object]
}

// Spill is called after each item of a list, with the buffer and the bytes that follow it, which are shared and never
// change. It may send both on, and returns the buffer to continue with, so that a list of any length needs little memory.
// It may also wait, to let others run, and is called with nothing for only that before any bytes are ready.
type Spill func(buffer, shared []byte) ([]byte, error)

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
	now, empty := r.now(), true
	for stored := range list.Items {
		if empty {
			dst, empty = append(dst, style.first...), false
		} else {
			dst = append(dst, style.next...)
		}
		var rest []byte
		if start = len(dst); r.As.Kind == asObject && style.item == nil {
			dst, rest, err = r.Endpoint.Codec.StartJSON(dst, stored, false)
		} else if dst, err = r.appendItem(dst, Item{Stored: stored}, now); err == nil && style.item != nil {
			dst, err = style.item(dst, start)
		}
		if err == nil {
			dst, err = spill(dst, rest)
		}
		if err != nil {
			return dst, err
		}
	}
	if empty {
		return append(dst, style.empty...), nil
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
