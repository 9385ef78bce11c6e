package reference_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	taps    = "/apis/example.com/v1/namespaces/default/taps"
	merging = "Content-Type: application/merge-patch+json"
)

func tapDefinition(declarations string) string {
	const text = "{type: string}"
	ref := fmt.Sprintf(`{type: object, properties: {name: %s, namespace: %[1]s, group: %[1]s, resource: %[1]s, kind: %[1]s,
		subresource: %[1]s, optional: {type: boolean}}}`, text)
	fields := fmt.Sprintf(`{openAPIV3Schema: {type: object, properties: {key: %s, size: {type: integer}, hints: {type: array, items: %s},
		any: %[2]s, loose: %[2]s, byName: {type: object, additionalProperties: %[1]s}}}}`, text, ref)
	return fmt.Sprintf(`{metadata: {name: taps.example.com, annotations: {keelson.dev/references: %q}}, spec: {group: example.com,
		scope: Namespaced, names: {kind: Tap, plural: taps}, versions: [{name: v1, served: true, storage: true, schema: %s},
		{name: v2, served: true, storage: false, schema: %[2]s}]}}`, declarations, fields)
}

func TestMistakesInADeclarationAreRefused(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}})
	for declarations, want := range map[string]string{
		`{field: key}`:                         "write a list",
		`[{field: key, mustexist: true}]`:      "unknown field",
		`[{field: kye, to: [secrets]}]`:        "no field of the stored version",
		`[{field: hints}]`:                     "neither a string nor an object",
		`[{field: size, to: [secrets]}]`:       "neither a string nor an object",
		`[{field: key, to: [secrets, pods]}]`:  "exactly one resource",
		`[{field: key, to: [Secret]}]`:         "is no resource",
		`[{field: any}, {field: .any}]`:        "declared twice",
		`[{field: "any[", to: [secrets]}]`:     "brackets",
		`[&a {field: key, to: [secrets]}, *a]`: "anchors",
	} {
		if got := s.Must(422, "POST", definitions, tapDefinition(declarations), inYAML).At("message"); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", declarations, got, want)
		}
	}
}

func TestTheServerHoldsAWriteToTheDeclarations(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}})
	s.Must(201, "POST", definitions, tapDefinition("\ufeff# As an editor saves it.\r\n"+strings.Join([]string{
		"- {field: key, to: [secrets], mustExist: true}",
		"- {field: 'byName[*]', to: [secrets], mustExist: true}",
		"- {field: 'hints[*]', to: [configmaps, deployments.apps], mustBeReadable: true}",
		"- {field: any, mustExist: true}",
		"- {field: loose, to: [secrets]}",
	}, "\r\n")), inYAML)
	const rbac, secrets = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/", "/api/v1/namespaces/default/secrets"
	s.Must(201, "POST", rbac+"roles", `{metadata: {name: ann}, rules: [{apiGroups: [example.com], resources: [taps], verbs: ["*"]},
		{apiGroups: [""], resources: [secrets, configmaps, namespaces], resourceNames: [open, later, default], verbs: [get]}]}`, inYAML)
	s.Must(201, "POST", rbac+"rolebindings", `{metadata: {name: ann}, roleRef: {kind: Role, name: ann}, subjects: [{kind: User, name: ann}]}`, inYAML)
	s.Must(201, "POST", secrets, "{metadata: {name: open}}", inYAML)
	s.Must(201, "POST", secrets, "{metadata: {name: shut}}", inYAML)

	const ann = "Impersonate-User: ann"
	try := func(version, fields string, code int) string {
		return s.Must(code, "POST", strings.Replace(taps, "v1", version, 1)+"?dryRun=All",
			"{apiVersion: example.com/"+version+", kind: Tap, metadata: {name: a}, "+fields+"}", inYAML, ann).At("message")
	}
	for fields, code := range map[string]int{
		"key: open": 201, `key: ""`: 201, "key: later": 422, "key: shut": 403, "key: a/b": 422, "byName: {a: open, b: later}": 422,
		"hints: [{name: later}]": 201, "hints: [{name: later}, {name: shut}]": 403, "hints: [{name: open, namespace: kube-system}]": 403,
		"hints: [{name: open, resource: deployments}]": 403, "hints: [{name: open, resource: secrets}]": 422,
		"any: {name: open, resource: secrets}": 201, "any: {name: open, kind: Secret}": 201, "any: {name: open}": 422,
		"any: {name: later, kind: Secret, optional: true}": 201, "any: {name: shut, kind: Secret, optional: true}": 403,
		"any: {name: open, resource: cats}": 422, "any: {name: default, resource: namespaces}": 201,
		"any: {name: default, resource: namespaces, subresource: status}": 403,
		"loose: {name: shut}": 201, "loose: {name: a, resource: pods}": 422,
	} {
		try("v1", fields, code)
		try("v2", fields, code)
	}
	if got := try("v1", "byName: {b: later}", 422); !strings.Contains(got, `byName.b: Not found: "default/later"`) {
		t.Errorf("a missing target is worded as %s", got)
	}
	if there, not := try("v1", "key: shut", 403), try("v1", "key: none", 403); strings.ReplaceAll(there, "shut", "none") != not {
		t.Errorf("the answers tell what exists:\n%s\n%s", there, not)
	}
	var many []string
	for i := range 1001 {
		many = append(many, fmt.Sprintf("{name: n%d}", i))
	}
	try("v1", "hints: ["+strings.Join(many, ",")+"]", 400)

	t.Log("only what a write adds is checked")
	s.Must(201, "POST", taps, "{apiVersion: example.com/v1, kind: Tap, metadata: {name: a}, key: shut}", inYAML)
	s.Must(200, "DELETE", secrets+"/shut", "")
	s.Must(200, "PATCH", taps+"/a", `{"size":1}`, merging, ann)
	s.Must(403, "PATCH", taps+"/a", `{"byName":{"a":"shut"}}`, merging, ann)
	s.Must(200, "DELETE", taps+"/a", "", ann)

	if published := s.Must(200, "GET", "/openapi/references", "", ann).Body; !strings.Contains(string(published),
		`{"group":"example.com","resource":"taps","version":"v1","references":[{"field":"key","to":["secrets"],"mustExist":true}`) {
		t.Errorf("the declarations are not published: %s", published)
	}
}
