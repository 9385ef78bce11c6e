package kind

import (
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
)

// erase turns rules for one Go type into rules for any Object. A function that is not set stays nil.
func (r Rules[T]) erase() Rules[Object] {
	erased := Rules[Object]{
		ValidName:     r.ValidName,
		Default:       eraseEdit(r.Default),
		Prepare:       eraseStep(r.Prepare),
		Validate:      erasePair(r.Validate),
		Warn:          erasePair(r.Warn),
		Commit:        eraseStep(r.Commit),
		NewGeneration: erasePair(r.NewGeneration),
		Actions:       r.Actions,
		Streams:       r.Streams,
		References:    r.References,
		FieldAliases:  r.FieldAliases,
		Terminate:     eraseEdit(r.Terminate),
		Held:          eraseRead(r.Held),
		Deprecation:   r.Deprecation,
		RootOnly:      r.RootOnly,
		Hidden:        r.Hidden,
		Traits:        r.Traits,
	}
	for _, p := range r.Parts {
		erased.Parts = append(erased.Parts, Part[Object]{
			Name: p.Name, Unowned: p.Unowned, UpdateOnly: p.UpdateOnly,
			Prepare: eraseStep(p.Prepare), Validate: erasePair(p.Validate), Warn: erasePair(p.Warn),
		})
	}
	for _, c := range r.Columns {
		column := Column[Object]{Name: c.Name, Type: c.Type, Format: c.Format, Description: c.Description, Wide: c.Wide}
		if c.Cell != nil {
			column.Cell = func(obj Object, now time.Time) any { return c.Cell(as[T](obj), now) }
		}
		erased.Columns = append(erased.Columns, column)
	}
	if len(r.Fields) > 0 {
		erased.Fields = make(map[string]func(Object) string, len(r.Fields))
		for name, value := range r.Fields {
			erased.Fields[name] = eraseRead(value)
		}
	}
	if scale := r.Scale; scale != nil {
		erased.Scale = &Scale[Object]{Path: scale.Path}
		if scale.Get != nil && scale.Set != nil {
			erased.Scale.Get = func(obj Object) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) { return scale.Get(as[T](obj)) }
			erased.Scale.Set = func(obj Object, replicas int32) { scale.Set(as[T](obj), replicas) }
		}
	}
	if completed := r.Completed; completed != nil {
		erased.Completed = func(obj Object) (string, string) { return completed(as[T](obj)) }
	}
	if grace := r.Grace; grace != nil {
		erased.Grace = func(obj Object, requested *int64) int64 { return grace(as[T](obj), requested) }
	}
	return erased
}

func eraseEdit[T Object](f func(T)) func(Object) {
	if f == nil {
		return nil
	}
	return func(obj Object) { f(as[T](obj)) }
}

func eraseRead[T Object, R any](f func(T) R) func(Object) R {
	if f == nil {
		return nil
	}
	return func(obj Object) R { return f(as[T](obj)) }
}

func erasePair[T Object, R any](f func(obj, old T) R) func(obj, old Object) R {
	if f == nil {
		return nil
	}
	return func(obj, old Object) R { return f(as[T](obj), as[T](old)) }
}

func eraseStep[T Object](f func(c *Call, obj, old T) error) func(c *Call, obj, old Object) error {
	if f == nil {
		return nil
	}
	return func(c *Call, obj, old Object) error { return f(c, as[T](obj), as[T](old)) }
}
