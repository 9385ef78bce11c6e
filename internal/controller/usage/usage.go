// Package usage keeps the status of each ResourceQuota true: it shows the limits, and gives back
// what admission charged for objects that have since gone or shrunk. It reads nothing of a namespace
// that has no quota.
package usage

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/quota"
)

// resources is a set.
type resources map[schema.GroupResource]bool

type accountant struct {
	controller.Env
	*controller.Queue[string]

	mu sync.Mutex
	// limited has, for each namespace with a quota, the resources that its quotas count.
	limited map[string]resources
}

// New returns the controller that counts the usage of quotas.
func New(env controller.Env) controller.Controller {
	a := &accountant{Env: env, limited: map[string]resources{}}
	a.Queue = controller.NewQueue(env, controller.Work[string]{
		Task: "count a quota", Do: a.recount, Workers: 4, Paced: true,
	})
	return a
}

func (a *accountant) Watches(r *controller.Resource) bool { return r.Namespaced && !r.IsEvents() }

func (a *accountant) Observe(e *controller.Event) {
	source := e.Resource.GroupResource
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case e.Type == controller.Reset:
	case e.Type == controller.Synced:
		for namespace, counted := range a.limited {
			if counted[source] {
				a.Add(namespace)
			}
		}
	case e.Resource.Is("", "resourcequotas"),
		a.limited[e.Namespace][source] && (e.Type != controller.Modified || quota.Detailed(source)):
		a.Add(e.Namespace)
	}
}

// recount reads the quotas first, then the objects, and writes a status only if its quota is unchanged.
// Admission changes the quota with each charge, so no charge is ever lost.
func (a *accountant) recount(ctx context.Context, namespace string) error {
	quotas := controller.Core("resourcequotas")
	var ledgers []*ledger
	err := controller.List(ctx, a.Client, quotas.Path(namespace, ""), func(q *corev1.ResourceQuota) {
		ledgers = append(ledgers, newLedger(q))
	})
	if err != nil {
		return err
	}
	counted := a.heed(namespace, ledgers)
	catalog, err := a.Discovery.Catalog(ctx)
	if err != nil {
		return err
	}
	for source := range counted {
		// What cannot be counted keeps its last figure.
		if r := catalog.Resource(source); r != nil && r.Namespaced {
			err = errors.Join(err, a.count(ctx, namespace, r, ledgers))
		}
	}
	for _, l := range ledgers {
		if status := (corev1.ResourceQuotaStatus{Hard: l.Spec.Hard, Used: l.used}); !equality.Semantic.DeepEqual(status, l.Status) {
			// The change behind a conflict brings the next recount, with no need to back off.
			if refusal := a.SetStatus(ctx, quotas.Path(namespace, l.Name), l.ResourceVersion, status); !apierrors.IsConflict(refusal) {
				err = errors.Join(err, controller.IgnoreNotFound(refusal))
			}
		}
	}
	return err
}

// heed returns the resources that the quotas count. From here on, a change of one brings another recount.
func (a *accountant) heed(namespace string, ledgers []*ledger) resources {
	counted := resources{}
	for _, l := range ledgers {
		for source := range l.names {
			counted[source] = true
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limited[namespace] = counted; len(counted) == 0 {
		delete(a.limited, namespace)
	}
	return counted
}
