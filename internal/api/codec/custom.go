package codec

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// editionField holds a custom object's kind.Definition.Edition among its stored fields. No selector can name it.
const editionField = " edition"

// takeCommon moves the members that all objects have out of fields, and decodes them.
func takeCommon(fields map[string]any, into *kind.Custom) (flaws []error, err error) {
	common := map[string]any{}
	for _, name := range [...]string{"apiVersion", "kind", "metadata"} {
		common[name] = fields[name]
		delete(fields, name)
	}
	data, err := AppendJSON(nil, common)
	if err != nil {
		return nil, err
	}
	var partial metav1.PartialObjectMetadata
	flaws, err = decodeJSON(data, &partial)
	*into = kind.Custom{TypeMeta: partial.TypeMeta, ObjectMeta: partial.ObjectMeta, Fields: fields}
	return flaws, err
}

func (in Input) decodeCustom(into *kind.Custom) ([]error, error) {
	fields, flaws, err := in.DecodeMap()
	if err != nil {
		return nil, err
	}
	more, err := takeCommon(fields, into)
	return append(flaws, more...), err
}

func (c *Codec) decodeStoredCustom(stored *state.Object, into *kind.Custom) error {
	const start = len(opening) - 1
	data := stored.JSON()
	end := start + objectEnd(data[start:])
	_, err := decodeJSON(data[start:end], &into.ObjectMeta)
	into.Fields = map[string]any{}
	if rest := data[end:]; len(rest) > len("}") {
		err = errors.Join(err, kjson.UnmarshalCaseSensitivePreserveInts(append([]byte{'{'}, rest[len(","):]...), &into.Fields))
	}
	if k := c.kind.StoredAs(); err == nil && c.outdated(stored) {
		// What the new definition cannot make sense of stays, so that the object can be read and mended.
		_, _ = k.Definition.Prune(into)
		k.Default(into)
	}
	return err
}

// outdated reports whether a custom object was stored under another definition than the one in force.
func (c *Codec) outdated(stored *state.Object) bool {
	definition := c.kind.StoredAs().Definition
	return definition != nil && stored.Field(editionField) != definition.Edition
}

func appendCustom(dst []byte, obj *kind.Custom) ([]byte, error) {
	dst, err := AppendJSON(dst, &metav1.PartialObjectMetadata{TypeMeta: obj.TypeMeta, ObjectMeta: obj.ObjectMeta})
	if err != nil || len(obj.Fields) == 0 {
		return dst, err
	}
	// The two objects become one: the brace that ends the first goes, and the one that opens the second is a comma.
	joint := len(dst) - 1
	if dst, err = AppendJSON(dst[:joint], obj.Fields); err == nil {
		dst[joint] = ','
	}
	return dst, err
}
