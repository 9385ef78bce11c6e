// Package own has the rules of the kinds in keelson.dev, one file for each. Their types are in apis/keelson/v1.
package own

import "github.com/keelson-io/keelson/kind"

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		Script(),
		StorageQuota(),
		Workspace(),
	}
}
