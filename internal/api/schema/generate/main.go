// Command generate writes the tables that package schema embeds. It is a module of its own, so that neither
// its dependencies nor the Go code that openapi-gen makes for it reach the product. Start it through run.sh.
package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"k8s.io/kube-openapi/pkg/builder"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/api/schema/generate/definitions"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate DIRECTORY")
	}
	if err := generate(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func generate(dir string) error {
	all := definitions.GetOpenAPIDefinitions(func(name string) spec.Ref {
		return spec.MustCreateRef("#/components/schemas/" + name)
	})
	names, info := roots(all), &spec.Info{}
	same := func(name string) (string, spec.Extensions) { return name, nil }

	v3, err := builder3.BuildOpenAPIDefinitionsForResources(
		&common.OpenAPIV3Config{Info: info, Definitions: all, GetDefinitionName: same}, names...)
	if err != nil {
		return err
	}
	v2, err := builder.BuildOpenAPIDefinitionsForResources(
		&common.Config{Info: info, GetDefinitions: definitions.GetOpenAPIDefinitions, GetDefinitionName: same}, names...)
	if err != nil {
		return err
	}
	dropDefaults(v2.Definitions)
	types, err := mergeTypes(v3)
	if err != nil {
		return err
	}
	return errors.Join(
		writeTable(filepath.Join(dir, "openapi-v3.tsv.gz"), v3),
		writeTable(filepath.Join(dir, "openapi-v2.tsv.gz"), v2.Definitions),
		writeTable(filepath.Join(dir, "merge-types.tsv"), types),
	)
}

// roots returns the stable types that can be described in full; a few helper types refer to Go interfaces.
func roots(all map[string]common.OpenAPIDefinition) []string {
	unknown := func(name string) bool { _, ok := all[name]; return !ok }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		return strings.Contains(name, ".v1alpha") || slices.ContainsFunc(all[name].Dependencies, unknown)
	})
}

// dropDefaults removes what OpenAPI v2 does not allow beside a reference, and its clients do not expect.
func dropDefaults(schemas map[string]spec.Schema) {
	for name, s := range schemas {
		s.Default = nil
		dropDefaults(s.Properties)
		if s.Items != nil && s.Items.Schema != nil {
			s.Items.Schema.Default = nil
		}
		if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
			s.AdditionalProperties.Schema.Default = nil
		}
		schemas[name] = s
	}
}

// mergeTypes returns the types of structured-merge-diff. They go through YAML, the only form it has tags for.
func mergeTypes(v3 map[string]*spec.Schema) (map[string]json.RawMessage, error) {
	converted, err := schemaconv.ToSchemaFromOpenAPI(v3, false)
	if err != nil {
		return nil, err
	}
	types := map[string]json.RawMessage{}
	for _, def := range converted.Types {
		if def.Map != nil {
			slices.SortFunc(def.Map.Fields, func(a, b smd.StructField) int { return strings.Compare(a.Name, b.Name) })
		}
		text, err := yamlv2.Marshal(def.Atom)
		if err != nil {
			return nil, err
		}
		if types[def.Name], err = yaml.YAMLToJSON(text); err != nil {
			return nil, err
		}
	}
	return types, nil
}

// writeTable writes one line for each row, in order: its name, a tab and its JSON.
func writeTable[T any](path string, rows map[string]T) error {
	var table bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		text, err := json.Marshal(rows[name])
		if err != nil {
			return fmt.Errorf("encode %s: %w", name, err)
		}
		fmt.Fprintf(&table, "%s\t%s\n", name, text)
	}
	if filepath.Ext(path) != ".gz" {
		return os.WriteFile(path, table.Bytes(), 0o644)
	}
	var packed bytes.Buffer
	w, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = table.WriteTo(w)
	return errors.Join(err, w.Close(), os.WriteFile(path, packed.Bytes(), 0o644))
}
