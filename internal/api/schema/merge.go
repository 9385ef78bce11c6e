package schema

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/keelson-io/keelson/kind"
)

// mergeTypes is not compressed: it is small, and every start of a server reads a little of it.
//
//go:embed data/merge-types.tsv
var mergeTypes string

// undescribed is the type of an object that has no definition. Its maps merge by key, and its lists are atomic.
const (
	undescribed     = "undescribed"
	undescribedType = `{"map":{"elementType":{"namedType":"__untyped_deduced_"},"fields":[` +
		`{"name":"apiVersion","type":{"scalar":"string"}},{"name":"kind","type":{"scalar":"string"}},` +
		`{"name":"metadata","type":{"namedType":"` + ObjectMeta + `"}}]}}`
)

// MergeType returns the rules by which objects of prototype's Go type are merged and their fields owned.
func MergeType(prototype any) (typed.ParseableType, error) {
	all, root := rows(mergeTypes), Name(prototype)
	if all[root] == "" {
		root, all[undescribed] = undescribed, undescribedType
	}
	typeRefs := json.WithUnmarshalers(json.UnmarshalFromFunc(decodeTypeRef))
	types := &smd.Schema{}
	for name, text := range reachable(all, `"namedType":"`, []string{root}) {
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

// CustomMergeType returns the same for a kind without a Go type, from its schema.
func CustomMergeType(definition *kind.Definition) (typed.ParseableType, error) {
	text, err := definition.OpenAPI(3, string(V3)+ObjectMeta)
	if err != nil {
		return typed.ParseableType{}, err
	}
	root, model := "custom", &spec.Schema{}
	if err := model.UnmarshalJSON(text); err != nil {
		return typed.ParseableType{}, err
	}
	types, err := schemaconv.ToSchemaFromOpenAPI(map[string]*spec.Schema{root: model}, false)
	if err != nil {
		return typed.ParseableType{}, err
	}
	metadata, err := MergeType(metav1.ObjectMeta{})
	if err != nil {
		return typed.ParseableType{}, err
	}
	types.Types = append(types.Types, metadata.Schema.Types...)
	return typed.ParseableType{Schema: types, TypeRef: smd.TypeRef{NamedType: &root}}, nil
}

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
