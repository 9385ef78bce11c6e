package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// A kind that has a server of its own goes through this package there. This file does the steps of such a write that
// need the whole cluster: admission, and the transaction.

// Review runs mutating or validating admission on a write of another server, whose endpoint is the request's or a
// subresource of that. It returns the object's JSON if that has changed.
func (s *Service) Review(ctx context.Context, r *Request, asked *admissionv1.AdmissionRequest, mutating bool) (changed []byte, _ error) {
	var options struct {
		metav1.DeleteOptions
		FieldManager, FieldValidation string
	}
	if raw := asked.Options.Raw; raw != nil && json.Unmarshal(raw, &options) != nil {
		return nil, badRequest("the options cannot be read")
	}
	r.Query = url.Values{"dryRun": options.DryRun, "fieldManager": {options.FieldManager}, "fieldValidation": {options.FieldValidation}}
	// What admission writes, such as a charge to a quota, is dropped here and done again with the transaction.
	_, err := s.transact(ctx, r, true, func(w *write) (Answer, error) {
		e := *r.Endpoint
		if body := schema.GroupVersionKind(asked.Kind); body != e.Kind.GroupVersionKind() {
			e.Body = new(*e.Kind)
			e.Body.GroupVersion, e.Body.Kind, e.Body.Conversion = body.GroupVersion(), body.Kind, nil
		}
		e.Subresource, r.Endpoint = asked.SubResource, &e
		w.call.Subresource, w.call.Operation, w.deleteOptions = e.Subresource, kind.Operation(asked.Operation), &options.DeleteOptions
		w.call.DryRun = len(options.DryRun) > 0
		obj, objErr := w.reviewed(asked.Object.Raw)
		old, oldErr := w.reviewed(asked.OldObject.Raw)
		if err := errors.Join(objErr, oldErr); err != nil || (obj == nil) != (w.call.Operation == kind.Delete) ||
			(old == nil) == (w.call.Operation == kind.Delete || w.call.Operation == kind.Update) {
			return Answer{}, badRequest("the objects cannot be read, or are not those of a %s: %v", asked.Operation, err)
		}
		if !mutating {
			return Answer{}, w.admit(obj, old)
		}
		err := w.runMutators(obj, old)
		if err == nil && w.round.Changed {
			changed, err = w.Encode(obj)
		}
		return Answer{}, err
	})
	return changed, err
}

func (w *write) reviewed(data []byte) (kind.Object, error) {
	if data == nil {
		return nil, nil
	}
	in, err := codec.Read(data, codec.JSON)
	if err != nil {
		return nil, err
	}
	body := w.request.Endpoint.Body
	obj := body.New()
	_, err = in.Decode(obj)
	obj.GetObjectKind().SetGroupVersionKind(body.GroupVersionKind())
	return obj, err
}

// Finished is a transaction that another server has taken through its kinds' rules.
type Finished struct {
	Conditions []storage.Condition
	Changes    []FinishedChange
	User       user.Info
	// Verb, Subresource and Valid are for the history.
	Verb, Subresource string
	Valid             time.Time
}

// FinishedChange is an object in its stored form, or with no content its removal.
type FinishedChange struct {
	storage.Key
	Content *state.Content
}

// StoreFinished stores a transaction, or fails with storage.ErrConflict. It returns the revision of the last change, or
// a later one if that is a removal.
func (s *Service) StoreFinished(ctx context.Context, f Finished) (int64, error) {
	last := f.Changes[len(f.Changes)-1]
	e, err := definedAs(s.Reader(last.Workspace), last.Key)
	if err != nil {
		return 0, err
	}
	// The subresource is only for the history, so its endpoint is not to be looked up.
	named := *e
	named.Subresource, named.Origin = f.Subresource, nil
	r := &Request{
		Workspace: last.Workspace, Endpoint: &named, Verb: f.Verb, Namespace: last.Namespace, Name: last.Name, User: f.User,
		Exempt: true, valid: f.Valid,
	}
	answer, err := s.transact(ctx, r, false, func(w *write) (answer Answer, err error) {
		r.Endpoint, w.call.Subresource = e, f.Subresource
		for _, c := range f.Conditions {
			w.txn.Require(c.Key)
			if live := w.View.Get(c.Key); live == nil && c.Revision != 0 || live != nil && live.Revision != c.Revision {
				return Answer{}, storage.ErrConflict
			}
		}
		for _, c := range f.Changes {
			if !slices.ContainsFunc(f.Conditions, func(condition storage.Condition) bool { return condition.Key == c.Key }) {
				return Answer{}, badRequest("the change to %q has no condition", c.Name)
			}
			w.need = state.Ordinary // Only the last change can speak for all, as it has seen them.
			obj, err := w.finish(c)
			if err != nil {
				return Answer{}, err
			}
			answer, w.stored = Answer{Item: render.Item{Value: obj}}, obj != nil
		}
		if !slices.ContainsFunc(f.Changes, func(c FinishedChange) bool { return c.Content != nil }) {
			w.call.Operation = kind.Delete
		}
		return answer, nil
	})
	if err != nil {
		return 0, err
	}
	if answer.Stored == nil {
		return s.Store.View().Revision, nil
	}
	return answer.Stored.Revision, nil
}

