package crd

import (
	"regexp"
	"sync"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"
)

// useOfSelf matches each use of a rule's variables: with the name that is selected, if any, and with whatever could
// make that the name of a method. A match within a literal does no harm.
var useOfSelf = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?:self|oldSelf)(?:\.(\w+)\s*(\(|//)?)?`) })

// narrow leaves compiled rules only the properties of their object that they select. Whenever a rule reads one field, the
// library copies the schemas of all. The validator may be nil.
func narrow(v *cel.Validator) *cel.Validator {
	if v == nil {
		return nil
	}
	narrow(v.Items)
	narrow(v.AdditionalProperties)
	for name, property := range v.Properties {
		v.Properties[name] = *narrow(&property)
	}
	if selected := selectedProperties(v.Schema); len(selected) > 0 {
		v.Schema = new(*v.Schema)
		v.Schema.Properties = selected
	}
	return v
}

// selectedProperties returns nil if a rule may look at the object as a whole.
func selectedProperties(s *structural.Structural) map[string]structural.Structural {
	selected := map[string]structural.Structural{}
	for _, rule := range s.XValidations {
		for _, use := range useOfSelf().FindAllStringSubmatch(rule.Rule+";"+rule.MessageExpression, -1) {
			name, _ := apiservercel.Unescape(use[1])
			property, declared := s.Properties[name]
			if use[1] == "" || use[2] != "" || !declared {
				return nil
			}
			selected[name] = property
		}
	}
	return selected
}
