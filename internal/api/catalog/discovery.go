package catalog

import (
	"cmp"
	"slices"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// Groups returns the API groups, with the core group, whose name is empty, among them.
func (c *Catalog) Groups() []metav1.APIGroup {
	var groups []metav1.APIGroup
	places := map[string]int{}
	for _, e := range c.served {
		served := metav1.GroupVersionForDiscovery{GroupVersion: e.Kind.APIVersion(), Version: e.Kind.Version}
		i, known := places[e.Kind.Group]
		if !known {
			i, groups = len(groups), append(groups, metav1.APIGroup{Name: e.Kind.Group})
			places[e.Kind.Group] = i
		}
		if !slices.Contains(groups[i].Versions, served) {
			groups[i].Versions = append(groups[i].Versions, served)
		}
	}
	for i, group := range groups {
		slices.SortFunc(group.Versions, func(a, b metav1.GroupVersionForDiscovery) int {
			return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
		})
		groups[i].PreferredVersion = group.Versions[0]
	}
	return groups
}

// Resources describes a group version in the plain form of discovery.
func (c *Catalog) Resources(gv schema.GroupVersion) []metav1.APIResource {
	var resources []metav1.APIResource
	for _, main := range c.within(gv) {
		k := main.Kind
		resources = append(resources, metav1.APIResource{
			Name: k.Plural, SingularName: k.Singular, Namespaced: k.Namespaced, Kind: k.Kind,
			Verbs: main.Verbs, ShortNames: k.ShortNames, Categories: k.Categories,
		})
		for _, sub := range sortedSubresources(main) {
			r := metav1.APIResource{
				Name: k.Plural + "/" + sub.Subresource, Namespaced: k.Namespaced, Kind: sub.Body.Kind, Verbs: sub.Verbs,
			}
			if sub.Body.GroupVersion != gv {
				r.Group, r.Version = sub.Body.Group, sub.Body.Version
			}
			resources = append(resources, r)
		}
	}
	return resources
}

// Aggregated describes a group in the aggregated form of discovery.
func (c *Catalog) Aggregated(group metav1.APIGroup) discoveryv2.APIGroupDiscovery {
	described := discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: group.Name}}
	for _, v := range group.Versions {
		served := discoveryv2.APIVersionDiscovery{Version: v.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent}
		for _, main := range c.within(schema.GroupVersion{Group: group.Name, Version: v.Version}) {
			served.Resources = append(served.Resources, aggregatedResource(main))
		}
		described.Versions = append(described.Versions, served)
	}
	return described
}

func aggregatedResource(main *Endpoint) discoveryv2.APIResourceDiscovery {
	k := main.Kind
	r := discoveryv2.APIResourceDiscovery{
		Resource: k.Plural, SingularResource: k.Singular, Scope: discoveryv2.ScopeCluster, ResponseKind: responseKind(main),
		Verbs: main.Verbs, ShortNames: k.ShortNames, Categories: k.Categories,
	}
	if k.Namespaced {
		r.Scope = discoveryv2.ScopeNamespace
	}
	for _, sub := range sortedSubresources(main) {
		r.Subresources = append(r.Subresources, discoveryv2.APISubresourceDiscovery{
			Subresource: sub.Subresource, ResponseKind: responseKind(sub), Verbs: sub.Verbs,
		})
	}
	return r
}

// responseKind leaves out a group and version that are those of the resource, as clients expect.
func responseKind(e *Endpoint) *metav1.GroupVersionKind {
	if e.Body.GroupVersion == e.Kind.GroupVersion {
		return &metav1.GroupVersionKind{Kind: e.Body.Kind}
	}
	return &metav1.GroupVersionKind{Group: e.Body.Group, Version: e.Body.Version, Kind: e.Body.Kind}
}

func (c *Catalog) within(gv schema.GroupVersion) []*Endpoint {
	var within []*Endpoint
	for _, e := range c.served {
		if e.Kind.GroupVersion == gv {
			within = append(within, e)
		}
	}
	slices.SortFunc(within, func(a, b *Endpoint) int { return cmp.Compare(a.Kind.Plural, b.Kind.Plural) })
	return within
}

func sortedSubresources(main *Endpoint) []*Endpoint {
	if main.Origin != nil {
		return main.subresources
	}
	listed := slices.DeleteFunc(slices.Clone(main.subresources), func(e *Endpoint) bool { return e.Stream != nil && e.Stream.Unlisted })
	return slices.SortedFunc(slices.Values(listed), func(a, b *Endpoint) int {
		return cmp.Compare(a.Subresource, b.Subresource)
	})
}