// definedAs returns the endpoint of a key's definition.
func definedAs(cluster *catalog.Reader, key storage.Key) (*catalog.Endpoint, error) {
	e := cluster.Catalog.Stored(key.Resource)
	if e == nil || e.Origin == nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf(
			"%s have no CustomResourceDefinition in force; restart their server, which registers them", key.Resource))
	}
	return e, nil
}

// finish adds one change to the transaction.
func (w *write) finish(c FinishedChange) (kind.Object, error) {
	e, err := definedAs(&w.Reader, c.Key)
	if err != nil {
		return nil, err
	}
	w.txn.Require(e.Origin.Key)
	if c.Content == nil {
		w.txn.Delete(c.Key)
		return nil, nil
	}
	if len(c.Content.JSON) > maxStoredBytes+(4<<10) { // with room for the marks of a deletion
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the limit for an object is %d bytes", maxStoredBytes))
	}
	obj, content, err := e.Codec.Accept(*c.Content)
	if err != nil {
		return nil, badRequest("the %s %q cannot be stored: %v", e.Kind.Kind, c.Name, err)
	}
	if obj.GetName() != c.Name || obj.GetNamespace() != c.Namespace || obj.GetUID() == "" {
		return nil, badRequest("the %s %q has no uid, or another name or namespace than its key", e.Kind.Kind, c.Name)
	}
	loose := *e.Kind
	loose.ValidName = func(string, bool) []string { return nil } // The kind's own server has the say, within what fits a path.
	if err := invalid(e.Kind.GroupVersionKind().GroupKind(), c.Name, validateMetadata(&loose, obj, nil)); err != nil {
		return nil, err
	}
	w.request.Endpoint, w.need = e, state.Ordinary
	w.call.Kind, w.call.Namespace, w.call.Name = e.Kind, c.Namespace, c.Name
	if live := w.View.Get(c.Key); live != nil {
		return obj, w.finishUpdate(c.Key, content, obj, live)
	}
	if err := w.makeRoomFor(obj); err != nil {
		return nil, err
	}
	w.txn.Put(c.Key, content)
	return obj, nil
}

func (w *write) finishUpdate(key storage.Key, content state.Content, obj kind.Object, live *state.Object) error {
	old, err := w.request.Endpoint.Codec.Shared(live)
	if err != nil {
		return err
	}
	if obj.GetUID() != old.GetUID() || obj.GetDeletionTimestamp() == nil && old.GetDeletionTimestamp() != nil {
		return badRequest("an update of %q changes its uid, or takes back its deletion", key.Name)
	}
	w.txn.Put(key, content)
	w.noteEnding(obj, old)
	return nil
}

// makeRoomFor holds a new object to the rules that must be part of its transaction: its namespace's, and its quotas'.
func (w *write) makeRoomFor(obj kind.Object) error {
	w.call.Operation, w.call.Subresource = kind.Create, ""
	if err := w.requireRoom(); err != nil {
		return err
	}
	for _, rule := range w.request.Endpoint.Admission {
		if rule.Name != "ResourceQuota" {
			continue
		}
		if err := rule.Validate(&w.call, obj, nil); err != nil {
			return w.refusal(err, obj)
		}
	}
	return nil
}
