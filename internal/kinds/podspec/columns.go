package podspec

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/kind"
)

// Columns returns the two columns that show the containers of an object's template, and their images.
func Columns[T kind.Object](wide bool, template func(T) *corev1.PodTemplateSpec) []kind.Column[T] {
	column := func(name, description string, word func(*corev1.Container) string) kind.Column[T] {
		return kind.Column[T]{Name: name, Description: description, Wide: wide, Cell: func(obj T, _ time.Time) any {
			var words []string
			if t := template(obj); t != nil {
				for i := range t.Spec.Containers {
					words = append(words, word(&t.Spec.Containers[i]))
				}
			}
			return strings.Join(words, ",")
		}}
	}
	return []kind.Column[T]{
		column("Containers", "The containers in the template.", func(c *corev1.Container) string { return c.Name }),
		column("Images", "The images of those containers.", func(c *corev1.Container) string { return c.Image }),
	}
}

// CountColumn shows a number of Pods.
func CountColumn[T kind.Object](name, description string, count func(T) int32) kind.Column[T] {
	return kind.Column[T]{
		Name: name, Type: "integer", Description: description,
		Cell: func(obj T, _ time.Time) any { return int64(count(obj)) },
	}
}

// SelectorColumn shows which Pods an object counts as its own.
func SelectorColumn[T kind.Object](selector func(T) *metav1.LabelSelector) kind.Column[T] {
	return kind.Column[T]{
		Name: "Selector", Description: "The labels of the Pods that count.", Wide: true,
		Cell: func(obj T, _ time.Time) any { return metav1.FormatLabelSelector(selector(obj)) },
	}
}
