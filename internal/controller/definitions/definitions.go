// Package definitions does for CustomResourceDefinitions what a request cannot: it writes which names each
// has been granted, and deletes the objects of one that is being deleted. Elsewhere the API server does
// this, so it cannot be switched off. It watches no custom resource until its definition is deleted.
package definitions

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/kinds/crd"
)

type registrar struct {
	controller.Env
	// unsettled has API groups, since the names in one are granted one at a time. doomed has definitions.
	unsettled, doomed *controller.Queue[string]

	mu sync.Mutex
	// groups has the definitions by group and name. No name is granted until it is complete.
	groups   map[string]map[string]*entry
	complete bool
}

// entry is one definition.
type entry struct {
	name string
	// changed is set if it has changed since it was read. The registrar's lock guards it.
	changed bool

	// These belong to the work on the group.
	def     *v1.CustomResourceDefinition
	settled bool
}

// New returns the controller of definitions.
func New(env controller.Env) controller.Controller {
	r := &registrar{Env: env, groups: map[string]map[string]*entry{}}
	r.unsettled = controller.NewQueue(env, controller.Work[string]{
		Task: "establish a definition", Do: r.settle, Workers: 8,
	})
	r.doomed = controller.NewQueue(env, controller.Work[string]{
		Task: "delete a definition", Do: r.cleanUp, Workers: maxCleanUps,
	})
	return r
}

func (r *registrar) Watches(resource *controller.Resource) bool { return resource.IsDefinitions() }

func (r *registrar) Observe(e *controller.Event) {
	_, group, _ := strings.Cut(e.Name, ".")
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e.Type {
	case controller.Reset:
		clear(r.groups)
		r.complete = false
		return
	case controller.Synced:
		r.complete = true
		for group := range r.groups {
			r.unsettled.Add(group)
		}
		return
	case controller.Deleted:
		if delete(r.groups[group], e.Name); len(r.groups[group]) == 0 {
			delete(r.groups, group)
		}
	default:
		if r.groups[group] == nil {
			r.groups[group] = map[string]*entry{}
		}
		if r.groups[group][e.Name] == nil {
			r.groups[group][e.Name] = &entry{name: e.Name}
		}
		r.groups[group][e.Name].changed = true
		if e.Deletion != nil {
			r.doomed.Add(e.Name)
		}
	}
	r.unsettled.Add(group)
}

// settle gives the definitions of a group their status. The earliest claim to a name wins, as it does in the
// server, which serves a kind before its status says so.
func (r *registrar) settle(ctx context.Context, group string) error {
	entries, err := r.load(ctx, group)
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b *entry) int {
		x, y := a.def.ResourceVersion, b.def.ResourceVersion
		return cmp.Or(cmp.Compare(len(x), len(y)), cmp.Compare(x, y))
	})
	all := make([]*v1.CustomResourceDefinition, len(entries))
	for i, e := range entries {
		all[i] = e.def
	}
	var refusals error
	for _, e := range entries {
		if e.settled {
			continue
		}
		status, changed := crd.Settle(e.def, all, time.Now())
		if !changed {
			e.settled = apihelpers.IsCRDConditionTrue(e.def, v1.NamesAccepted)
			continue
		}
		switch err := r.SetStatus(ctx, pathOf(e.name), e.def.ResourceVersion, status); {
		case err == nil:
			e.def.Status, e.def = status, nil
		case apierrors.IsInvalid(err), apierrors.IsForbidden(err):
			refusals = errors.Join(refusals, err) // One definition's trouble does not hold up its group.
		default:
			e.def = nil
			return err
		}
	}
	return refusals
}

// load returns the definitions of a group, after reading those that have changed.
func (r *registrar) load(ctx context.Context, group string) (entries []*entry, err error) {
	r.mu.Lock()
	for _, e := range r.groups[group] {
		if e.changed {
			e.changed, e.def = false, nil
		}
		if r.complete {
			entries = append(entries, e)
		}
	}
	r.mu.Unlock()

	for _, e := range entries {
		if e.def == nil {
			e.settled = false
			if e.def, err = r.read(ctx, e.name); controller.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return e.def == nil }), nil
}
