package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	kilns       = "/apis/pottery.example/v1/namespaces/default/kilns"

	kilnDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.pottery.example}
spec:
  group: pottery.example
  scope: Namespaced
  names: {kind: Kiln, plural: kilns}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.burners, statusReplicasPath: .status.lit}}
    selectableFields: [{jsonPath: .spec.fuel}]
    additionalPrinterColumns:
    - {name: Burners, type: integer, jsonPath: .spec.burners}
    - {name: Called, type: string, jsonPath: .metadata.name}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, properties: {lit: {type: integer}}}
          spec:
            type: object
            x-kubernetes-validations: [{rule: self.burners < 9, message: too many burners}]
            properties:
              fuel: {type: string, description: What it burns., enum: [gas, wood]}
              burners: {type: integer, default: 1}
              serial: {type: integer}
              shelves: {type: array, x-kubernetes-list-type: set, items: {type: string}}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    schema:
      openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {fuel: {type: string}}}}}
`
)

func kiln(name, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"pottery.example/v1","kind":"Kiln","metadata":{"name":%q},"spec":{%s}}`, name, spec)
}

// established defines Kiln, and waits until the definition's status, and so its revision, has settled.
func established(t *testing.T) *servertest.Server {
	s := start(t)
	s.Must(201, "POST", definitions, kilnDefinition, asYAML)
	for next := open(t, s, definitions+"?watch=1"); next().At("object.status.conditions.1.status") != "True"; {
	}
	return s
}

func TestAKindIsUsableTheMomentItsDefinitionIsCreated(t *testing.T) {
	s := start(t)
	s.Must(404, "GET", kilns, "")
	s.Must(201, "POST", definitions, kilnDefinition, asYAML)
	created := s.Must(201, "POST", kilns, kiln("a", `"serial":9007199254740993,"smoke":1`))
	expect(t, created, "spec", `{"burners":1,"serial":9007199254740993}`, "metadata.generation", "1")
	if warning := created.Header.Get("Warning"); !strings.Contains(warning, "spec.smoke") {
		t.Errorf("got the warning %q", warning)
	}
	expect(t, s.Must(200, "GET", "/apis/pottery.example", ""), "preferredVersion.version", "v1", "versions.1.version", "v1beta1")
	expect(t, s.Must(200, "GET", kilns, ""), "kind", "KilnList", "items.0.kind", "Kiln", "items.0.spec", created.At("spec"))
	expect(t, s.Must(200, "GET", kilns, "", asTable), "rows.0.cells", `["a",1,"a"]`)
	for _, path := range []string{"/openapi/v3/apis/pottery.example/v1", "/openapi/v2"} {
		if !strings.Contains(string(s.Must(200, "GET", path, "").Body), "What it burns.") {
			t.Errorf("%s does not describe the kind", path)
		}
	}
}

func TestCustomObjectsFollowTheirSchemaAndSubresources(t *testing.T) {
	s := established(t)
	expect(t, s.Must(422, "POST", kilns, kiln("a", `"fuel":"coal"`)), "details.causes.0.field", "spec.fuel")
	expect(t, s.Must(422, "POST", kilns, kiln("a", `"burners":9`)), "details.causes.0.field", "spec")
	s.Must(415, "POST", kilns, "k8s\x00", "Content-Type: application/vnd.kubernetes.protobuf")
	s.Must(201, "PATCH", kilns+"/a?fieldManager=m", kiln("a", `"fuel":"gas","burners":2,"shelves":["top"]`), applyPatch)
	expect(t, s.Must(200, "PATCH", kilns+"/a?fieldManager=n", kiln("a", `"shelves":["low"]`), applyPatch), "spec.shelves", `["top","low"]`)
	s.Must(415, "PATCH", kilns+"/a", "{}", strategicPatch)
	expect(t, s.Must(200, "PATCH", kilns+"/a/status", `{"spec":{"burners":5},"status":{"lit":1}}`, mergePatch),
		"spec.burners", "2", "status.lit", "1", "metadata.generation", "2")
	expect(t, s.Must(200, "PATCH", kilns+"/a/scale", `{"spec":{"replicas":3}}`, mergePatch), "spec.replicas", "3", "status.replicas", "1")
	expect(t, s.Must(409, "PATCH", kilns+"/a?fieldManager=m", kiln("a", `"burners":2`), applyPatch),
		"details.causes.0.field", ".spec.burners")

	old := s.Must(200, "GET", strings.Replace(kilns, "v1", "v1beta1", 1)+"/a", "",
		"Accept: application/vnd.kubernetes.protobuf, application/json")
	expect(t, old, "apiVersion", "pottery.example/v1beta1", "spec", `{"fuel":"gas"}`)
	if !strings.Contains(old.Header.Get("Warning"), "deprecated") {
		t.Errorf("got %v", old.Header)
	}
}

