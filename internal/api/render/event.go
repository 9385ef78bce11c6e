package render

import (
	"encoding/binary"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/state"
)

// Events writes the events of one watch.
type Events struct {
	Renderer
	// Framed puts its length before each protobuf event, for a transport that has no messages of its own.
	Framed bool

	sentColumns bool
}

// ContentType returns the header for the stream.
func (e *Events) ContentType() string {
	if e.Encoding == codec.Protobuf {
		return e.Format.ContentType() + ";stream=watch"
	}
	return e.Format.ContentType()
}

// Append appends one event. Of a table, only the first has the definitions of the columns.
func (e *Events) Append(dst []byte, what watch.EventType, item Item) ([]byte, error) {
	r := e.Renderer
	if what == watch.Error {
		r.As = schema.GroupVersionKind{}
	}
	if r.Encoding == codec.Protobuf {
		return e.appendWatchEvent(dst, r, what, item)
	}
	start := len(dst)
	dst = append(append(append(dst, `{"type":"`...), what...), `","object":`...)
	dst, err := r.appendJSON(dst, item, !e.sentColumns)
	if err != nil {
		return dst[:start], err
	}
	// Clients that print tables skip bookmarks, and would miss the columns there.
	e.sentColumns = e.sentColumns || what != watch.Bookmark
	return append(dst, "}\n"...), nil
}

// LastEvent remembers the bytes of one event, for the next watch that wants the same.
type LastEvent struct {
	of    eventKey
	bytes []byte
}

type eventKey struct {
	stored   *state.Object
	what     watch.EventType
	renderer Renderer
	framed   bool
}

// Shared is Append for a watch that shows no table. The bytes belong to last, and change with its next use.
func (e *Events) Shared(last *LastEvent, what watch.EventType, stored *state.Object) (_ []byte, err error) {
	if key := (eventKey{stored, what, e.Renderer, e.Framed}); key != last.of {
		last.of = eventKey{}
		if last.bytes, err = e.Append(last.bytes[:0], what, Item{Stored: stored}); err == nil {
			last.of = key
		}
	}
	return last.bytes, err
}

// appendWatchEvent writes protobuf: the event's type, and a RawExtension that holds the object in its envelope.
func (e *Events) appendWatchEvent(dst []byte, r Renderer, what watch.EventType, item Item) ([]byte, error) {
	return r.appendProtobuf(dst, item, func(envelope codec.Envelope, dst []byte, size int) []byte {
		object := envelope.Size(size)
		extension := codec.FieldSize(object)
		if e.Framed {
			dst = binary.BigEndian.AppendUint32(dst, uint32(codec.FieldSize(len(what))+codec.FieldSize(extension)))
		}
		dst = append(codec.AppendFieldHeader(dst, 1, len(what)), what...)
		return envelope.Append(codec.AppendFieldHeader(codec.AppendFieldHeader(dst, 2, extension), 1, object), size)
	})
}
