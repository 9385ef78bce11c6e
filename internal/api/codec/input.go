// Package codec turns bytes into objects and back: request bodies in JSON, YAML and protobuf, and the form
// in which objects are stored. Its errors describe the input; the caller picks their status.
package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/plainjson"
	"github.com/keelson-io/keelson/internal/untyped"
)

// Encoding is a way to write an object down.
type Encoding int

// The encodings, in the order in which the server prefers them.
const (
	JSON Encoding = iota
	YAML
	Protobuf
)

// MediaType returns the encoding's name in Content-Type and Accept.
func (e Encoding) MediaType() string {
	return [...]string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf}[e]
}

// EncodingOf finds an encoding by its media type.
func EncodingOf(mediaType string) (Encoding, bool) {
	for e := range Protobuf + 1 {
		if e.MediaType() == mediaType {
			return e, true
		}
	}
	return 0, false
}

// Input is a request body that has been checked against the limits, with YAML turned into JSON.
type Input struct {
	// Data is protobuf if Binary is set, and otherwise should be JSON.
	Data   []byte
	Binary bool
	// Flaws are what strict field validation refuses, such as a repeated key.
	Flaws []error
	// Warnings are for the client in any case.
	Warnings []string
}

// Read prepares a request body for decoding.
func Read(body []byte, encoding Encoding) (Input, error) {
	if encoding == Protobuf {
		return Input{Data: body, Binary: true}, nil
	}
	body, err := plainText(body)
	if err != nil {
		return Input{}, err
	}
	in := Input{Data: body}
	// JSON is YAML too, and far cheaper to read as what it is.
	if encoding == YAML && !jsontext.Value(body).IsValid() {
		if in, err = readYAML(body); err != nil {
			return Input{}, err
		}
	}
	return in, checkShape(in.Data)
}

// plainText returns UTF-8 without a byte order mark, also for the UTF-16 that some Windows programs save.
func plainText(text []byte) ([]byte, error) {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(text)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// Decode fills an empty object, and returns the input's flaws, unknown and repeated fields among them.
// The object's TypeMeta is what the input says, if anything.
func (in Input) Decode(into runtime.Object) (flaws []error, err error) {
	if custom, ok := into.(*untyped.Object); ok {
		return in.decodeCustom(custom)
	}
	if !in.Binary {
		if plainjson.DecodeUnless(in.Data, into, hasExtreme) {
			return slices.Clone(in.Flaws), nil
		}
		reflect.ValueOf(into).Elem().SetZero()
	}
	if err := in.CheckQuantities(into); err != nil {
		return nil, err
	}
	return in.decode(into)
}

func (in Input) decode(into runtime.Object) (flaws []error, err error) {
	if in.Binary {
		return nil, decodeProtobuf(in.Data, into)
	}
	flaws, err = decodeJSON(in.Data, into)
	return append(flaws, in.Flaws...), err
}

// DecodeMap returns the input as a map whose integers are int64, and the input's flaws.
func (in Input) DecodeMap() (fields map[string]any, flaws []error, err error) {
	if !plainjson.Decode(in.Data, &fields) {
		fields = nil
		flaws, err = kjson.UnmarshalStrict(in.Data, &fields)
	}
	if err == nil && fields == nil {
		err = errors.New("the body holds no object")
	}
	return fields, append(flaws, in.Flaws...), err
}

// RepeatedKeys returns the keys that the input's JSON gives twice.
func (in Input) RepeatedKeys() []error {
	if jsontext.Value(in.Data).IsValid() {
		return nil
	}
	var value any
	flaws, _ := kjson.UnmarshalStrict(in.Data, &value) // Malformed JSON is for the caller's next step to report.
	return flaws
}

// decodeJSON tries the fast decoder, which stops at anything irregular. The general one then has the last
// word, with the messages that clients know.
func decodeJSON(data []byte, into any) (flaws []error, err error) {
	if plainjson.Decode(data, into) {
		return nil, nil
	}
	reflect.ValueOf(into).Elem().SetZero()
	flaws, err = kjson.UnmarshalStrict(data, into)
	if isSyntax, offset := kjson.SyntaxErrorOffset(err); isSyntax {
		err = fmt.Errorf("the JSON is malformed at byte %d: %w", offset, err)
	}
	return flaws, err
}
