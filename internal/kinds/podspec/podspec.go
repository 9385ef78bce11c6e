// Package podspec owns the rules of a Pod's spec, for Pods and for every kind that holds a template of
// one: its defaults, its validation, its warnings and the table columns that show it.
package podspec

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// The fields of a spec that list containers.
const (
	initList      = "initContainers"
	mainList      = "containers"
	ephemeralList = "ephemeralContainers"
)

// slot says where in a spec a container is.
type slot struct {
	list  string
	index int
}

func (s slot) below(spec check.At) check.At { return spec.Field(s.list).Index(s.index) }

// containers yields every container of a spec: init, main, then ephemeral.
func containers(spec *corev1.PodSpec) iter.Seq2[slot, *corev1.Container] {
	return func(yield func(slot, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(slot{initList, i}, &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(slot{mainList, i}, &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(slot{ephemeralList, i}, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

// IsSidecar reports whether an init container keeps running beside the main ones.
func IsSidecar(c *corev1.Container) bool {
	return ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
}

// RestartsPod reports whether an exit of a container can start all of its Pod's containers again.
func RestartsPod(c *corev1.Container) bool {
	return slices.ContainsFunc(c.RestartPolicyRules, func(rule corev1.ContainerRestartRule) bool {
		return rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers
	})
}

// count returns how many of the conditions hold.
func count(conditions ...bool) int {
	n := 0
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// member is a field, and whether it is set.
type member struct {
	name string
	set  bool
}

// forbid reports each of the members that is set.
func forbid(at check.At, why string, members ...member) {
	for _, m := range members {
		if m.set {
			at.Field(m.name).Forbidden(why)
		}
	}
}

// oneOf requires exactly one of the members, and returns the name of the first that is set.
func oneOf(at check.At, what string, members ...member) (chosen string) {
	for _, m := range members {
		switch {
		case !m.set:
		case chosen == "":
			chosen = m.name
		default:
			at.Field(m.name).Forbidden("only one " + what + " may be set, and " + chosen + " is")
		}
	}
	if chosen == "" {
		at.Required("one " + what + " must be set")
	}
	return chosen
}

// enumIfSet requires one of the allowed values of a field below at, if it has a value.
func enumIfSet[T ~string](at check.At, name string, value *T, allowed ...T) {
	if value != nil {
		check.Enum(at.Field(name), *value, allowed...)
	}
}
