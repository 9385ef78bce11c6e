package balance

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/watch"
)

// maxEventBytes is the limit that client-go has too.
const maxEventBytes = 16 << 20

var errEventTooLarge = fmt.Errorf("a watch event is larger than the limit of %d bytes", maxEventBytes)

// framing finds the events in a watch's stream, and reads the little that moving it needs.
type framing interface {
	// next appends the next whole event to dst. It returns io.EOF only between events.
	next(from *bufio.Reader, dst []byte) ([]byte, error)
	eventType(event []byte) watch.EventType
	// revision returns the resourceVersion of an event's object, or "".
	revision(event []byte) string
}

// framingOf returns nil for a stream that the balancer cannot read.
func framingOf(contentType string) framing {
	switch mediaType, _, _ := mime.ParseMediaType(contentType); mediaType {
	case "application/json":
		return jsonLines{}
	case "application/vnd.kubernetes.protobuf":
		return protobufFrames{}
	}
	return nil
}

// jsonLines is JSON with an event on each line, or, if it is indented, up to the line that closes it.
type jsonLines struct{}

func (jsonLines) next(from *bufio.Reader, dst []byte) ([]byte, error) {
	for start := len(dst); ; {
		part, err := from.ReadSlice('\n')
		dst = append(dst, part...)
		event := bytes.TrimSpace(dst[start:])
		switch {
		case len(dst)-start > maxEventBytes:
			return nil, errEventTooLarge
		case errors.Is(err, bufio.ErrBufferFull):
		case errors.Is(err, io.EOF) && json.Valid(event):
			return append(dst, '\n'), nil
		case errors.Is(err, io.EOF) && len(event) > 0:
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		case len(event) > 1 && (event[1] != '\n' || bytes.HasSuffix(event, []byte("\n}"))):
			return dst, nil
		}
	}
}

func (jsonLines) eventType(event []byte) watch.EventType {
	if rest, ok := bytes.CutPrefix(event, []byte(`{"type":"`)); ok {
		name, _, _ := bytes.Cut(rest, []byte(`"`))
		return watch.EventType(name)
	}
	var content struct{ Type watch.EventType }
	_ = json.Unmarshal(event, &content) // What cannot be read has no type.
	return content.Type
}

func (jsonLines) revision(event []byte) string {
	// Maps, because a struct would also match a custom object's "Metadata".
	for _, name := range []string{"object", "metadata", "resourceVersion"} {
		var fields map[string]json.RawMessage
		if json.Unmarshal(event, &fields) != nil {
			return ""
		}
		event = fields[name]
	}
	var revision string
	_ = json.Unmarshal(event, &revision) // What cannot be read has no revision.
	return revision
}

// protobufFrames is WatchEvent messages, each after its length in four bytes.
type protobufFrames struct{}

const lengthBytes = 4

func (protobufFrames) next(from *bufio.Reader, dst []byte) ([]byte, error) {
	header, err := from.Peek(lengthBytes)
	if errors.Is(err, io.EOF) && len(header) > 0 {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxEventBytes {
		return nil, errEventTooLarge
	}
	start := len(dst)
	dst = append(dst, make([]byte, lengthBytes+size)...)
	if _, err := io.ReadFull(from, dst[start:]); err != nil {
		return nil, err
	}
	return dst, nil
}

func (protobufFrames) eventType(event []byte) watch.EventType {
	return watch.EventType(field(event[lengthBytes:], 1))
}

func (protobufFrames) revision(event []byte) string {
	// WatchEvent.object.raw is an envelope, whose raw is the object, whose first field is its metadata.
	envelope, ok := bytes.CutPrefix(field(field(event[lengthBytes:], 2), 1), []byte("k8s\x00"))
	if !ok {
		return ""
	}
	return string(field(field(field(envelope, 2), 1), 6))
}

// field returns the bytes of a message's field, or nil.
func field(message []byte, wanted protowire.Number) []byte {
	for {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == wanted && wireType == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			return value
		}
		message = message[size:]
	}
}
