package keelson_test

import (
	"bufio"
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage/memory"
)

type pump struct {
	metav1.TypeMeta   `json:",inline" doc:"A pump."`
	metav1.ObjectMeta `json:"metadata"`

	Spec   pumpSpec   `json:"spec"`
	Status pumpStatus `json:"status,omitzero"`
}

type pumpSpec struct {
	Fluid    string                       `json:"fluid,omitempty" doc:"What it moves."`
	Litres   int64                        `json:"litres,omitempty"`
	Sealed   bool                         `json:"sealed,omitempty"`
	Valves   []valve                      `json:"valves,omitempty" patchMergeKey:"name"`
	Power    *resource.Quantity           `json:"power,omitempty" doc:"In watts."`
	Serviced time.Time                    `json:"serviced,omitzero"`
	Key      *corev1.LocalObjectReference `json:"key,omitempty"`
	Extra    *runtime.RawExtension        `json:"extra,omitempty"`
}

type valve struct {
	Name   string  `json:"name"`
	Behind []valve `json:"behind,omitempty"`
}

type pumpStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

type oldPump struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Liquid string     `json:"liquid,omitempty"`
	Rest   pumpSpec   `json:"rest,omitzero"`
	Status pumpStatus `json:"status,omitzero"`
}

type flush struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (p *pump) DeepCopyObject() runtime.Object    { return kind.Copy(p) }
func (p *oldPump) DeepCopyObject() runtime.Object { return kind.Copy(p) }
func (f *flush) DeepCopyObject() runtime.Object   { return kind.Copy(f) }

const (
	pumpResource = "pumps.example.com"
	pumps        = "/apis/example.com/v1/namespaces/default/pumps"
	oldPumps     = "/apis/example.com/v1beta1/namespaces/default/pumps"

	inYAML  = "Content-Type: application/yaml"
	merging = "Content-Type: application/merge-patch+json"
	applied = "Content-Type: application/apply-patch+yaml"
	asTable = "Accept: application/json;as=Table;g=meta.k8s.io;v=v1"
)

func pumpNames(version string) kind.Names {
	return kind.Names{GroupVersion: schema.GroupVersion{Group: "example.com", Version: version}, Kind: "Pump", Plural: "pumps", Namespaced: true}
}

// pumpKinds panic in the rule that a pump's fluid names.
func pumpKinds() []*kind.Kind {
	trap := func(p *pump, rule string) string {
		if p.Spec.Fluid == rule {
			panic("a fault in " + rule)
		}
		return p.Spec.Fluid
	}
	v1 := kind.Stored(pumpNames("v1"), kind.Rules[*pump]{
		Default: func(p *pump) { p.Spec.Fluid = cmp.Or(trap(p, "default"), "water") },
		Validate: func(p, _ *pump) field.ErrorList {
			if trap(p, "validate") == "lava" {
				return field.ErrorList{field.Invalid(field.NewPath("spec", "fluid"), p.Spec.Fluid, "is too hot")}
			}
			return nil
		},
		Prepare: func(_ *kind.Call, p, old *pump) error {
			p.Spec.Sealed = old != nil && old.Spec.Sealed
			return nil
		},
		Parts: []kind.Part[*pump]{{Name: "status"}, {Name: "seal", Prepare: func(_ *kind.Call, p, old *pump) error {
			sealed := p.Spec.Sealed
			p.Spec, p.Status = old.Spec, old.Status
			p.Spec.Sealed = sealed
			return nil
		}}},
		Scale: &kind.Scale[*pump]{
			Path: "spec.litres",
			Get: func(p *pump) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
				return autoscalingv1.ScaleSpec{Replicas: int32(p.Spec.Litres)}, autoscalingv1.ScaleStatus{}
			},
			Set: func(p *pump, litres int32) { p.Spec.Litres = int64(litres) },
		},
		Actions: []*kind.Kind{kind.Acting(kind.Names{Kind: "Flush", Plural: "flush"}, func(c *kind.Call, _ *flush) (runtime.Object, error) {
			shared, err := kind.Get[*pump](c, pumpResource, c.Namespace, c.Name)
			if err != nil {
				return nil, err
			}
			p := kind.Copy(shared)
			trap(p, "action")
			p.Spec.Litres = 0
			return nil, c.Put(pumpResource, p)
		})},
		Streams: []kind.Stream{{Name: "hum", Verbs: []string{"get"}, Serve: func(w http.ResponseWriter, _ *http.Request, c *kind.Connection) error {
			_, err := fmt.Fprint(w, c.Name, " hums")
			return err
		}}},
		Fields:     map[string]func(*pump) string{"spec.fluid": func(p *pump) string { return trap(p, "field") }},
		Columns:    []kind.Column[*pump]{{Name: "Fluid", Cell: func(p *pump, _ time.Time) any { return trap(p, "cell") }}},
		References: []kind.Reference{{Field: "spec.key", To: []string{"secrets"}, MustExist: true}},
	})
	return []*kind.Kind{v1, kind.Converted(pumpNames("v1beta1"), kind.Rules[*oldPump]{}, v1,
		func(old *oldPump) *pump {
			p := &pump{Spec: old.Rest, Status: old.Status}
			p.Spec.Fluid = old.Liquid
			return p
		},
		func(p *pump) *oldPump {
			old := &oldPump{Liquid: trap(p, "convert"), Rest: p.Spec, Status: p.Status}
			old.Rest.Fluid = ""
			return old
		})}
}

