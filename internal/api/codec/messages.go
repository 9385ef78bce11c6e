package codec

import (
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/transcode"
	"github.com/keelson-io/keelson/internal/state"
)

// A stored object becomes protobuf by transcoding. What that declines is decoded and marshalled, for the same bytes.

// planFor returns the plan for the type that value points to, or nil if there can be none.
func planFor(value any) *transcode.Plan {
	plan, _ := transcode.Compile(reflect.TypeOf(value).Elem())
	return plan
}

func (c *Codec) messages(cache *state.Cache) *state.Encoding {
	plan := sync.OnceValue(func() *transcode.Plan { return planFor(c.kind.New()) })
	return state.NewEncoding(cache, func(dst []byte, stored *state.Object) (_ []byte, err error) {
		if plan := plan(); plan != nil && c.asStored(stored) {
			var ok bool
			if dst, ok = plan.Append(dst, stored.JSON(), stored.Revision); ok {
				return dst, nil
			}
		}
		obj, err := c.Decode(stored)
		if err != nil {
			return dst, err
		}
		return AppendMessage(dst, obj.(Message))
	})
}

// metadataPlan serves all kinds.
var metadataPlan = sync.OnceValue(func() *transcode.Plan { return planFor(&metav1.PartialObjectMetadata{}) })

func (c *Codec) metadataMessages(cache *state.Cache) *state.Encoding {
	return state.NewEncoding(cache, func(dst []byte, stored *state.Object) ([]byte, error) {
		bare, err := c.withMetadata(stored)
		if err != nil {
			return dst, err
		}
		dst, ok := metadataPlan().Append(dst, bare, stored.Revision)
		if ok {
			return dst, nil
		}
		data, err := c.AppendMetadata([]byte{'{'}, stored)
		var partial metav1.PartialObjectMetadata
		if err == nil {
			_, err = decodeJSON(data, &partial)
		}
		if err != nil {
			return dst, err
		}
		return AppendMessage(dst, &partial)
	})
}
