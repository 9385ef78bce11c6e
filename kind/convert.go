package kind

import (
	"context"

	"github.com/keelson-io/keelson/internal/untyped"
)

// Convert returns an object of one version of a resource in another: obj itself if the two are the same, and
// otherwise a new object that may share memory with it. Only the kinds of a CustomResourceDefinition can fail,
// or make use of ctx; their objects come back unpruned.
func Convert(ctx context.Context, obj Object, from, to *Kind) (Object, error) {
	if from == to {
		return obj, nil
	}
	if to.Definition != nil {
		typed := *obj.(*untyped.Object)
		typed.SetGroupVersionKind(from.GroupVersionKind())
		converted, err := to.Definition.Convert(ctx, []*untyped.Object{&typed})
		if err != nil {
			return nil, err
		}
		return converted[0], nil
	}
	if from.Conversion != nil {
		obj = from.Conversion.ToStored(obj)
	}
	if to.Conversion != nil {
		obj = to.Conversion.FromStored(obj)
	}
	obj.GetObjectKind().SetGroupVersionKind(to.GroupVersionKind())
	return obj, nil
}
