package rest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// writeOptions are the query parameters that create, update and patch share.
type writeOptions struct {
	dryRun     bool
	manager    string
	validation string
}

// writeOptions reads the parameters of a create or an update, whose errors go by the given name.
func (r *Request) writeOptions(name string) (writeOptions, error) {
	o := metav1.CreateOptions{
		DryRun: r.Query["dryRun"], FieldManager: r.Query.Get("fieldManager"), FieldValidation: r.Query.Get("fieldValidation"),
	}
	options := writeOptions{dryRun: len(o.DryRun) > 0, manager: r.manager(o.FieldManager), validation: o.FieldValidation}
	return options, invalidOptions(name, metavalidation.ValidateCreateOptions(&o))
}

// manager returns the name under which a write owns fields: the given one, or the client's product name.
func (r *Request) manager(given string) string {
	if given != "" {
		return given
	}
	product, _, _ := strings.Cut(r.UserAgent, "/")
	product = strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) {
			return -1
		}
		return c
	}, product)
	return strings.ToValidUTF8(product[:min(len(product), metavalidation.FieldManagerMaxLength)], "")
}

// mediaType returns the request's Content-Type without its parameters.
func (r *Request) mediaType() string {
	if !strings.Contains(r.ContentType, ";") {
		return strings.ToLower(strings.TrimSpace(r.ContentType))
	}
	mediaType, _, err := mime.ParseMediaType(r.ContentType)
	if err != nil {
		return r.ContentType
	}
	return mediaType
}

func unsupportedMediaType(given string, accepted ...string) error {
	return Failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		fmt.Sprintf("the body's Content-Type %q is not read here; send one of %s", given, strings.Join(accepted, ", ")))
}

// input reads a body that is an object, in protobuf too if its type has that. One without a Content-Type is
// taken for JSON.
func (r *Request) input(protobuf bool) (codec.Input, error) {
	accepted := []string{codec.JSON.MediaType(), codec.YAML.MediaType(), codec.Protobuf.MediaType()}
	if !protobuf {
		accepted = accepted[:codec.Protobuf]
	}
	encoding, known := codec.EncodingOf(r.mediaType())
	if !known && r.ContentType != "" || encoding == codec.Protobuf && !protobuf {
		return codec.Input{}, unsupportedMediaType(r.ContentType, accepted...)
	}
	return r.read(encoding)
}

func (r *Request) read(encoding codec.Encoding) (codec.Input, error) {
	if len(r.Body) == 0 {
		return codec.Input{}, badRequest("the request has no body")
	}
	in, err := codec.Read(r.Body, encoding)
	if err != nil {
		return in, badRequest("%v", r.discreet(err))
	}
	r.Warnings = append(r.Warnings, in.Warnings...)
	return in, nil
}

// transactOnBody is transact for a request whose body is a whole object. Each attempt gets its own to change.
func (s *Service) transactOnBody(
	ctx context.Context, r *Request, optionsName string, attempt func(*write, kind.Object, writeOptions) (Answer, error),
) (Answer, error) {
	in, err := r.input(!r.Endpoint.Body.JSONOnly)
	if err != nil {
		return Answer{}, err
	}
	options, err := r.writeOptions(optionsName)
	if err != nil {
		return Answer{}, err
	}
	return s.transact(ctx, r, options.dryRun, func(w *write) (Answer, error) {
		obj, err := w.decode(in, options)
		if err != nil {
			return Answer{}, err
		}
		return attempt(w, obj, options)
	})
}

// decode returns the request's body as a new object with its defaults.
func (w *write) decode(in codec.Input, options writeOptions) (kind.Object, error) {
	obj, err := w.decodeAs(in, options, nil)
	if err != nil && !apierrors.IsInvalid(err) {
		k := w.request.Endpoint.Body
		return nil, badRequest("%s in version %q cannot be handled as a %s: %v", k.Kind, k.Version, k.Kind, err)
	}
	return obj, err
}

