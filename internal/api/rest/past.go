package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// HistoryVerb is what reading the past of a resource takes, besides the right to read its present.
const HistoryVerb = "history"

// recalledRevision returns the revision that a moment is for a request's resource.
func (s *Service) recalledRevision(ctx context.Context, r *Request) (int64, error) {
	return s.Store.RevisionAt(ctx, *r.Past, r.Endpoint.Resource)
}

// recall returns from the log all that a selector may select at a revision. That counts as held until ctx ends.
func (s *Service) recall(ctx context.Context, sel *selector, revision int64) (list *pastList, err error) {
	r := sel.request
	asked := recollection{state.Recollection{Key: storage.Key{Scope: r.scope(), Namespace: r.Namespace}, Revision: revision}, s.Store.Purges()}
	if name, ok := sel.single(); ok {
		asked.Name = name
	}
	if r.Past != nil {
		asked.Valid = r.Past.Valid.UTC()
	}
	// Only a later page may come from a list that was kept: a new question is to meet the horizon as it is now.
	if r.Query.Get("continue") != "" {
		list = s.pastLists.again(ctx, asked)
	}
	if list == nil {
		recall := func() (*state.Recalled, error) { return s.Store.Recall(ctx, asked.Recollection, r.graft(ctx)) }
		if list, err = s.pastLists.read(ctx, r.Ticket, asked, recall); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(list.Purged, sel.byIdentity().matches); i >= 0 {
		gone := list.Purged[i]
		return nil, &state.PurgedError{Key: storage.Key{Scope: r.scope(), Namespace: gone.Namespace, Name: gone.Name}}
	}
	return list, nil
}

// graft puts a backdated status on the version that was valid then.
func (r *Request) graft(ctx context.Context) state.Graft {
	return func(rest, status *state.Object) (*state.Object, error) {
		c, both := r.Endpoint.Codec, []*state.Object{rest, status}
		if err := c.Convert(ctx, both); err != nil {
			return nil, err
		}
		obj, restErr := c.Decode(both[0])
		reported, err := c.Decode(both[1])
		if err := errors.Join(restErr, err); err != nil || obj.GetUID() != reported.GetUID() {
			return nil, err
		}
		keepStatus(obj, reported)
		content, err := c.Encode(ctx, nil, obj)
		if err != nil {
			return nil, err
		}
		return status.With(content), nil
	}
}

// find returns the object that a get asks for, or nil.
func (s *Service) find(ctx context.Context, r *Request, atLeast int64) (*state.Object, error) {
	if r.Past == nil {
		view, err := s.reach(ctx, r, atLeast)
		if err != nil {
			return nil, err
		}
		return view.Get(r.key(r.Name)), nil
	}
	revision, err := s.recalledRevision(ctx, r)
	if err != nil {
		return nil, err
	}
	recalled, err := s.Store.Recall(ctx, state.Recollection{Key: r.key(r.Name), Revision: revision, Valid: r.Past.Valid}, r.graft(ctx))
	if err != nil {
		return nil, err
	}
	if len(recalled.Purged) > 0 {
		return nil, &state.PurgedError{Key: r.key(r.Name)}
	}
	for obj := range recalled.From("", "") {
		return obj, nil
	}
	return nil, nil
}

// listPast is list at a moment. A resourceVersion that is only a lower bound is of no account there.
func (s *Service) listPast(
	ctx context.Context, options *internalversion.ListOptions, sel *selector, p page, limit int64,
) (*render.List, error) {
	revision, err := s.recalledRevision(ctx, sel.request)
	switch {
	case err != nil:
		return nil, err
	case options.Continue != "" && p.Revision > revision:
		return nil, badRequest("the continue token is of a later moment than the path; list again without it")
	case options.Continue != "" && p.Revision != 0:
		// The pages stay with the first, though "now" has moved on.
	case options.ResourceVersionMatch == metav1.ResourceVersionMatchExact && p.Revision != revision:
		return nil, badRequest("the path asks for revision %d, and resourceVersion for another; leave that out", revision)
	default:
		p.Revision = revision
	}
	return s.listRecalled(ctx, sel, p, limit)
}

func (s *Service) listRecalled(ctx context.Context, sel *selector, p page, limit int64) (*render.List, error) {
	recalled, err := s.recall(ctx, sel, p.Revision)
	if err != nil {
		return nil, err
	}
	list, err := sel.page(ctx, recalled.Collection, p, limit)
	if err == nil && list.Meta.Continue != "" {
		s.pastLists.keep(recalled)
	}
	return list, err
}

// runPast is run at a moment. Nothing changes there, but clients that list by watching need the objects.
func (w *Watch) runPast(ctx, stop context.Context, sink Sink) error {
	if initial := w.options.SendInitialEvents; initial != nil && *initial {
		if err := w.sendRecalled(ctx, sink); err != nil {
			return err
		}
	}
	if err := sink.Flush(); err != nil {
		return err
	}
	select {
	case <-time.After(w.Timeout):
	case <-ctx.Done():
	case <-stop.Done():
	}
	return nil
}

func (w *Watch) sendRecalled(ctx context.Context, sink Sink) error {
	ctx, release := context.WithCancel(ctx)
	defer release()
	revision, err := w.service.recalledRevision(ctx, w.request)
	if err != nil {
		return err
	}
	recalled, err := w.service.recall(ctx, &w.selector, revision)
	if err != nil {
		return err
	}
	return w.sendInitial(ctx, sink, recalled.Collection, revision)
}

// checkReach keeps an old resourceVersion from being a way to the past for one who lacks the verb. It reports whether
// the revision is a recent one, which anyone may use. To the others an older one has expired, as in Kubernetes.
func (s *Service) checkReach(ctx context.Context, sel *selector, revision int64) (recent bool, _ error) {
	r := sel.request
	if recent, err := s.Store.IsRecent(ctx, r.scope(), r.Namespace, revision); recent || err != nil {
		return recent, err
	}
	asked := r.attributes(HistoryVerb)
	asked.Name, _ = sel.equals(nameField)
	if answer := s.Authorizer.Authorize(ctx, s.Reader(r.Workspace), asked); answer.Allowed() || answer.Err != nil {
		return false, answer.Err
	}
	return false, storage.ErrCompacted
}

// attributes returns what is asked about the request's object for a further verb.
func (r *Request) attributes(verb string) *authorizer.AttributesRecord {
	k := r.Endpoint.Kind
	a := &authorizer.AttributesRecord{
		User: r.User, Verb: verb, ResourceRequest: true, APIGroup: k.Group, APIVersion: k.Version, Resource: k.Plural,
		Namespace: r.Namespace, Name: r.Name,
	}
	if r.Endpoint.Resource == "namespaces" {
		a.Namespace = r.Name
	}
	return a
}

// Reads reports whether a verb is one that the past serves.
func Reads(verb string) bool { return verb == "get" || verb == "list" || verb == "watch" }

// HistoryOf returns what has to be allowed besides a read, for that read to be of the past.
func HistoryOf(read authorizer.Attributes) *authorizer.AttributesRecord {
	return &authorizer.AttributesRecord{
		User: read.GetUser(), Verb: HistoryVerb, ResourceRequest: true, APIGroup: read.GetAPIGroup(), APIVersion: read.GetAPIVersion(),
		Resource: read.GetResource(), Namespace: read.GetNamespace(), Name: read.GetName(),
	}
}

// authorizePast answers an access review that is sent to the past: what would a request there be told?
func (w *write) authorizePast(a authorizer.Attributes) (authorizer.Decision, string, error) {
	answer := w.authorize(a)
	switch verb := a.GetVerb(); {
	case !answer.Allowed() || !a.IsResourceRequest() && verb == "get" || verb == HistoryVerb:
	case !Reads(verb):
		return authorizer.DecisionDeny, "the past is read-only", nil
	default:
		if answer = w.authorize(HistoryOf(a)); !answer.Allowed() && answer.Reason == "" {
			answer.Reason = "reading the past needs the verb " + HistoryVerb
		}
	}
	return answer.Decision, answer.Reason, answer.Err
}

// pastStatus returns the status for an error about the past, or nil for any other.
func pastStatus(err error) apierrors.APIStatus {
	gone := func(message string, details metav1.StatusDetails) apierrors.APIStatus {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusGone, Reason: metav1.StatusReasonExpired, Message: message, Details: &details,
		}}
	}
	if e, ok := errors.AsType[*state.HorizonError](err); ok {
		from := strconv.FormatInt(e.Horizon.Revision, 10)
		if !e.Horizon.Recorded.IsZero() {
			from = e.Horizon.Recorded.UTC().Format(time.RFC3339Nano)
		}
		return gone(e.Error(), metav1.StatusDetails{Kind: e.Resource, Causes: []metav1.StatusCause{{Type: change.CauseHorizon, Message: from}}})
	}
	if e, ok := errors.AsType[*state.PurgedError](err); ok {
		return gone(fmt.Sprintf("%v; a list can pass it over with the field selector metadata.name!=%s", e, e.Name), metav1.StatusDetails{
			Kind: e.Resource, Name: e.Name, Causes: []metav1.StatusCause{{Type: change.CausePurged, Message: e.Namespace + "/" + e.Name}},
		})
	}
	if errors.Is(err, state.ErrNoMoment) {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}
