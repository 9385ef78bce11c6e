package openapi

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	openapiv3 "github.com/google/gnostic-models/openapiv3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

type widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

func (w *widget) DeepCopyObject() runtime.Object { return &widget{w.TypeMeta, *w.DeepCopy()} }

func sampleKinds() []*kind.Kind {
	core, apps := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion
	example := schema.GroupVersion{Group: "x.example", Version: "v1"}
	eviction := kind.Acting[policyv1.Eviction](
		kind.Names{GroupVersion: policyv1.SchemeGroupVersion, Kind: "Eviction", Plural: "eviction", Namespaced: true}, nil)
	return []*kind.Kind{
		kind.Stored(kind.Names{GroupVersion: core, Kind: "Namespace", Plural: "namespaces"}, kind.Rules[*corev1.Namespace]{
			Parts:  []kind.Part[*corev1.Namespace]{{Name: "finalize", UpdateOnly: true}},
			Traits: quirk.Traits{NoDeleteCollection: true},
		}),
		kind.Stored(kind.Names{GroupVersion: core, Kind: "Secret", Plural: "secrets"}, kind.Rules[*corev1.Secret]{
			Hidden: true,
		}),
		kind.Stored(kind.Names{GroupVersion: apps, Kind: "Deployment", Plural: "deployments", Namespaced: true},
			kind.Rules[*appsv1.Deployment]{
				Parts:   []kind.Part[*appsv1.Deployment]{{Name: "status"}},
				Scale:   &kind.Scale[*appsv1.Deployment]{},
				Actions: []*kind.Kind{eviction},
			}),
		kind.Stored(kind.Names{GroupVersion: example, Kind: "Widget", Plural: "widgets"}, kind.Rules[*widget]{}),
	}
}

func get(d *Documents, url string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, url, nil), httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	d.ServeHTTP(w, r)
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func links(t *testing.T, d *Documents) map[string]string {
	t.Helper()
	var index struct {
		Paths map[string]struct{ ServerRelativeURL string }
	}
	if err := json.Unmarshal(get(d, "/openapi/v3").Body.Bytes(), &index); err != nil {
		t.Fatal(err)
	}
	urls := map[string]string{}
	for name, entry := range index.Paths {
		urls[name] = entry.ServerRelativeURL
	}
	return urls
}

