package rest

import (
	"maps"
	"reflect"

	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// An object with a status subresource has two halves that are written apart: its field Status, and its
// other fields besides the embedded TypeMeta and ObjectMeta.

// keepStatus gives obj old's status, or an empty one if old is nil.
func keepStatus(obj, old kind.Object) {
	if custom, ok := obj.(*untyped.Object); ok {
		before, _ := old.(*untyped.Object)
		takeStatus(custom, before)
		return
	}
	status := reflect.ValueOf(obj).Elem().FieldByName("Status")
	if old == nil {
		status.SetZero()
	} else {
		status.Set(reflect.ValueOf(old).Elem().FieldByName("Status"))
	}
}

// keepSpec gives obj everything of old but its metadata and status.
func keepSpec(obj, old kind.Object) {
	if custom, ok := obj.(*untyped.Object); ok {
		// Here the metadata is old's too, but for the record of this write.
		sent := *custom
		*custom = *old.(*untyped.Object)
		custom.Fields, custom.ManagedFields = maps.Clone(custom.Fields), sent.ManagedFields
		takeStatus(custom, &sent)
		return
	}
	to, from := reflect.ValueOf(obj).Elem(), reflect.ValueOf(old).Elem()
	for i := range to.NumField() {
		if f := to.Type().Field(i); !f.Anonymous && f.Name != "Status" {
			to.Field(i).Set(from.Field(i))
		}
	}
}

func takeStatus(to, from *untyped.Object) {
	delete(to.Fields, "status")
	if from == nil {
		return
	}
	if status, ok := from.Fields["status"]; ok {
		to.Fields["status"] = status
	}
}
