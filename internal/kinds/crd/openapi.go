package crd

import (
	"encoding/json"

	openapiv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// openAPI reads the schema anew, so that describing a kind leaves nothing behind.
func (s source) openAPI(version int, metadataRef string) ([]byte, error) {
	c, err := s.compile()
	if err != nil {
		return nil, err
	}
	structure := c.structure
	if version == 2 {
		// Version 2 cannot say "and any other field", so clients would refuse those if it named some.
		if structure.XPreserveUnknownFields {
			return []byte(`{"type":"object"}`), nil
		}
		structure = openapiv2.ToStructuralOpenAPIV2(structure)
	}
	root := structure.ToKubeOpenAPI()
	addCommonFields(root, metadataRef)
	completeEmbedded(root, metadataRef, version)
	return json.Marshal(root)
}

// addCommonFields gives the schema of a whole object the three members that a definition need not state.
func addCommonFields(s *spec.Schema, metadataRef string) {
	s.SetProperty("apiVersion", *spec.StringProperty().WithDescription("The group and version that the object is written in."))
	s.SetProperty("kind", *spec.StringProperty().WithDescription("The type of the object."))
	s.SetProperty("metadata", *spec.RefSchema(metadataRef))
}

func completeEmbedded(s *spec.Schema, metadataRef string, version int) {
	for name, property := range s.Properties {
		completeEmbedded(&property, metadataRef, version)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		completeEmbedded(s.Items.Schema, metadataRef, version)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		completeEmbedded(s.AdditionalProperties.Schema, metadataRef, version)
	}
	embedded, _ := s.Extensions.GetBool("x-kubernetes-embedded-resource")
	open, _ := s.Extensions.GetBool("x-kubernetes-preserve-unknown-fields")
	if embedded && (version != 2 || !open) {
		addCommonFields(s, metadataRef)
	}
}
