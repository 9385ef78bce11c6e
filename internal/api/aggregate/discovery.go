package aggregate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
)

// Version is an entry of discovery that is not in the catalog.
type Version struct {
	Group string
	apiregistration.Priority
	discoveryv2.APIVersionDiscovery
}

// Versions describes the backends, with their resources if asked. One that has not told them is stale.
func Versions(ctx context.Context, backends []*Backend, withResources bool) []Version {
	resources := make([][]discoveryv2.APIResourceDiscovery, len(backends))
	if withResources {
		resources = learn(ctx, backends, (*Backend).Path, fromResourceList)
	}
	all := make([]Version, len(backends))
	for i, b := range backends {
		all[i] = Version{
			b.Spec.Group, apiregistration.Priority{OfGroup: b.Spec.GroupPriorityMinimum, OfVersion: b.Spec.VersionPriority},
			discoveryv2.APIVersionDiscovery{Version: b.Spec.Version, Resources: resources[i], Freshness: discoveryv2.DiscoveryFreshnessCurrent},
		}
		if resources[i] == nil {
			all[i].Freshness, all[i].Resources = discoveryv2.DiscoveryFreshnessStale, b.storedResources()
		}
	}
	return all
}

// storedResources returns those whose metadata can be read without the backend. With them the garbage collector
// knows which owners have to wait for it.
func (b *Backend) storedResources() []discoveryv2.APIResourceDiscovery {
	if !b.StoresHere() {
		return nil
	}
	defined := b.cluster.Catalog.Resources(b.Version())
	return Resources(b.Spec.Group, b.Spec.Version, slices.DeleteFunc(defined, func(r metav1.APIResource) bool {
		stored := b.cluster.Catalog.Stored(r.Name + "." + b.Spec.Group)
		return stored == nil || stored.Kind.Version != b.Spec.Version
	}))
}

func fromResourceList(b *Backend, data []byte) ([]discoveryv2.APIResourceDiscovery, error) {
	var list metav1.APIResourceList
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, err
	}
	return Resources(b.Spec.Group, b.Spec.Version, list.APIResources), nil
}

// Resources turns the plain form of discovery, which every server has, into the aggregated one. The result is not nil.
func Resources(group, version string, plain []metav1.APIResource) []discoveryv2.APIResourceDiscovery {
	all, places := []discoveryv2.APIResourceDiscovery{}, map[string]int{}
	for _, r := range plain {
		name, subresource, isSubresource := strings.Cut(r.Name, "/")
		at, known := places[name]
		if !known {
			// A subresource may have no resource above it. Clients pass over an entry with an empty kind.
			at, places[name] = len(all), len(all)
			all = append(all, discoveryv2.APIResourceDiscovery{
				Resource: name, Scope: discoveryv2.ScopeCluster, ResponseKind: &metav1.GroupVersionKind{}, Verbs: []string{},
			})
		}
		entry, answer := &all[at], &metav1.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
		if r.Version == "" {
			answer.Group, answer.Version = cmp.Or(r.Group, group), version
		}
		if r.Namespaced {
			entry.Scope = discoveryv2.ScopeNamespace
		}
		if isSubresource {
			entry.Subresources = append(entry.Subresources,
				discoveryv2.APISubresourceDiscovery{Subresource: subresource, ResponseKind: answer, Verbs: r.Verbs})
			continue
		}
		entry.ResponseKind, entry.SingularResource = answer, cmp.Or(r.SingularName, strings.ToLower(r.Kind))
		entry.Verbs, entry.ShortNames, entry.Categories = r.Verbs, r.ShortNames, r.Categories
	}
	return all
}

// Merge returns the local groups with other versions among them, or in place of theirs, by their priorities. Groups
// that it does not touch keep their order.
func Merge(local []discoveryv2.APIGroupDiscovery, others []Version) []discoveryv2.APIGroupDiscovery {
	type group struct {
		discoveryv2.APIGroupDiscovery
		priority int32
	}
	ranked := func(g discoveryv2.APIGroupDiscovery) (versions []Version) {
		for _, v := range g.Versions {
			priority, _ := apiregistration.LocalPriority(g.Name, v.Version)
			versions = append(versions, Version{g.Name, priority, v})
		}
		return versions
	}
	touched := map[string][]Version{}
	var names []string
	for _, v := range others {
		if touched[v.Group] == nil {
			names = append(names, v.Group)
		}
		touched[v.Group] = append(touched[v.Group], v)
	}
	var groups []group
	for _, g := range local {
		if touched[g.Name] == nil {
			groups = append(groups, group{g, ranked(g)[0].OfGroup})
			continue
		}
		for _, v := range ranked(g) {
			if !slices.ContainsFunc(touched[g.Name], func(other Version) bool { return other.Version == v.Version }) {
				touched[g.Name] = append(touched[g.Name], v)
			}
		}
	}
	for _, name := range names {
		slices.SortFunc(touched[name], func(a, b Version) int {
			return cmp.Or(cmp.Compare(b.OfVersion, a.OfVersion), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
		})
		g := group{APIGroupDiscovery: discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: name}}}
		for _, v := range touched[name] {
			g.Versions, g.priority = append(g.Versions, v.APIVersionDiscovery), max(g.priority, v.OfGroup)
		}
		// After the last group that outranks it, so that a user's kind takes no built-in kind's name by accident.
		at := len(groups)
		for at > 0 && cmp.Or(cmp.Compare(groups[at-1].priority, g.priority), cmp.Compare(name, groups[at-1].Name)) < 0 {
			at--
		}
		groups = slices.Insert(groups, at, g)
	}
	merged := make([]discoveryv2.APIGroupDiscovery, len(groups))
	for i, g := range groups {
		merged[i] = g.APIGroupDiscovery
	}
	return merged
}
