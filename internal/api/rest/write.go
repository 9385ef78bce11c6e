package rest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// maxStoredBytes bounds an object as it is stored. It leaves room for a full ConfigMap in which every
// byte needs an escape.
const maxStoredBytes = 8 << 20

// write is one attempt at a write. It is the kind.Cluster that the attempt's rules see.
type write struct {
	catalog.Reader
	call    kind.Call
	service *Service
	request *Request
	txn     *state.Txn

	// stored is set if the last change of the transaction stores the answer's object.
	stored  bool
	deletes []*deletion
	need    state.Need
	// stoodBack is set once the attempt has waited for another process.
	stoodBack bool

	// The rest is admission's. Only the precedent outlives the attempt.
	deleteOptions *metav1.DeleteOptions
	round         match.Round
	yielded       bool
	precedent     *precedent
}

// transact runs attempts at a write until one is stored or fails. The request keeps the warnings of the last.
func (s *Service) transact(ctx context.Context, r *Request, dryRun bool, attempt func(*write) (Answer, error)) (Answer, error) {
	if err := s.prepareWorkspaces(ctx, r); err != nil {
		return Answer{}, err
	}
	var w *write
	var earlier *precedent
	var answer Answer
	var paid state.Impact
	earlierWarnings := len(r.Warnings)
	store := s.storeOf(r)
	stored, revision, err := store.Update(ctx, state.Author{User: r.User.GetName(), Verb: r.Verb, Subresource: r.Endpoint.Subresource}, func(txn *state.Txn) (err error) {
		// Between attempts a write waits for its keys or for the log.
		r.Ticket.Resume()
		defer r.Ticket.Pause()
		r.Warnings = r.Warnings[:earlierWarnings]
		w = &write{Reader: s.Catalogs.Reader(txn.View, r.Workspace), service: s, request: r, txn: txn, precedent: earlier}
		if err := s.rebind(r, txn.View); err != nil {
			return err
		}
		if origin := r.Endpoint.Origin; origin != nil {
			txn.Require(origin.Key)
			if r.Endpoint.Codec.Remote() {
				w.standBack() // for the converter
			}
		}
		w.call = kind.Call{
			Kind: r.Endpoint.Kind, Subresource: r.Endpoint.Subresource, Namespace: r.Namespace, Name: r.Name,
			Context: ctx, User: r.User, DryRun: dryRun, Now: txn.Now, Apart: store.Apart(), Cluster: w,
		}
		if answer, err = attempt(w); err == nil {
			err = w.limit()
		}
		if dryRun {
			txn.Discard()
		}
		if !r.valid.IsZero() {
			txn.Backdate(r.scope(), r.valid)
		}
		// With a line for the cores, CPU is worth more to those in it than a prompt flush.
		txn.Patient, earlier = r.Ticket.InCrowd(), w.precedent
		if err == nil {
			err = w.charge(&paid)
		}
		return err
	})
	if r.settle(revision, err); err != nil {
		return Answer{}, err
	}
	if w.stored && stored != nil {
		answer.Value.(kind.Object).SetResourceVersion(strconv.FormatInt(revision, 10))
		if !r.Endpoint.IsScale() {
			if answer.Stored, err = r.convert(ctx, stored); err != nil {
				return Answer{}, err
			}
		}
	}
	for _, d := range w.deletes {
		d.request.Ticket = r.Ticket
		if _, err := d.run(ctx); err != nil {
			return Answer{}, err
		}
	}
	return answer, nil
}

// live returns the object that the request names, or nil if there is none.
func (w *write) live() (*state.Object, kind.Object, error) {
	stored := w.View.Get(w.request.key(w.call.Name))
	if stored == nil {
		return nil, nil, nil
	}
	shown := [...]*state.Object{stored}
	if err := w.request.Endpoint.Codec.Convert(w.call.Context, shown[:]); err != nil {
		return stored, nil, err
	}
	obj, err := w.request.Endpoint.Codec.Decode(shown[0])
	return shown[0], obj, err
}

// store adds the request's own object to the transaction, unless that would change nothing.
func (w *write) store(obj kind.Object) error {
	changed, err := w.put(w.request.Endpoint, obj)
	if w.stored = changed; err == nil && (!changed || w.call.DryRun) {
		return w.readBack(obj)
	}
	return err
}

var encodeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (w *write) put(e *catalog.Endpoint, obj kind.Object) (changed bool, err error) {
	if workspace, ok := obj.(*keelsonv1.Workspace); ok {
		if err := w.keepWorkspace(workspace); err != nil {
			return false, err
		}
	}
	buffer := encodeBuffers.Get().(*[]byte)
	defer encodeBuffers.Put(buffer)
	content, err := e.Codec.Encode(w.call.Context, (*buffer)[:0], obj)
	if status := apierrors.APIStatus(nil); errors.As(err, &status) || err != nil && w.call.Context.Err() != nil {
		return false, err
	} else if err != nil {
		return false, badRequest("the %s cannot be stored: %v", e.Kind.Kind, err)
	}
	*buffer = content.JSON
	// Marking an object for deletion makes it a little larger, and must always work.
	if len(content.JSON) > maxStoredBytes && w.call.Operation != kind.Delete {
		return false, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("the %s would take %d bytes, and the limit is %d; split it", e.Kind.Kind, len(content.JSON), maxStoredBytes))
	}
	key := w.Key(e.Resource, obj.GetNamespace(), obj.GetName())
	// Writing an object back as it is moves it to the storage version.
	if live := w.View.Get(key); live != nil && bytes.Equal(live.JSON(), content.JSON) && live.APIVersion() == content.APIVersion {
		return false, nil
	}
	w.txn.Put(key, content)
	return true, nil
}

// Put implements kind.Cluster.
func (w *write) Put(resource string, obj kind.Object) error {
	e, err := w.Endpoint(resource)
	if err != nil {
		return err
	}
	live := w.View.Get(w.Key(resource, obj.GetNamespace(), obj.GetName()))
	switch version := obj.GetResourceVersion(); {
	case version == "" && live != nil:
		return apierrors.NewAlreadyExists(e.Kind.GroupResource(), obj.GetName())
	case version == "":
		stampNew(obj, w.call.Now)
	case live == nil || version != strconv.FormatInt(live.Revision, 10):
		return modified(e.Kind, obj.GetName())
	}
	_, err = w.put(e, obj)
	return err
}

// Remove implements kind.Cluster.
func (w *write) Remove(resource, namespace, name string) {
	w.txn.Delete(w.Key(resource, namespace, name))
}

// Delete implements kind.Cluster.
func (w *write) Delete(resource, namespace, name string, options *metav1.DeleteOptions) {
	r := &Request{
		Workspace: w.Workspace, Endpoint: w.Catalog.Stored(resource), Verb: "delete", Namespace: namespace, Name: name, User: w.call.User,
		Exempt: true, // Webhooks and policies have seen the action.
		valid:  w.request.valid,
	}
	if options == nil {
		options = &metav1.DeleteOptions{}
	}
	w.deletes = append(w.deletes, &deletion{service: w.service, request: r, options: options, dryRun: w.call.DryRun})
}

// Authorize implements kind.Cluster.
func (w *write) Authorize(attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	if w.request.Past != nil {
		return w.authorizePast(attributes)
	}
	answer := w.authorize(attributes)
	return answer.Decision, answer.Reason, answer.Err
}

func (w *write) authorize(attributes authorizer.Attributes) authz.Answer {
	if w.service.Authorizer.Remote() {
		w.standBack() // for the authorization webhook
		defer w.request.Ticket.Resume()
	}
	return w.service.Authorizer.Authorize(w.call.Context, &w.Reader, attributes)
}

// Permissions implements kind.Cluster.
func (w *write) Permissions(who user.Info, namespace string) ([]rbacv1.PolicyRule, error) {
	return w.service.Authorizer.Permissions(&w.Reader, who, namespace)
}

// Warn implements kind.Cluster.
func (w *write) Warn(text string) { w.request.Warnings = append(w.request.Warnings, text) }

// Annotate implements kind.Cluster.
func (w *write) Annotate(key, value string) { w.request.annotate(key, value) }

func (r *Request) annotate(key, value string) {
	if r.Annotations == nil {
		r.Annotations = map[string]string{}
	}
	r.Annotations[key] = value
}

// requireNamespace keeps a create from landing in a namespace that is gone, or whose deletion has begun since.
func (w *write) requireNamespace() error {
	const namespaces = "namespaces"
	// The server of one group has no namespaces. For its objects this is done where they are stored.
	if w.call.Namespace == "" || w.Catalog.Stored(namespaces) == nil {
		return nil
	}
	w.txn.Require(storage.Key{Scope: storage.Scope{Workspace: w.Workspace, Resource: namespaces}, Name: w.call.Namespace})
	_, err := w.Get(namespaces, "", w.call.Namespace)
	return err
}

// commit lets the kind add to the transaction of an object that is created, updated or removed.
func (w *write) commit(obj, old kind.Object) error {
	if commit := w.call.Kind.Commit; commit != nil {
		return commit(&w.call, obj, old)
	}
	return nil
}

func (w *write) warnAll(warnings []string) {
	w.request.Warnings = append(w.request.Warnings, warnings...)
}

func modified(k *kind.Kind, name string) error {
	// Clients and their tests match on these words.
	return apierrors.NewConflict(k.GroupResource(), name,
		errors.New("the object has been modified; please apply your changes to the latest version and try again"))
}