// decodeAs is decode with plain errors, and with further flaws for field validation to weigh.
func (w *write) decodeAs(in codec.Input, options writeOptions, flaws []error) (kind.Object, error) {
	k := w.request.Endpoint.Body
	obj := k.New()
	found, err := in.Decode(obj)
	if err != nil {
		return nil, w.request.discreet(err)
	}
	if custom, ok := obj.(*untyped.Object); ok {
		unknown, err := prune(k, w.request.Endpoint.Versions, custom)
		if err != nil {
			return nil, err
		}
		for _, path := range unknown {
			found = append(found, fmt.Errorf("unknown field %q", path))
		}
	}
	if err := cmp.Or(checkType(k, obj), w.weigh(append(flaws, found...), options)); err != nil {
		return nil, err
	}
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	if k.Default != nil {
		k.Default(obj)
	}
	return obj, nil
}

// prune removes from a custom object the fields that the version which it names does not have. A version of the
// kind that is not defined has none.
func prune(k *kind.Kind, versions []*kind.Kind, obj *untyped.Object) (unknown []string, err error) {
	named := obj.GroupVersionKind()
	if named.Group != k.Group || named.Kind != k.Kind {
		return nil, nil // checkType refuses it.
	}
	for _, version := range versions {
		if version.Version == named.Version {
			return version.Definition.Prune(obj)
		}
	}
	return slices.Sorted(maps.Keys(obj.Fields)), nil
}

// checkType refuses a body of another type than the path's. Only a custom object has to name its own.
func checkType(k *kind.Kind, obj kind.Object) error {
	given, typed := obj.GetObjectKind().(*metav1.TypeMeta)
	if !typed { // The options of a stream are a map.
		given = &metav1.TypeMeta{}
		given.SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	}
	optional := k.Definition == nil
	if apiVersion := k.APIVersion(); given.APIVersion != apiVersion && (given.APIVersion != "" || !optional) {
		return fmt.Errorf("its apiVersion is %q, and this path takes %q", given.APIVersion, apiVersion)
	}
	switch {
	case given.Kind == k.Kind, given.Kind == "" && optional:
		return nil
	case given.Kind == "" || optional:
		return fmt.Errorf("its kind is %q, and this path takes %q", given.Kind, k.Kind)
	}
	return invalid(schema.GroupKind{Group: k.Group, Kind: given.Kind}, obj.GetName(),
		field.ErrorList{field.Invalid(field.NewPath("kind"), given.Kind, "must be "+k.Kind)})
}

// weigh refuses unknown and repeated fields, warns of them or lets them pass, as fieldValidation says.
func (w *write) weigh(flaws []error, options writeOptions) error {
	switch {
	case len(flaws) == 0 || options.validation == metav1.FieldValidationIgnore:
		return nil
	case options.validation == metav1.FieldValidationStrict:
		return runtime.NewStrictDecodingError(flaws)
	}
	for _, flaw := range flaws {
		for _, text := range codec.Itemize(flaw) {
			w.Warn(text)
		}
	}
	return nil
}

// place puts an object into the namespace of the request's path.
func (w *write) place(obj kind.Object) error {
	namespace := w.call.Namespace
	if given := obj.GetNamespace(); namespace != "" && given != "" && given != namespace {
		// Clients' tests match on the first part.
		return badRequest("the namespace of the provided object does not match the namespace sent on the request: %q and %q",
			given, namespace)
	}
	obj.SetNamespace(namespace)
	return nil
}

// identify is place for a request whose path also names the object.
func (w *write) identify(obj kind.Object) error {
	if obj.GetName() != w.call.Name {
		return badRequest("the name of the object (%s) does not match the name on the URL (%s)", obj.GetName(), w.call.Name)
	}
	return w.place(obj)
}

// track records in obj's managedFields that the manager has set what differs from old.
func (w *write) track(obj, old kind.Object, options writeOptions) error {
	tracker, err := w.request.Endpoint.Tracker()
	if err == nil {
		tracker.Update(w.call.Context, old, obj, options.manager)
	}
	return err
}
