package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
)

// writeAttempts is how often a write is made to an object that others write to as well.
const writeAttempts = 10

var errMoved = errors.New("it has changed since the plan was made; run the command again to see a new plan")

// settable returns a copy of an object without what only the server and controllers write.
func settable(o object) object {
	if !o.exists() {
		return o
	}
	o = o.clone()
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
	} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	if slices.Contains(o.resource.Subresources, "status") {
		delete(o.Object, "status")
	}
	return o
}

// wanted returns what a step is to write. It is whole unless an owner has yet to be made: the object must not name that
// one, or it would be garbage. A plan shows it all the same.
func (p *Plan) wanted(s *Step, planning bool) (want object, whole bool) {
	want, whole = settable(s.then), true
	var owners []metav1.OwnerReference
	for _, ref := range want.GetOwnerReferences() {
		switch uid, known := p.heirs[ref.UID]; {
		case uid != "":
			ref.UID = uid
			owners = append(owners, ref)
		case known && planning:
			ref.UID = "(new)"
			owners = append(owners, ref)
		case known:
			whole = false
		}
	}
	want.SetOwnerReferences(owners)
	// A Job, for one, selects its Pods by a label with its uid.
	labels := want.GetLabels()
	for name, value := range labels {
		if uid := p.heirs[types.UID(value)]; uid != "" && value != "" {
			labels[name] = string(uid)
			want.SetLabels(labels)
		}
	}
	if s.now.exists() {
		// A finalizer stands for something outside the cluster, which a revert does not undo.
		finalizers := s.now.GetFinalizers()
		for _, name := range want.GetFinalizers() {
			if !slices.Contains(finalizers, name) {
				finalizers = append(finalizers, name)
			}
		}
		want.SetFinalizers(finalizers)
	}
	adapt(want, s.now, s.now.exists() && s.now.GetUID() == s.then.GetUID())
	return want, whole
}

// Apply carries out the steps, and reports each as it is done or has failed. It returns an error if any has failed.
// Wherever it stops, nothing that it has written names an owner that is not there, and a new plan completes this one.
func (p *Plan) Apply(ctx context.Context, report func(*Step)) error {
	var unlinked []*Step
	// A step that fails may need a later one, such as a deletion that makes room in a quota.
	pending := p.Steps
	for tried := 0; len(pending) != tried; {
		var failed []*Step
		for _, s := range pending {
			whole, err := p.perform(ctx, s)
			switch s.Error = ""; {
			case err != nil && !client.IsRefusal(err) && !errors.Is(err, errMoved):
				s.Error = err.Error()
				return fmt.Errorf("%s: %w", s, err)
			case err != nil:
				s.Error, failed = advise(s, err), append(failed, s)
			case whole:
				report(s)
			default:
				unlinked = append(unlinked, s)
			}
		}
		tried, pending = len(pending), failed
	}
	for _, s := range unlinked {
		if whole, err := p.perform(ctx, s); err != nil {
			s.Error, pending = advise(s, err), append(pending, s)
		} else {
			if !whole {
				s.Notes = append(s.Notes, "without an owner that could not be brought back")
			}
			report(s)
		}
	}
	for _, s := range pending {
		report(s)
	}
	if len(pending) > 0 {
		return fmt.Errorf("%d of %d steps failed; mend the cause, and run the command again", len(pending), len(p.Steps))
	}
	return nil
}

func advise(s *Step, err error) string {
	switch status, _ := errors.AsType[*apierrors.StatusError](err); {
	case apierrors.IsInvalid(err) && s.Type == change.Updated:
		return err.Error() + "; if the field cannot change, delete the object and revert again"
	case apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces":
		return fmt.Sprintf("%v; revert namespace/%s brings it back with all that was in it", err, s.Namespace)
	}
	return err.Error()
}

