package differential

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// describe returns what discovery says of a kind and its subresources.
func describe(r *resource) object {
	description := object{}
	for _, entry := range append([]metav1.APIResource{r.APIResource}, r.subresources...) {
		description[entry.Name] = object{
			"kind":       entry.Group + "/" + entry.Version + "/" + entry.Kind,
			"singular":   entry.SingularName,
			"namespaced": entry.Namespaced,
			"verbs":      slices.Sorted(slices.Values(entry.Verbs)),
			"shortNames": entry.ShortNames,
			"categories": entry.Categories,
		}
	}
	return description
}

// selectable returns, of the fields near the top of a kind, those that a server lets a list select by.
func selectable(ctx context.Context, from asker, r *resource, root *field) (object, error) {
	// Selectors that are not the path of a field.
	candidates := []string{"name", "source", "spec.host", "status.podIPs", "status.successful", "reportingComponent"}
	for _, f := range root.descendants() {
		scalar := f.schema.Type != "object" && f.schema.Type != "array"
		if scalar && len(f.steps) <= 3 && !strings.ContainsAny(f.String(), "[{") {
			candidates = append(candidates, f.String())
		}
	}
	accepted := object{}
	for _, candidate := range candidates {
		a, err := from.ask(ctx, question{url: r.collection() + "?fieldSelector=" + candidate + "%3Dnothing"})
		if err != nil {
			return nil, err
		}
		if a.accepted() {
			accepted[candidate] = "selectable"
		}
	}
	return accepted, nil
}

func tableQuestion(r *resource, s *seed) question {
	const table = "application/json;as=Table;g=meta.k8s.io;v=v1"
	return question{resource: r, seed: s, url: r.collection() + "/" + s.name, accept: table}
}

// chosenInCells matches what a server allocates or reads from its clock: an address, a node port, a time, a uid.
var chosenInCells = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b10\.\d+\.\d+\.\d+|\b3\d{4}\b|\b20[2-9]\d-\d\d-\d\dT[\d:]+Z|\b[0-9a-f]{8}-[0-9a-f-]{27}`)
})

// tableOf returns the columns, apart from their descriptions, and the cells of a table with one row.
func tableOf(a answer, given []byte) object {
	if !a.accepted() {
		return object{"verdict": verdict(a)}
	}
	body := a.decoded()
	definitions, _ := body["columnDefinitions"].([]any)
	table := object{}
	for i, definition := range definitions {
		name := fmt.Sprint(valueAt(definition, place{"name"}))
		cell := valueAt(body, place{"rows", 0, "cells", i})
		if text, ok := cell.(string); ok {
			cell = normaliseCell(name, text, given)
		}
		column, _ := with(definition, place{"description"}, removed{}).(object)
		table[name] = with(with(column, place{"position"}, i), place{"cell"}, cell)
	}
	return table
}

func normaliseCell(column, text string, given []byte) string {
	// The seeds' own times are years ago, so an age in seconds or minutes is that of the run.
	isAge := column == "Age" || strings.HasSuffix(column, " Seen")
	if isAge && text != "" && strings.Trim(text, "0123456789sm") == "" {
		return "(recent)"
	}
	return chosenInCells().ReplaceAllStringFunc(text, func(match string) string {
		if bytes.Contains(given, []byte(match)) {
			return match
		}
		return "(chosen)"
	})
}
