package kind

import "context"

// Convert returns an object of one version of a resource in another: obj itself if the two are the same, and
// otherwise a new object that may share memory with it. Only custom kinds can fail, or make use of ctx.
// Their objects come back unpruned; see Definition.Convert.
func Convert(ctx context.Context, obj Object, from, to *Kind) (Object, error) {
	if from == to {
		return obj, nil
	}
	if to.Definition != nil {
		typed := *obj.(*Custom)
		typed.SetGroupVersionKind(from.GroupVersionKind())
		converted, err := to.Definition.Convert(ctx, []*Custom{&typed})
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
