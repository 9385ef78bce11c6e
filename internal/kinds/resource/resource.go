// Package resource defines the kinds of resource.k8s.io, with which pods claim devices. The fields of
// features that are alpha, and so off by default, are dropped on write.
package resource

import (
	"time"

	v1 "k8s.io/api/resource/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{classes(), taintRules(), claims(), claimTemplates(), resourceSlices()}
}

// define adds to a kind's rules what all in the group share. The columns stand between the name and the age.
func define[S any, T interface {
	*S
	kind.Object
}](names kind.Names, rules kind.Rules[T]) *kind.Kind {
	names.GroupVersion = v1.SchemeGroupVersion
	rules.Columns = append(append([]kind.Column[T]{kind.NameColumn[T]()}, rules.Columns...), kind.AgeColumn[T]())
	rules.DeleteReturnsObject = true
	return kind.Stored(names, rules)
}

func textColumn[T kind.Object](name, description string, cell func(T) string) kind.Column[T] {
	return kind.Column[T]{Name: name, Description: description, Cell: func(obj T, _ time.Time) any { return cell(obj) }}
}