func wantAt(t *testing.T, r servertest.Reply, pathsAndValues ...string) {
	t.Helper()
	for i := 0; i < len(pathsAndValues); i += 2 {
		if got := r.At(pathsAndValues[i]); got != pathsAndValues[i+1] {
			t.Errorf("%s is %q, want %q, in %.900s", pathsAndValues[i], got, pathsAndValues[i+1], r.Body)
		}
	}
}

func wantWords(t *testing.T, got any, words ...string) {
	t.Helper()
	for _, word := range words {
		if text := fmt.Sprintf("%s", got); !strings.Contains(text, word) {
			t.Errorf("%q is missing from %.2000s", word, text)
		}
	}
}

func TestAGoKindIsAFullAPI(t *testing.T) {
	t.Parallel()
	echo := kind.Acting(kind.Names{GroupVersion: pumpNames("v1").GroupVersion, Kind: "Echo", Plural: "echoes"},
		func(_ *kind.Call, in *flush) (runtime.Object, error) { return in, nil })
	s := servertest.Start(t, keelson.Config{Kinds: append(pumpKinds(), echo), Controllers: []string{"none"}})
	created := s.Must(201, "POST", pumps, `{metadata: {name: a}, spec: {litres: 9007199254740993, sealed: true, colour: red,
		power: 1500m, serviced: "2030-01-02T03:04:05Z", extra: {big: 9007199254740993}}, status: {conditions: [{type: X}]}}`, inYAML)
	wantAt(t, created, "spec.fluid", "water", "spec.litres", "9007199254740993", "spec.extra.big", "9007199254740993",
		"spec.sealed", "", "status", "", "metadata.generation", "1", "metadata.managedFields.0.fieldsV1.f:spec.f:power", "{}")
	wantWords(t, created.Header.Get("Warning"), `spec.colour`)
	watch, err := s.Open("GET", oldPumps+"?watch=1&fieldSelector=spec.fluid=oil&resourceVersion="+created.At("metadata.resourceVersion"), "")
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Body.Close()

	t.Log("apply merges lists by their keys, and finds conflicts across versions")
	const head = "{apiVersion: example.com/v1, kind: Pump, metadata: {name: a}, "
	s.Must(200, "PATCH", pumps+"/a?fieldManager=one", head+"spec: {valves: [{name: in, behind: [{name: deep}]}]}}", applied)
	wantAt(t, s.Must(200, "PATCH", pumps+"/a?fieldManager=two&force=true", head+"spec: {fluid: oil, valves: [{name: out}], extra: {a: 1}}}", applied),
		"spec.valves", `[{"behind":[{"name":"deep"}],"name":"in"},{"name":"out"}]`, "metadata.generation", "3")
	s.Must(409, "PATCH", oldPumps+"/a?fieldManager=three", "{apiVersion: example.com/v1beta1, kind: Pump, metadata: {name: a}, liquid: tea}", applied)
	s.Must(400, "PATCH", pumps+"/a?fieldManager=one", head+"spec: {colour: red}}", applied)
	event, _ := bufio.NewReader(watch.Body).ReadBytes('\n')
	wantAt(t, servertest.Reply{Body: event}, "type", "ADDED", "object.liquid", "oil", "object.metadata.uid", created.At("metadata.uid"))

	t.Log("each subresource writes its own part")
	condition := `{"type":"Ready","status":"True","reason":"On","message":"","lastTransitionTime":"2030-01-02T03:04:05Z"}`
	wantAt(t, s.Must(200, "PATCH", oldPumps+"/a/status", `{"metadata":{"labels":{"a":"b"}},"liquid":"tea","status":{"conditions":[`+condition+`]}}`, merging),
		"liquid", "oil", "metadata.labels", "", "status.conditions.0.reason", "On", "metadata.generation", "3")
	wantAt(t, s.Must(200, "PATCH", pumps+"/a/seal", `{"spec":{"sealed":true,"fluid":"tea"}}`, merging), "spec.sealed", "true", "spec.fluid", "oil")
	wantAt(t, s.Must(200, "PATCH", oldPumps+"/a/scale", `{"spec":{"replicas":4}}`, merging), "spec.replicas", "4")
	wantAt(t, s.Must(200, "GET", pumps+"/a", ""), "spec.litres", "4")
	wantAt(t, s.Must(201, "POST", oldPumps+"/a/flush", `{}`), "status", "Success")
	wantAt(t, s.Must(200, "GET", pumps+"/a", ""), "spec.litres", "")
	s.Must(404, "POST", pumps+"/none/flush", `{}`)
	wantWords(t, s.Must(200, "GET", oldPumps+"/a/hum", "").Body, "a hums")
	wantAt(t, s.Must(201, "POST", "/apis/example.com/v1/echoes", `{"metadata":{"name":"hello"}}`), "kind", "Echo", "metadata.name", "hello")

	t.Log("no version is a way around the rules")
	s.Must(422, "POST", oldPumps, `{metadata: {name: b}, liquid: lava}`, inYAML)
	s.Must(422, "POST", oldPumps, `{metadata: {name: b}, rest: {key: {name: none}}}`, inYAML)
	wantAt(t, s.Must(201, "POST", oldPumps, `{metadata: {name: b}, rest: {sealed: true}}`, inYAML), "liquid", "water", "rest", "", "kind", "Pump")

	t.Log("lists, tables and formats")
	wantAt(t, s.Must(200, "GET", pumps+"?fieldSelector=spec.fluid=water", ""), "items.0.metadata.name", "b", "items.0.kind", "Pump", "items.1", "")
	for _, path := range []string{pumps, oldPumps} {
		wantAt(t, s.Must(200, "GET", path, "", asTable), "columnDefinitions.2.name", "Age", "rows.0.cells.0", "a", "rows.0.cells.1", "oil")
	}
	s.Must(406, "GET", pumps, "", "Accept: application/vnd.kubernetes.protobuf")
	s.Must(415, "POST", pumps, "k8s\x00", "Content-Type: application/vnd.kubernetes.protobuf")
	s.Must(415, "PATCH", pumps+"/a", `{}`, "Content-Type: application/strategic-merge-patch+json")
	wantWords(t, s.Must(200, "GET", "/openapi/v3/apis/example.com/v1", "").Body, `"A pump."`, `"What it moves."`, `"In watts."`,
		`"com.example.v1.Pump.valve":`, `"io.k8s.apimachinery.pkg.api.resource.Quantity":`, "/pumps/{name}/flush")
}

