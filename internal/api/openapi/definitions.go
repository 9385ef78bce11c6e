package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/schema"
)

// kindExtension marks the definitions and operations of a kind. Clients find both by it.
const kindExtension = "x-kubernetes-group-version-kind"

// definitions returns, by name, every definition that the operations lead to.
func definitions(dialect schema.Dialect, all []operation) (object, error) {
	own, roots := reflected(dialect, all)
	roots = append(roots, schema.ObjectMeta, schema.ListMeta)
	for _, op := range all {
		roots = append(roots, op.body, op.answer)
	}
	known, err := schema.Definitions(dialect, roots)
	if err != nil {
		return nil, err
	}
	maps.Copy(known, own)
	return complete(dialect, all, known)
}

// reflected returns the definitions of the subjects that have only a Go type, and the generated ones that they need.
func reflected(dialect schema.Dialect, all []operation) (own map[string]string, generated []string) {
	own = map[string]string{}
	for _, op := range all {
		if s := op.subject; s.reflected != nil && own[s.definition] == "" {
			definitions, needed := schema.Reflected(dialect, s.definition, s.reflected)
			maps.Copy(own, definitions)
			generated = append(generated, needed...)
		}
	}
	return own, generated
}

// complete adds to generated definitions those that the operations' kinds bring or lack, and marks all with their kinds.
func complete(dialect schema.Dialect, all []operation, known map[string]string) (object, error) {
	kinds := kindsByDefinition(all)
	for _, op := range all {
		if custom := op.subject.custom; custom != nil && known[op.subject.definition] == "" {
			text, err := custom.OpenAPI(dialect.Version(), string(dialect)+schema.ObjectMeta)
			if err != nil {
				return nil, err
			}
			known[op.subject.definition] = string(text)
		}
	}
	found := make(object, len(known))
	for name, text := range known {
		if kinds[name] != nil {
			mark, err := marshal(kinds[name])
			if err != nil {
				return nil, err
			}
			text = fmt.Sprintf("%s,%q:%s}", strings.TrimSuffix(text, "}"), kindExtension, mark)
		}
		found[name] = jsontext.Value(text)
	}
	for name := range kinds {
		if found[name] == nil {
			found[name] = undescribed(dialect, name, kinds)
		}
	}
	return found, nil
}

func kindsByDefinition(all []operation) map[string][]metav1.GroupVersionKind {
	kinds := map[string][]metav1.GroupVersionKind{}
	note := func(definition string, name metav1.GroupVersionKind, kind string) {
		if name.Kind = kind; !slices.Contains(kinds[definition], name) {
			kinds[definition] = append(kinds[definition], name)
		}
	}
	for _, op := range all {
		if op.answer == "" {
			continue
		}
		note(op.subject.definition, op.subject.GroupVersionKind, op.subject.Kind)
		switch op.action {
		case "list":
			note(op.answer, op.subject.GroupVersionKind, op.subject.Kind+"List")
		case "delete":
			note(op.body, op.subject.GroupVersionKind, "DeleteOptions")
		}
		if op.answer == schema.Name(metav1.Status{}) {
			note(op.answer, metav1.GroupVersionKind{Version: "v1"}, "Status")
		}
	}
	return kinds
}

// undescribed defines the list of a kind that is not generated, and anything else as an object with any fields.
func undescribed(dialect schema.Dialect, name string, kinds map[string][]metav1.GroupVersionKind) object {
	definition := object{"type": "object", kindExtension: kinds[name]}
	if item, ok := strings.CutSuffix(name, "List"); ok && kinds[item] != nil {
		definition["properties"] = object{
			"apiVersion": object{"type": "string"},
			"kind":       object{"type": "string"},
			"metadata":   reference(dialect, schema.ListMeta),
			"items":      object{"type": "array", "items": reference(dialect, item)},
		}
	} else {
		definition["x-kubernetes-preserve-unknown-fields"] = true
	}
	return definition
}
