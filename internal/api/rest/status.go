package rest

import (
	"reflect"

	"github.com/keelson-io/keelson/kind"
)

// An object with a status subresource has two halves that are written apart: its field Status, and its
// other fields besides the embedded TypeMeta and ObjectMeta.

// keepStatus gives obj old's status, or an empty one if old is nil.
func keepStatus(obj, old kind.Object) {
	status := reflect.ValueOf(obj).Elem().FieldByName("Status")
	if old == nil {
		status.SetZero()
	} else {
		status.Set(reflect.ValueOf(old).Elem().FieldByName("Status"))
	}
}

// keepSpec gives obj everything of old but its metadata and status.
func keepSpec(obj, old kind.Object) {
	to, from := reflect.ValueOf(obj).Elem(), reflect.ValueOf(old).Elem()
	for i := range to.NumField() {
		if f := to.Type().Field(i); !f.Anonymous && f.Name != "Status" {
			to.Field(i).Set(from.Field(i))
		}
	}
}
