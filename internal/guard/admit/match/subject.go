package match

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// Subject is a request in the version that a webhook or a policy has asked for. What is made of its objects is
// made once, for all that ask for that version. It is not for concurrent use.
type Subject struct {
	*Request
	// Resource is the version that matched, and Body the kind of Object and Old, either of which may be nil.
	Resource    schema.GroupVersionResource
	Body        *kind.Kind
	Object, Old kind.Object

	objectJSON, oldJSON []byte
	attributes          *admission.VersionedAttributes
}

// In returns the request in a version of its resource.
func (r *Request) In(version *kind.Kind) (*Subject, error) {
	if s := r.subjects[version]; s != nil {
		return s, nil
	}
	s := &Subject{Request: r, Resource: version.WithResource(version.Plural), Body: r.Host.Body()}
	// A Scale or an action is the same under every version.
	if s.Body == r.Kind {
		s.Body = version
	}
	var err error
	if s.Object, err = r.show(r.object, s.Body); err != nil {
		return nil, err
	}
	if s.Old, err = r.show(r.old, s.Body); err != nil {
		return nil, err
	}
	if r.subjects == nil {
		r.subjects = map[*kind.Kind]*Subject{}
	}
	r.subjects[version] = s
	return s, nil
}

func (r *Request) show(obj kind.Object, version *kind.Kind) (kind.Object, error) {
	if obj == nil {
		return nil, nil
	}
	return kind.Convert(r.Context, obj, r.Host.Body(), version)
}

// Replace makes obj, which is of the subject's kind, the object of the write. If that is a change, the subject
// is spent: ask the request for it again.
func (s *Subject) Replace(obj kind.Object) (changed bool, err error) {
	if Same(s.Body, obj, s.Object) {
		return false, nil
	}
	if obj, err = kind.Convert(s.Context, obj, s.Body, s.Host.Body()); err != nil {
		return false, err
	}
	// Only now is a custom object pruned: in the subject's version it would lose fields that the client has sent.
	if custom, ok := obj.(*untyped.Object); ok {
		if _, err := s.Kind.Definition.Prune(custom); err != nil {
			return false, apierrors.NewInternalError(err)
		}
		if Same(s.Kind, obj, s.object) {
			return false, nil
		}
	}
	Overwrite(s.object, obj)
	clear(s.subjects)
	s.Host.Round().Changed = true
	return true, nil
}

// JSON returns Object and Old, with nil for one that is absent.
func (s *Subject) JSON() (object, old []byte, err error) {
	if s.Object != nil && s.objectJSON == nil {
		if s.objectJSON, err = s.Host.Encode(s.Object); err != nil {
			return nil, nil, err
		}
	}
	if s.Old != nil && s.oldJSON == nil {
		s.oldJSON, err = s.Host.Encode(s.Old)
	}
	return s.objectJSON, s.oldJSON, err
}

// Review returns a new description of the request, without a uid and without the objects.
func (s *Subject) Review() *admissionv1.AdmissionRequest {
	return plugin.CreateAdmissionRequest(
		s.record(), metav1.GroupVersionResource(s.Resource), metav1.GroupVersionKind(s.Body.GroupVersionKind()))
}

func (r *Request) record() admission.Attributes {
	return admission.NewAttributesRecord(nil, nil, r.Host.Body().GroupVersionKind(), r.ReviewNamespace(), r.Name,
		r.Kind.WithResource(r.Kind.Plural), r.Subresource, admission.Operation(r.Operation), r.Host.Options(), r.DryRun, r.User)
}

// Attributes returns the request as CEL takes it.
func (s *Subject) Attributes() (*admission.VersionedAttributes, error) {
	if s.attributes != nil {
		return s.attributes, nil
	}
	object, err := s.Readable(s.Object)
	if err != nil {
		return nil, err
	}
	old, err := s.Readable(s.Old)
	if err != nil {
		return nil, err
	}
	s.attributes = &admission.VersionedAttributes{
		Attributes: s.record(), VersionedKind: s.Body.GroupVersionKind(),
		VersionedObject: admission.NewLazyObject(object), VersionedOldObject: admission.NewLazyObject(old),
	}
	return s.attributes, nil
}

// Readable returns an object in a form whose fields CEL can read: a Go struct as it is, a custom one as a map.
func (r *Request) Readable(obj kind.Object) (runtime.Object, error) {
	if _, isCustom := obj.(*untyped.Object); !isCustom {
		return obj, nil
	}
	data, err := r.Host.Encode(obj)
	if err != nil {
		return nil, err
	}
	readable := &unstructured.Unstructured{}
	return readable, kjson.UnmarshalCaseSensitivePreserveInts(data, &readable.Object)
}

// Bindings returns the values of CEL's params and authorizer.
func (r *Request) Bindings(params runtime.Object) plugin.OptionalVariableBindings {
	return plugin.OptionalVariableBindings{
		VersionedParams: params,
		Authorizer: authorizer.AuthorizerFunc(func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
			return r.Authorize(a)
		}),
	}
}
