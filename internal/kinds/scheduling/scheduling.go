// Package scheduling defines the kinds of scheduling.k8s.io: priority classes.
package scheduling

import (
	v1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "PriorityClass", Plural: "priorityclasses",
			ShortNames: []string{"pc"},
		}, kind.Rules[*v1.PriorityClass]{}),
	}
}

// Initial returns the priority classes that every cluster has.
func Initial() []kind.Object {
	return []kind.Object{
		&v1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical"}, Value: 2000001000},
		&v1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "system-cluster-critical"}, Value: 2000000000},
	}
}
