// Package rest is the meaning of the API's verbs: one generic path from a request to the store for every
// kind. It reads the view and writes through state.Store, and knows of HTTP only the status codes. It
// alone turns errors into API statuses.
package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/recent"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// Service carries out requests that have been authenticated and authorized.
type Service struct {
	Store      *state.Store
	Catalogs   *catalog.Source
	Authorizer *authz.Chain
	// Limiter, if set, decides whether there is room for each write.
	Limiter   state.Limiter
	Furnisher Furnisher

	// What is kept of the past for a client's next request.
	pastLists    pastLists
	pastCatalogs recent.Few[string, *catalog.Catalog]
}

// Request is one request to an endpoint.
type Request struct {
	Workspace       int64
	Endpoint        *catalog.Endpoint
	Verb            string
	Namespace, Name string
	User            user.Info
	// Past is set for a request under /at/.
	Past *state.Moment
	// Exempt hides a write from webhooks and policies. It is for those that the server must be able to make.
	Exempt bool
	// Unlimited keeps the storage limits from refusing a write. It is for the server's own.
	Unlimited bool
	// Ticket is the request's standing with flow control, or nil.
	Ticket *flow.Ticket

	Query       url.Values
	Body        []byte
	ContentType string
	UserAgent   string
	// MetadataOnly is set if the answer shows nothing of objects but their metadata.
	MetadataOnly bool

	// Warnings collects what the client is to be told, whether or not the request succeeds.
	Warnings []string
	// Annotations collects what admission adds to the audit log.
	Annotations map[string]string

	// valid is set for a write that is backdated.
	valid time.Time
}

// Answer is the outcome of a request: a list if List is set, and otherwise the Item.
type Answer struct {
	Code int
	render.Item
	List *render.List
}

// Do carries out a request of any verb but watch.
func (s *Service) Do(ctx context.Context, r *Request) (Answer, error) {
	switch r.Verb {
	case "get":
		return s.get(ctx, r)
	case "list":
		list, err := s.list(ctx, r)
		return Answer{Code: http.StatusOK, List: list}, err
	case "create":
		return s.create(ctx, r)
	case "update":
		return s.update(ctx, r)
	case "patch":
		return s.patch(ctx, r)
	case "delete":
		return s.delete(ctx, r)
	case "deletecollection":
		return s.deleteCollection(ctx, r)
	}
	return Answer{}, apierrors.NewMethodNotSupported(r.resource(), r.Verb)
}

// Reader returns the objects of a workspace as they are now.
func (s *Service) Reader(workspace int64) *catalog.Reader {
	return new(s.Catalogs.Reader(s.Store.View(), workspace))
}

// rebind gives a request for a custom kind the endpoint that a view defines. Read under an older definition,
// an object would lose its newer fields.
func (s *Service) rebind(r *Request, view *state.View) error {
	if r.Endpoint.Origin == nil {
		return nil
	}
	current := s.sameEndpoint(r, view)
	if current == nil {
		return apierrors.NewNotFound(r.resource(), r.Name)
	}
	r.Endpoint = current
	return nil
}

// sameEndpoint returns what serves a request's path in a view, or nil.
func (s *Service) sameEndpoint(r *Request, view *state.View) *catalog.Endpoint {
	k := r.Endpoint.Kind
	e := s.Catalogs.Reader(view, r.Workspace).Catalog.Find(k.WithResource(k.Plural), r.Endpoint.Subresource)
	if e == nil || e.Kind.Namespaced != k.Namespaced {
		return nil
	}
	return e
}

// reach returns a view that is at least as new as a revision, for a request to read from.
func (s *Service) reach(ctx context.Context, r *Request, revision int64) (*state.View, error) {
	view, err := s.storeOf(r).Reach(ctx, revision)
	if err != nil {
		return nil, err
	}
	return view, s.rebind(r, view)
}

func (r *Request) scope() storage.Scope {
	return storage.Scope{Workspace: r.Workspace, Resource: r.Endpoint.Resource}
}

func (r *Request) key(name string) storage.Key {
	return storage.Key{Scope: r.scope(), Namespace: r.Namespace, Name: name}
}

func (r *Request) resource() schema.GroupResource { return r.Endpoint.Kind.GroupResource() }

// StatusOf returns what the client is told about an error.
func StatusOf(err error) *metav1.Status {
	status := classify(err).Status()
	status.TypeMeta = statusType()
	return &status
}

func statusType() metav1.TypeMeta { return metav1.TypeMeta{Kind: "Status", APIVersion: "v1"} }

func classify(err error) apierrors.APIStatus {
	status := pastStatus(err)
	var future *state.FutureError
	switch {
	case status != nil || errors.As(err, &status):
		return status
	case errors.As(err, &future):
		// Clients know this error by its cause, and older ones by these words.
		const words = "Too large resource version"
		tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("%s: %d, current: %d", words, future.Asked, future.Head), 1)
		tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: words}}
		return tooLarge
	case errors.Is(err, storage.ErrCompacted):
		return apierrors.NewResourceExpired("too old resource version: the changes since are no longer kept; list again")
	case errors.Is(err, state.ErrClosed):
		return Failure(http.StatusNotFound, metav1.StatusReasonNotFound, err.Error()).(apierrors.APIStatus)
	case errors.Is(err, storage.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	case errors.Is(err, storage.ErrUnavailable):
		return apierrors.NewServiceUnavailable(err.Error())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return apierrors.NewTimeoutError("the request did not finish in time; if it was a write, it may still take effect", 0)
	}
	return apierrors.NewInternalError(err)
}

// Failure returns an error for a code that apimachinery has no constructor for.
func Failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

func badRequest(format string, args ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, args...))
}

// maxCauses bounds the answer to an object that is wrong in very many places.
const maxCauses = 200

func invalid(what schema.GroupKind, name string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(what, name, errs[:min(len(errs), maxCauses)])
}

func invalidOptions(name string, errs field.ErrorList) error {
	return invalid(schema.GroupKind{Group: metav1.GroupName, Kind: name}, "", errs)
}
