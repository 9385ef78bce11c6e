package transfer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/client"
)

const (
	importPath = "/keelson/v1/import"
	// parallelWrites is how many objects are on their way at once, so that they share the server's flushes.
	parallelWrites = 32
)

// Options say how to import.
type Options struct {
	// Overwrite replaces the objects that are there already.
	Overwrite bool
	// Namespace is that of objects which need one and name none.
	Namespace string
	Progress  Progress
}

// receipt is the server's answer to the import of one object.
type receipt struct {
	Outcome     string    `json:"outcome"`
	UID         types.UID `json:"uid"`
	Terminating bool      `json:"terminating"`
	Warnings    []string  `json:"warnings"`
}

// CheckImport fails unless this is a Keelson server that lets the user import. It changes nothing.
func (c *Cluster) CheckImport(ctx context.Context) error {
	err := c.do(ctx, http.MethodPost, importPath, []byte("{}"), &receipt{})
	if apierrors.IsBadRequest(err) {
		return nil
	}
	return cmp.Or(c.api.ExplainRoute(err), fmt.Errorf("%s is not a Keelson server", c.api.URL()))
}

// Import copies objects into Keelson, and notes in their Report what became of each. It returns an error only if
// it could not go on.
//
// Whenever it stops, nothing is there that a controller would take for garbage, and a second run completes the first:
//
//  1. Each object is stored with only those owner references whose owners are there, and not as being deleted.
//  2. The other references are added, if their owners have arrived.
//  3. Deletions begin again: only now has an owner all the dependents that it is to orphan or wait for, and a
//     namespace or a definition all its objects.
func (c *Cluster) Import(ctx context.Context, v *Inventory, options Options) (err error) {
	r := &run{Cluster: c, Options: options, Inventory: v, defined: map[schema.GroupKind]*object{}, doomed: map[string]bool{}}
	r.arrived, r.sought = map[types.UID]*arrival{}, map[types.UID]*arrival{}
	for _, o := range v.objects {
		if o.is(definitionKind) {
			kind, _ := definedBy(o)
			r.defined[kind] = o
		} else if o.is(namespaceKind) {
			r.doomed[o.Meta.Name] = o.Meta.Deletion != nil
		}
	}
	all := waves(v.objects)
	for i, wave := range all {
		// Definitions change what is served.
		if i == 0 || slices.ContainsFunc(all[i-1], func(o *object) bool { return o.is(definitionKind) }) {
			if r.served, _, err = c.discover(ctx); err != nil {
				return err
			}
		}
		if err := each(ctx, wave, r.place); err != nil {
			return err
		}
	}
	if err := each(ctx, r.unlinked, r.link); err != nil {
		return err
	}
	for _, last := range []bool{false, true} {
		now := slices.DeleteFunc(slices.Clone(r.terminating), func(a *arrival) bool { return (rank(a.groupKind()) == rankGround) != last })
		if err := each(ctx, now, r.terminate); err != nil {
			return err
		}
	}
	return nil
}

