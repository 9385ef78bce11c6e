package rest

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// The transaction that first stores a Workspace opens it, and the one that marks it as deleted closes it. So a workspace
// answers the request after its creation, and takes no write after its deletion.

// Workspaces is the name under which they are stored, in the root.
const Workspaces = "workspaces." + keelsonv1.GroupName

// Furnisher supplies what a new workspace starts with.
type Furnisher interface {
	// Base stores the standard objects that all workspaces share. It is called until the first has been opened.
	Base(ctx context.Context) error
	// Own returns the one standard object that differs from workspace to workspace, and its resource.
	Own(workspace int64) (resource string, obj kind.Object)
}

// WorkspaceKey returns where a Workspace is stored.
func WorkspaceKey(name string) storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: Workspaces}, Name: name}
}

// FindWorkspace returns the id and the phase of a workspace, or 0 and "". It decodes nothing.
func FindWorkspace(view *state.View, name string) (int64, keelsonv1.WorkspacePhase) {
	stored := view.Get(WorkspaceKey(name))
	if stored == nil {
		return 0, ""
	}
	id, _ := strconv.ParseInt(stored.Field("status.id"), 10, 64)
	return id, keelsonv1.WorkspacePhase(stored.Field("status.phase"))
}

// prepareWorkspaces precedes every write.
func (s *Service) prepareWorkspaces(ctx context.Context, r *Request) error {
	if r.Endpoint.Resource != Workspaces || r.Verb == "delete" || s.Store.View().HasBase() {
		return nil
	}
	// Another request may have been quicker, and have ended the time for it.
	if err := s.Furnisher.Base(ctx); err != nil && !s.Store.View().HasBase() {
		return err
	}
	return nil
}

// keepWorkspace adds to the transaction what goes with storing a Workspace.
func (w *write) keepWorkspace(obj *keelsonv1.Workspace) (err error) {
	if obj.DeletionTimestamp != nil {
		w.txn.CloseWorkspace(obj.Status.ID)
		return nil
	}
	if w.View.Get(WorkspaceKey(obj.Name)) != nil {
		return nil
	}
	if obj.Status.Phase = keelsonv1.WorkspaceReady; obj.Spec.From != nil {
		obj.Status.Phase = keelsonv1.WorkspaceCopying
		if obj.Status.SourceID, err = w.sourceOf(obj); err != nil {
			return err
		}
	}
	if obj.Status.ID, err = w.txn.OpenWorkspace(obj.Name); err != nil {
		return err
	}
	inside := *w
	inside.Workspace = obj.Status.ID
	return inside.Put(w.service.Furnisher.Own(obj.Status.ID))
}

// sourceOf returns the id of the workspace that a new one is to be a copy of.
func (w *write) sourceOf(obj *keelsonv1.Workspace) (int64, error) {
	from := obj.Spec.From
	// A copy has every Secret of its source, also of its past.
	admin := &authorizer.AttributesRecord{
		User: w.call.User, Verb: "admin", ResourceRequest: true,
		APIGroup: keelsonv1.GroupName, APIVersion: "v1", Resource: "workspaces", Name: from.Name,
	}
	if err := w.authorize(admin).Refusal(admin); err != nil {
		return 0, err
	}
	refuse := func(member, value, why string) error {
		return invalid(w.call.Kind.GroupVersionKind().GroupKind(), obj.Name,
			field.ErrorList{field.Invalid(field.NewPath("spec", "from", member), value, why)})
	}
	id, phase := FindWorkspace(w.View, from.Name)
	switch phase {
	case keelsonv1.WorkspaceReady:
	case "":
		return 0, refuse("name", from.Name, "there is no such workspace")
	default:
		return 0, refuse("name", from.Name, fmt.Sprintf("its phase is %s, and only a workspace that is Ready can be copied", phase))
	}
	if from.At == "" {
		return id, nil
	}
	_, err := w.service.Store.Moment(w.call.Context, id, from.At)
	if errors.Is(err, state.ErrNoMoment) || errors.As(err, new(*state.HorizonError)) {
		return 0, refuse("at", from.At, err.Error())
	}
	return id, err
}

// SettleWorkspace changes the status of the Workspace that has a name and an id, if there still is one. One that is being
// deleted goes once it has no id and no finalizer.
func (s *Service) SettleWorkspace(ctx context.Context, name string, id int64, change func(*keelsonv1.WorkspaceStatus)) error {
	r := &Request{
		Endpoint: s.Reader(0).Catalog.Stored(Workspaces), Verb: "update", Name: name, User: &user.DefaultInfo{Name: user.APIServerUser},
		Unlimited: true,
	}
	_, err := s.transact(ctx, r, false, func(w *write) (Answer, error) {
		_, live, err := w.live()
		obj, _ := live.(*keelsonv1.Workspace)
		if err != nil || obj == nil || obj.Status.ID != id {
			return Answer{}, err
		}
		if change(&obj.Status); obj.DeletionTimestamp != nil && !stays(w.call.Kind, obj) {
			return Answer{}, w.remove(obj)
		}
		_, err = w.put(r.Endpoint, obj)
		return Answer{}, err
	})
	return err
}

// checkTenancy refuses a revision from an earlier workspace of the same name: the changes since would not tell the client
// that what it knows has gone.
func (r *Request) checkTenancy(view *state.View, revision int64) error {
	if view.Predates(revision, r.scope()) {
		return apierrors.NewResourceExpired("too old resource version: it is from before this workspace was created; list again")
	}
	return nil
}
