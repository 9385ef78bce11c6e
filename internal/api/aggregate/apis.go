package aggregate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

// The rungs of the ladder.
const (
	builtIn    = "built-in"
	definition = "CRD"
	scripted   = "script"
	goKind     = "Go kind"
	ownServer  = "own server"
	aggregated = "aggregated"
)

// APIsPath is the route that answers with an APIList.
const APIsPath = "/keelson/v1/apis"

// APIList is all that a workspace serves, or is meant to.
type APIList struct {
	Items []API `json:"items"`
}

// API is the versions of one resource that are served in the same way.
type API struct {
	Group string `json:"group"`
	// Resource is "*" for those of a server that has not told them.
	Resource string   `json:"resource"`
	Versions []string `json:"versions"`
	Rung     string   `json:"rung"`
	Healthy  bool     `json:"healthy"`
	// By names the Service or the Scripts that serve it, and Problem says why it is not healthy.
	By      string `json:"by,omitempty"`
	Problem string `json:"problem,omitempty"`
}

type listing []API

func (l *listing) add(api API, version string) {
	at := slices.IndexFunc(*l, func(other API) bool {
		return other.Resource == api.Resource && other.Group == api.Group && other.Rung == api.Rung && other.Problem == api.Problem
	})
	if at < 0 {
		api.Healthy = api.Problem == ""
		at, *l = len(*l), append(*l, api)
	}
	(*l)[at].Versions = append((*l)[at].Versions, version)
}

// APIs describes a workspace. Others are built in too, though they are not in the catalog.
func (s *Servers) APIs(ctx context.Context, cluster *catalog.Reader, others []Version) ([]API, error) {
	var all listing
	for _, e := range cluster.Catalog.Served() {
		if e.Origin == nil {
			all.add(API{Group: e.Kind.Group, Resource: e.Kind.Plural, Rung: s.compiled[e.Kind.GroupVersion]}, e.Kind.Version)
		}
	}
	for _, v := range others {
		for _, r := range v.Resources {
			all.add(API{Group: v.Group, Resource: r.Resource, Rung: builtIn}, v.Version)
		}
	}
	backends := s.All(cluster)
	for i, v := range Versions(ctx, backends, true) {
		all.addBackend(backends[i], v)
	}
	if err := s.addDefinitions(&all, cluster); err != nil {
		return nil, err
	}
	for _, api := range all {
		slices.SortFunc(api.Versions, func(a, b string) int { return version.CompareKubeAwareVersionStrings(b, a) })
	}
	slices.SortStableFunc(all, func(a, b API) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource)) })
	return all, nil
}

func (l *listing) addBackend(b *Backend, v Version) {
	api := API{Group: v.Group, Rung: aggregated, By: b.Spec.Service.Namespace + "/" + b.Spec.Service.Name}
	stale := v.Freshness == discoveryv2.DiscoveryFreshnessStale
	if c := helper.GetAPIServiceConditionByType(b.APIService, v1.Available); c != nil && !b.Available() {
		api.Problem = c.Reason + ": " + c.Message
	} else if stale {
		api.Problem = "it has not told its resources"
	}
	var names []string
	for _, r := range v.Resources {
		names = append(names, r.Resource)
	}
	if b.StoresHere() {
		api.Rung = ownServer
	}
	if b.StoresHere() && stale {
		names = nil
		for _, r := range Resources(v.Group, v.Version, b.cluster.Catalog.Resources(b.Version())) {
			names = append(names, r.Resource)
		}
	}
	if names == nil {
		names = []string{"*"}
	}
	for _, api.Resource = range names {
		l.add(api, v.Version)
	}
}

func (s *Servers) addDefinitions(all *listing, cluster *catalog.Reader) error {
	scripts, err := kind.List[*keelsonv1.Script](cluster, "scripts."+keelsonv1.GroupName, "")
	if err != nil {
		return err
	}
	// One at a time, since a thousand definitions are large when decoded.
	for stored := range cluster.View.Collection(cluster.Key(crd.Resource, "", "").Scope).From("", "") {
		if e := cluster.Catalog.Stored(stored.Name); e != nil && e.Origin == nil {
			continue // A Go kind has taken its place.
		}
		d, err := kind.Get[*apiextensionsv1.CustomResourceDefinition](cluster, crd.Resource, "", stored.Name)
		if err != nil {
			return err
		}
		api := describeDefinition(cluster, d, scripts)
		for _, v := range d.Spec.Versions {
			switch b := s.Find(cluster, schema.GroupVersion{Group: api.Group, Version: v.Name}); {
			case !v.Served:
			case b == nil:
				all.add(api, v.Name)
			case api.Rung != ownServer:
				hidden := api
				hidden.Problem = "the APIService " + b.Name + " hides it"
				all.add(hidden, v.Name)
			}
		}
	}
	return nil
}

func describeDefinition(cluster kind.Reader, d *apiextensionsv1.CustomResourceDefinition, scripts []*keelsonv1.Script) API {
	api := API{Group: d.Spec.Group, Resource: d.Spec.Names.Plural, Rung: definition}
	converter := d.Annotations[keelsonv1.ConversionScriptAnnotation]
	var names []string
	for _, s := range scripts {
		// A script for all groups is a policy of the cluster, and no part of this API.
		if s.Name == converter || slices.ContainsFunc(s.Spec.Rules, func(r admissionv1.RuleWithOperations) bool {
			return slices.Contains(r.APIGroups, api.Group) && slices.ContainsFunc(r.Resources, func(name string) bool {
				name, _, _ = strings.Cut(name, "/")
				return name == api.Resource || name == "*"
			})
		}) {
			names = append(names, s.Name)
		}
	}
	if api.By = strings.Join(names, ","); names != nil || converter != "" {
		api.Rung = scripted
	}
	switch named := apihelpers.FindCRDCondition(d, apiextensionsv1.NamesAccepted); {
	case d.DeletionTimestamp != nil:
		api.Problem = "its definition is being deleted"
	case d.Labels[apiregistration.OwnServerLabel] != "":
		api.Rung, api.Problem = ownServer, "its server has no APIService, so it can only be read"
	case named != nil && named.Status != apiextensionsv1.ConditionTrue:
		api.Problem = named.Reason + ": " + named.Message
	case converter != "" && !slices.Contains(names, converter):
		api.Problem = fmt.Sprintf("there is no Script %q to convert it", converter)
	case d.Spec.Conversion != nil && d.Spec.Conversion.Webhook != nil && d.Spec.Conversion.Webhook.ClientConfig.Service != nil:
		s := d.Spec.Conversion.Webhook.ClientConfig.Service
		if _, err := webhook.Resolve(cluster, webhook.Service{Namespace: s.Namespace, Name: s.Name, Port: *s.Port}); err != nil {
			api.Problem = "its conversion webhook cannot be called: " + err.Error()
		}
	}
	return api
}
