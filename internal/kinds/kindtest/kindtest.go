// Package kindtest runs objects through the rules of a kind, without a server, for the table tests
// beside those rules.
package kindtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/kind"
)

// Now is the time of every write.
func Now() time.Time { return time.Date(2030, time.January, 2, 3, 4, 5, 0, time.UTC) }

// Subject is a valid object, to try changes on. A change is YAML that maps dotted paths to new values,
// such as "spec.rules.0.host: a.example, spec.tls: null".
type Subject struct {
	Kind *kind.Kind
	// Object is what would be stored.
	Object   kind.Object
	Warnings []string
	// Namespace is the only other object that rules can read.
	Namespace corev1.Namespace

	t *testing.T
}

// Case is what must hold, a change that tests it, and the causes for which that is refused, in alphabetical
// order: "Invalid spec.port, Required spec.host". With no causes, the change must be accepted.
type Case [3]string

// Create makes a Subject of the first of kinds that has the name, by a change to an empty object.
func Create(t *testing.T, kinds []*kind.Kind, name, change string) *Subject {
	t.Helper()
	i := slices.IndexFunc(kinds, func(k *kind.Kind) bool { return k.Kind == name })
	if i < 0 {
		t.Fatalf("there is no kind %s", name)
	}
	s := &Subject{Kind: kinds[i], Object: kinds[i].New(), t: t}
	s.Object.SetName("subject")
	return s.must("", change, nil)
}

// With returns the subject as it would be, had it been created with a change.
func (s *Subject) With(change string) *Subject {
	s.t.Helper()
	return s.must("", change, nil)
}

// Update returns the subject after a change through a part, or through the main resource with "".
func (s *Subject) Update(part, change string) *Subject {
	s.t.Helper()
	return s.must(part, change, s.Object)
}

// Creates tries to create the subject with each of the changes.
func (s *Subject) Creates(cases []Case) {
	s.t.Helper()
	s.try("", cases, nil)
}

// Updates tries each of the changes on the stored subject, as Update does.
func (s *Subject) Updates(part string, cases []Case) {
	s.t.Helper()
	s.try(part, cases, s.Object)
}

// Has requires that the subject has the values of a change already.
func (s *Subject) Has(change string) *Subject {
	s.t.Helper()
	if got, want := s.encode(s.Object), s.encode(s.changed(change)); got != want {
		s.t.Errorf("the object lacks %s:\n got %s\nwant %s", change, got, want)
	}
	return s
}

// Warns requires one warning for each of the texts, which it contains.
func (s *Subject) Warns(texts ...string) {
	s.t.Helper()
	if !slices.EqualFunc(s.Warnings, texts, strings.Contains) {
		s.t.Errorf("got the warnings %q, want ones about %q", s.Warnings, texts)
	}
}

// Shows requires a table row, given as its cells with "|" between them, less the name and the age.
func (s *Subject) Shows(want string) {
	s.t.Helper()
	var cells []string
	for _, column := range s.Kind.Columns {
		if column.Name != "Name" && column.Name != "Age" {
			cells = append(cells, fmt.Sprint(column.Cell(s.Object, Now())))
		}
	}
	if got := strings.Join(cells, "|"); got != want {
		s.t.Errorf("got the row %q, want %q", got, want)
	}
}

func (s *Subject) must(part, change string, old kind.Object) *Subject {
	s.t.Helper()
	next := *s
	next.Object = s.changed(change)
	var causes []string
	if next.Warnings, causes = s.write(part, next.Object, old); len(causes) > 0 {
		s.t.Fatalf("%s is refused: %s", change, causes)
	}
	return &next
}

func (s *Subject) try(part string, cases []Case, old kind.Object) {
	s.t.Helper()
	for _, c := range cases {
		name, change, want := c[0], c[1], c[2]
		_, causes := s.write(part, s.changed(change), old)
		slices.Sort(causes)
		if got := strings.Join(slices.Compact(causes), ", "); got != want {
			s.t.Errorf("%s: got the causes %q, want %q", name, got, want)
		}
	}
}

// write runs the rules in the server's order, and leaves obj as it would be stored.
func (s *Subject) write(partName string, obj, old kind.Object) (warnings, causes []string) {
	rules := &kind.Part[kind.Object]{Prepare: s.Kind.Prepare, Validate: s.Kind.Validate, Warn: s.Kind.Warn}
	if partName != "" {
		rules = s.Kind.Part(partName)
	}
	if s.Kind.Default != nil {
		s.Kind.Default(obj)
	}
	if rules.Prepare != nil {
		who := &user.DefaultInfo{Name: "tester", Groups: []string{"testers"}}
		call := &kind.Call{Kind: s.Kind, Subresource: partName, User: who, Now: Now(), Cluster: cluster{namespace: &s.Namespace}}
		if err := rules.Prepare(call, obj, old); err != nil {
			return nil, causesOf(err)
		}
	}
	if rules.Validate != nil {
		if errs := rules.Validate(obj, old); len(errs) > 0 {
			return nil, causesOf(apierrors.NewInvalid(s.Kind.GroupVersionKind().GroupKind(), obj.GetName(), errs))
		}
	}
	if rules.Warn != nil {
		warnings = rules.Warn(obj, old)
	}
	return warnings, nil
}

func causesOf(err error) []string {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsInvalid(err) {
		return []string{err.Error()}
	}
	var causes []string
	for _, cause := range status.ErrStatus.Details.Causes {
		causes = append(causes, strings.TrimPrefix(string(cause.Type), "FieldValue")+" "+cause.Field)
	}
	return causes
}

type cluster struct {
	kind.Cluster
	namespace *corev1.Namespace
}

func (c cluster) Get(_, _, _ string) (kind.Object, error) { return c.namespace, nil }

func (s *Subject) encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func (s *Subject) changed(change string) kind.Object {
	s.t.Helper()
	var tree any
	var values map[string]any
	if err := errors.Join(json.Unmarshal([]byte(s.encode(s.Object)), &tree), yaml.Unmarshal([]byte("{"+strings.ReplaceAll(change, "\t", " ")+"}"), &values)); err != nil {
		s.t.Fatalf("read %s: %v", change, err)
	}
	for path, value := range values {
		tree = set(tree, strings.Split(path, "."), value)
	}
	obj := s.Kind.New()
	if err := yaml.UnmarshalStrict([]byte(s.encode(tree)), obj); err != nil {
		s.t.Fatalf("%s does not fit %s: %v", change, reflect.TypeOf(obj), err)
	}
	return obj
}

func set(tree any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if list, ok := tree.([]any); ok {
		i, _ := strconv.Atoi(path[0])
		list[i] = set(list[i], path[1:], value)
		return list
	}
	object, ok := tree.(map[string]any)
	if !ok {
		object = map[string]any{}
	}
	object[path[0]] = set(object[path[0]], path[1:], value)
	return object
}

// Repeat returns a YAML list of n items. In each, "#" stands for its index.
func Repeat(item string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return "[" + strings.Join(items, ", ") + "]"
}
