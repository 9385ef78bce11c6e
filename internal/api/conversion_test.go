package api_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	oldOvens       = "/apis/pottery.example/v1/namespaces/default/ovens"
	newOvens       = "/apis/pottery.example/v2/namespaces/default/ovens"
	ovenDefinition = definitions + "/ovens.pottery.example"
	storeAsV2      = `[{"op":"replace","path":"/spec/versions/0/storage","value":false},` +
		`{"op":"replace","path":"/spec/versions/1/storage","value":true}]`
)

type object = map[string]any

// converter is a conversion webhook for Ovens, whose "heat" in v1 is "degrees" in v2.
type converter struct {
	*httptest.Server

	mu sync.Mutex
	// reviews has the number of objects in each, and tamper may change an answer and its objects.
	reviews []int
	tamper  func(response, obj object)
}

func (c *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review struct {
		APIVersion string
		Request    struct {
			UID, DesiredAPIVersion string
			Objects                []object
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	asked := review.Request
	c.reviews = append(c.reviews, len(asked.Objects))
	response := object{"uid": asked.UID, "result": object{"status": "Success"}, "convertedObjects": asked.Objects}
	from, to := "heat", "degrees"
	if strings.HasSuffix(asked.DesiredAPIVersion, "v1") {
		from, to = to, from
	}
	for _, obj := range asked.Objects {
		if spec, _ := obj["spec"].(object); spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
		if obj["apiVersion"] = asked.DesiredAPIVersion; c.tamper != nil {
			c.tamper(response, obj)
		}
	}
	_ = json.NewEncoder(w).Encode(object{"apiVersion": review.APIVersion, "kind": "ConversionReview", "response": response})
}

func (c *converter) misbehave(tamper func(response, obj object)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tamper = tamper
}

// expectReviews checks the sizes of the reviews since it was last called.
func (c *converter) expectReviews(t *testing.T, want ...int) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(c.reviews, want) {
		t.Errorf("the converter got reviews of %v objects, want %v", c.reviews, want)
	}
	c.reviews = nil
}

// withOvens defines Oven, stored as v1, and waits until the definition has settled.
func withOvens(t *testing.T) (*servertest.Server, *converter) {
	t.Parallel()
	c := &converter{}
	c.Server = httptest.NewTLSServer(c)
	t.Cleanup(c.Close)
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}, Logger: slog.New(slog.DiscardHandler)})
	version := func(name, field string) string {
		return fmt.Sprintf(`{name: %s, served: true, storage: %t, selectableFields: [{jsonPath: .spec.%[3]s}],
    subresources: {status: {}, scale: {specReplicasPath: .spec.%[3]s, statusReplicasPath: .status.now}},
    additionalPrinterColumns: [{name: Hot, type: integer, jsonPath: .spec.%[3]s}],
    schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties: {now: {type: integer}}},
      spec: {type: object, properties: {%[3]s: {type: integer}, note: {type: string}, only%[1]s: {type: string}}}}}}}`,
			name, name == "v1", field)
	}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw})
	s.Must(201, "POST", definitions, fmt.Sprintf(`
metadata: {name: ovens.pottery.example}
spec:
  group: pottery.example
  scope: Namespaced
  names: {kind: Oven, plural: ovens}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v9, v1], clientConfig: {url: %q, caBundle: %s}}}
  versions: [%s, %s]`, c.URL, base64.StdEncoding.EncodeToString(authority), version("v1", "heat"), version("v2", "degrees")), asYAML)
	for next := open(t, s, definitions+"?watch=1"); next().At("object.status.conditions.1.status") != "True"; {
	}
	return s, c
}

