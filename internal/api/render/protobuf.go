package render

import (
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
)

// In protobuf every size comes before its content.

// gatherBytes is how much of a list is written before its size is known. The rest is gone through twice.
const gatherBytes = 128 << 10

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
	messages, start := r.messages(), len(dst)
	if dst, err = codec.AppendMessage(codec.AppendFieldHeader(dst, metadataField, list.Meta.Size()), &list.Meta); err != nil {
		return dst, err
	}
	var gathered, later int
	for stored := range list.Items {
		var size int
		if end := len(dst); end-start < gatherBytes {
			dst, err = messages.Append(dst, stored)
			dst = moveBefore(codec.AppendFieldHeader(dst, itemsField, len(dst)-end), end, len(dst))
			gathered++
		} else {
			size, dst, err = messages.Size(dst, stored, later)
			later += codec.FieldSize(size)
		}
		if err == nil {
			_, err = spill(nil)
		}
		if err != nil {
			return dst, err
		}
	}
	dst = moveBefore(codec.NewEnvelope(r.listType()).Append(dst, len(dst)-start+later), start, len(dst))
	if later == 0 {
		return dst, nil
	}
	for stored := range list.Items {
		if gathered--; gathered >= 0 {
			continue
		}
		var size int
		if size, dst, err = messages.Size(dst, stored, 0); err != nil {
			return dst, err
		}
		if dst, err = messages.Append(codec.AppendFieldHeader(dst, itemsField, size), stored); err != nil {
			return dst, err
		}
		if dst, err = spill(dst); err != nil {
			return dst, err
		}
	}
	return dst, nil
}
