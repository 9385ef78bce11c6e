package ownership

import (
	"context"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// family is the versions of one resource, as writes through one subresource see them.
type family struct {
	versions map[runtimeschema.GroupVersion]version
	filters  map[fieldpath.APIVersion]fieldpath.Filter
}

// scheme stands in for a runtime.Scheme towards the field manager, during one write: it creates, defaults and
// converts objects, and knows their merge types.
type scheme struct {
	*family
	ctx context.Context // The library passes none on.
	// shared is the written version of a custom kind that has no converter. The library takes an object through the
	// versions of all its managers. There it has this version's fields still, so it keeps this version's merge type.
	shared *version
	// unconverted is the error of a conversion, of which the library would keep only the text.
	unconverted error
}

type version struct {
	*kind.Kind
	mergeType typed.ParseableType
	// No write comes to own an unowned field, or what is within it.
	unowned *fieldpath.Set
}

func newFamily(kinds []*kind.Kind, subresource string) (*family, error) {
	f := &family{map[runtimeschema.GroupVersion]version{}, map[fieldpath.APIVersion]fieldpath.Filter{}}
	for _, k := range kinds {
		mergeType, err := mergeTypeOf(k)
		if err != nil {
			return nil, err
		}
		excluded := unowned(k, subresource)
		f.versions[k.GroupVersion] = version{k, mergeType, excluded.Union(untracked())}
		f.filters[fieldpath.APIVersion(k.APIVersion())] = fieldpath.NewExcludeSetFilter(excluded)
	}
	return f, nil
}

func mergeTypeOf(k *kind.Kind) (typed.ParseableType, error) {
	if k.Definition != nil {
		return schema.CustomMergeType(k.Definition)
	}
	return schema.MergeType(k.New())
}

// find fails with the error that makes the field manager forget the managers of a version no longer served.
func (f *family) find(name runtimeschema.GroupVersionKind) (version, error) {
	v, ok := f.versions[name.GroupVersion()]
	if !ok {
		return version{}, runtime.NewNotRegisteredErrForKind("keelson", name)
	}
	return v, nil
}

func (f *family) New(name runtimeschema.GroupVersionKind) (runtime.Object, error) {
	v, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return empty(v.Kind), nil
}

func (f *family) Default(obj runtime.Object) {
	defer blameRule()
	if v, err := f.find(obj.GetObjectKind().GroupVersionKind()); err == nil && v.Default != nil {
		v.Default(obj.(kind.Object))
	}
}

func (f *family) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	v, err := f.find(obj.GetObjectKind().GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return v.toTyped(obj, options...)
}

func (s *scheme) ObjectToTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if s.shared != nil {
		return s.shared.toTyped(obj, options...)
	}
	return s.family.ObjectToTyped(obj, options...)
}

func (v version) toTyped(obj runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return v.mergeType.FromUnstructured(u.Object, options...)
	}
	if custom, ok := obj.(*untyped.Object); ok {
		members, err := membersOf(custom)
		if err != nil {
			return nil, err
		}
		return v.mergeType.FromUnstructured(members, options...)
	}
	return v.mergeType.FromStructured(obj, options...)
}

func (*family) TypedToObject(value *typed.TypedValue) (runtime.Object, error) {
	members, ok := value.AsValue().Unstructured().(map[string]any)
	if !ok {
		return nil, errors.New("the merged value is not an object")
	}
	return &unstructured.Unstructured{Object: members}, nil
}

// ConvertToVersion returns the Go struct of the target version: in itself, if it is that already.
func (s *scheme) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	name := in.GetObjectKind().GroupVersionKind()
	from, err := s.find(name)
	if err != nil {
		return nil, err
	}
	wanted, ok := target.(runtimeschema.GroupVersion)
	if !ok {
		return nil, fmt.Errorf("convert %s to %s: not a single version", name, target.Identifier())
	}
	to, err := s.find(wanted.WithKind(name.Kind))
	if err != nil {
		return nil, err
	}
	obj := in.(kind.Object)
	if u, ok := in.(*unstructured.Unstructured); ok {
		obj = from.New()
		if err := fill(obj, u.Object); err != nil {
			return nil, err
		}
	}
	defer blameRule()
	if obj, err = kind.Convert(s.ctx, obj, from.Kind, to.Kind); err != nil {
		s.unconverted = err
	}
	return obj, err
}

// membersOf returns an object as a map that shares its values.
func membersOf(obj *untyped.Object) (map[string]any, error) {
	members, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.PartialObjectMetadata{
		TypeMeta: obj.TypeMeta, ObjectMeta: obj.ObjectMeta,
	})
	if err == nil {
		maps.Copy(members, obj.Fields)
	}
	return members, err
}

// fill copies members into an empty object.
func fill(obj kind.Object, members map[string]any) error {
	custom, ok := obj.(*untyped.Object)
	if !ok {
		return runtime.DefaultUnstructuredConverter.FromUnstructured(members, obj)
	}
	var common metav1.PartialObjectMetadata
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(members, &common)
	*custom = untyped.Object{TypeMeta: common.TypeMeta, ObjectMeta: common.ObjectMeta, Fields: map[string]any{}}
	for name, value := range members {
		if name != "apiVersion" && name != "kind" && name != "metadata" {
			custom.Fields[name] = runtime.DeepCopyJSONValue(value)
		}
	}
	return err
}

// Convert and ConvertFieldLabel complete runtime.ObjectConvertor. The field manager calls neither.

func (*family) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (*family) ConvertFieldLabel(runtimeschema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
