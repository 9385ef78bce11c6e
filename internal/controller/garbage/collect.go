package garbage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
)

// notice is how long Pods outlast the start of their owner's foreground deletion. Its controller learns of the two by
// separate watches, and replaces a Pod whose end it sees first.
const notice = 250 * time.Millisecond

// collect deletes an object that has no owner left, and otherwise drops its references to those that are going.
//
// The object is read before its owners, and written only if it is unchanged. So an owner that orphans it and
// then goes, between the two reads, does not take it along.
func (c *collector) collect(ctx context.Context, at place) error {
	path, err := c.pathOf(ctx, at)
	if err != nil {
		return controller.IgnoreNotFound(err)
	}
	obj, err := c.GetMeta(ctx, path)
	if err != nil {
		return controller.IgnoreNotFound(err)
	}
	var kept []metav1.OwnerReference
	var found [absent + 1]bool
	var respite time.Duration
	for _, ref := range obj.Owners {
		s, err := c.lookUp(ctx, at.namespace, referredTo(ref))
		if err != nil {
			return err
		}
		if found[s] = true; s == waiting && at.resource.Is("", "pods") {
			respite = max(respite, notice-c.waitingFor(referredTo(ref)))
		}
		// An object that is already on its way goes on blocking the owners that wait for it.
		if s == present || obj.Deletion != nil && s != orphaning {
			kept = append(kept, ref)
		}
	}
	switch {
	case len(kept) == len(obj.Owners):
	case obj.Deletion != nil || found[present] || found[orphaning]:
		err = c.SetMeta(ctx, path, obj, "ownerReferences", kept)
	case respite > 0:
		c.suspects.AddAfter(at, respite)
	default:
		err = c.Delete(ctx, path, obj, policyFor(obj, found[waiting] && c.mayOwn(at, obj)))
	}
	return controller.IgnoreNotFound(err)
}

// mayOwn also counts an object with no known dependents, since it may have new ones; but not such a Pod.
// kube-controller-manager would take a Pod's foreground deletion for a cycle, and stop its owners from waiting.
func (c *collector) mayOwn(at place, obj *controller.Meta) bool {
	known, _ := c.recall(identityOf(at.resource, obj))
	return !at.resource.Is("", "pods") || known.dependents != nil
}

// policyFor passes a foreground deletion down.
func policyFor(obj *controller.Meta, awaited bool) metav1.DeletionPropagation {
	switch {
	case slices.Contains(obj.Finalizers, orphaning.finalizer()):
		return metav1.DeletePropagationOrphan
	case awaited, slices.Contains(obj.Finalizers, waiting.finalizer()):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// lookUp finds the state of the owner that a reference from a namespace means. Only "present" comes from memory.
func (c *collector) lookUp(ctx context.Context, from string, id identity) (state, error) {
	known, confirm := c.recall(id)
	if known.confirmed && reaches(from, known.namespace) {
		return present, nil
	}
	catalog, err := c.Discovery.Catalog(ctx)
	if err != nil {
		return present, err
	}
	if r := catalog.Kind(id.kind); r != nil {
		if r.Namespaced && from == "" {
			return present, nil // The reference cannot say in which namespace to look.
		}
		if len(content.IsPathSegmentName(id.name)) > 0 {
			return absent, nil // No object has such a name.
		}
		obj, err := c.GetMeta(ctx, r.Path(from, id.name))
		switch {
		case err == nil && obj.UID != id.uid, isMissing(err, id.name):
			return absent, nil
		case err == nil:
			s := stateOf(obj)
			if s == present {
				confirm(obj.Namespace)
			}
			return s, nil
		case !apierrors.IsNotFound(err):
			return present, err
		}
	}
	if known.deleted {
		return c.confirmUndefined(ctx, id.kind)
	}
	// The kind is not served. Once it is, the start of its watch brings the dependents back here.
	c.Discovery.Doubt()
	return present, nil
}

// confirmUndefined is the live read for an owner that was deleted and whose kind has gone too.
func (c *collector) confirmUndefined(ctx context.Context, kind schema.GroupKind) (state, error) {
	catalog, err := c.Discovery.Refresh(ctx)
	if err == nil && catalog.Kind(kind) != nil {
		err = fmt.Errorf("the kind %s has just been defined again", kind)
	}
	return absent, err
}

// isMissing tells the answer that an object does not exist from the answer that its resource does not.
func isMissing(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}
