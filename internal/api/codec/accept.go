package codec

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/untyped"
)

// maxIndexBytes bounds the selectable fields that come with accepted content.
const maxIndexBytes = 64 << 10

// Accept checks content that another process has encoded for a custom kind, and returns its object and what to store.
// Reads copy stored bytes unseen into streams that also carry others' objects, so nothing is taken on trust.
func (c *Codec) Accept(given state.Content) (*untyped.Object, state.Content, error) {
	data, obj := given.JSON, &untyped.Object{}
	if given.APIVersion != c.kind.APIVersion() {
		return nil, given, fmt.Errorf("its version is %.100q, and the stored one is %q", given.APIVersion, c.kind.APIVersion())
	}
	if err := checkShape(data); err != nil {
		return nil, given, err
	}
	compact := jsontext.Value(bytes.Clone(data))
	if !bytes.HasPrefix(data, []byte(opening)) || !compact.IsValid() || compact.Compact() != nil || len(compact) != len(data) {
		return nil, given, errors.New("it is not compact JSON that begins with its metadata")
	}
	if _, err := (Input{Data: data}).decodeCustom(obj); err != nil {
		return nil, given, err
	}
	if obj.Name == "" {
		return nil, given, errors.New("it has no name")
	}
	// A read adds these, and would then have them twice.
	var stated struct {
		Kind       jsontext.Value `json:"kind"`
		APIVersion jsontext.Value `json:"apiVersion"`
		Metadata   struct {
			ResourceVersion jsontext.Value `json:"resourceVersion"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(data, &stated); err != nil || len(stated.Kind)+len(stated.APIVersion)+len(stated.Metadata.ResourceVersion) > 0 {
		return nil, given, errors.New("it states a kind, an apiVersion or a resourceVersion")
	}
	content := state.Content{APIVersion: given.APIVersion, JSON: data, Labels: obj.Labels, Fields: given.Fields}
	size := 0
	for name, value := range content.Fields {
		size += len(name) + len(value)
	}
	if size > maxIndexBytes {
		return nil, given, fmt.Errorf("its selectable fields take more than %d bytes", maxIndexBytes)
	}
	obj.SetGroupVersionKind(c.kind.GroupVersionKind())
	return obj, content, nil
}
