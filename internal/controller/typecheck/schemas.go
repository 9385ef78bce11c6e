package typecheck

import (
	"context"
	"encoding/json"
	"net/url"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apicel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/openapi"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/keelson-io/keelson/internal/controller"
)

// schemas reads the server's OpenAPI documents, each once.
type schemas struct {
	client    *controller.Client
	documents map[schema.GroupVersion]document
}

// document holds the definitions of a group version, by name.
type document map[string]json.RawMessage

// typeOf returns a kind as a CEL type of the given name, or nil if the server does not describe it.
func (s schemas) typeOf(ctx context.Context, kind schema.GroupVersionKind, name string) (*apicel.DeclType, error) {
	d, err := s.document(ctx, kind.GroupVersion())
	if err != nil {
		return nil, err
	}
	for definition, text := range d {
		var marks struct {
			Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
		}
		if json.Unmarshal(text, &marks) != nil || !slices.Contains(marks.Kinds, metav1.GroupVersionKind(kind)) {
			continue
		}
		root := d.inline(*spec.RefSchema(definition), nil)
		if declared := openapi.SchemaDeclType(&root, true); declared != nil {
			return declared.MaybeAssignTypeName(name), nil
		}
	}
	return nil, nil
}

func (s schemas) document(ctx context.Context, name schema.GroupVersion) (document, error) {
	if d, read := s.documents[name]; read {
		return d, nil
	}
	at := "/openapi/v3/apis/" + url.PathEscape(name.Group) + "/"
	if name.Group == "" {
		at = "/openapi/v3/api/"
	}
	var whole struct {
		Components struct {
			Schemas document `json:"schemas"`
		} `json:"components"`
	}
	err := s.client.Get(ctx, at+url.PathEscape(name.Version), &whole)
	s.documents[name] = whole.Components.Schemas
	return whole.Components.Schemas, controller.IgnoreNotFound(err)
}

// inline returns a schema without references. What has no one type, or contains itself, can be anything.
func (d document) inline(s spec.Schema, within []string) spec.Schema {
	if len(s.AllOf) == 1 && len(s.Type) == 0 {
		s = s.AllOf[0]
	}
	if ref := s.Ref.String(); ref != "" {
		name := path.Base(ref)
		if s = (spec.Schema{}); !slices.Contains(within, name) {
			_ = json.Unmarshal(d[name], &s) // One that cannot be read has no type.
		}
		within = append(slices.Clip(within), name)
	}
	if open, _ := s.Extensions.GetBool("x-kubernetes-preserve-unknown-fields"); open || len(s.Type) == 0 {
		// It is the one extension that CEL takes for "dyn".
		return spec.Schema{VendorExtensible: spec.VendorExtensible{Extensions: spec.Extensions{"x-kubernetes-int-or-string": true}}}
	}
	for name, property := range s.Properties {
		s.Properties[name] = d.inline(property, within)
	}
	if s.Items != nil && s.Items.Schema != nil {
		*s.Items.Schema = d.inline(*s.Items.Schema, within)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		*s.AdditionalProperties.Schema = d.inline(*s.AdditionalProperties.Schema, within)
	}
	return s
}
