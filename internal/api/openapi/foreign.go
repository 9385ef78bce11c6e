package openapi

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/kind"
)

// Foreign is a group version that another server describes, if anyone does.
type Foreign struct {
	// Path is as in "/apis/example.com/v1".
	Path string

	// hash is empty if there is no description.
	hash string
	v2   []byte
}

// ForeignV3 stands for the document that another server's index lists at a URL.
func ForeignV3(url string) Foreign {
	return Foreign{hash: fmt.Sprintf("%X", sha256.Sum256([]byte(url)))}
}

// sectionsV2 is what is read of another server's document.
type sectionsV2 struct {
	Paths       object `json:"paths"`
	Definitions object `json:"definitions"`
	Parameters  object `json:"parameters,omitempty"`

	inlined int
}

// maxInlinedBytes bounds how much a document grows when its shared parameters are put in place.
const maxInlinedBytes = 16 << 20

// ForeignV2 takes from another server's document the paths below one, and the definitions that those lead to. It
// refuses one that clients could not read, since that would spoil the whole.
func ForeignV2(path string, document []byte) (Foreign, error) {
	var whole sectionsV2
	if err := json.Unmarshal(document, &whole); err != nil {
		return Foreign{}, err
	}
	taken := sectionsV2{Paths: object{}, Definitions: object{}}
	var pending []any
	for name, item := range whole.Paths {
		if strings.HasPrefix(name+"/", path+"/") {
			taken.Paths[name], pending = item, append(pending, item)
		}
	}
	for len(pending) > 0 {
		value := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		switch value := value.(type) {
		case []any:
			pending = append(pending, value...)
		case object:
			if err := taken.follow(value, &whole, &pending); err != nil {
				return Foreign{}, err
			}
		}
	}
	if err := encodeProtobufV2(io.Discard, taken.document("")); err != nil {
		return Foreign{}, err
	}
	text, err := marshal(taken)
	return Foreign{hash: fmt.Sprintf("%X", sha256.Sum256(text)), v2: text}, err
}

// follow takes what an object refers to. A shared parameter is put in place, since its name means nothing here.
func (s *sectionsV2) follow(value object, whole *sectionsV2, pending *[]any) error {
	ref, refers := value["$ref"].(string)
	if name, ok := strings.CutPrefix(ref, "#/parameters/"); ok {
		shared, _ := whole.Parameters[name].(object)
		if shared == nil {
			return fmt.Errorf("the parameter %.100q is not defined", name)
		}
		// Copies share memory, so a parameter that holds a reference to itself would never end.
		text, err := marshal(shared)
		if s.inlined += len(text); err != nil || s.inlined > maxInlinedBytes || bytes.Contains(text, []byte("#/parameters/")) {
			return fmt.Errorf("the parameter %.100q refers to another, or takes too much room where it is used", name)
		}
		delete(value, "$ref")
		maps.Copy(value, shared)
	} else if name, ok := strings.CutPrefix(ref, string(schema.V2)); ok && whole.Definitions[name] != nil {
		if s.Definitions[name] == nil {
			s.Definitions[name], *pending = whole.Definitions[name], append(*pending, whole.Definitions[name])
		}
	} else if refers {
		return errors.New("a reference leads nowhere")
	}
	*pending = slices.AppendSeq(*pending, maps.Values(value))
	return nil
}

func (s *sectionsV2) document(version string) object {
	return object{"swagger": "2.0", "info": info(version), "paths": s.Paths, "definitions": s.Definitions}
}

// renderForeignV2 returns what other servers add to the document of some kinds. None can replace a definition.
func renderForeignV2(foreign []Foreign, kinds []*kind.Kind, version string) (object, error) {
	all := sectionsV2{Paths: object{}, Definitions: object{}}
	for _, f := range slices.Backward(foreign) {
		var one sectionsV2
		if f.v2 == nil {
			continue
		}
		if err := json.Unmarshal(f.v2, &one); err != nil {
			return nil, err
		}
		maps.Copy(all.Paths, one.Paths)
		maps.Copy(all.Definitions, one.Definitions)
	}
	typed := slices.DeleteFunc(slices.Clone(kinds), func(k *kind.Kind) bool {
		if k.Definition != nil {
			delete(all.Definitions, subjectOf(k).definition)
			delete(all.Definitions, subjectOf(k).definition+"List")
		}
		return k.Definition != nil
	})
	own, err := definitions(schema.V2, operations(typed))
	maps.DeleteFunc(all.Definitions, func(name string, _ any) bool { return own[name] != nil })
	return all.document(version), err
}

// merged remembers the documents with the latest foreign versions, for each of the two paths that show them.
type merged struct {
	mu     sync.Mutex
	byPath map[string]*Documents
}

// With returns the documents in which foreign versions take the place of d's. They are right for one path:
// /openapi/v2, or the index /openapi/v3.
func (d *Documents) With(path string, foreign []Foreign) *Documents {
	d.merged.mu.Lock()
	defer d.merged.mu.Unlock()
	same := func(a, b Foreign) bool { return a.Path == b.Path && a.hash == b.hash }
	if last := d.merged.byPath[path]; last != nil && slices.EqualFunc(last.foreign, foreign, same) {
		return last
	}
	next := d.For(slices.DeleteFunc(slices.Clone(d.kinds), func(k *kind.Kind) bool {
		return slices.ContainsFunc(foreign, func(f Foreign) bool { return f.Path == prefix(k) })
	}))
	if next.foreign = foreign; d.merged.byPath == nil {
		d.merged.byPath = map[string]*Documents{}
	}
	d.merged.byPath[path] = next
	return next
}

// listForeign adds the foreign versions to the index, and returns the hash of the whole.
func (d *Documents) listForeign(index object, hash string) string {
	for _, f := range d.foreign {
		if f.hash != "" {
			index[f.Path[1:]] = object{"serverRelativeURL": pathV3 + f.Path + "?hash=" + f.hash}
			hash = fmt.Sprintf("%X", sha256.Sum256([]byte(hash+f.Path+f.hash)))
		}
	}
	return hash
}
