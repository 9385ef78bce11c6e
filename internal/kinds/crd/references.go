package crd

import (
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/fieldpath"
	"github.com/keelson-io/keelson/internal/refs"
)

// validateReferences checks a definition's declarations against the schema of its storage version.
func validateReferences(obj definition) (errs field.ErrorList) {
	text, declares := obj.Annotations[refs.Annotation]
	if !declares {
		return nil
	}
	at := field.NewPath("metadata", "annotations").Key(refs.Annotation)
	declarations, err := refs.Parse(text)
	if err != nil {
		return field.ErrorList{field.Invalid(at, field.OmitValueType{}, err.Error())}
	}
	version, _ := apihelpers.GetCRDStorageVersion(obj)
	given, _ := apihelpers.GetSchemaForVersion(obj, version)
	if given == nil || given.OpenAPIV3Schema == nil {
		return nil // That is refused in its own right.
	}
	for _, problem := range refs.Check(declarations, func(path fieldpath.Path) refs.Shape {
		if path[0].Member == "metadata" {
			return refs.Name // A schema does not describe it, and what could name an object there is a string.
		}
		return shapeAt(given.OpenAPIV3Schema, path)
	}) {
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, problem.Error()))
	}
	return errs
}

func shapeAt(s *v1.JSONSchemaProps, path fieldpath.Path) refs.Shape {
	open := ptr.Deref(s.XPreserveUnknownFields, false)
	if len(path) == 0 {
		switch _, named := s.Properties["name"]; {
		case s.Type == "string":
			return refs.Name
		case named || open:
			return refs.Named
		}
		return refs.Other
	}
	step, rest := path[0], path[1:]
	switch property, listed := s.Properties[step.Member]; {
	case listed:
		return shapeAt(&property, rest)
	case s.Items != nil && s.Items.Schema != nil && step.Member == "":
		return shapeAt(s.Items.Schema, rest)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil && (step.Member != "" || step.Index == fieldpath.Each):
		return shapeAt(s.AdditionalProperties.Schema, rest)
	case open:
		return refs.Named
	}
	return refs.Absent
}
