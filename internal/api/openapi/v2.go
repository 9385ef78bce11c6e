package openapi

import (
	"bytes"
	"maps"

	"github.com/keelson-io/keelson/kind"
)

// The one v2 document describes every kind. It is kept in pieces, one for all built-in kinds and one for each custom
// kind, so that a change of a definition costs only its own.
type v2 struct {
	// pieces starts with that of the built-in kinds, which also has what the others refer to.
	pieces []piece
	kept   map[string]*built
}

type piece struct {
	hash   string
	render func() (object, error)
}

func newV2(kinds []*kind.Kind, hashes map[*kind.Kind]string, version string, kept *kept, foreign ...piece) *v2 {
	var builtIn []*kind.Kind
	pieces := []piece{{}}
	for _, k := range kinds {
		if k.Definition == nil {
			builtIn = append(builtIn, k)
		} else {
			pieces = append(pieces, piece{hashes[k], func() (object, error) { return renderCustomV2(k, version) }})
		}
	}
	pieces[0] = piece{hashOf(builtIn, hashes), func() (object, error) { return renderV2(builtIn, version) }}
	pieces = append(pieces, foreign...)
	var keys []string
	for _, p := range pieces {
		keys = append(keys, mediaJSON+p.hash, mediaProtobufV2+p.hash)
	}
	return &v2{pieces, kept.keepOnly(keys)}
}

// spare drops the pieces in one form, if they are large.
func (d *v2) spare(media string) {
	size := 0
	for _, p := range d.pieces {
		size += d.kept[media+p.hash].bytes()
	}
	if size > spareFormBytes {
		for _, p := range d.pieces {
			d.kept[media+p.hash].drop()
		}
	}
}

// protobuf relies on messages that follow one another being read as one, with their lists joined.
func (d *v2) protobuf() (all []chunk, _ error) {
	d.spare(mediaJSON)
	for _, p := range d.pieces {
		chunks, err := d.kept[mediaProtobufV2+p.hash].get(func() ([]chunk, error) { return whole(p.render, encodeProtobufV2) })
		if err != nil {
			return nil, err
		}
		all = append(all, chunks...)
	}
	return all, nil
}

// json has each piece give two chunks: its members of "paths", and those of "definitions".
func (d *v2) json() ([]chunk, error) {
	d.spare(mediaProtobufV2)
	var paths, definitions []chunk
	for i, p := range d.pieces {
		chunks, err := d.kept[mediaJSON+p.hash].get(func() ([]chunk, error) { return p.sections(i == 0) })
		if err != nil {
			return nil, err
		}
		paths, definitions = append(paths, chunks[0]), append(definitions, chunks[1])
	}
	return append(append(paths, definitions...), newChunk([]byte("}}"))), nil
}

// sections leaves both sections open. The first piece also writes what comes before each.
func (p piece) sections(first bool) ([]chunk, error) {
	doc, err := p.render()
	if err != nil {
		return nil, err
	}
	openings := [2]string{",", ","}
	if first {
		frame := maps.Clone(doc)
		delete(frame, "paths")
		delete(frame, "definitions")
		text, err := marshal(frame)
		if err != nil {
			return nil, err
		}
		openings = [2]string{string(bytes.TrimSuffix(text, []byte("}"))) + `,"paths":{`, `},"definitions":{`}
	}
	var chunks []chunk
	for i, section := range []string{"paths", "definitions"} {
		text, err := marshal(doc[section])
		if err != nil {
			return nil, err
		}
		members := text[len("{") : len(text)-len("}")]
		if len(members) == 0 && !first {
			openings[i] = ""
		}
		chunks = append(chunks, newChunk(append([]byte(openings[i]), members...)))
	}
	return chunks, nil
}
