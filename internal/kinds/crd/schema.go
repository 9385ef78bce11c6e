package crd

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/warning"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/untyped"
)

// compiled is the schema of one version, ready for use. What only writes need is built on the first.
type compiled struct {
	structure *structural.Structural
	frame     func() *frame
	screen    func() *screen
	// values is for the objects that do not pass the screen.
	values func() (validation.SchemaValidator, error)
	// rules returns nil for a schema without CEL rules.
	rules func() *cel.Validator
}

// lazySchema compiles a schema on first use. It fails only for a definition that validation would have refused.
type lazySchema func() (*compiled, error)

// source is where the schema of one version is found.
type source struct {
	stored  func() []byte
	version int
}

// read decodes no other version's schema.
func (s source) read() (*apiextensions.JSONSchemaProps, error) {
	var def struct {
		Spec struct {
			Versions []struct {
				Schema jsontext.Value `json:"schema"`
			} `json:"versions"`
		} `json:"spec"`
	}
	if err := json.Unmarshal(s.stored(), &def, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, err
	}
	var given v1.CustomResourceValidation
	if err := kjson.UnmarshalCaseSensitivePreserveInts(def.Spec.Versions[s.version].Schema, &given); err != nil {
		return nil, err
	}
	if given.OpenAPIV3Schema == nil {
		return nil, errors.New("the version has no schema")
	}
	props := &apiextensions.JSONSchemaProps{}
	return props, v1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(given.OpenAPIV3Schema, props, nil)
}

func (s source) compile() (*compiled, error) {
	props, err := s.read()
	if err != nil {
		return nil, err
	}
	structure, err := structural.NewStructural(props)
	if err != nil {
		return nil, err
	}
	return &compiled{
		structure: structure,
		frame:     sync.OnceValue(func() *frame { return newFrame(structure) }),
		screen:    sync.OnceValue(func() *screen { return newScreen(structure) }),
		values: sync.OnceValues(func() (validation.SchemaValidator, error) {
			props, err := s.read()
			if err != nil {
				return nil, err
			}
			validator, _, err := validation.NewSchemaValidator(props)
			return validator, err
		}),
		rules: sync.OnceValue(func() *cel.Validator { return narrow(cel.NewValidator(structure, true, celconfig.PerCallLimit)) }),
	}, defaulting.PruneDefaults(structure)
}

func (s lazySchema) prune(obj *untyped.Object) ([]string, error) {
	c, err := s()
	if err != nil || c.frame().knows(obj.Fields) {
		return nil, err
	}
	unknown := pruning.PruneWithOptions(obj.Fields, c.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	malformed, more := objectmeta.CoerceWithOptions(nil, obj.Fields, c.structure, false,
		objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if malformed != nil {
		return nil, malformed
	}
	return append(unknown, more...), nil
}

func (s lazySchema) setDefaults(obj *untyped.Object) {
	c, err := s()
	if err != nil {
		return // validate reports it.
	}
	if !c.frame().complete(obj.Fields) {
		defaulting.PruneNonNullableNullsWithoutDefaults(obj.Fields, c.structure)
		defaulting.Default(obj.Fields, c.structure)
	}
	maps.DeleteFunc(obj.Fields, isCommon)
}

// isCommon reports whether a member is one of those that untyped.Object keeps apart from its Fields.
func isCommon(name string, _ any) bool {
	return name == "apiVersion" || name == "kind" || name == "metadata"
}

// whole returns an object as its schema sees it, which of the metadata is only the names.
func whole(obj *untyped.Object) map[string]any {
	metadata := map[string]any{"name": obj.Name}
	if obj.GenerateName != "" {
		metadata["generateName"] = obj.GenerateName
	}
	members := map[string]any{"apiVersion": obj.APIVersion, "kind": obj.Kind, "metadata": metadata}
	maps.Copy(members, obj.Fields)
	return members
}

// validate ratchets on an update: a value that has not changed need not meet a schema that has.
func (s lazySchema) validate(obj, old *untyped.Object) field.ErrorList {
	c, err := s()
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}

	var before any
	var pair *common.CorrelatedObject
	var ratchet []cel.Option
	now := whole(obj)
	if old != nil {
		before = whole(old)
		pair = common.NewCorrelatedObject(now, before, &model.Structural{Structural: c.structure})
		ratchet = []cel.Option{cel.WithRatcheting(pair)}
	}
	errs := c.checkValues(now, pair)
	if !c.frame().knows(obj.Fields) {
		errs = append(errs, objectmeta.Validate(context.Background(), nil, now, c.structure, false)...)
	}
	if repeats := c.repeats(now); len(repeats) > 0 && (old == nil || len(c.repeats(whole(old))) == 0) {
		errs = append(errs, repeats...)
	}

	rules := c.rules()
	if rules == nil {
		return errs
	}
	if slices.ContainsFunc(errs, misshapen) {
		return append(errs, field.Invalid(nil, nil, "some validation rules were not checked because the object was invalid; "+
			"mend the other errors first"))
	}
	var ratcheted tolerated
	ctx := warning.WithWarningRecorder(context.Background(), &ratcheted)
	broken, _ := rules.Validate(ctx, nil, c.structure, now, before, celconfig.RuntimeCELCostBudget, ratchet...)
	nameTypes(broken, c.structure)
	return slices.Concat(errs, broken, field.ErrorList(ratcheted))
}

func (c *compiled) repeats(obj map[string]any) field.ErrorList {
	if c.frame().distinct(obj) {
		return nil
	}
	return listtype.ValidateListSetsAndMaps(nil, c.structure, obj)
}

// checkValues takes a nil pair on a create.
func (c *compiled) checkValues(obj map[string]any, pair *common.CorrelatedObject) field.ErrorList {
	if c.screen().passes(obj) {
		return nil
	}
	values, err := c.values()
	switch {
	case err != nil:
		return field.ErrorList{field.InternalError(nil, err)}
	case pair == nil:
		return validation.ValidateCustomResource(nil, obj, values)
	}
	return validation.ValidateCustomResourceUpdate(nil, obj, pair.OldValue, values, validation.WithRatcheting(pair))
}

// tolerated collects the rules that fail for a value that has not changed.
type tolerated field.ErrorList

func (t *tolerated) AddWarning(_, text string) {
	*t = append(*t, &field.Error{Type: untyped.Tolerated, Detail: text})
}

// misshapen reports an error that undoes what CEL rules take for granted: types, presence, and the sizes
// from which their cost was estimated.
func misshapen(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeTypeInvalid, field.ErrorTypeRequired, field.ErrorTypeNotSupported, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
	}, err.Type)
}
