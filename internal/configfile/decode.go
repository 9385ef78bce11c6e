package configfile

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small file stand for an endless one.
const (
	maxValues = 1_000_000
	maxDepth  = 100
)

// decoder fills Go values from a document's nodes. The libraries that read by JSON tags first turn YAML into
// JSON, and so lose the lines.
type decoder struct {
	file   *File
	budget int
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// follow returns the node that an alias stands for, and counts it against the limits.
func (d *decoder) follow(node *yaml.Node, depth int) (*yaml.Node, error) {
	if d.budget--; d.budget < 0 || depth > maxDepth {
		return nil, LineError(d.file.path, node.Line, "the file expands to more than %d values or %d levels", maxValues, maxDepth)
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias, nil
	}
	return node, nil
}

func (d *decoder) value(node *yaml.Node, into reflect.Value, at string, depth int) error {
	node, err := d.follow(node, depth)
	if err != nil || isNull(node) {
		return err
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	_, readsItself := into.Addr().Interface().(json.Unmarshaler)
	switch kind := into.Kind(); {
	case readsItself || kind == reflect.Interface:
		err = throughJSON(node, into)
	case kind == reflect.Struct || kind == reflect.Map:
		return d.mapping(node, into, at, depth)
	case node.Kind == yaml.ScalarNode && into.Type() == reflect.TypeFor[Values]():
		into.Set(reflect.ValueOf(Values{node.Value}))
	case kind == reflect.Slice && into.Type().Elem().Kind() != reflect.Uint8:
		return d.list(node, into, at, depth)
	default:
		err = scalar(node, into)
	}
	if err != nil {
		return d.file.errorAt(node.Line, at, err)
	}
	return nil
}

func scalar(node *yaml.Node, into reflect.Value) error {
	switch kind := into.Kind(); {
	case node.Kind != yaml.ScalarNode:
		return errors.New("must be a single value, not a list or a mapping")
	case kind == reflect.String:
		into.SetString(node.Value)
	case kind == reflect.Slice:
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(node.Value), ""))
		if err != nil {
			return errors.New("must be base64")
		}
		into.SetBytes(data)
	case kind == reflect.Bool:
		if node.Decode(into.Addr().Interface()) != nil {
			return errors.New("must be true or false")
		}
	case json.Unmarshal([]byte(node.Value), into.Addr().Interface()) != nil:
		return fmt.Errorf("must be a number of the type %s", kind)
	}
	return nil
}

// throughJSON fills a type that has its own form, such as a duration.
func throughJSON(node *yaml.Node, into reflect.Value) error {
	var value any
	if node.Decode(&value) == nil {
		if data, err := json.Marshal(value); err == nil && json.Unmarshal(data, into.Addr().Interface()) == nil {
			return nil
		}
	}
	return fmt.Errorf("is no valid %s", strings.ToLower(into.Type().Name()))
}

func (d *decoder) list(node *yaml.Node, into reflect.Value, at string, depth int) error {
	if node.Kind != yaml.SequenceNode {
		return d.file.errorAt(node.Line, at, errors.New(`must be a list: [a, b], or lines that start with "- "`))
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		place := fmt.Sprintf("%s[%d]", at, i)
		d.file.lines[place] = item.Line
		if err := d.value(item, into.Index(i), place, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) mapping(node *yaml.Node, into reflect.Value, at string, depth int) error {
	entries, err := d.entries(node, at, depth)
	if err != nil {
		return err
	}
	fields := map[string]reflect.Value{}
	if into.Kind() == reflect.Struct {
		collectFields(into, fields)
	} else {
		into.Set(reflect.MakeMap(into.Type()))
	}
	for _, e := range entries {
		name := e.key.Value
		place := strings.TrimPrefix(at+"."+name, ".")
		target, known := fields[name]
		if into.Kind() == reflect.Map {
			place, target = at+"["+name+"]", reflect.New(into.Type().Elem()).Elem()
		} else if !known {
			return d.file.errorAt(e.key.Line, at, fmt.Errorf("unknown field %.40q; the fields here are %s",
				name, strings.Join(slices.Sorted(maps.Keys(fields)), ", ")))
		}
		d.file.lines[place] = e.key.Line
		if err := d.value(e.value, target, place, depth+1); err != nil {
			return err
		}
		if into.Kind() == reflect.Map {
			into.SetMapIndex(reflect.ValueOf(name).Convert(into.Type().Key()), target)
		}
	}
	return nil
}

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's own entries, and then those that it takes from others with "<<".
func (d *decoder) entries(node *yaml.Node, at string, depth int) ([]entry, error) {
	node, err := d.follow(node, depth)
	if err != nil {
		return nil, err
	}
	if node.Kind != yaml.MappingNode {
		return nil, d.file.errorAt(node.Line, at, errors.New(`must be a mapping: lines of the form "name: value"`))
	}
	var all []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		switch first, repeated := lines[key.Value]; {
		case repeated:
			return nil, d.file.errorAt(key.Line, at, fmt.Errorf("%.40q is already set in line %d", key.Value, first))
		case key.ShortTag() != "!!merge":
			all, lines[key.Value] = append(all, entry{key, value}), key.Line
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	for _, other := range merged {
		more, err := d.entries(other, at, depth+1)
		if err != nil {
			return nil, err
		}
		for _, e := range more {
			if _, overridden := lines[e.key.Value]; !overridden {
				all, lines[e.key.Value] = append(all, e), e.key.Line
			}
		}
	}
	return all, nil
}

// collectFields finds a struct's fields by their JSON names, with those of the structs that it embeds.
func collectFields(from reflect.Value, fields map[string]reflect.Value) {
	for i := range from.NumField() {
		f := from.Type().Field(i)
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			collectFields(from.Field(i), fields)
		case name != "" && name != "-":
			fields[name] = from.Field(i)
		}
	}
}