func TestAChangedDefinitionEndsWatchesAndShowsInStoredObjects(t *testing.T) {
	s := established(t)
	next := open(t, s, kilns+"?watch=1")
	s.Must(201, "POST", kilns, kiln("a", `"serial":7`))
	expect(t, next(), "type", "ADDED")
	s.Must(200, "PATCH", definitions+"/kilns.pottery.example", `{"metadata":{"labels":{"schema":"unchanged"}}}`, mergePatch)
	s.Must(200, "PUT", kilns+"/a/scale", `{"metadata":{"name":"a"},"spec":{"replicas":2}}`)
	expect(t, next(), "type", "MODIFIED")
	const spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties"
	s.Must(200, "PATCH", definitions+"/kilns.pottery.example",
		`[{"op":"add","path":"`+spec+`/fuel/default","value":"wood"},{"op":"remove","path":"`+spec+`/serial"}]`, jsonPatch)
	s.Must(201, "POST", kilns, kiln("b", ""))
	if more := next(); len(more.Body) > 0 {
		t.Errorf("the watch went on with %s", more.Body)
	}
	expect(t, s.Must(200, "GET", kilns+"?fieldSelector=spec.fuel%3Dwood", ""), "items.0.spec", `{"burners":2,"fuel":"wood"}`)
}

func TestADefinitionTakesItsObjectsWithItAndNoNewOnes(t *testing.T) {
	s := established(t)
	s.Must(201, "POST", kilns, strings.Replace(kiln("a", ""), `"name"`, `"finalizers":["a.example/hold"],"name"`, 1))
	next := open(t, s, definitions+"?watch=1")
	s.Must(200, "DELETE", definitions+"/kilns.pottery.example", "")
	s.Must(403, "POST", kilns, kiln("b", ""))
	s.Must(200, "PATCH", kilns+"/a", `{"metadata":{"finalizers":null}}`, mergePatch)
	for next().At("type") != "DELETED" {
	}
	s.Must(404, "GET", kilns, "")
	s.Must(201, "POST", definitions, kilnDefinition, asYAML)
	expect(t, s.Must(200, "GET", kilns, ""), "items", "[]")
}

func TestDeletingADefinitionKeepsAnObjectsOrphanFinalizer(t *testing.T) {
	s := established(t)
	created := s.Must(201, "POST", kilns, strings.Replace(kiln("a", ""), `"name"`, `"finalizers":["orphan"],"name"`, 1))
	next := open(t, s, kilns+"?watch=1&resourceVersion="+version(created))
	s.Must(200, "DELETE", definitions+"/kilns.pottery.example", "")
	expect(t, next(), "type", "MODIFIED", "object.metadata.finalizers", `["orphan"]`)
}

func TestADefinitionWhoseNamesAreTakenIsNotServed(t *testing.T) {
	s := established(t)
	s.Must(201, "POST", definitions, strings.ReplaceAll(kilnDefinition, "kilns", "ovens"), asYAML)
	s.Must(404, "GET", strings.Replace(kilns, "kilns", "ovens", 1), "")
	next := open(t, s, definitions+"?watch=1&fieldSelector=metadata.name%3Dovens.pottery.example")
	for next().At("object.status.conditions.0.reason") != "ListKindConflict" {
	}
	s.Must(200, "DELETE", definitions+"/kilns.pottery.example", "")
	for next().At("object.status.conditions.1.status") != "True" {
	}
	s.Must(200, "GET", strings.Replace(kilns, "kilns", "ovens", 1), "")
}

func TestNoDefinitionReachesWhatTheServerStoresForItself(t *testing.T) {
	s := start(t)
	for name, field := range map[string]string{
		"authorities.keelson.dev": "spec.group", "leases.coordination.k8s.io": "metadata.name",
		"others.coordination.k8s.io": "spec.names.kind",
	} {
		plural, group, _ := strings.Cut(name, ".")
		manifest := strings.NewReplacer("kilns", plural, "Kiln", "Lease", "pottery.example", group,
			"metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ").Replace(kilnDefinition)
		expect(t, s.Must(http.StatusUnprocessableEntity, "POST", definitions, manifest, asYAML), "details.causes.0.field", field)
	}
}

