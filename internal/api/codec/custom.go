package codec

import (
	"context"
	"errors"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// editionField holds a custom object's untyped.Definition.Edition among its stored fields. No selector can name it.
const editionField = " edition"

// takeCommon moves the members that all objects have out of fields, and decodes them.
func takeCommon(fields map[string]any, into *untyped.Object) (flaws []error, err error) {
	common := map[string]any{}
	for _, name := range [...]string{"apiVersion", "kind", "metadata"} {
		common[name] = fields[name]
		delete(fields, name)
	}
	data, err := AppendJSON(make([]byte, 0, 512), common)
	if err != nil {
		return nil, err
	}
	var partial metav1.PartialObjectMetadata
	flaws, err = decodeJSON(data, &partial)
	*into = untyped.Object{TypeMeta: partial.TypeMeta, ObjectMeta: partial.ObjectMeta, Fields: fields}
	return flaws, err
}

func (in Input) decodeCustom(into *untyped.Object) ([]error, error) {
	fields, flaws, err := in.DecodeMap()
	if err != nil {
		return nil, err
	}
	more, err := takeCommon(fields, into)
	return append(flaws, more...), err
}

// decodeStoredCustom returns an object in the codec's version.
func (c *Codec) decodeStoredCustom(stored *state.Object) (kind.Object, error) {
	obj, err := c.decodeAsStored(stored)
	if err != nil {
		return nil, err
	}
	if obj.APIVersion == c.kind.APIVersion() {
		return obj, nil
	}
	// A request has been through Convert by now. Only rules read with no context, and the call has a limit of its own.
	converted, err := c.kind.Definition.Convert(context.Background(), []*untyped.Object{obj})
	if err != nil {
		return nil, err
	}
	Trim(c.kind, converted[0])
	return converted[0], nil
}

// Trim prunes a custom object that has been converted, or stored under another definition. What the kind cannot make
// sense of stays, so that the object can be read and mended.
func Trim(k *kind.Kind, obj kind.Object) { _, _ = k.Definition.Prune(obj.(*untyped.Object)) }

// decodeAsStored returns an object in the version that it was stored in, as that version is defined now.
func (c *Codec) decodeAsStored(stored *state.Object) (*untyped.Object, error) {
	obj := &untyped.Object{TypeMeta: metav1.TypeMeta{APIVersion: stored.APIVersion(), Kind: c.kind.Kind}, Fields: map[string]any{}}
	data := stored.JSON()
	end := metadataEnd(data)
	_, err := decodeJSON(data[metadataStart:end], &obj.ObjectMeta)
	if rest := data[end:]; len(rest) > len("}") {
		_, other := decodeJSON(append([]byte{'{'}, rest[len(","):]...), &obj.Fields)
		err = errors.Join(err, other)
	}
	if err != nil {
		return nil, c.unreadable(stored, err)
	}
	obj.ResourceVersion = strconv.FormatInt(stored.Revision, 10)
	for _, k := range c.versions {
		if k.APIVersion() == obj.APIVersion && !isCurrent(stored, k) {
			Trim(k, obj)
			k.Default(obj)
		}
	}
	return obj, nil
}

// isCurrent reports whether a custom object was stored in a version, under the definition that is in force.
func isCurrent(stored *state.Object, k *kind.Kind) bool {
	return stored.Field(editionField) == k.Definition.Edition
}

func appendCustom(dst []byte, obj *untyped.Object) ([]byte, error) {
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
