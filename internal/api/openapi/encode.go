package openapi

import (
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"google.golang.org/protobuf/proto"
)

func marshal(value any) ([]byte, error) { return json.Marshal(value, json.Deterministic(true)) }

func encodeJSON(w io.Writer, doc object) error {
	return json.MarshalWrite(w, doc, json.Deterministic(true))
}

func encodeProtobufV3(w io.Writer, doc object) error {
	return encodeProtobuf(w, doc, openapiv3.ParseDocument)
}

// encodeProtobufV2 writes the document in pieces, since parsing it whole would take tens of megabytes at once.
func encodeProtobufV2(w io.Writer, doc object) error {
	const pieceSize = 16
	frame := maps.Clone(doc)
	frame["paths"], frame["definitions"] = object{}, object{}
	if err := encodeProtobuf(w, frame, openapiv2.ParseDocument); err != nil {
		return err
	}
	for _, section := range []string{"paths", "definitions"} {
		members := doc[section].(object)
		for names := range slices.Chunk(slices.Sorted(maps.Keys(members)), pieceSize) {
			some := object{}
			for _, name := range names {
				some[name] = members[name]
			}
			piece := object{"swagger": doc["swagger"], "info": doc["info"], "paths": object{}}
			piece[section] = some
			if err := encodeProtobuf(w, piece, openapiv2.ParseDocument); err != nil {
				return err
			}
		}
	}
	return nil
}

func encodeProtobuf[M proto.Message](w io.Writer, doc object, parse func([]byte) (M, error)) error {
	text, err := marshal(doc)
	if err != nil {
		return err
	}
	message, err := parse(text)
	if err != nil {
		return err
	}
	encoded, err := proto.Marshal(message)
	if err == nil {
		_, err = w.Write(encoded)
	}
	return err
}