func oven(version, name, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"pottery.example/%s","kind":"Oven","metadata":{"name":%q},"spec":{%s}}`, version, name, spec)
}

func TestEveryVerbGoesThroughTheConverter(t *testing.T) {
	s, _ := withOvens(t)
	expect(t, s.Must(201, "POST", newOvens+"?dryRun=All", oven("v2", "a", `"degrees":1,"onlyv2":"lost"`)), "spec", `{"degrees":1}`)
	created := s.Must(201, "POST", newOvens, oven("v2", "a", `"degrees":1,"onlyv2":"lost"`))
	expect(t, created, "apiVersion", "pottery.example/v2", "spec", `{"degrees":1}`)
	expect(t, s.Must(200, "GET", oldOvens+"/a", ""), "spec", `{"heat":1}`)
	expect(t, s.Must(200, "PUT", newOvens+"/a", string(created.Body)), "metadata.resourceVersion", version(created))
	expect(t, s.Must(200, "PATCH", newOvens+"/a", `{"spec":{"degrees":2}}`, mergePatch), "spec.degrees", "2", "metadata.generation", "2")
	expect(t, s.Must(200, "PATCH", newOvens+"/a/status", `{"status":{"now":7}}`, mergePatch), "spec.degrees", "2", "status.now", "7")
	expect(t, s.Must(200, "PATCH", newOvens+"/a/scale", `{"spec":{"replicas":3}}`, mergePatch), "spec.replicas", "3")
	expect(t, s.Must(200, "GET", newOvens+"/a/scale", ""), "spec.replicas", "3", "status.replicas", "7")
	s.Must(201, "POST", oldOvens, oven("v1", "b", `"heat":4`))
	expect(t, s.Must(200, "GET", newOvens, "", asTable), "rows.0.cells", `["a",3]`, "rows.1.cells", `["b",4]`)
	expect(t, s.Must(200, "GET", newOvens+"?fieldSelector=spec.degrees%3D4", ""), "items.0.metadata.name", "b", "items.1", "")
	expect(t, s.Must(200, "DELETE", newOvens+"?fieldSelector=spec.degrees%3D3", ""), "items.0.spec.degrees", "3")
	expect(t, s.Must(200, "GET", oldOvens, ""), "items.0.metadata.name", "b", "items.1", "")
}

func TestAppliesInTwoVersionsKnowOfEachOther(t *testing.T) {
	s, _ := withOvens(t)
	s.Must(201, "PATCH", oldOvens+"/a?fieldManager=old", oven("v1", "a", `"heat":1`), applyPatch)
	conflict := s.Must(409, "PATCH", newOvens+"/a?fieldManager=new", oven("v2", "a", `"degrees":2`), applyPatch)
	expect(t, conflict, "details.causes.0.field", ".spec.heat")
	s.Must(200, "PATCH", newOvens+"/a?fieldManager=new", oven("v2", "a", `"note":"kept"`), applyPatch)
	expect(t, s.Must(200, "PATCH", newOvens+"/a?fieldManager=old", oven("v2", "a", `"note":"kept"`), applyPatch), "spec",
		`{"note":"kept"}`)
}

func TestAListIsConvertedInBoundedReviewsAndOnlyOnce(t *testing.T) {
	s, c := withOvens(t)
	var creates sync.WaitGroup
	for part := range 4 {
		creates.Go(func() {
			for i := part; i < 510; i += 4 {
				s.Do("POST", oldOvens, oven("v1", fmt.Sprintf("o%03d", i), fmt.Sprint(`"heat":`, i)))
			}
		})
	}
	creates.Wait()
	expect(t, s.Must(200, "GET", newOvens+"?limit=3", ""), "items.2.spec", `{"degrees":2}`, "metadata.remainingItemCount", "507")
	c.expectReviews(t, 3)
	expect(t, s.Must(200, "GET", newOvens, ""), "items.509.spec", `{"degrees":509}`)
	c.expectReviews(t, 500, 7)
	page := s.Must(200, "GET", newOvens+"?fieldSelector=spec.degrees!%3D1&limit=505", "")
	expect(t, s.Must(200, "GET", newOvens+"?fieldSelector=spec.degrees!%3D1&continue="+page.At("metadata.continue"), ""),
		"items.0.metadata.name", "o506", "items.3.metadata.name", "o509")
	c.expectReviews(t)

	for i := range 3 {
		s.Must(201, "POST", oldOvens, oven("v1", fmt.Sprint("large", i), `"note":"`+strings.Repeat("x", 1<<20)+`"`))
	}
	s.Must(200, "GET", newOvens+"?limit=3", "")
	c.expectReviews(t, 2, 1)
}

func TestACrowdOfWatchersCostsOneReviewForAChange(t *testing.T) {
	s, c := withOvens(t)
	var crowd []func() servertest.Reply
	for range 8 {
		crowd = append(crowd, open(t, s, newOvens+"?watch=1"))
	}
	s.Must(201, "POST", oldOvens, oven("v1", "a", `"heat":1`))
	for _, next := range crowd {
		expect(t, next(), "type", "ADDED", "object.spec", `{"degrees":1}`)
	}
	c.expectReviews(t, 1)

	selective := open(t, s, newOvens+"?watch=1&fieldSelector=spec.degrees%3D1")
	expect(t, selective(), "type", "ADDED")
	left := s.Must(200, "PATCH", oldOvens+"/a", `{"spec":{"heat":2}}`, mergePatch)
	expect(t, selective(), "type", "DELETED", "object.spec.degrees", "1", "object.metadata.resourceVersion", version(left))
	s.Must(200, "DELETE", oldOvens+"/a", "")
	expect(t, crowd[0](), "type", "MODIFIED", "object.spec.degrees", "2")
	expect(t, crowd[0](), "type", "DELETED", "object.spec.degrees", "2")
}

func TestAConverterMayChangeLabelsAndAnnotationsAndNoOtherMetadata(t *testing.T) {
	s, c := withOvens(t)
	s.Must(201, "POST", oldOvens, oven("v1", "a", ""))
	set := func(name string, value any) func(_, obj object) {
		return func(_, obj object) { obj["metadata"].(object)[name] = value }
	}
	for want, tamper := range map[string]func(response, obj object){
		"metadata.name":      set("name", "b"),
		"metadata.namespace": set("namespace", "b"),
		"metadata.uid":       set("uid", nil),
		"metadata.labels":    set("labels", object{"a b": "c"}),
		"annotations":        set("annotations", object{"a": 1}),
		"its kind":           func(_, obj object) { obj["kind"] = "Stove" },
		"its apiVersion":     func(_, obj object) { obj["apiVersion"] = "pottery.example/v1" },
		"no metadata":        func(response, _ object) { response["convertedObjects"] = []any{nil} },
		"0 objects for 1":    func(response, _ object) { response["convertedObjects"] = nil },
		"response.uid":       func(response, _ object) { response["uid"] = "other" },
		"too cold":           func(response, _ object) { response["result"] = object{"code": 404, "message": "too cold"} },
	} {
		c.misbehave(tamper)
		got := s.Must(500, "GET", newOvens+"/a", "").At("message")
		if !strings.HasPrefix(got, "conversion webhook for pottery.example/v1, Kind=Oven failed: ") || !strings.Contains(got, want) {
			t.Errorf("got %q, want a mention of %q", got, want)
		}
	}
	c.misbehave(func(_, obj object) {
		set("labels", object{"shown": "v2"})(nil, obj)
		set("finalizers", []string{"a.example/b"})(nil, obj)
	})
	expect(t, s.Must(200, "GET", newOvens+"?labelSelector=shown", ""), "items.0.metadata.labels.shown", "v2",
		"items.0.metadata.finalizers", "")
	expect(t, s.Must(200, "GET", oldOvens+"?labelSelector=shown", ""), "items", "[]")
}

func TestAnObjectStaysInItsVersionUntilItIsWrittenAgain(t *testing.T) {
	s, c := withOvens(t)
	s.Must(201, "POST", oldOvens, oven("v1", "a", `"note":"alike in both"`))
	expect(t, s.Must(200, "PATCH", ovenDefinition, storeAsV2, jsonPatch), "status.storedVersions", `["v1","v2"]`)
	s.Must(200, "GET", oldOvens+"/a", "")
	c.expectReviews(t)
	before := s.Must(200, "GET", newOvens+"/a", "")
	if after := s.Must(200, "PUT", newOvens+"/a", string(before.Body)); version(after) == version(before) {
		t.Error("writing the object back did not move it to the storage version")
	}
	c.Close()
	const dropV1 = `[{"op":"remove","path":"/spec/versions/0"}]`
	s.Must(422, "PATCH", ovenDefinition, dropV1, jsonPatch)
	s.Must(200, "PATCH", ovenDefinition+"/status", `{"status":{"storedVersions":["v2"]}}`, mergePatch)
	s.Must(200, "PATCH", ovenDefinition, dropV1, jsonPatch)
	expect(t, s.Must(200, "GET", newOvens+"/a", ""), "spec.note", "alike in both")
}

func TestADeadConverterFailsOnlyWhatNeedsItAndCanBeReplaced(t *testing.T) {
	s, c := withOvens(t)
	watch := open(t, s, newOvens+"?watch=1")
	c.Close()
	expect(t, s.Must(200, "GET", newOvens, ""), "items", "[]")
	s.Must(201, "PATCH", oldOvens+"/a?fieldManager=m", oven("v1", "a", `"heat":1,"note":"n"`), applyPatch)
	s.Must(200, "PATCH", oldOvens+"/a", `{"spec":{"heat":2}}`, mergePatch)
	expect(t, watch(), "type", "ERROR", "object.code", "500")
	if more := watch(); len(more.Body) > 0 {
		t.Errorf("the watch went on with %s", more.Body)
	}
	s.Must(500, "GET", newOvens, "")
	s.Must(500, "POST", newOvens, oven("v2", "b", ""))
	s.Must(409, "POST", newOvens, oven("v2", "a", ""))
	s.Must(404, "GET", newOvens+"/b", "")
	s.Must(200, "PATCH", ovenDefinition, `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`, mergePatch)
	expect(t, s.Must(200, "GET", newOvens+"/a", ""), "spec", `{"note":"n"}`)
}

func TestADefinitionCanBeDeletedAfterItsConverter(t *testing.T) {
	s, c := withOvens(t)
	s.Must(201, "POST", oldOvens, oven("v1", "old", ""))
	s.Must(200, "PATCH", ovenDefinition, strings.Replace(storeAsV2, "[",
		`[{"op":"replace","path":"/spec/versions/0/served","value":false},`, 1), jsonPatch)
	s.Must(201, "POST", newOvens, oven("v2", "new", ""))
	c.Close()
	next := open(t, s, definitions+"?watch=1")
	s.Must(200, "DELETE", ovenDefinition, "")
	for next().At("type") != "DELETED" {
	}
	s.Must(201, "POST", definitions, strings.NewReplacer("kilns", "ovens", "Kiln", "Oven").Replace(kilnDefinition), asYAML)
	expect(t, s.Must(200, "GET", oldOvens, ""), "items", "[]")
}

func TestAConverterIsFoundThroughItsServiceAndAChangeOfItEndsWatches(t *testing.T) {
	s, c := withOvens(t)
	watch := open(t, s, newOvens+"?watch=1")
	s.Must(200, "PATCH", ovenDefinition,
		`{"spec":{"conversion":{"webhook":{"clientConfig":{"url":null,"service":{"namespace":"default","name":"hook","port":`+
			fmt.Sprint(c.Listener.Addr().(*net.TCPAddr).Port)+`}}}}}}`, mergePatch)
	if more := watch(); len(more.Body) > 0 {
		t.Errorf("the watch went on with %s", more.Body)
	}
	refusal := func() string { return s.Must(500, "POST", newOvens, oven("v2", "a", "")).At("message") }
	if got := refusal(); !strings.Contains(got, `service "hook" not found`) {
		t.Errorf("got %q", got)
	}
	s.Must(201, "POST", "/api/v1/namespaces/default/services",
		`{"metadata":{"name":"hook"},"spec":{"type":"ExternalName","externalName":"localhost"}}`)
	// It is reached, and its certificate is not that of the Service.
	if got := refusal(); !strings.Contains(got, "not hook.default.svc") {
		t.Errorf("got %q", got)
	}
}

func TestWithoutAConverterAnApplyKeepsTheFieldsThatAManagersVersionLacks(t *testing.T) {
	s, _ := withOvens(t)
	s.Must(200, "PATCH", ovenDefinition, `{"spec":{"conversion":{"strategy":"None","webhook":null}}}`, mergePatch)
	s.Must(200, "PATCH", ovenDefinition, storeAsV2, jsonPatch)
	apply := func(code int, version, name, manager, spec string) servertest.Reply {
		path := strings.Replace(oldOvens, "v1", version, 1) + "/" + name + "?fieldManager=" + manager
		return s.Must(code, "PATCH", path, oven(version, name, spec), applyPatch)
	}
	for _, name := range []string{"upgraded", "shared", "patched"} {
		apply(201, "v1", name, "first", `"note":"a"`)
	}
	expect(t, apply(200, "v2", "upgraded", "first", `"degrees":1`), "spec", `{"degrees":1}`)

	apply(200, "v2", "shared", "second", `"degrees":1`)
	expect(t, apply(200, "v2", "shared", "second", `"degrees":2`), "spec", `{"degrees":2,"note":"a"}`)
	expect(t, apply(409, "v2", "shared", "second", `"note":"b"`), "details.causes.0.field", ".spec.note")

	s.Must(200, "PATCH", newOvens+"/patched", `{"spec":{"degrees":1}}`, mergePatch)
	expect(t, apply(200, "v2", "patched", "first", `"note":"b"`), "spec", `{"degrees":1,"note":"b"}`)
}

func TestAnApplyIsRefusedRatherThanLoseAFieldThatTheConverterOnlyPassesOn(t *testing.T) {
	s, _ := withOvens(t)
	s.Must(200, "PATCH", ovenDefinition, storeAsV2, jsonPatch)
	s.Must(201, "PATCH", oldOvens+"/a?fieldManager=me", oven("v1", "a", `"heat":1`), applyPatch)
	refusal := s.Must(400, "PATCH", newOvens+"/a?fieldManager=me", oven("v2", "a", `"degrees":1,"onlyv2":"x"`), applyPatch)
	if !strings.Contains(refusal.At("message"), ".spec.onlyv2") {
		t.Errorf("got %s", refusal.Body)
	}
	s.Must(201, "POST", newOvens, oven("v2", "b", `"degrees":1,"onlyv2":"x"`))
	expect(t, s.Must(200, "GET", oldOvens+"/b", ""), "spec", `{"heat":1}`)
}
