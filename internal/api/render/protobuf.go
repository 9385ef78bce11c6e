package render

import (
	"errors"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
)

// In protobuf every size comes before its content.

// appendProtobuf appends a single object in the format's shape, after what head appends for a message of its size.
func (r Renderer) appendProtobuf(dst []byte, item Item, head func(_ codec.Envelope, dst []byte, size int) []byte) (_ []byte, err error) {
	start := len(dst)
	var envelope codec.Envelope
	if value := item.Value; value != nil {
		if r.As.Kind != asObject {
			value = r.partial(value)
		}
		envelope = codec.NewEnvelope(value.GetObjectKind().GroupVersionKind())
		dst, err = codec.AppendMessage(dst, value.(codec.Message))
	} else {
		if envelope = r.Endpoint.Codec.Envelope(); r.As.Kind != asObject {
			envelope = codec.NewEnvelope(r.metadataType())
		}
		dst, err = r.messages().Append(dst, item.Stored)
	}
	if err != nil {
		return dst[:start], err
	}
	return moveBefore(head(envelope, dst, len(dst)-start), start, len(dst)), nil
}

// moveBefore moves the few bytes from end on to start.
func moveBefore(dst []byte, start, end int) []byte {
	var room [128]byte
	head := append(room[:0], dst[end:]...)
	copy(dst[start+len(head):], dst[start:end])
	copy(dst[start:], head)
	return dst
}

func (r Renderer) messages() *state.Encoding {
	if r.As.Kind != asObject {
		return r.Endpoint.Codec.MetadataProtobuf
	}
	return r.Endpoint.Codec.Protobuf
}

// appendProtobufList needs no more memory for a long list than for a short one: each object remembers its size.
func (r Renderer) appendProtobufList(dst []byte, list *List, spill Spill) (_ []byte, err error) {
	const metadataField, itemsField = 1, 2
	messages, items := r.messages(), 0
	var size int
	for stored := range list.Items {
		if size, dst, err = messages.Size(dst, stored, items); err == nil {
			_, err = spill(nil, nil)
		}
		if err != nil {
			return dst, err
		}
		items += codec.FieldSize(size)
	}
	size = list.Meta.Size()
	dst = codec.NewEnvelope(r.listType()).Append(dst, codec.FieldSize(size)+items)
	if dst, err = codec.AppendMessage(codec.AppendFieldHeader(dst, metadataField, size), &list.Meta); err != nil {
		return dst, err
	}
	for stored := range list.Items {
		start, kept := len(dst), messages.Kept(stored)
		if kept != nil {
			dst = codec.AppendFieldHeader(dst, itemsField, len(kept))
		} else if dst, err = messages.Append(dst, stored); err == nil {
			dst = moveBefore(codec.AppendFieldHeader(dst, itemsField, len(dst)-start), start, len(dst))
		}
		if items -= len(dst) - start + len(kept); err == nil {
			dst, err = spill(dst, kept)
		}
		if err != nil {
			return dst, err
		}
	}
	if items != 0 {
		return dst, errors.New("the list is not of the size that was sent ahead: a kind's defaults or conversion are not repeatable")
	}
	return dst, nil
}
