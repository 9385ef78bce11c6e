package schema

import (
	_ "embed"
	"fmt"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/keelson-io/keelson/internal/untyped"
)

// mergeTypes is not compressed: it is small, and every start of a server reads a little of it.
//
//go:embed data/merge-types.tsv
var mergeTypes string

// MergeType returns the rules by which objects of prototype's Go type are merged and their fields owned.
func MergeType(prototype any) (typed.ParseableType, error) {
	if root := Generated(reflect.Indirect(reflect.ValueOf(prototype)).Type()); root != "" {
		return mergeType(root, nil, root)
	}
	const root = "reflected"
	d := describe(V3, root, prototype, false)
	return mergeType(root, d.texts(), d.generated...)
}

// CustomMergeType returns the same for a kind without a Go type, from its schema.
func CustomMergeType(definition *untyped.Definition) (typed.ParseableType, error) {
	text, err := definition.OpenAPI(3, string(V3)+ObjectMeta)
	if err != nil {
		return typed.ParseableType{}, err
	}
	const root = "custom"
	return mergeType(root, map[string]string{root: string(text)}, ObjectMeta)
}

// mergeType joins the types of some OpenAPI definitions to the generated ones that they refer to.
func mergeType(root string, definitions map[string]string, generated ...string) (_ typed.ParseableType, err error) {
	types := &smd.Schema{}
	if len(definitions) > 0 {
		models := map[string]*spec.Schema{}
		for name, text := range definitions {
			models[name] = &spec.Schema{}
			if err := models[name].UnmarshalJSON([]byte(text)); err != nil {
				return typed.ParseableType{}, err
			}
		}
		if types, err = schemaconv.ToSchemaFromOpenAPI(models, false); err != nil {
			return typed.ParseableType{}, err
		}
	}
	typeRefs := json.WithUnmarshalers(json.UnmarshalFromFunc(decodeTypeRef))
	for name, text := range reachable(rows(mergeTypes), `"namedType":"`, generated) {
		var ref smd.TypeRef
		if err := json.Unmarshal([]byte(text), &ref, typeRefs, json.MatchCaseInsensitiveNames(true)); err != nil {
			return typed.ParseableType{}, fmt.Errorf("read the merge type %s: %w", name, err)
		}
		types.Types = append(types.Types, smd.TypeDef{Name: name, Atom: ref.Inlined})
	}
	return typed.ParseableType{Schema: types, TypeRef: smd.TypeRef{NamedType: &root}}, nil
}

// Has reports whether a name is that of a generated definition.
func Has(name string) bool { return strings.Contains(mergeTypes, "\n"+name+"\t") }

// decodeTypeRef is needed because an Atom embeds its three alternatives, whose fields would collide in JSON.
func decodeTypeRef(d *jsontext.Decoder, ref *smd.TypeRef) error {
	var flat struct {
		NamedType           *string
		ElementRelationship *smd.ElementRelationship
		Scalar              *smd.Scalar
		List                *smd.List
		Map                 *smd.Map
	}
	err := json.UnmarshalDecode(d, &flat)
	*ref = smd.TypeRef{
		NamedType:           flat.NamedType,
		ElementRelationship: flat.ElementRelationship,
		Inlined:             smd.Atom{Scalar: flat.Scalar, List: flat.List, Map: flat.Map},
	}
	return err
}
