// Package ruletest runs a kind's rules without a server, for tables of cases and for random objects.
package ruletest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/kind"
)

// Now is the time of every write and of every table.
func Now() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

// Subject is a kind and a valid object of it. A change to an object is a JSON merge patch, written in YAML.
type Subject struct {
	*kind.Kind
	seed string
}

// Of picks a kind by its plural.
func Of(kinds []*kind.Kind, plural, seed string) Subject {
	return Subject{kinds[slices.IndexFunc(kinds, func(k *kind.Kind) bool { return k.Plural == plural })], seed}
}

// Result is what the rules made of a write.
type Result struct {
	Object   kind.Object
	Errors   field.ErrorList
	Warnings []string
}

// Causes returns the distinct types and fields of the errors, in order: "Invalid spec.a, Required spec.b".
func (r Result) Causes() string {
	var causes []string
	for _, err := range r.Errors {
		causes = append(causes, strings.TrimPrefix(string(err.Type), "FieldValue")+" "+err.Field)
	}
	slices.Sort(causes)
	return strings.Join(slices.Compact(causes), ", ")
}

// Create writes the seed, with changes, as a new object.
func (s Subject) Create(t testing.TB, changes ...string) Result {
	t.Helper()
	return s.write(t, "", s.Build(t, nil, append([]string{"metadata: {name: x, uid: u}", s.seed}, changes...)...), nil)
}

// Stored returns a valid object: the seed with changes, and then with a status if one is given.
func (s Subject) Stored(t testing.TB, change, status string) kind.Object {
	t.Helper()
	result := s.Create(t, change)
	if len(result.Errors) == 0 && status != "" {
		result = s.Update(t, "status", result.Object, "status: "+status)
	}
	if len(result.Errors) > 0 {
		t.Fatalf("%s %s: %v", change, status, result.Errors)
	}
	return result.Object
}

// Update writes a change to old, through a part or with "" through the main resource.
func (s Subject) Update(t testing.TB, part string, old kind.Object, change string) Result {
	t.Helper()
	return s.write(t, part, s.Build(t, old, change), old)
}

// Build returns a copy of base, which may be nil, with changes and without running any rule.
func (s Subject) Build(t testing.TB, base kind.Object, changes ...string) kind.Object {
	t.Helper()
	document := []byte("{}")
	if base != nil {
		document = encode(t, base)
	}
	for _, change := range changes {
		if change == "" {
			continue
		}
		patch, err := yaml.YAMLToJSON([]byte(change))
		must(t, err)
		document, err = jsonpatch.MergePatch(document, patch)
		must(t, err)
	}
	obj := s.New()
	must(t, yaml.UnmarshalStrict(document, obj))
	return obj
}

// Has requires that an object already is as a change would make it. Lists must match whole.
func (s Subject) Has(t testing.TB, obj kind.Object, change string) {
	t.Helper()
	if got, want := encode(t, obj), encode(t, s.Build(t, obj, change)); string(got) != string(want) {
		t.Errorf("the object lacks %s\n got %s\nwant %s", change, got, want)
	}
}

// Row returns the cells of an object's table row, as JSON.
func (s Subject) Row(t testing.TB, obj kind.Object) string {
	t.Helper()
	var cells []any
	for _, column := range s.Columns {
		cells = append(cells, column.Cell(obj, Now()))
	}
	return strings.NewReplacer(`\u003c`, "<", `\u003e`, ">").Replace(string(encode(t, cells)))
}

// Case is a change, and the causes for which it is refused, as Result.Causes words them.
type Case struct{ Change, Causes string }

// Judge runs write on each case's change, and compares the causes.
func Judge(t *testing.T, write func(change string) Result, cases []Case) {
	t.Helper()
	for _, c := range cases {
		if result := write(c.Change); result.Causes() != c.Causes {
			t.Errorf("%s\n got %q\nwant %q\n%v", c.Change, result.Causes(), c.Causes, result.Errors)
		}
	}
}

// Creates judges each change as that of a new object.
func (s Subject) Creates(t *testing.T, cases []Case) {
	t.Helper()
	Judge(t, func(change string) Result { return s.Create(t, change) }, cases)
}

// Updates judges each change as an update of old.
func (s Subject) Updates(t *testing.T, part string, old kind.Object, cases []Case) {
	t.Helper()
	Judge(t, func(change string) Result { return s.Update(t, part, old, change) }, cases)
}

// write follows the order that package kind documents.
func (s Subject) write(t testing.TB, part string, obj, old kind.Object) Result {
	t.Helper()
	rules := kind.Part[kind.Object]{Prepare: s.Prepare, Validate: s.Validate, Warn: s.Warn}
	if part != "" {
		rules = *s.Part(part)
	}
	if s.Default != nil {
		s.Default(obj)
	}
	if rules.Prepare != nil {
		if err := rules.Prepare(&kind.Call{Kind: s.Kind, Subresource: part, Now: Now()}, obj, old); err != nil {
			return Result{Object: obj, Errors: field.ErrorList{{Type: field.ErrorType(apierrors.ReasonForError(err)), Field: "request", Detail: err.Error()}}}
		}
	}
	if s.NewGeneration != nil && part != "status" && (old == nil || s.NewGeneration(obj, old)) {
		obj.SetGeneration(obj.GetGeneration() + 1)
	}
	result := Result{Object: obj}
	if rules.Validate != nil {
		result.Errors = rules.Validate(obj, old)
	}
	if rules.Warn != nil && len(result.Errors) == 0 {
		result.Warnings = rules.Warn(obj, old)
	}
	return result
}

func encode(t testing.TB, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	must(t, err)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
