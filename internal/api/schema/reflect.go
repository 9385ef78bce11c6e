package schema

import (
	"crypto/sha256"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Go type that has no generated definition is described by reflection. Package kind lists the struct tags that count.

type object = map[string]any

// Reflected returns, by name, the definition of prototype's Go type and those of the named structs within it, whose
// names start with its own. It also returns the names of the generated definitions that they refer to.
func Reflected(dialect Dialect, name string, prototype any) (definitions map[string]string, generated []string) {
	d := describe(dialect, name, prototype, true)
	return d.texts(), d.generated
}

// Edition changes with the fields of prototype's Go type and with the further words, but not with descriptions.
func Edition(prototype any, further ...string) string {
	sum := sha256.Sum256(fmt.Append(nil, describe(V3, "", prototype, false).texts(), further))
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

type describer struct {
	dialect     Dialect
	root        string
	withDocs    bool
	names       map[reflect.Type]string
	definitions map[string]object
	generated   []string
}

func describe(dialect Dialect, name string, prototype any, withDocs bool) *describer {
	t := reflect.Indirect(reflect.ValueOf(prototype)).Type()
	d := &describer{
		dialect: dialect, root: name, withDocs: withDocs,
		names: map[reflect.Type]string{t: name}, definitions: map[string]object{},
	}
	d.definitions[name] = d.record(t)
	return d
}

func (d *describer) texts() map[string]string {
	texts := make(map[string]string, len(d.definitions))
	for name, definition := range d.definitions {
		text, _ := json.Marshal(definition) // It holds only strings, booleans, lists and maps.
		texts[name] = string(text)
	}
	return texts
}

// Generated returns the name of a Go type's generated definition, or "" if it has none.
func Generated(t reflect.Type) string {
	// A type that embeds a generated one answers with the name of that.
	name := Name(reflect.New(t).Interface())
	if strings.HasPrefix(t.PkgPath(), "k8s.io/") && strings.HasSuffix(name, "."+t.Name()) && Has(name) {
		return name
	}
	return ""
}

func (d *describer) value(t reflect.Type) object {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if name := Generated(t); name != "" {
		d.generated = append(d.generated, name)
		return object{"$ref": string(d.dialect) + name}
	}
	switch self := reflect.New(t).Interface().(type) {
	case *time.Time:
		return object{"type": "string", "format": "date-time"}
	case json.Marshaler:
		if stated, ok := self.(interface{ OpenAPISchemaType() []string }); ok && len(stated.OpenAPISchemaType()) == 1 {
			return object{"type": stated.OpenAPISchemaType()[0]}
		}
		return anything()
	case encoding.TextMarshaler:
		return object{"type": "string"}
	}
	switch t.Kind() {
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.String:
		return object{"type": "string"}
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Uint8, reflect.Uint16:
		return object{"type": "integer", "format": "int32"}
	case reflect.Int, reflect.Int64, reflect.Uint, reflect.Uint32, reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Float32, reflect.Float64:
		return object{"type": "number", "format": "double"}
	case reflect.Slice, reflect.Array, reflect.Map, reflect.Struct:
		return d.composite(t)
	default:
		return anything()
	}
}

func anything() object { return object{"x-kubernetes-preserve-unknown-fields": true} }

// composite gives a named type a definition of its own, which is also what ends the walk of one that holds itself.
func (d *describer) composite(t reflect.Type) object {
	if name, known := d.names[t]; known {
		return object{"$ref": string(d.dialect) + name}
	}
	if t.Name() == "" || t.Kind() != reflect.Struct && !holdsItself(t) {
		return d.inline(t)
	}
	base, _, _ := strings.Cut(t.Name(), "[")
	base = d.root + "." + base
	name := base
	for i := 2; d.definitions[name] != nil; i++ {
		name = base + strconv.Itoa(i)
	}
	d.names[t], d.definitions[name] = name, object{}
	d.definitions[name] = d.inline(t)
	return object{"$ref": string(d.dialect) + name}
}

func holdsItself(t reflect.Type) bool {
	seen := map[reflect.Type]bool{}
	for ; !seen[t]; t = t.Elem() {
		if seen[t] = true; !slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}, t.Kind()) {
			return false
		}
	}
	return true
}

func (d *describer) inline(t reflect.Type) object {
	switch {
	case t.Kind() == reflect.Struct:
		return d.record(t)
	case t.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": d.value(t.Elem())}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return object{"type": "string", "format": "byte"}
	}
	return object{"type": "array", "items": d.value(t.Elem())}
}

func (d *describer) record(t reflect.Type) object {
	properties := object{}
	record := object{"type": "object", "properties": properties}
	for name, f := range Fields(t) {
		properties[name] = d.field(f)
	}
	if meta, ok := t.FieldByName("TypeMeta"); ok && d.withDocs && meta.Anonymous {
		record["description"] = meta.Tag.Get("doc")
		properties["apiVersion"] = object{"type": "string", "description": "The group and version that the object is written in."}
		properties["kind"] = object{"type": "string", "description": "The type of the object."}
	}
	return record
}

func (d *describer) field(f reflect.StructField) object {
	s := d.value(f.Type)
	if s["type"] == "array" {
		keys := f.Tag.Get("patchMergeKey")
		switch {
		case keys != "":
			s["x-kubernetes-list-type"], s["x-kubernetes-list-map-keys"] = "map", strings.Split(keys, ",")
		case f.Type == reflect.TypeFor[[]metav1.Condition]():
			s["x-kubernetes-list-type"], s["x-kubernetes-list-map-keys"] = "map", []string{"type"}
		case f.Tag.Get("patchStrategy") == "merge":
			s["x-kubernetes-list-type"] = "set"
		}
	}
	doc := f.Tag.Get("doc")
	if doc == "" || !d.withDocs {
		return s
	}
	// Version 3 ignores what stands beside a reference.
	if s["$ref"] != nil && d.dialect == V3 {
		s = object{"allOf": []object{s}}
	}
	s["description"] = doc
	return s
}

// Fields returns the fields of a struct that JSON shows, with those of the structs that it inlines, by their names there.
func Fields(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			for name, inner := range Fields(f.Type) {
				if _, hidden := fields[name]; !hidden {
					fields[name] = inner
				}
			}
		case name == "-" || !f.IsExported():
		case name == "":
			fields[f.Name] = f
		default:
			fields[name] = f
		}
	}
	return fields
}
