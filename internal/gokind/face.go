package gokind

import (
	"reflect"
	"slices"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/kind"
)

// face completes a converted kind. It gets all the rules of its stored kind, which see its objects converted, so that
// they are written once and no version is a way around them. Its own functions run before those.
func face(k kind.Kind, stored *kind.Kind) *kind.Kind {
	l := lens{to: keepingMetadata(k.Conversion.ToStored), from: keepingMetadata(k.Conversion.FromStored)}
	own := k.Rules
	k.JSONOnly, k.Conversion = true, &kind.Conversion{Stored: stored, ToStored: l.to, FromStored: l.from}
	k.Rules = kind.Rules[object]{
		ValidName:     stored.ValidName,
		Default:       l.edit(own.Default, stored.Default),
		Prepare:       inTurn(own.Prepare, l.prepare(stored.Prepare)),
		Validate:      gather(l, ratchet(own.Validate), stored.Validate),
		Warn:          gather(l, own.Warn, stored.Warn),
		NewGeneration: func(obj, old object) bool { return stored.NewGeneration(l.to(obj), l.to(old)) },
		Actions:       stored.Actions,
		Streams:       stored.Streams,
		Columns:       withNameAndAge(own.Columns),
		FieldAliases:  own.FieldAliases,
		Terminate:     l.edit(nil, stored.Terminate),
		Deprecation:   own.Deprecation,
		RootOnly:      stored.RootOnly,
		Hidden:        own.Hidden,
		Traits:        stored.Traits,
	}
	for _, part := range stored.Parts {
		part.Prepare, part.Warn = l.prepare(part.Prepare), gather(l, nil, part.Warn)
		part.Validate = gather[field.ErrorList](l, ratchet(own.Validate), part.Validate)
		k.Parts = append(k.Parts, part)
	}
	if k.FieldAliases == nil {
		k.FieldAliases = map[string]string{}
		for name := range stored.Fields {
			k.FieldAliases[name] = name
		}
	}
	if own.Columns == nil {
		k.Columns, k.Completed = l.table(stored)
	}
	k.Scale = l.scale(stored.Scale)
	l.lifetime(&k, stored)
	return &k
}

// lens converts between a version and the stored one.
type lens struct{ to, from func(object) object }

// keepingMetadata lets a conversion leave the metadata out, and passes on the absence of an object.
func keepingMetadata(convert func(object) object) func(object) object {
	return func(in object) object {
		if in == nil {
			return nil
		}
		out := convert(in)
		if out == in {
			// Two versions may share a type. The server still needs an object of its own, to name its version in.
			out = in.DeepCopyObject().(object)
		}
		if reflect.ValueOf(metadata(out)).Elem().IsZero() {
			*metadata(out) = *metadata(in)
		}
		return out
	}
}

// through changes an object by way of its stored form.
func (l lens) through(obj object, change func(converted object)) {
	name, converted := obj.GetObjectKind().GroupVersionKind(), l.to(obj)
	change(converted)
	reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(l.from(converted)).Elem())
	obj.GetObjectKind().SetGroupVersionKind(name)
}

func (l lens) edit(own, stored func(object)) func(object) {
	if stored == nil {
		return own
	}
	return func(obj object) {
		if own != nil {
			own(obj)
		}
		l.through(obj, stored)
	}
}

func (l lens) prepare(stored step) step {
	if stored == nil {
		return nil
	}
	return func(c *kind.Call, obj, old object) (err error) {
		l.through(obj, func(converted object) { err = stored(c, converted, l.to(old)) })
		return err
	}
}

// gather joins the findings of a version's own function and of the stored kind's.
func gather[L ~[]E, E any](l lens, own, stored func(obj, old object) L) func(obj, old object) L {
	if stored == nil {
		return own
	}
	return func(obj, old object) (found L) {
		if own != nil {
			found = own(obj, old)
		}
		return append(found, stored(l.to(obj), l.to(old))...)
	}
}

func (l lens) table(stored *kind.Kind) (columns []kind.Column[object], completed func(object) (string, string)) {
	columns = slices.Clone(stored.Columns)
	for i, c := range stored.Columns {
		columns[i].Cell = func(obj object, now time.Time) any { return c.Cell(l.to(obj), now) }
	}
	if stored.Completed != nil {
		completed = func(obj object) (string, string) { return stored.Completed(l.to(obj)) }
	}
	return columns, completed
}

func (l lens) scale(stored *kind.Scale[object]) *kind.Scale[object] {
	if stored == nil {
		return nil
	}
	return &kind.Scale[object]{
		Path: stored.Path,
		Get:  func(obj object) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) { return stored.Get(l.to(obj)) },
		Set: func(obj object, replicas int32) {
			l.through(obj, func(converted object) { stored.Set(converted, replicas) })
		},
	}
}

// lifetime gives k the stored kind's rules for storing and removing an object.
func (l lens) lifetime(k, stored *kind.Kind) {
	if stored.Commit != nil {
		k.Commit = func(c *kind.Call, obj, old object) error { return stored.Commit(c, l.to(obj), l.to(old)) }
	}
	if stored.Grace != nil {
		k.Grace = func(obj object, requested *int64) int64 { return stored.Grace(l.to(obj), requested) }
	}
	if stored.Held != nil {
		k.Held = func(obj object) bool { return stored.Held(l.to(obj)) }
	}
}
