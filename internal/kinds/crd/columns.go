package crd

import (
	"cmp"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/jsonpath"

	"github.com/keelson-io/keelson/kind"
)

func columns(given []v1.CustomResourceColumnDefinition) []kind.Column[custom] {
	all := []kind.Column[custom]{kind.NameColumn[custom]()}
	if len(given) == 0 {
		age := kind.AgeColumn[custom]()
		age.Type = "date"
		return append(all, age)
	}
	for _, c := range given {
		// A parsed path keeps state while it is evaluated.
		parsed := &sync.Pool{New: func() any {
			path := jsonpath.New(c.Name).AllowMissingKeys(true)
			if path.Parse("{"+c.JSONPath+"}") != nil {
				return nil
			}
			return path
		}}
		all = append(all, kind.Column[custom]{
			Name: c.Name, Type: c.Type, Format: c.Format, Wide: c.Priority > 0,
			Description: cmp.Or(c.Description, "The value at "+c.JSONPath+"."),
			Cell: func(obj custom, now time.Time) any {
				path, ok := parsed.Get().(*jsonpath.JSONPath)
				if !ok {
					return nil
				}
				defer parsed.Put(path)
				return cell(&c, path, obj, now)
			},
		})
	}
	return all
}

// cell returns the first value at a path, or nil if there is none of the column's type.
func cell(c *v1.CustomResourceColumnDefinition, path *jsonpath.JSONPath, obj custom, now time.Time) any {
	members := whole(obj)
	if strings.Contains(c.JSONPath, "metadata") {
		metadata := obj.ObjectMeta
		metadata.ManagedFields = nil
		members["metadata"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(&metadata)
	}
	found, err := path.FindResults(members)
	if err != nil || len(found) == 0 || len(found[0]) == 0 || found[0][0].Interface() == nil {
		return nil
	}
	if c.Type == "string" {
		var text strings.Builder
		if path.PrintResults(&text, found[0][:1]) != nil {
			return nil
		}
		return text.String()
	}
	switch value := found[0][0].Interface().(type) {
	case int64:
		return map[string]any{"integer": value, "number": value}[c.Type]
	case float64:
		return map[string]any{"integer": int64(value), "number": value}[c.Type]
	case bool:
		return map[string]any{"boolean": value}[c.Type]
	case string:
		age := "<invalid>"
		if then, err := time.Parse(time.RFC3339, value); err == nil {
			age = kind.Age(then, now)
		}
		return map[string]any{"date": age}[c.Type]
	}
	return nil
}