func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, item := range items {
		if stopped.Err() == nil {
			group.Go(func() error { return do(stopped, item) })
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// run is one import.
type run struct {
	*Cluster
	*Inventory
	Options
	// served is what the destination serves, defined has the definitions among the objects, and doomed
	// says which of the namespaces are being deleted.
	served  catalog
	defined map[schema.GroupKind]*object
	doomed  map[string]bool

	mu   sync.Mutex
	done int64
	// arrived has the objects of this run by uid, and sought the owners that were looked for in the destination.
	arrived, sought       map[types.UID]*arrival
	unlinked, terminating []*arrival
}

// arrival is an object that is in the destination.
type arrival struct {
	*object
	receipt
}

// place stores an object, as far as it is safe to.
func (r *run) place(ctx context.Context, o *object) error {
	defer r.advance()
	resource := r.served.find(o.GroupVersionKind())
	if resource == nil {
		r.unserved(o)
		return nil
	}
	if o.Meta.Namespace = cmp.Or(o.Meta.Namespace, r.Namespace); !resource.Namespaced {
		o.Meta.Namespace = ""
	}
	if o.is(rangeKind) && o.Meta.Name == "kubernetes" {
		if needed, err := r.renameRange(ctx, o, resource); !needed || err != nil {
			return err
		}
	}
	owners := r.presentOwners(o)
	sent := *o
	err := sent.edit(func(top, meta fields) {
		meta.set("name", o.Meta.Name)
		meta.set("namespace", o.Meta.Namespace)
		meta.set("ownerReferences", owners)
		delete(meta, "deletionTimestamp")
		if o.is(namespaceKind) && o.Meta.Deletion != nil {
			activate(top)
		}
	})
	if err != nil {
		return err
	}
	path, a := importPath, &arrival{object: o}
	if r.Overwrite {
		path += "?overwrite=true"
	}
	if err := r.do(ctx, http.MethodPost, path, sent.data, &a.receipt); err != nil {
		return r.refused(o, err)
	}
	r.Report.count(a.Outcome)
	for _, warning := range a.Warnings {
		r.Report.warn(warning, o.String())
	}
	if o.is(mutatingKind) || o.is(validatingKind) {
		r.Report.warn("these webhooks are now in force; until they can be reached, the writes that they guard may be refused", o.String())
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.arrived[a.UID] = a
	// An object that was there may be one for which an earlier run had to hold references back.
	if len(owners) < len(o.Meta.Owners) || len(owners) > 0 && a.Outcome == "present" {
		r.unlinked = append(r.unlinked, a)
	}
	if o.Meta.Deletion != nil && !a.Terminating {
		r.terminating = append(r.terminating, a)
	}
	return nil
}

// activate gives a namespace the phase that goes with no deletion.
func activate(top fields) {
	status := fields{}
	_ = json.Unmarshal(top["status"], &status) // Without a status there is nothing to keep.
	if status != nil {
		status.set("phase", "Active")
		top.set("status", status)
	}
}

func (r *run) advance() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done++
	r.Progress("Importing", r.done, int64(len(r.objects)))
}

func (r *run) unserved(o *object) {
	switch {
	case r.defined[o.groupKind()] != nil:
		r.Report.fail(fmt.Sprintf("its definition was not imported, or does not serve %s", o.APIVersion), o.String())
	case r.whole:
		r.Report.skip(fmt.Sprintf("Keelson does not serve %s in %s", o.Kind, o.APIVersion), o.String())
	default:
		r.Report.fail(fmt.Sprintf("Keelson does not serve %s in %s; if it is a custom kind, import its definition too", o.Kind, o.APIVersion),
			o.String())
	}
}

// refused notes why an object was not stored, and returns the error only if no other object would fare better.
func (r *run) refused(o *object, err error) error {
	definition := r.defined[o.groupKind()]
	doomed := r.doomed[o.Meta.Namespace] || definition != nil && definition.Meta.Deletion != nil
	switch {
	case !client.IsRefusal(err) || client.IsBusy(err):
		return fmt.Errorf("import %s: %w", o, err)
	case doomed && (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)):
		r.Report.skip("their namespace or definition is being deleted, and has already lost them", o.String())
	default:
		r.Report.fail(err.Error(), o.String())
	}
	return nil
}

// renameRange deals with the source's default range of Service addresses. Keelson keeps its own default, so another
// range comes in beside it.
func (r *run) renameRange(ctx context.Context, o *object, ranges *client.Resource) (needed bool, _ error) {
	var own hints
	if err := r.api.Get(ctx, ranges.Path("", o.Meta.Name), &own); err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("read the range of Service addresses: %w", err)
	}
	cidrs := o.hints().Spec.CIDRs
	if !slices.ContainsFunc(cidrs, func(cidr string) bool { return !slices.Contains(own.Spec.CIDRs, cidr) }) {
		r.Report.skip("the default range of Service addresses, which Keelson has too", o.String())
		return false, nil
	}
	o.Meta.Name += "-" + strings.NewReplacer("/", "-", ":", "-", ".", "-").Replace(strings.Join(cidrs, "-"))
	r.Report.warn("the source's default range of Service addresses is not Keelson's, and was added beside it under this name", o.String())
	return true, nil
}
