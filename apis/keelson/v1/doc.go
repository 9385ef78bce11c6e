// Package v1 has the types of keelson.dev/v1, Keelson's own API group. They travel as JSON or YAML, not as protobuf.
package v1

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupName is the name of the API group.
const GroupName = "keelson.dev"

// GroupVersion returns the group and version of the types in this package.
func GroupVersion() schema.GroupVersion { return schema.GroupVersion{Group: GroupName, Version: "v1"} }
