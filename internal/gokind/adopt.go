// Package gokind takes in the kinds that a program defines in Go. It refuses a definition that could not be served
// truthfully, and completes the others so that they behave towards clients as a CustomResourceDefinition would.
package gokind

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/kind"
)

type (
	object   = kind.Object
	step     = func(c *kind.Call, obj, old object) error
	validate = func(obj, old object) field.ErrorList
)

// Adopt returns completed copies of a program's kinds, or an error with every mistake in them. The originals are
// not changed, so many servers can share them.
func Adopt(own, builtIn []*kind.Kind) ([]*kind.Kind, error) {
	if problems := check(own, builtIn); len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	copies := map[*kind.Kind]*kind.Kind{}
	for _, k := range own {
		if k.Conversion == nil {
			copies[k] = complete(*k)
		}
	}
	adopted := make([]*kind.Kind, len(own))
	for i, k := range own {
		if adopted[i] = copies[k]; k.Conversion != nil {
			adopted[i] = face(*k, copies[k.Conversion.Stored])
		}
	}
	return adopted, nil
}

func complete(k kind.Kind) *kind.Kind {
	k.JSONOnly = true
	if k.Do != nil {
		return action(k, k.Names)
	}
	k.AnyFinalizer, k.UpdateNeedsVersion = true, true
	k.Validate, k.Columns = ratchet(k.Validate), withNameAndAge(k.Columns)
	if k.NewGeneration == nil {
		k.NewGeneration = specDiffers(k.Part("status") != nil)
	}
	k.Parts = slices.Clone(k.Parts)
	for i := range k.Parts {
		part := &k.Parts[i]
		if part.Validate = ratchet(part.Validate); part.Validate == nil {
			part.Validate = k.Validate
		}
		if part.Name == "status" {
			part.Prepare, part.Unowned = inTurn(keepMetadata, part.Prepare), append(slices.Clip(part.Unowned), "metadata")
			k.Prepare = inTurn(defaultStatus(k.Default), k.Prepare)
		}
	}
	k.Actions = slices.Clone(k.Actions)
	for i, a := range k.Actions {
		k.Actions[i] = action(*a, k.Names)
	}
	return &k
}

// action gives an action what it leaves out of its names, and makes sure of its answer.
func action(a kind.Kind, parent kind.Names) *kind.Kind {
	if a.Empty() {
		a.GroupVersion = parent.GroupVersion
	}
	do, own := a.Do, reflect.TypeOf(a.New())
	a.JSONOnly, a.Namespaced = true, parent.Namespaced
	a.Do = func(c *kind.Call, in object) (runtime.Object, error) {
		out, err := do(c, in)
		_, isStatus := out.(*metav1.Status)
		switch {
		case err != nil:
			return nil, err
		case out == nil || reflect.ValueOf(out).IsZero():
			return &metav1.Status{Status: metav1.StatusSuccess}, nil
		case !isStatus && reflect.TypeOf(out) != own:
			return nil, fmt.Errorf("the action %s answered with a %T; it must return a %s, a *metav1.Status or nil", a.Plural, out, own)
		}
		return out, nil
	}
	return &a
}

// ratchet lets an update keep a fault that the object has already, so that one stored under laxer rules can still
// be labelled, have its status written and lose its finalizers.
func ratchet(check validate) validate {
	if check == nil {
		return nil
	}
	return func(obj, old object) field.ErrorList {
		errs := check(obj, old)
		if len(errs) == 0 || old == nil {
			return errs
		}
		had := check(old, old)
		return slices.DeleteFunc(errs, func(err *field.Error) bool {
			return slices.ContainsFunc(had, func(other *field.Error) bool { return reflect.DeepEqual(err, other) })
		})
	}
}

func withNameAndAge(columns []kind.Column[object]) []kind.Column[object] {
	has := func(name string) bool {
		return slices.ContainsFunc(columns, func(c kind.Column[object]) bool { return c.Name == name })
	}
	if !has("Name") {
		columns = slices.Concat([]kind.Column[object]{kind.NameColumn[object]()}, columns)
	}
	if !has("Age") {
		columns = append(slices.Clip(columns), kind.AgeColumn[object]())
	}
	return columns
}

// specDiffers looks at all but the metadata, and the status if that is written apart.
func specDiffers(statusApart bool) func(obj, old object) bool {
	return func(obj, old object) bool {
		now, before := reflect.ValueOf(obj).Elem(), reflect.ValueOf(old).Elem()
		for f := range now.Type().Fields() {
			if f.Anonymous || statusApart && f.Name == "Status" {
				continue
			}
			if !sameValue(now.FieldByIndex(f.Index).Interface(), before.FieldByIndex(f.Index).Interface()) {
				return true
			}
		}
		return false
	}
}

// sameValue goes by what would be stored, in which an empty list may equal an absent one.
func sameValue(a, b any) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	x, err := json.Marshal(a)
	y, other := json.Marshal(b)
	return err == nil && other == nil && bytes.Equal(x, y)
}

// keepMetadata keeps the right to write a status from being one to label an object or to release it.
func keepMetadata(_ *kind.Call, obj, old object) error {
	record := obj.GetManagedFields()
	*metadata(obj) = *metadata(old)
	obj.SetManagedFields(record)
	return nil
}

func metadata(obj object) *metav1.ObjectMeta {
	return obj.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
}

// defaultStatus is for a create, which has just had its status taken away, and with it the defaults there.
func defaultStatus(setDefaults func(object)) step {
	if setDefaults == nil {
		return nil
	}
	return func(_ *kind.Call, obj, old object) error {
		if old == nil {
			setDefaults(obj)
		}
		return nil
	}
}

// inTurn joins two steps, either of which may be nil.
func inTurn(first, second step) step {
	switch {
	case first == nil:
		return second
	case second == nil:
		return first
	}
	return func(c *kind.Call, obj, old object) error {
		if err := first(c, obj, old); err != nil {
			return err
		}
		return second(c, obj, old)
	}
}
