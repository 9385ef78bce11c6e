package refs

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/fieldpath"
	"github.com/keelson-io/keelson/kind"
)

// Annotation is where a CustomResourceDefinition has its declarations: a list of kind.Reference in YAML or JSON.
const Annotation = "keelson.dev/references"

const (
	maxDeclarations    = 200
	maxAnnotationBytes = 64 << 10
)

// Shape is what a schema or a Go type has at a path.
type Shape int

// The shapes.
const (
	// Absent is a field that does not exist.
	Absent Shape = iota
	// Name is a string.
	Name
	// Named is an object with a member "name", or a value of which nothing is known.
	Named
	// Other is any other value.
	Other
)

// Parse reads the text of the annotation.
func Parse(text string) (declarations []kind.Reference, err error) {
	if len(text) > maxAnnotationBytes {
		return nil, fmt.Errorf("it is longer than %d bytes", maxAnnotationBytes)
	}
	// Aliases could make a short text stand for a huge one, and nothing here needs them.
	if strings.Contains(text, "&") {
		return nil, errors.New(`it has an "&"; write it without YAML anchors`)
	}
	data, err := yaml.YAMLToJSONStrict([]byte(text))
	if err == nil {
		var flaws []error
		flaws, err = kjson.UnmarshalStrict(data, &declarations)
		err = errors.Join(append(flaws, err)...)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; write a list such as [{field: spec.secretRef, to: [secrets], mustExist: true}]", err)
	}
	return declarations, nil
}

// Annotate returns text that Parse reads as the declarations.
func Annotate(declarations []kind.Reference) string {
	text, _ := json.Marshal(declarations) // They hold only strings and booleans.
	return string(text)
}

// Check returns what is wrong with the declarations of a kind, whose fields shapeAt describes.
func Check(declarations []kind.Reference, shapeAt func(fieldpath.Path) Shape) (problems []error) {
	if len(declarations) > maxDeclarations {
		return []error{fmt.Errorf("there are %d references, and the limit is %d", len(declarations), maxDeclarations)}
	}
	seen := map[string]bool{}
	for _, d := range declarations {
		path, err := fieldpath.Parse(d.Field)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		if seen[path.String()] {
			err = errors.New("is declared twice")
		} else {
			err = checkOne(d, shapeAt(path))
		}
		if seen[path.String()] = true; err != nil {
			problems = append(problems, fmt.Errorf("the reference %s %w", d.Field, err))
		}
	}
	return problems
}

func checkOne(d kind.Reference, shape Shape) error {
	for _, to := range d.To {
		if len(validation.IsDNS1123Subdomain(to)) > 0 {
			return fmt.Errorf("is to %q, which is no resource; give the plural and the group, as in secrets or deployments.apps", to)
		}
	}
	switch {
	case shape == Absent:
		return errors.New("is no field of the stored version; [*] stands for the items of a list or a map")
	case shape == Other:
		return errors.New(`is neither a string nor an object with a "name"; [*] stands for the items of a list or a map`)
	case shape == Name && len(d.To) != 1:
		return errors.New("is only a name, so it must be to exactly one resource")
	}
	return nil
}