func TestSelectableFieldsWithoutASoundSchemaAreAClientError(t *testing.T) {
	s := start(t)
	s.Must(422, "POST", definitions, strings.Replace(kilnDefinition, "serial: {type: integer}", "serial: {$ref: '#/a'}", 1), asYAML)
	s.Must(422, "POST", definitions, strings.Replace(kilnDefinition, "    schema:", "    other:", 1), asYAML)
}

func TestARuleThatAnUnchangedValueBreaksOnlyWarns(t *testing.T) {
	s := established(t)
	s.Must(201, "POST", kilns, kiln("a", `"serial":-1`))
	s.Must(200, "PATCH", definitions+"/kilns.pottery.example", `[{"op":"add","value":[{"rule":"self > 0","message":"not positive"}],`+
		`"path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/serial/x-kubernetes-validations"}]`, jsonPatch)
	changed := s.Must(200, "PATCH", kilns+"/a", `{"spec":{"burners":2}}`, mergePatch)
	if got := changed.Header.Get("Warning"); !strings.Contains(got, "not positive") {
		t.Errorf("got the warning %q", got)
	}
	s.Must(422, "PATCH", kilns+"/a", `{"spec":{"serial":-2}}`, mergePatch)
}

func TestABodyOfAnotherVersionIsJudgedByThatVersion(t *testing.T) {
	s := established(t)
	for version, unknown := range map[string]string{"v1beta1": `\"spec.serial\"`, "v7": `\"spec\"`} {
		got := s.Must(400, "POST", kilns, strings.Replace(kiln("a", `"serial":1`), "v1", version, 1))
		if !strings.Contains(got.At("message"), "its apiVersion") || !strings.Contains(got.Header.Get("Warning"), unknown) {
			t.Errorf("%s: got %s with %q", version, got.Body, got.Header.Get("Warning"))
		}
	}
}

func TestAWatchSeesTheLastObjectsOfADefinitionGoAndResumesUnderTheNext(t *testing.T) {
	s := established(t)
	created := s.Must(201, "POST", kilns, strings.Replace(kiln("a", ""), `"name"`, `"finalizers":["a.example/hold"],"name"`, 1))
	next, defined := open(t, s, kilns+"?watch=1&resourceVersion="+version(created)), open(t, s, definitions+"?watch=1")
	s.Must(200, "DELETE", definitions+"/kilns.pottery.example", "")
	for defined().At("object.status.conditions.2.reason") != "InstanceDeletionInProgress" {
	}
	expect(t, next(), "type", "MODIFIED")
	s.Must(200, "PATCH", kilns+"/a", `{"metadata":{"finalizers":null}}`, mergePatch)
	last := next()
	expect(t, last, "type", "DELETED")
	if more := next(); len(more.Body) > 0 {
		t.Errorf("the watch went on with %s", more.Body)
	}
	s.Must(201, "POST", definitions, strings.Replace(kilnDefinition, "default: 1", "default: 5", 1), asYAML)
	s.Must(201, "POST", kilns, kiln("a", ""))
	resumed := open(t, s, kilns+"?watch=1&resourceVersion="+last.At("object.metadata.resourceVersion"))
	expect(t, resumed(), "type", "ADDED", "object.spec.burners", "5")
}

func TestAVersionThatIsNoLongerServedEndsItsWatches(t *testing.T) {
	s := established(t)
	next := open(t, s, strings.Replace(kilns, "v1", "v1beta1", 1)+"?watch=1")
	s.Must(200, "PATCH", definitions+"/kilns.pottery.example",
		`[{"op":"replace","path":"/spec/versions/1/served","value":false}]`, jsonPatch)
	if more := next(); len(more.Body) > 0 {
		t.Errorf("the watch went on with %s", more.Body)
	}
}

func TestAVersionsDefaultsShowOnlyInWhatIsWrittenOrStoredInIt(t *testing.T) {
	s := established(t)
	old := strings.Replace(kilns, "v1", "v1beta1", 1)
	s.Must(201, "POST", old, strings.Replace(kiln("a", ""), "v1", "v1beta1", 1))
	expect(t, s.Must(200, "GET", kilns+"/a", ""), "spec", `{"burners":1}`)
	s.Must(200, "PATCH", definitions+"/kilns.pottery.example",
		`[{"op":"add","path":"/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/fuel/default","value":"peat"}]`, jsonPatch)
	expect(t, s.Must(200, "GET", old+"/a", ""), "spec", "{}")
}
