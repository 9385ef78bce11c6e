package rest

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/kind"
)

// Connect takes a request for a stream through admission.
func (s *Service) Connect(ctx context.Context, r *Request, subpath string) (*kind.Connection, error) {
	stream, workspace := r.Endpoint.Stream, r.Workspace
	c := &kind.Connection{
		Workspace: workspace, Namespace: r.Namespace, Name: r.Name, Subpath: subpath, User: r.User,
		Cluster: func() kind.Reader { return s.Reader(workspace) },
	}
	if k := r.Endpoint.Kind; stream.NeedsCreate && r.Verb != "create" {
		create := authorizer.AttributesRecord{
			User: r.User, Verb: "create", ResourceRequest: true, APIGroup: k.Group, APIVersion: k.Version, Resource: k.Plural,
			Subresource: stream.Name, Namespace: r.Namespace, Name: r.Name,
		}
		if err := s.Authorizer.Authorize(ctx, c.Cluster(), create).Refusal(create); err != nil {
			return nil, err
		}
	}
	if stream.Options == nil {
		return c, nil
	}
	var err error
	if c.Options, err = stream.Options(r.Query, subpath); err != nil {
		return nil, err
	}
	return c, s.admitOptions(ctx, r, c.Options)
}

// admitOptions shows options as a map, since they have no metadata and so are no kind.Object.
func (s *Service) admitOptions(ctx context.Context, r *Request, options runtime.Object) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(options)
	if err != nil {
		return err
	}
	asked := &unstructured.Unstructured{Object: fields}
	asked.SetGroupVersionKind(r.Endpoint.Body.GroupVersionKind())
	var admitted *unstructured.Unstructured
	_, err = s.transact(ctx, r, false, func(w *write) (Answer, error) {
		w.call.Operation, admitted = kind.Connect, asked.DeepCopy()
		if err := w.mutate(admitted, nil); err != nil {
			return Answer{}, err
		}
		return Answer{Code: http.StatusOK}, w.admit(admitted, nil)
	})
	if err != nil {
		return err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(admitted.Object, options); err != nil {
		return badRequest("admission has left options that cannot be read: %v", err)
	}
	return nil
}