func TestAdmissionAndOwnershipSeeIntoAGoKind(t *testing.T) {
	t.Parallel()
	kinds, same := pumpKinds(), func(p *pump) *pump { return p }
	s := servertest.Start(t, keelson.Config{
		Kinds: append(kinds, kind.Converted(pumpNames("v2"), kind.Rules[*pump]{}, kinds[0], same, same)), Controllers: []string{"none"},
	})
	const policies = "/apis/admissionregistration.k8s.io/v1/"
	s.Must(201, "POST", policies+"mutatingadmissionpolicies", `{metadata: {name: fill}, spec: {reinvocationPolicy: IfNeeded,
		matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], resources: [pumps], operations: ["*"]}]},
		mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{litres: size(object.spec.fluid)}}"}}]}}`, inYAML)
	s.Must(201, "POST", policies+"mutatingadmissionpolicybindings", `{metadata: {name: fill}, spec: {policyName: fill}}`, inYAML)
	newPumps := strings.Replace(pumps, "v1", "v2", 1)
	wantAt(t, s.Must(201, "POST", newPumps+"?dryRun=All", `{metadata: {name: a}}`, inYAML), "apiVersion", "example.com/v2", "spec.litres", "5")
	s.Must(201, "POST", pumps, `{metadata: {name: a}, spec: {serviced: "2030-01-02T03:04:05Z", power: 1}}`, inYAML)
	changed := s.Must(200, "PATCH", pumps+"/a?fieldManager=zed", `{"spec":{"serviced":"2031-01-02T03:04:05Z","power":"1000m"}}`, merging)
	wantAt(t, changed, "spec.litres", "5", "metadata.managedFields.1.fieldsV1", `{"f:spec":{"f:serviced":{}}}`)
}

