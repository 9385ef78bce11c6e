// Package schema owns what is known about types beyond their Go structs: their OpenAPI definitions, and the
// rules by which server-side apply merges them. Types that are not built in are described by reflection.
//
// The tables in data are generated from k8s.io/api for every stable group and version. Each line holds a
// type's name, a tab, and JSON, so a reader decodes only the types that it needs. The package keeps nothing
// between calls.
package schema

//go:generate sh generate/run.sh

// Names of the definitions that other types are built from.
const (
	ObjectMeta = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"
	ListMeta   = "io.k8s.apimachinery.pkg.apis.meta.v1.ListMeta"
)

// Name returns the name of the definition of a Go type, or "" if it does not have one.
func Name(prototype any) string {
	if named, ok := prototype.(interface{ OpenAPIModelName() string }); ok {
		return named.OpenAPIModelName()
	}
	return ""
}
