package differential

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// library is the content of testdata. Its README describes the format.
type library struct {
	examples map[string][]any
	// fixtures are the objects that seeds refer to.
	fixtures []object
	// documents are the seeds as written, before "$each" is expanded.
	documents []object
}

// seed is a valid object of one kind.
type seed struct {
	object object
	name   string
	text   []byte
	// fresh, if set, is a twin that has no status yet.
	fresh *seed
}

func loadLibrary(dir fs.FS) (*library, error) {
	examples, err := readDocuments(dir, "examples/*.yaml")
	if err != nil {
		return nil, err
	}
	l := &library{examples: map[string][]any{}}
	for _, document := range examples {
		for name, values := range document {
			l.examples[name], _ = values.([]any)
		}
	}
	if l.fixtures, err = readDocuments(dir, "fixtures.yaml"); err != nil {
		return nil, err
	}
	l.documents, err = readDocuments(dir, "seeds/*.yaml")
	return l, err
}

func readDocuments(dir fs.FS, pattern string) ([]object, error) {
	names, err := fs.Glob(dir, pattern)
	if err != nil {
		return nil, err
	}
	var documents []object
	for _, name := range names {
		text, err := fs.ReadFile(dir, name)
		if err != nil {
			return nil, err
		}
		for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
			var document wholeNumbers
			if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("read %s: %w", name, err)
			}
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// wholeNumbers is an object whose integers decode as int64.
type wholeNumbers object

func (w *wholeNumbers) UnmarshalJSON(text []byte) error {
	return utiljson.Unmarshal(text, (*object)(w))
}

// seeds returns a kind's seeds: a family for each document, and in it a seed for each expansion.
func (l *library) seeds(r *resource) [][]*seed {
	var families [][]*seed
	for _, document := range l.documents {
		if document["apiVersion"] != r.apiVersion || document["kind"] != r.Kind {
			continue
		}
		var family []*seed
		for _, value := range l.expand(document) {
			s := newSeed(r, value)
			if s.object["status"] != nil && valueAt(value, place{"metadata", "name"}) == nil {
				s.fresh = newSeed(r, with(with(value, place{"status"}, removed{}), place{"metadata", "name"}, s.name+"-new"))
			}
			family = append(family, s)
		}
		families = append(families, family)
	}
	return families
}

func newSeed(r *resource, value any) *seed {
	name, named := valueAt(value, place{"metadata", "name"}).(string)
	if !named {
		// Named by content, so that adding a seed leaves the others' cached answers valid.
		sum := sha256.Sum256(encode(value))
		name = "seed-" + hex.EncodeToString(sum[:4])
		value = with(value, place{"metadata", "name"}, name)
	}
	if r.Namespaced {
		value = with(value, place{"metadata", "namespace"}, r.namespace())
	}
	return &seed{object: value.(object), name: name, text: encode(value)}
}

// expand returns all the values that node stands for: see "$each" in testdata/README.md.
func (l *library) expand(node any) []any {
	var results []any
	var children []any
	switch node := node.(type) {
	case []any:
		results = []any{node}
		for i := range node {
			children = append(children, i)
		}
	case object:
		results = []any{node}
		if name, ok := node["$each"].(string); ok {
			results = l.examplesOf(name)
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if key != "$each" {
				children = append(children, key)
			}
		}
	default:
		return []any{node}
	}
	for _, child := range children {
		var product []any
		for _, value := range l.expand(valueAt(node, place{child})) {
			for _, result := range results {
				product = append(product, with(result, place{child}, value))
			}
		}
		results = product
	}
	return results
}

func (l *library) examplesOf(name string) []any {
	var all []any
	for _, example := range l.examples[name] {
		all = append(all, l.expand(example)...)
	}
	return all
}

// graft returns node with the field in it, adding made-up values where it lacks them.
func (l *library) graft(node any, f *field) any {
	for at := locate(node, f.steps); len(at) < len(f.steps); at = locate(node, f.steps) {
		next := f.ancestor(len(at) + 1)
		node = with(node, append(at, firstStep(next)), l.sample(next, f.steps[len(at)+1:]))
	}
	return node
}

// firstStep is the step that leads to f in a parent that lacks it.
func firstStep(f *field) any {
	switch step := f.steps[len(f.steps)-1]; step {
	case anyItem:
		return 0
	case anyValue:
		return "sample"
	default:
		return step
	}
}

// sample makes up a value for a field. Among examples it takes the one that leads furthest along towards.
func (l *library) sample(f *field, towards []string) any {
	s := f.schema
	if examples := append(l.examplesOf(f.declared), l.examplesOf(s.name)...); len(examples) > 0 {
		return slices.MaxFunc(examples, func(a, b any) int { return len(locate(a, towards)) - len(locate(b, towards)) })
	}
	if len(towards) > 0 {
		towards = towards[1:]
	}
	switch {
	case len(s.Enum) > 0:
		return s.Enum[0]
	case s.Items != nil:
		return []any{l.sample(f.child(anyItem), towards)}
	case s.Values != nil:
		return object{"sample": l.sample(f.child(anyValue), towards)}
	case s.Format == "byte":
		return "c2FtcGxl"
	case s.Type == "string":
		return "sample"
	case s.Type == "integer", s.Type == "number":
		return int64(1)
	case s.Type == "boolean":
		return true
	}
	required := object{}
	for _, name := range s.Required {
		required[name] = l.sample(f.child(name), nil)
	}
	return required
}
