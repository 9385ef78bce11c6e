package transfer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// WriteYAML writes the objects as YAML documents, in an order in which they can be created.
func (v *Inventory) WriteYAML(to io.Writer, progress Progress) error {
	out := bufio.NewWriter(to)
	var done int64
	for _, wave := range waves(v.objects) {
		for _, o := range wave {
			if _, err := fmt.Fprintf(out, "---\n%s", documentOf(o.data)); err != nil {
				return err
			}
			done++
			progress("Writing", done, int64(len(v.objects)))
		}
	}
	return out.Flush()
}

// documentOf returns an object as YAML if that reads back the same. A few keys and strings do not, such as "<<".
// Such an object stays JSON, which is YAML too.
func documentOf(data json.RawMessage) []byte {
	var before, after any
	if text, err := codec.ToYAML(data); err == nil {
		if back, err := codec.Read(text, codec.YAML); err == nil && kjson.UnmarshalCaseSensitivePreserveInts(data, &before) == nil &&
			kjson.UnmarshalCaseSensitivePreserveInts(back.Data, &after) == nil && reflect.DeepEqual(before, after) {
			return text
		}
	}
	return fmt.Appendf(nil, "%s\n", data)
}