// perform makes a step's write, and reports whether nothing is left to do for it.
func (p *Plan) perform(ctx context.Context, s *Step) (whole bool, err error) {
	if s.moved {
		return false, errMoved
	}
	if !s.then.exists() {
		return true, p.remove(ctx, s)
	}
	for range writeAttempts {
		var want object
		want, whole = p.wanted(s, false)
		if s.now.exists() && differ(key{}, settable(s.now), want) == nil {
			p.heirs[s.then.GetUID()] = s.now.GetUID()
			return whole, nil
		}
		switch err = p.write(ctx, s, want); {
		case err == nil:
			p.heirs[s.then.GetUID()] = s.now.GetUID()
			p.restoreManagers(ctx, s)
			return whole, nil
		case apierrors.IsInvalid(err) && yieldClaims(s.then, err):
			s.Notes = append(s.Notes, "with a new address or port, as its own has been taken")
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
			if err := p.lookAgain(ctx, s); err != nil {
				return false, err
			}
		default:
			return false, err
		}
	}
	return false, err
}

// lookAgain takes up an object's latest version, unless someone has changed what the plan showed. One that a
// controller has made in answer to an earlier step is no such change, and neither is the step's own write.
func (p *Plan) lookAgain(ctx context.Context, s *Step) error {
	latest, err := p.present.get(ctx, cmp.Or(s.now.resource, s.then.resource), s.Namespace, s.Name)
	if err != nil {
		return err
	}
	if !latest.exists() {
		return errMoved
	}
	same := func(o object) bool {
		o = settable(o)
		adapt(o, latest, true)
		return differ(key{}, o, settable(latest)) == nil
	}
	unchanged := s.now.exists() && s.now.GetUID() == latest.GetUID() && same(s.now) || s.Type == change.Created && madeByController(latest)
	if s.now = latest; !unchanged && s.then.exists() {
		want, _ := p.wanted(s, false)
		unchanged = same(want)
	}
	if !unchanged {
		s.moved = true
		return errMoved
	}
	return nil
}

func (p *Plan) write(ctx context.Context, s *Step, want object) error {
	method, path := http.MethodPost, want.resource.Path(s.Namespace, "")
	if s.now.exists() {
		method, path = http.MethodPut, want.path()
		want.SetResourceVersion(s.now.GetResourceVersion())
	}
	var answer json.RawMessage
	// A repeat of a write that did arrive is a conflict, which perform settles.
	err := client.Retry(ctx, func() error { return p.present.api.Send(ctx, method, path, []byte(want.data()), &answer) })
	if err == nil {
		s.now, err = parseObject(answer)
		s.now.resource = want.resource
	}
	return err
}

// restoreManagers hands the fields back to those who had applied them. The write has made them the revert's, and the
// next server-side apply, such as Helm's, would conflict with that.
func (p *Plan) restoreManagers(ctx context.Context, s *Step) {
	ofStatus := func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" }
	managers := slices.DeleteFunc(s.then.GetManagedFields(), ofStatus)
	if !slices.ContainsFunc(managers, func(e metav1.ManagedFieldsEntry) bool { return e.Operation == metav1.ManagedFieldsOperationApply }) {
		return
	}
	var err error
	for range writeAttempts {
		want := s.now.clone()
		want.SetManagedFields(append(slices.DeleteFunc(s.now.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return !ofStatus(e) }),
			managers...))
		if err = p.write(ctx, s, want); !apierrors.IsConflict(err) {
			break
		}
		if err = p.lookAgain(ctx, s); err != nil {
			break
		}
	}
	if err != nil {
		s.Notes = append(s.Notes, "its next server-side apply may need --force-conflicts, as its managers were not restored: "+err.Error())
	}
}

func (p *Plan) remove(ctx context.Context, s *Step) (err error) {
	for range writeAttempts {
		options := &metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{ResourceVersion: new(s.now.GetResourceVersion())},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		}
		err = client.Retry(ctx, func() error { return p.present.api.Send(ctx, http.MethodDelete, s.now.path(), options, nil) })
		if apierrors.IsNotFound(err) {
			return nil
		} else if !apierrors.IsConflict(err) {
			break
		}
		if err := p.lookAgain(ctx, s); err != nil {
			return err
		}
	}
	return err
}
