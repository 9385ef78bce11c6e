package main

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

const strategicMergePatch = "application/strategic-merge-patch+json"

// encoding is how a client writes objects and reads a watch.
type encoding struct {
	name, title, mediaType string
	marshal                func(runtime.Object) ([]byte, error)
	// nextEvent returns bytes that stay valid until its next call. An event must fit in the reader's buffer.
	nextEvent func(*bufio.Reader) ([]byte, error)
}

func newEncoding(name string) (encoding, error) {
	switch name {
	case "json":
		return encoding{
			name: name, title: "JSON", mediaType: runtime.ContentTypeJSON,
			marshal:   func(obj runtime.Object) ([]byte, error) { return json.Marshal(obj) },
			nextEvent: func(r *bufio.Reader) ([]byte, error) { return r.ReadSlice('\n') },
		}, nil
	case "protobuf":
		serializer := protobuf.NewSerializer(nil, nil)
		return encoding{
			name: name, title: "protobuf", mediaType: runtime.ContentTypeProtobuf,
			marshal:   func(obj runtime.Object) ([]byte, error) { return runtime.Encode(serializer, obj) },
			nextEvent: nextFrame,
		}, nil
	}
	return encoding{}, fmt.Errorf("there is no encoding %q; choose from json,protobuf", name)
}

func nextFrame(r *bufio.Reader) ([]byte, error) {
	const header = 4
	length, err := r.Peek(header)
	if err != nil {
		return nil, err
	}
	frame, err := r.Peek(header + int(binary.BigEndian.Uint32(length)))
	if err != nil {
		return nil, err
	}
	_, err = r.Discard(len(frame))
	return frame[header:], err
}