func TestPathsFollowTheKinds(t *testing.T) {
	var got []string
	for _, op := range operations(sampleKinds()[:3:3]) {
		if op.subject.Kind != "Secret" {
			got = append(got, op.method+" "+op.path+" "+op.id+" "+op.subject.Kind)
		}
	}
	const deployments = "/apis/apps/v1/namespaces/{namespace}/deployments"
	want := []string{
		"post /api/v1/namespaces createCoreV1Namespace Namespace",
		"get /api/v1/namespaces listCoreV1Namespace Namespace",
		"get /api/v1/namespaces/{name} readCoreV1Namespace Namespace",
		"put /api/v1/namespaces/{name} replaceCoreV1Namespace Namespace",
		"patch /api/v1/namespaces/{name} patchCoreV1Namespace Namespace",
		"delete /api/v1/namespaces/{name} deleteCoreV1Namespace Namespace",
		"put /api/v1/namespaces/{name}/finalize replaceCoreV1NamespaceFinalize Namespace",
		"get /apis/apps/v1/deployments listAppsV1DeploymentForAllNamespaces Deployment",
		"post " + deployments + " createAppsV1NamespacedDeployment Deployment",
		"get " + deployments + " listAppsV1NamespacedDeployment Deployment",
		"delete " + deployments + " deleteAppsV1CollectionNamespacedDeployment Deployment",
		"get " + deployments + "/{name} readAppsV1NamespacedDeployment Deployment",
		"put " + deployments + "/{name} replaceAppsV1NamespacedDeployment Deployment",
		"patch " + deployments + "/{name} patchAppsV1NamespacedDeployment Deployment",
		"delete " + deployments + "/{name} deleteAppsV1NamespacedDeployment Deployment",
		"get " + deployments + "/{name}/status readAppsV1NamespacedDeploymentStatus Deployment",
		"put " + deployments + "/{name}/status replaceAppsV1NamespacedDeploymentStatus Deployment",
		"patch " + deployments + "/{name}/status patchAppsV1NamespacedDeploymentStatus Deployment",
		"get " + deployments + "/{name}/scale readAppsV1NamespacedDeploymentScale Scale",
		"put " + deployments + "/{name}/scale replaceAppsV1NamespacedDeploymentScale Scale",
		"patch " + deployments + "/{name}/scale patchAppsV1NamespacedDeploymentScale Scale",
		"post " + deployments + "/{name}/eviction createAppsV1NamespacedDeploymentEviction Eviction",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHiddenKindsAreLeftOut(t *testing.T) {
	d := New(sampleKinds(), "1")
	for _, url := range []string{"/openapi/v2", "/openapi/v3/api/v1"} {
		if body := get(d, url).Body.String(); strings.Contains(body, "/secrets") || !strings.Contains(body, "/namespaces") {
			t.Errorf("%s should have namespaces and no secrets", url)
		}
	}
}

func TestEveryReferenceLeadsToADefinition(t *testing.T) {
	d := New(append(kinds.All(kinds.Options{}), sampleKinds()[3]), "1")
	urls := links(t, d)
	urls["v2"] = "/openapi/v2"
	references := regexp.MustCompile(`"\$ref":"#/(?:definitions|components/schemas|parameters)/([^"]*)"`)
	for name, url := range urls {
		body := get(d, url).Body.Bytes()
		var doc struct {
			Definitions, Parameters map[string]json.RawMessage
			Components              struct{ Schemas map[string]json.RawMessage }
		}
		if err := json.Unmarshal(body, &doc); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		found := references.FindAllSubmatch(body, -1)
		if len(found) == 0 {
			t.Errorf("%s refers to nothing", name)
		}
		for _, match := range found {
			to := string(match[1])
			if doc.Definitions[to] == nil && doc.Parameters[to] == nil && doc.Components.Schemas[to] == nil {
				t.Errorf("%s does not define %s", name, to)
			}
		}
		if bytes.Contains(body, []byte(`"x-kubernetes-preserve-unknown-fields":true`)) && name != "v2" && name != "apis/keelson.dev/v1" {
			t.Errorf("%s leaves a type undescribed", name)
		}
	}
}

func TestClientGoReadsBothVersions(t *testing.T) {
	server := httptest.NewServer(New(sampleKinds(), "1"))
	defer server.Close()
	client := must(discovery.NewDiscoveryClientForConfig(&rest.Config{Host: server.URL}))

	v2 := must(client.OpenAPISchema())
	if !slices.ContainsFunc(v2.Definitions.AdditionalProperties, func(s *openapiv2.NamedSchema) bool {
		return s.Name == "io.k8s.api.apps.v1.Deployment" && s.Value.Description != "" && len(s.Value.VendorExtension) > 0
	}) {
		t.Error("v2 has no described and marked Deployment")
	}

	v3 := must(openapi3.NewRoot(client.OpenAPIV3()).GVSpec(appsv1.SchemeGroupVersion))
	strategy := v3.Components.Schemas["io.k8s.api.apps.v1.DeploymentStrategy"].Properties["type"]
	if diff := cmp.Diff([]any{"Recreate", "RollingUpdate"}, strategy.Enum); diff != "" {
		t.Error(diff)
	}
	converter := must(managedfields.NewTypeConverter(v3.Components.Schemas, false))
	deployment := &appsv1.Deployment{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}}
	if _, err := converter.ObjectToTyped(deployment); err != nil {
		t.Errorf("a client cannot find the Deployment by its kind: %v", err)
	}
}

func TestProtobufV2HoldsTheSameDocument(t *testing.T) {
	d := New(sampleKinds(), "1")
	var got openapiv2.Document
	if err := proto.Unmarshal(get(d, "/openapi/v2", "Accept", mediaProtobufV2).Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(&got, must(openapiv2.ParseDocument(get(d, "/openapi/v2").Body.Bytes()))) {
		t.Error("the two forms differ")
	}
}

func TestProtobufV3HoldsTheSameDocument(t *testing.T) {
	d := New(sampleKinds(), "1")
	w := get(d, "/openapi/v3/api/v1", "Accept", "application/com.github.proto-openapi.spec.v3@v1.0+protobuf")
	var got openapiv3.Document
	if err := proto.Unmarshal(w.Body.Bytes(), &got); err != nil || w.Header().Get("Content-Type") != mediaProtobufV3 {
		t.Fatalf("got %s, %v", w.Header().Get("Content-Type"), err)
	}
	if !proto.Equal(&got, must(openapiv3.ParseDocument(get(d, "/openapi/v3/api/v1").Body.Bytes()))) {
		t.Error("the two forms differ")
	}
}

func TestAnswersFollowTheRequest(t *testing.T) {
	d := New(sampleKinds(), "1")
	const plain = "/openapi/v3/api/v1"
	hashed := links(t, d)["api/v1"]
	hash := strings.TrimPrefix(hashed, plain+"?hash=")
	for _, test := range []struct {
		name, url     string
		request       []string
		code          int
		header, value string
	}{
		{"a hashed document is immutable", hashed, nil, 200, "Cache-Control", "private, max-age=31536000, immutable"},
		{"a plain one is not", plain, nil, 200, "Cache-Control", ""},
		{"a stale hash redirects", plain + "?hash=0", nil, 301, "Location", "?hash=" + hash},
		{"a known tag saves the body", plain, []string{"If-None-Match", `"0", "` + hash + `"`}, 304, "Etag", `"` + hash + `"`},
		{"a stale tag does not", plain, []string{"If-None-Match", `"0"`}, 200, "Etag", `"` + hash + `"`},
		{"gzip is used", plain, []string{"Accept-Encoding", "br, gzip"}, 200, "Content-Encoding", "gzip"},
		{"unless refused", plain, []string{"Accept-Encoding", "gzip; q=0"}, 200, "Content-Encoding", ""},
		{"anything is JSON", plain, []string{"Accept", "text/html, */*;q=0.8"}, 200, "Content-Type", mediaJSON},
		{"HTML is not served", plain, []string{"Accept", "text/html"}, 406, "Content-Type", mediaJSON},
		{"an unknown group is missing", "/openapi/v3/apis/none/v1", nil, 404, "Content-Type", mediaJSON},
	} {
		if w := get(d, test.url, test.request...); w.Code != test.code || w.Header().Get(test.header) != test.value {
			t.Errorf("%s: got %d and %s %q", test.name, w.Code, test.header, w.Header().Get(test.header))
		}
	}
	unpacked := must(io.ReadAll(must(gzip.NewReader(get(d, plain, "Accept-Encoding", "gzip").Body))))
	if !bytes.Equal(unpacked, get(d, plain).Body.Bytes()) {
		t.Error("the compressed document differs from the plain one")
	}
	w := httptest.NewRecorder()
	if d.ServeHTTP(w, httptest.NewRequest(http.MethodPost, plain, nil)); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("a POST got %d", w.Code)
	}
}

// described is a custom kind that counts how often its schema is asked for.
func described(group, edition string, asked map[string]int) *kind.Kind {
	names := kind.Names{GroupVersion: schema.GroupVersion{Group: group, Version: "v1"}, Kind: "Kiln", Plural: "kilns", Namespaced: true}
	k := kind.Stored(names, kind.Rules[*untyped.Object]{})
	k.Definition = &untyped.Definition{Edition: edition, OpenAPI: func(int, string) ([]byte, error) {
		asked[group]++
		return []byte(`{"type":"object","description":"` + strings.Repeat(edition, 9000) + `"}`), nil
	}}
	return k
}

func TestAChangedKindIsTheOnlyOneDescribedAgain(t *testing.T) {
	asked := map[string]int{}
	d := New(nil, "1")
	for _, edition := range []string{"first", "second"} {
		d = d.For(append(sampleKinds(), described("a.example", "same", asked), described("b.example", edition, asked)))
		get(d, "/openapi/v3/apis/a.example/v1")
		get(d, "/openapi/v3/apis/b.example/v1")
		text := get(d, "/openapi/v2").Body.Bytes()
		// The reader checks the sum that was joined from the pieces' own.
		packed := get(d, "/openapi/v2", "Accept-Encoding", "gzip").Body
		if unpacked := must(io.ReadAll(must(gzip.NewReader(packed)))); !bytes.Equal(unpacked, text) {
			t.Error("the compressed document is another")
		}
		var fromProtobuf openapiv2.Document
		if err := proto.Unmarshal(get(d, "/openapi/v2", "Accept", mediaProtobufV2).Body.Bytes(), &fromProtobuf); err != nil {
			t.Fatal(err)
		}
		for _, doc := range []*openapiv2.Document{must(openapiv2.ParseDocument(text)), &fromProtobuf} {
			found := map[string]string{}
			for _, named := range doc.GetDefinitions().GetAdditionalProperties() {
				found[named.GetName()] += named.GetValue().GetDescription()
			}
			if _, ok := found["example.a.v1.KilnList"]; !ok || found["example.b.v1.Kiln"] != strings.Repeat(edition, 9000) {
				t.Errorf("the %s document lacks a custom kind, or has it twice", edition)
			}
		}
	}
	if asked["a.example"] != 3 || asked["b.example"] != 6 {
		t.Errorf("the schemas were read %v times, want once for each form and edition", asked)
	}
}

func TestALargeV2DocumentIsKeptInOneForm(t *testing.T) {
	for size, wantKept := range map[int]bool{spareFormBytes: true, spareFormBytes + 1: false} {
		d := newV2(sampleKinds()[:1], nil, "1", &kept{})
		other := d.kept[mediaProtobufV2+d.pieces[0].hash]
		other.chunks = []chunk{{deflated: make([]byte, size)}}
		if must(d.json()); (other.chunks != nil) != wantKept {
			t.Errorf("a form of %d bytes: kept is %v", size, !wantKept)
		}
	}
}

func TestOnlyTheLatestDocumentsAreKept(t *testing.T) {
	var k kept
	builds := map[string]int{}
	for _, key := range strings.Fields("a b a c a d a e a f a b") {
		must(k.document(key, func() ([]chunk, error) {
			builds[key]++
			return []chunk{{deflated: make([]byte, recentBytes/3)}}, nil
		}))
	}
	if builds["a"] != 1 || builds["b"] != 2 {
		t.Errorf("got the builds %v", builds)
	}
}

func TestAHashChangesOnlyWithItsDocument(t *testing.T) {
	before, changed := links(t, New(sampleKinds(), "1")), sampleKinds()
	changed[0].NoDeleteCollection = false
	after := links(t, New(changed, "1"))
	if before["api/v1"] == after["api/v1"] || before["apis/apps/v1"] != after["apis/apps/v1"] {
		t.Errorf("before: %v\nafter: %v", before, after)
	}
	if before["api/v1"] == links(t, New(sampleKinds(), "2"))["api/v1"] {
		t.Error("the hash ignores the version")
	}
}

func BenchmarkFirstRequest(b *testing.B) {
	all := kinds.All(kinds.Options{})
	for _, test := range [][3]string{
		{"index", "/openapi/v3", mediaJSON},
		{"core", "/openapi/v3/api/v1", mediaJSON},
		{"apps", "/openapi/v3/apis/apps/v1", mediaJSON},
		{"v2", "/openapi/v2", mediaJSON},
		{"v2-protobuf", "/openapi/v2", mediaProtobufV2},
	} {
		b.Run(test[0], func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				w := get(New(all, "1"), test[1], "Accept", test[2], "Accept-Encoding", "gzip")
				b.ReportMetric(float64(w.Body.Len()), "kept-B")
			}
		})
	}
}
