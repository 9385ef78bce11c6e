package rbac_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/kinds/rbac"
	"github.com/keelson-io/keelson/kind"
)

// read returns an object with its defaults, and its kind.
func read(t *testing.T, kindName, text string) (*kind.Kind, kind.Object) {
	t.Helper()
	kinds := rbac.Kinds()
	k := kinds[slices.IndexFunc(kinds, func(k *kind.Kind) bool { return k.Kind == kindName })]
	obj := k.New()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), obj); err != nil {
		t.Fatal(err)
	}
	if k.Default != nil {
		k.Default(obj)
	}
	return k, obj
}

func TestValidationNamesEachWrongField(t *testing.T) {
	const view = "roleRef: {kind: ClusterRole, name: view}, "
	for _, test := range []struct{ kind, text, want string }{
		{"Role", `rules: [{verbs: [get], apiGroups: [""], resources: [pods]}]`, ""},
		{"Role", "rules: [{}]", "rules[0].verbs rules[0].apiGroups rules[0].resources"},
		{"Role", "rules: [{verbs: [get], nonResourceURLs: [/x]}]", "rules[0].nonResourceURLs"},
		{"ClusterRole", "rules: [{verbs: [get], nonResourceURLs: [/x]}]", ""},
		{"ClusterRole", "rules: [{verbs: [get], nonResourceURLs: [/x], resourceNames: [a]}]", "rules[0].nonResourceURLs"},
		{"ClusterRole", "aggregationRule: {}", "aggregationRule.clusterRoleSelectors"},
		{"ClusterRole", "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a b: c}}]}",
			"aggregationRule.clusterRoleSelectors[0].matchLabels aggregationRule.clusterRoleSelectors[0]"},
		{"RoleBinding", view + "subjects: [{kind: User, name: u}, {kind: Group, name: g}, {kind: ServiceAccount, name: s}]", ""},
		{"RoleBinding", "roleRef: {apiGroup: x, name: a/b}", "roleRef.apiGroup roleRef.kind roleRef.name"},
		{"RoleBinding", view + "subjects: [{}, {kind: User, name: u, apiGroup: x}]",
			"subjects[0].name subjects[0].kind subjects[1].apiGroup"},
		{"RoleBinding", view + "subjects: [{kind: ServiceAccount, name: S, apiGroup: x}]",
			"subjects[0].apiGroup subjects[0].name"},
		{"ClusterRoleBinding", "roleRef: {kind: Role, name: r}", "roleRef.kind"},
		{"ClusterRoleBinding", view + "subjects: [{kind: ServiceAccount, name: s}]", "subjects[0].namespace"},
	} {
		k, obj := read(t, test.kind, test.text)
		var fields []string
		for _, err := range k.Validate(obj, nil) {
			fields = append(fields, err.Field)
		}
		if got := strings.Join(fields, " "); got != test.want {
			t.Errorf("%s {%s}: got %q, want %q", test.kind, test.text, got, test.want)
		}
	}
}

func TestABindingKeepsItsRole(t *testing.T) {
	k, old := read(t, "RoleBinding", "roleRef: {kind: Role, name: a}")
	_, joined := read(t, "RoleBinding", "roleRef: {kind: Role, name: a}, subjects: [{kind: User, name: u}]")
	_, moved := read(t, "RoleBinding", "roleRef: {kind: Role, name: b}")
	if errs := k.Validate(joined, old); len(errs) > 0 {
		t.Error(errs)
	}
	if errs := k.Validate(moved, old); len(errs) != 1 || errs[0].Field != "roleRef" {
		t.Errorf("got %v", errs)
	}
}

func TestABindingsRowListsItsSubjectsByKind(t *testing.T) {
	k, obj := read(t, "ClusterRoleBinding", `metadata: {name: b}, roleRef: {kind: ClusterRole, name: view},
		subjects: [{kind: User, name: u}, {kind: ServiceAccount, namespace: x, name: s}, {kind: User, name: v}]`)
	var row []any
	for _, column := range k.Columns {
		row = append(row, column.Cell(obj, time.Time{}))
	}
	if got, want := fmt.Sprintf("%q", row), `["b" "ClusterRole/view" "<unknown>" "u, v" "" "x/s"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
