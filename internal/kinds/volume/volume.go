// Package volume owns persistent volumes, their claims, and the group storage.k8s.io. Pods share its rules for
// the sources of volumes and for claims.
package volume

import "github.com/keelson-io/keelson/kind"

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		volumeKind(), claimKind(), classKind(), attributesClassKind(),
		attachmentKind(), driverKind(), csiNodeKind(), capacityKind(),
	}
}
