// Package apiservices keeps an APIService for each group and version that the server serves, and the Available
// condition of all. Elsewhere the API server does this, so it cannot be switched off. No request depends on these
// objects, so a start does not wait for them.
package apiservices

import (
	"context"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
)

const (
	collection = "/apis/" + v1.GroupName + "/v1/apiservices"

	// An APIService without this label is left as it is.
	managedLabel = apiregistration.ManagedLabel
	// The spec of a built-in version is the administrator's to change; that of a custom one is put back.
	builtIn, custom = "onstart", "true"
)

type keeper struct {
	controller.Env
	// The queue has one key: a pass over all costs two requests.
	*controller.Queue[struct{}]
	prober *prober
}

// New returns the controller of APIServices.
func New(env controller.Env) controller.Controller {
	k := &keeper{Env: env, prober: newProber(env)}
	k.Queue = controller.NewQueue(env, controller.Work[struct{}]{Task: "keep the APIServices", Do: k.keep, Workers: 1, Paced: true})
	return k
}

func (k *keeper) Watches(r *controller.Resource) bool {
	return r.IsDefinitions() || r.Is(v1.GroupName, "apiservices")
}

func (k *keeper) Observe(e *controller.Event) {
	if e.Type != controller.Reset && e.Type != controller.Existing {
		k.Add(struct{}{})
	}
}

func (k *keeper) keep(ctx context.Context, _ struct{}) error {
	// The objects are read first, so that none is judged by a discovery that is older than itself.
	var existing []*v1.APIService
	if err := controller.List(ctx, k.Client, collection, func(s *v1.APIService) { existing = append(existing, s) }); err != nil {
		return err
	}
	var foreign []schema.GroupVersion
	for _, s := range existing {
		if s.Spec.Service == nil {
			continue
		}
		k.prober.notice(s)
		if s.Labels[apiregistration.OwnServerLabel] == "" && helper.IsAPIServiceConditionTrue(s, v1.Available) {
			foreign = append(foreign, schema.GroupVersion{Group: s.Spec.Group, Version: s.Spec.Version})
		}
	}
	k.WatchAggregated(ctx, foreign)
	wanted, err := k.wanted(ctx)
	if err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(2 * controller.ParallelWrites)
	for _, s := range existing {
		local := wanted[s.Name]
		delete(wanted, s.Name)
		writes.Go(func() error { return controller.IgnoreRace(k.mend(ctx, s, local)) })
	}
	for _, s := range wanted {
		writes.Go(func() error { return controller.IgnoreRace(k.Create(ctx, collection, s)) })
	}
	return writes.Wait()
}

// mend makes the first change that an APIService needs. local is nil if the server does not serve its version.
func (k *keeper) mend(ctx context.Context, s, local *v1.APIService) error {
	path := collection + "/" + url.PathEscape(s.Name)
	switch managed := s.Labels[managedLabel]; {
	case local == nil && (managed == builtIn || managed == custom) && s.DeletionTimestamp == nil:
		return k.Delete(ctx, path, &controller.Meta{UID: s.UID, ResourceVersion: s.ResourceVersion}, "")
	case local != nil && managed == custom && !equality.Semantic.DeepEqual(s.Spec, local.Spec):
		s.Spec = local.Spec
		return k.Update(ctx, path, s)
	}
	if status, changed := apiregistration.WithCondition(s, apiregistration.Local(), time.Now()); changed && s.Spec.Service == nil {
		return k.SetStatus(ctx, path, s.ResourceVersion, status)
	}
	return nil
}

// wanted returns the local APIServices by name.
func (k *keeper) wanted(ctx context.Context) (map[string]*v1.APIService, error) {
	var served metav1.APIGroupList
	if err := k.Get(ctx, "/apis", &served); err != nil {
		return nil, err
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	return Local(append(served.Groups, core)), nil
}

// Local returns by name the APIServices of groups that the server serves itself.
func Local(groups []metav1.APIGroup) map[string]*v1.APIService {
	wanted := map[string]*v1.APIService{}
	for _, group := range groups {
		for _, version := range group.Versions {
			name, managed := version.Version+"."+group.Name, builtIn
			r, standard := apiregistration.LocalPriority(group.Name, version.Version)
			if !standard {
				managed = custom
			}
			wanted[name] = &v1.APIService{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{managedLabel: managed}},
				Spec: v1.APIServiceSpec{
					Group: group.Name, Version: version.Version, GroupPriorityMinimum: r.OfGroup, VersionPriority: r.OfVersion,
				},
			}
		}
	}
	delete(wanted, "v1."+v1.GroupName)
	delete(wanted, "v1beta1.metrics.k8s.io") // The name must be free for a metrics server, which takes precedence.
	return wanted
}
