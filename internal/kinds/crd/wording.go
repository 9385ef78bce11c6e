package crd

import (
	"strings"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// nameTypes makes the errors of CEL rules show the type that the rule is on in place of a value, as in
// `Invalid value: "object"`. Operators' tests match on those words, which the library has dropped since 1.34.
func nameTypes(errs field.ErrorList, root *structural.Structural) {
	for _, err := range errs {
		if err.Type != field.ErrorTypeInvalid && err.Type != field.ErrorTypeDuplicate {
			continue
		}
		// A rule on an object or a list has no value, and may report at a field within.
		_, onContainer := err.BadValue.(field.OmitValueType)
		switch s := schemaAt(root, err.Field); {
		case onContainer && s != nil && s.Type == "array" && len(s.XValidations) > 0:
			err.BadValue = s.Type
		case onContainer:
			err.BadValue = "object"
		case s != nil:
			err.BadValue = s.Type
		}
	}
}

// schemaAt follows a path such as "spec.ports[0].labels[a]". It returns nil if a name with a dot or a bracket leads it astray.
func schemaAt(s *structural.Structural, path string) *structural.Structural {
	for path != "" && s != nil {
		if key, isKey := strings.CutPrefix(path, "["); isKey {
			if _, path, _ = strings.Cut(key, "]"); s.AdditionalProperties != nil {
				s = s.AdditionalProperties.Structural
			} else {
				s = s.Items
			}
			continue
		}
		path = strings.TrimPrefix(path, ".")
		end := strings.IndexAny(path+".", ".[")
		property, ok := s.Properties[path[:end]]
		if !ok {
			return nil
		}
		s, path = &property, path[end:]
	}
	return s
}
