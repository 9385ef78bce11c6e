package codec

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// protobufMagic opens every protobuf body. A runtime.Unknown follows, which names the type and holds the message.
const protobufMagic = "k8s\x00"

// Message is what the types of k8s.io/api have for protobuf.
type Message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
	Unmarshal([]byte) error
}

// AppendMessage appends a value's message, without an envelope.
func AppendMessage(dst []byte, value Message) ([]byte, error) {
	start, size := len(dst), value.Size()
	dst = slices.Grow(dst, size)[:start+size]
	_, err := value.MarshalToSizedBuffer(dst[start:])
	return dst, err
}

// unwrapped has room for the copy of its message that an envelope makes. A decoded object shares nothing with that.
var unwrapped = sync.Pool{New: func() any { return new([usualMessage]byte) }}

const usualMessage = 16 << 10

func decodeProtobuf(data []byte, into runtime.Object) error {
	data, ok := bytes.CutPrefix(data, []byte(protobufMagic))
	if !ok {
		return errors.New(`the body is labelled protobuf but does not start with "k8s\x00"; check its Content-Type`)
	}
	room := unwrapped.Get().(*[usualMessage]byte)
	defer unwrapped.Put(room)
	envelope := runtime.Unknown{Raw: room[:0]}
	err := envelope.Unmarshal(data)
	if err == nil {
		err = into.(Message).Unmarshal(envelope.Raw)
	}
	if err != nil {
		return fmt.Errorf("the protobuf is malformed: %w", err)
	}
	into.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(envelope.APIVersion, envelope.Kind))
	return nil
}

// Envelope is the start of a protobuf body of one type, up to the message.
type Envelope []byte

// NewEnvelope returns the envelope of a type.
func NewEnvelope(gvk schema.GroupVersionKind) Envelope {
	version := gvk.GroupVersion().String()
	size := FieldSize(len(version)) + FieldSize(len(gvk.Kind))
	e := AppendFieldHeader(append(make([]byte, 0, len(protobufMagic)+FieldSize(size)), protobufMagic...), 1, size)
	e = append(AppendFieldHeader(e, 1, len(version)), version...)
	return append(AppendFieldHeader(e, 2, len(gvk.Kind)), gvk.Kind...)
}

// Append starts a body whose message, which the caller appends, has that size.
func (e Envelope) Append(dst []byte, size int) []byte {
	return AppendFieldHeader(append(dst, e...), 2, size)
}

// Size returns the size of the whole body around a message.
func (e Envelope) Size(size int) int { return len(e) + FieldSize(size) }

// AppendField appends a string, bytes or message field.
func AppendField(dst []byte, number protowire.Number, value []byte) []byte {
	return append(AppendFieldHeader(dst, number, len(value)), value...)
}

// AppendFieldHeader starts a field whose value, which the caller appends, has that size.
func AppendFieldHeader(dst []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.BytesType), uint64(size))
}

// FieldSize returns the size of a field with a number under 16 and a value of that size.
func FieldSize(size int) int { return 1 + protowire.SizeBytes(size) }
