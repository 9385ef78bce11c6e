package httpapi

import (
	"encoding/json"

	"github.com/keelson-io/keelson/internal/refs"
)

// serveReferences publishes which fields of the workspace's kinds name other objects.
func serveReferences(x *exchange, _ string) error {
	document, seen := refs.Document{Resources: []refs.Declared{}}, map[string]bool{}
	for _, e := range x.cluster.Catalog.Served() {
		k := e.Kind.StoredAs()
		if len(k.References) > 0 && !seen[e.Resource] {
			seen[e.Resource] = true
			document.Resources = append(document.Resources,
				refs.Declared{Group: k.Group, Resource: k.Plural, Version: k.Version, References: k.References})
		}
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Cache-Control", "no-cache, private")
	return json.NewEncoder(x.w).Encode(document)
}
