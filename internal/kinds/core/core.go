// Package core owns the kinds of the core group that are neither workloads, services nor volumes, and the
// second face of Events in events.k8s.io.
package core

import "github.com/keelson-io/keelson/kind"

// Kinds returns the package's kinds. token, unless nil, is the action that issues a ServiceAccount's tokens.
func Kinds(token *kind.Kind) []*kind.Kind {
	events := eventKind()
	return []*kind.Kind{
		namespaceKind(), configMapKind(), secretKind(), serviceAccountKind(token), nodeKind(),
		limitRangeKind(), quotaKind(), events, newEventKind(events),
	}
}