func TestAPanicInARuleFailsOneRequest(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	s := servertest.Start(t, keelson.Config{Kinds: pumpKinds(), Controllers: []string{"none"}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	s.Must(201, "POST", pumps, `{metadata: {name: a}}`, inYAML)
	set := func(code int, fluid string) {
		s.Must(code, "PATCH", pumps+"/a", `{"spec":{"fluid":"`+fluid+`"}}`, merging)
	}
	for _, rule := range []string{"default", "validate", "field"} {
		set(500, rule)
	}
	s.Must(500, "PATCH", pumps+"/a?fieldManager=m&force=true", "{apiVersion: example.com/v1, kind: Pump, spec: {fluid: default}}", applied)
	set(200, "cell")
	s.Must(500, "GET", pumps, "", asTable)
	set(200, "convert")
	s.Must(500, "GET", oldPumps+"/a", "")
	set(200, "action")
	s.Must(500, "POST", pumps+"/a/flush", "{}")
	set(200, "tea")
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	wantWords(t, log.String(), "a fault in default", "a fault in validate", "a fault in cell", "a fault in convert", "a fault in action", "kinds_test.go")
}

func pumpDefinition(version string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pumps.example.com},
		spec: {group: example.com, scope: Namespaced, names: {kind: Pump, plural: pumps}, versions: [{name: ` + version + `, served: true,
		storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
}

const allDefinitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"

func TestAGoKindTakesOverADefinitionsObjectsAndGivesThemBack(t *testing.T) {
	t.Parallel()
	asDefinition := keelson.Config{Storage: memory.New()}
	inGo := keelson.Config{Storage: asDefinition.Storage, Kinds: pumpKinds()}
	stop := func(s *servertest.Server) {
		if err := s.Stop(); err != nil {
			t.Fatal(err)
		}
	}
	s := servertest.Start(t, asDefinition)
	s.Must(201, "POST", allDefinitions, pumpDefinition("v1beta1"), inYAML)
	const head = "{apiVersion: example.com/v1beta1, kind: Pump, "
	plain := s.Must(201, "POST", oldPumps, head+"metadata: {name: plain}}", inYAML)
	s.Must(201, "POST", oldPumps, head+"metadata: {name: hot, finalizers: [a.b/c]}, liquid: lava, colour: red}", inYAML)
	s.Must(201, "POST", oldPumps, head+"metadata: {name: odd}, liquid: 7}", inYAML)
	stop(s)

	_, err := keelson.Start(t.Context(), inGo)
	wantWords(t, err, "cannot take over", "default/odd", "liquid")
	s = servertest.Start(t, asDefinition)
	s.Must(200, "DELETE", oldPumps+"/odd", "")
	stop(s)

	var log strings.Builder
	inGo.Logger = slog.New(slog.NewTextHandler(&log, nil))
	s = servertest.Start(t, inGo)
	wantAt(t, s.Must(200, "GET", pumps+"?fieldSelector=spec.fluid=water", ""), "items.0.metadata.uid", plain.At("metadata.uid"),
		"items.0.metadata.resourceVersion", plain.At("metadata.resourceVersion"), "items.0.spec.fluid", "water", "items.1", "")
	t.Log("an object that the new rules would refuse can still be released")
	wantAt(t, s.Must(200, "PATCH", oldPumps+"/hot", `{"metadata":{"finalizers":null}}`, merging), "liquid", "lava", "colour", "")
	t.Log("the definition rests: deleting it deletes no object, and it can be made again")
	s.Must(200, "DELETE", allDefinitions+"/"+pumpResource, "")
	waitUntil(t, "the definition to go", func() bool { return s.Do("GET", allDefinitions+"/"+pumpResource, "").Code == http.StatusNotFound })
	s.Must(422, "POST", allDefinitions, strings.Replace(pumpDefinition("v1"), "Namespaced", "Cluster", 1), inYAML)
	wantWords(t, s.Must(201, "POST", allDefinitions, pumpDefinition("v1"), inYAML).Header.Get("Warning"), "in Go")
	s.Must(200, "PATCH", pumps+"/plain", `{"spec":{"litres":3}}`, merging)
	t.Log("its history reaches back to the time of the definition")
	wantAt(t, s.Must(200, "GET", "/at/"+plain.At("metadata.resourceVersion")+pumps+"/plain", ""), "spec", `{"fluid":"water"}`)
	stop(s)
	wantWords(t, log.String(), "fields that their Go type lacks", "colour")

	s = servertest.Start(t, asDefinition)
	wantAt(t, s.Must(200, "GET", pumps, ""), "items.0.spec.fluid", "lava", "items.1.metadata.uid", plain.At("metadata.uid"), "items.1.spec.litres", "3")
}

func TestNothingThatATenantStoresStopsAStart(t *testing.T) {
	t.Parallel()
	before := keelson.Config{Storage: memory.New()}
	s := servertest.Start(t, before)
	const head = "{apiVersion: example.com/v1, kind: Pump, metadata: {name: a}, "
	misfit, rival, neighbour := s.NewWorkspace("misfit"), s.NewWorkspace("rival"), s.NewWorkspace("neighbour")
	misfit.Must(201, "POST", allDefinitions, pumpDefinition("v1"), inYAML)
	misfit.Must(201, "POST", pumps, head+"spec: 7}", inYAML)
	misfit.Must(201, "POST", "/api/v1/namespaces/default/limitranges", `{metadata: {name: a}}`, inYAML)
	rival.Must(201, "POST", allDefinitions, strings.Replace(pumpDefinition("v1"), "Namespaced", "Cluster", 1), inYAML)
	rival.Must(201, "POST", "/apis/example.com/v1/pumps", head+"spec: {}}", inYAML)
	neighbour.Must(201, "POST", allDefinitions, pumpDefinition("v1"), inYAML)
	owner := neighbour.Must(201, "POST", pumps, head+"spec: {}}", inYAML)
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}

	var log strings.Builder
	s = servertest.Start(t, keelson.Config{
		Storage: before.Storage, Kinds: pumpKinds(), WithoutWorkloads: true, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	wantWords(t, s.In("misfit").Must(500, "GET", pumps+"/a", "").At("message"), "default/a")
	t.Log("the controllers, which all workspaces share, go on")
	neighbour = s.In("neighbour")
	neighbour.Must(201, "POST", pumps, `{metadata: {name: b, ownerReferences: [{apiVersion: example.com/v1, kind: Pump, name: a, uid: `+
		owner.At("metadata.uid")+`}]}}`, inYAML)
	neighbour.Must(200, "DELETE", pumps+"/a", "")
	waitUntil(t, "the dependent to be collected", func() bool { return neighbour.Do("GET", pumps+"/b", "").Code == http.StatusNotFound })
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	wantWords(t, log.String(), "workspace=misfit error=", "workspace=rival error=", "workspace=misfit resource=limitranges")

	s = servertest.Start(t, before)
	wantAt(t, s.In("misfit").Must(200, "GET", pumps+"/a", ""), "spec", "7")
	s.In("rival").Must(200, "GET", "/apis/example.com/v1/pumps/a", "")
}

func TestAServerWithoutWorkloadsKeepsHouse(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	s := servertest.Start(t, keelson.Config{
		Kinds: pumpKinds(), WithoutWorkloads: true, Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	for _, path := range []string{"/api/v1/pods", "/api/v1/nodes", "/apis/apps/v1", "/apis/scheduling.k8s.io", "/openapi/v3/apis/batch/v1"} {
		s.Must(404, "GET", path, "")
	}
	const space, inSpace = "/api/v1/namespaces/works", "/apis/example.com/v1/namespaces/works/pumps"
	s.Must(201, "POST", "/api/v1/namespaces", `{metadata: {name: works}}`, inYAML)
	s.Must(200, "PATCH", space, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`, merging)
	s.Must(201, "POST", space+"/resourcequotas", `{metadata: {name: q}, spec: {hard: {pods: "1", count/pumps.example.com: "2"}}}`, inYAML)
	owner := s.Must(201, "POST", inSpace, `{metadata: {name: a}}`, inYAML)
	s.Must(201, "POST", inSpace, `{metadata: {name: b, ownerReferences: [{apiVersion: example.com/v1, kind: Pump, name: a, uid: `+
		owner.At("metadata.uid")+`}]}}`, inYAML)
	s.Must(403, "POST", inSpace, `{metadata: {name: c}}`, inYAML)
	s.Must(200, "DELETE", inSpace+"/a", "")
	waitUntil(t, "the dependent to be collected", func() bool { return s.Do("GET", inSpace+"/b", "").Code == http.StatusNotFound })
	waitUntil(t, "the quota to be given back", func() bool { return s.Do("POST", inSpace, `{metadata: {name: c}}`, inYAML).Code == http.StatusCreated })
	s.Must(200, "DELETE", space, "")
	waitUntil(t, "the namespace to go", func() bool { return s.Do("GET", space, "").Code == http.StatusNotFound })
	wantAt(t, s.Must(200, "GET", "/apis/example.com/v1/pumps", ""), "items", "[]")
	if err := s.Stop(); err != nil || log.Len() > 0 {
		t.Errorf("got %v, and the log has %s", err, &log)
	}
}

func TestStoredWorkloadsAreNotPutOutOfReach(t *testing.T) {
	t.Parallel()
	config := keelson.Config{Storage: memory.New(), Controllers: []string{"none"}}
	s := servertest.Start(t, config)
	s.Must(201, "POST", "/api/v1/namespaces/default/limitranges", `{metadata: {name: a}}`, inYAML)
	config.WithoutWorkloads = true
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	_, err := keelson.Start(t.Context(), config)
	wantWords(t, err, "holds limitranges")
}

// holding is a well-formed kind around any value.
type holding[T any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec T `json:"spec"`
}

type backwards struct {
	metav1.ObjectMeta `json:"metadata"`
	metav1.TypeMeta   `json:",inline"`
}

func (h *holding[T]) DeepCopyObject() runtime.Object { return kind.Copy(h) }
func (b *backwards) DeepCopyObject() runtime.Object  { return kind.Copy(b) }

func around[T any]() []*kind.Kind {
	return []*kind.Kind{kind.Stored(pumpNames("v1"), kind.Rules[*holding[T]]{})}
}

func TestStartRefusesMistakesInAKind(t *testing.T) {
	t.Parallel()
	type rules = kind.Rules[*pump]
	with := func(r rules) []*kind.Kind { return []*kind.Kind{kind.Stored(pumpNames("v1"), r)} }
	named := func(change func(*kind.Names)) []*kind.Kind {
		names := pumpNames("v1")
		change(&names)
		return []*kind.Kind{kind.Stored(names, rules{})}
	}
	same, stored := func(p *pump) *pump { return p }, with(rules{})[0]
	second := func(r rules, to func(*pump) *pump) []*kind.Kind {
		return []*kind.Kind{stored, kind.Converted(pumpNames("v2"), r, stored, to, same)}
	}
	for want, kinds := range map[string][]*kind.Kind{
		"kind 1 of 1: make it with kind.Stored": {nil},
		`its Group is ""`:                       named(func(n *kind.Names) { n.Group = "" }),
		"the group apps is built in":            named(func(n *kind.Names) { n.Group = "apps" }),
		"the group keelson.dev is built in":     named(func(n *kind.Names) { n.Group = "keelson.dev" }),
		`its Plural is "Pumps"`:                 named(func(n *kind.Names) { n.Plural = "Pumps" }),
		`its Version is ""`:                     named(func(n *kind.Names) { n.Version = "" }),
		`its Kind is ""`:                        named(func(n *kind.Names) { n.Kind = "" }),
		"listed twice":                          {stored, stored},
		"define the others with kind.Converted": append(named(func(n *kind.Names) { n.Version = "v2" }), stored),
		"have the same Kind":                    append(named(func(n *kind.Names) { n.Plural = "others" }), stored),
		"that is listed too":                    second(rules{}, same)[1:],
		"one panicked":                          second(rules{}, func(p *pump) *pump { return &pump{Spec: pumpSpec{Fluid: p.Spec.Key.Name}} }),
		"must return an object":                 second(rules{}, func(*pump) *pump { return nil }),
		"takes its Parts from the stored kind":  second(rules{Parts: []kind.Part[*pump]{{Name: "status"}}}, same),
		"must begin with metav1.TypeMeta":       {kind.Stored(pumpNames("v1"), kind.Rules[*backwards]{})},
		"needs a field Status":                  {kind.Stored(pumpNames("v1"), kind.Rules[*flush]{Parts: []kind.Part[*flush]{{Name: "status"}}})},
		"Spec.Size needs a name in JSON":        around[struct{ Size int }](),
		"Spec is an interface":                  around[map[string]any](),
		"Spec has keys of type int":             around[map[int]string](),
		"Spec is a func":                        around[func()](),
		`has the patchMergeKey "id"`: around[struct {
			Valves []valve `json:"valves" patchMergeKey:"id"`
		}](),
		`has the patchStrategy "merge"`: around[struct {
			Valves []valve `json:"valves" patchStrategy:"merge"`
		}](),
		`the part "seal" needs a Prepare`:     with(rules{Parts: []kind.Part[*pump]{{Name: "seal"}}}),
		"its Scale needs Get and Set":         with(rules{Scale: &kind.Scale[*pump]{}}),
		"column 1 needs a Name and a Cell":    with(rules{Columns: []kind.Column[*pump]{{Name: "A"}}}),
		"each of its Actions with kind.Actin": with(rules{Actions: []*kind.Kind{stored}}),
		"reference spec.kye is no field":      with(rules{References: []kind.Reference{{Field: "spec.kye"}}}),
		"spec.fluid is only a name":           with(rules{References: []kind.Reference{{Field: "spec.fluid"}}}),
	} {
		_, err := keelson.Start(t.Context(), keelson.Config{Kinds: kinds})
		wantWords(t, err, want)
	}
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
