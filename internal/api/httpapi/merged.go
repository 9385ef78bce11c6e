package httpapi

import (
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/aggregate"
)

// describeBeyond answers for the documents of discovery and OpenAPI that aggregated or offered versions are part of.
func (h *Handler) describeBeyond(x *exchange) (served bool, err error) {
	path := "/" + strings.Trim(x.Path, "/")
	below, inOpenAPI := strings.CutPrefix(path, "/openapi/v3")
	if !slices.Contains(reading(), x.r.Method) || !inOpenAPI && path != "/" && path != "/openapi/v2" && x.topPath() != "apis" {
		return false, nil
	}
	backends, offered := h.servers.All(x.cluster), h.offered(x.cluster)
	if backends == nil && offered == nil {
		return false, nil
	}
	if at := slices.IndexFunc(backends, func(b *aggregate.Backend) bool { return b.Path() == below }); at >= 0 {
		// The hash in a query is not the backend's, which would answer with a redirect.
		return true, h.forward(x, backends[at], "")
	}
	x.noteCode()
	x.longRunning() // It may wait for a backend.
	described := h.describe(x)
	if path == "/openapi/v2" || path == "/openapi/v3" {
		described.openAPI.With(path, aggregate.OpenAPI(x.r.Context(), backends, !inOpenAPI)).ServeHTTP(x.w, x.r)
		return true, nil
	}

	withResources := path == "/apis" && strings.Contains(strings.Join(x.r.Header["Accept"], ","), aggregatedType().Kind)
	for _, o := range offered {
		if path == "/apis/"+o.String() {
			return true, x.serveDocument(document{plain: resourceList(o.GroupVersion, o.Resources)})
		}
	}
	others := append(aggregate.Versions(x.r.Context(), backends, withResources), versionsOf(offered)...)
	doc, found := mergedDocument(described.discovery(), others, path)
	if !found {
		return false, nil
	}
	return true, x.serveDocument(doc)
}

func versionsOf(offered []Offered) (versions []aggregate.Version) {
	for _, o := range offered {
		versions = append(versions, aggregate.Version{Group: o.Group, APIVersionDiscovery: discoveryv2.APIVersionDiscovery{
			Version: o.Version, Resources: aggregate.Resources(o.Group, o.Version, o.Resources), Freshness: discoveryv2.DiscoveryFreshnessCurrent,
		}})
	}
	return versions
}

func resourceList(version schema.GroupVersion, resources []metav1.APIResource) *metav1.APIResourceList {
	return &metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}, GroupVersion: version.String(), APIResources: resources,
	}
}

// mergedDocument returns the list of all paths, of all groups, or of one group's versions.
func mergedDocument(local map[string]document, others []aggregate.Version, path string) (document, bool) {
	if path == "/" {
		paths := slices.Clone(local[path].plain.(jsonOnly).value.(metav1.RootPaths).Paths)
		for _, v := range others {
			paths = append(paths, "/apis/"+v.Group, "/apis/"+v.Group+"/"+v.Version)
		}
		slices.Sort(paths)
		return document{plain: jsonOnly{value: metav1.RootPaths{Paths: slices.Compact(paths)}}}, true
	}
	aggregated := *local["/apis"].aggregated
	aggregated.Items = aggregate.Merge(aggregated.Items, others)
	plain := &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}}
	for _, g := range aggregated.Items {
		group := metav1.APIGroup{Name: g.Name}
		for _, v := range g.Versions {
			group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: g.Name + "/" + v.Version, Version: v.Version})
		}
		if group.PreferredVersion = group.Versions[0]; path == "/apis/"+g.Name {
			group.TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
			return document{plain: &group}, true
		}
		plain.Groups = append(plain.Groups, group)
	}
	return document{plain, &aggregated}, path == "/apis"
}
