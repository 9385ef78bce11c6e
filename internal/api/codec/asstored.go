package codec

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/state"
)

// AsStored returns an object's JSON in the version that it was written in, whatever has become of its kind since. It
// returns nil for nil.
func AsStored(kindName string, stored *state.Object) []byte {
	if stored == nil {
		return nil
	}
	return appendMembers([]byte(TypeMeta(schema.FromAPIVersionAndKind(stored.APIVersion(), kindName))), stored.JSON(), stored.Revision)
}
