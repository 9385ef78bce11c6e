package httpapi

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"
	"time"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/openapi"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/build"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// document is the answer at one of the paths that describe the server.
type document struct {
	plain runtime.Object
	// aggregated is the form that newer clients ask for, at /api and /apis.
	aggregated *discoveryv2.APIGroupDiscoveryList
}

// jsonOnly carries an answer that is no API type.
type jsonOnly struct {
	runtime.Object `json:"-"`
	value          any
}

func (j jsonOnly) MarshalJSON() ([]byte, error) { return codec.AppendJSON(nil, j.value) }

func aggregatedType() schema.GroupVersionKind {
	return discoveryv2.SchemeGroupVersion.WithKind("APIGroupDiscoveryList")
}

// description is what the server says about one catalog.
type description struct {
	catalog   *catalog.Catalog
	discovery func() map[string]document
	openAPI   *openapi.Documents
}

func (h *Handler) describe(x *exchange) *description {
	c, owner := x.catalog(), x.workspace
	if owner != 0 && c.OnlyBuiltIn() {
		owner = state.Base // All such workspaces have the same catalog.
	}
	last := h.described.Of(owner)
	if c != x.cluster.Catalog {
		last = h.describedPast(c)
	}
	d := last.Load()
	if d == nil || d.catalog != c {
		var kinds []*kind.Kind
		for _, e := range c.Served() {
			kinds = append(kinds, e.Kind)
		}
		discovery := sync.OnceValue(func() map[string]document { return discover(c, h.patterns(owner)) })
		d = &description{c, discovery, h.documents().For(kinds)}
		last.Store(d)
	}
	return d
}

func discover(c *catalog.Catalog, otherPaths []string) map[string]document {
	typed := func(name string) metav1.TypeMeta { return metav1.TypeMeta{Kind: name, APIVersion: "v1"} }
	newAggregated := func() *discoveryv2.APIGroupDiscoveryList {
		list := &discoveryv2.APIGroupDiscoveryList{}
		list.SetGroupVersionKind(aggregatedType())
		return list
	}
	core := &metav1.APIVersions{ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{}}
	core.Kind = "APIVersions"
	named := &metav1.APIGroupList{TypeMeta: typed("APIGroupList")}
	documents := map[string]document{
		"/api":     {core, newAggregated()},
		"/apis":    {named, newAggregated()},
		"/version": {plain: jsonOnly{value: versionInfo()}},
	}

	for _, group := range c.Groups() {
		root := "/apis"
		if group.Name == "" {
			root, core.Versions = "/api", []string{group.PreferredVersion.Version}
		} else {
			named.Groups = append(named.Groups, group)
			group.TypeMeta = typed("APIGroup")
			documents["/apis/"+group.Name] = document{plain: &group}
		}
		list := documents[root].aggregated
		list.Items = append(list.Items, c.Aggregated(group))
		for _, v := range group.Versions {
			served := schema.GroupVersion{Group: group.Name, Version: v.Version}
			documents[root+"/"+v.GroupVersion] = document{plain: resourceList(served, c.Resources(served))}
		}
	}

	paths := slices.AppendSeq(otherPaths, maps.Keys(documents))
	slices.Sort(paths)
	documents["/"] = document{plain: jsonOnly{value: metav1.RootPaths{Paths: slices.Compact(paths)}}}
	return documents
}

func versionInfo() version.Info {
	numbers := strings.Split(strings.TrimPrefix(build.Kubernetes, "v"), ".")
	return version.Info{
		Major: numbers[0], Minor: numbers[1], GitVersion: build.Kubernetes,
		GoVersion: goruntime.Version(), Compiler: goruntime.Compiler, Platform: goruntime.GOOS + "/" + goruntime.GOARCH,
	}
}

func (h *Handler) serveDiscovery(x *exchange, path string) error {
	doc, found := h.describe(x).discovery()[path]
	if !found {
		return notFound()
	}
	return x.serveDocument(doc)
}

func (x *exchange) serveDocument(doc document) error {
	_, noProtobuf := doc.plain.(jsonOnly)
	format, err := x.negotiate(func(f render.Format) bool {
		return (f.As.Empty() || doc.aggregated != nil && f.As == aggregatedType()) && (!noProtobuf || f.Encoding != codec.Protobuf)
	})
	if err != nil {
		return err
	}
	value, contentType := doc.plain, format.ContentType()
	if as := format.As; !as.Empty() {
		// Clients know the aggregated form by this header.
		value, contentType = doc.aggregated, fmt.Sprintf("%s;g=%s;v=%s;as=%s", contentType, as.Group, as.Version, as.Kind)
	}
	data, err := render.Renderer{Format: format}.AppendObject(nil, render.Item{Value: value})
	if err != nil {
		return err
	}
	header := x.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-cache, private")
	header.Set("Vary", "Accept")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
	http.ServeContent(x.w, x.r, "", time.Time{}, bytes.NewReader(data))
	return nil
}
