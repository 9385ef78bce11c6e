package keelson_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage/memory"
)

func manifestFolder(t *testing.T, files ...string) []string {
	dir := t.TempDir()
	for i, text := range files {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return []string{dir}
}

const shopMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, resourceVersion: '7'}, data: {%s}}"

func TestManifestsAreAppliedInAnyOrderAndAgainAtEachStart(t *testing.T) {
	t.Parallel()
	greetings, err := os.ReadFile("examples/ladder/script/greetings.yaml")
	if err != nil {
		t.Fatal(err)
	}
	files := []string{
		"{apiVersion: ladder.example.com/v1beta1, kind: Greeting, metadata: {name: a, namespace: shop}, spec: {who: Ann}}",
		"{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}, spec: {containers: [{name: a, image: a}]}}",
		fmt.Sprintf(shopMap, "kept: a, dropped: b"),
		"\ufeff# The shop.\r\n---\r\napiVersion: v1\r\nkind: Namespace\r\nmetadata: {name: shop}\r\n---\r\n", string(greetings),
	}
	config := keelson.Config{Storage: memory.New(), Manifests: manifestFolder(t, files...)}
	s := servertest.Start(t, config)
	if got := s.Must(http.StatusOK, http.MethodGet, "/apis/ladder.example.com/v1/namespaces/shop/greetings/a", "").At("spec"); got != `{"name":"Ann","salutation":"Hello"}` {
		t.Errorf("got %s", got)
	}
	const path = "/api/v1/namespaces/shop/configmaps/a"
	s.Must(http.StatusOK, http.MethodGet, "/api/v1/namespaces/shop/pods/a", "")
	s.Must(http.StatusOK, http.MethodPatch, path, `{"data":{"kept":"edited","added":"c"}}`, "Content-Type: application/merge-patch+json")
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	files[2] = fmt.Sprintf(shopMap, "kept: a")
	config.Manifests = manifestFolder(t, files...)
	if got := servertest.Start(t, config).Must(http.StatusOK, http.MethodGet, path, "").At("data"); got != `{"added":"c","kept":"a"}` {
		t.Errorf("got %s", got)
	}
}

func TestABadManifestStopsTheStartAndIsNamed(t *testing.T) {
	t.Parallel()
	const good = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n"
	for text, want := range map[string]string{
		good + "a: [":                                               `0.yaml: .*line 3`,
		good + good:                                                 `0.yaml:3: Namespace "shop" is at .*0.yaml:1 too`,
		good + "{apiVersion: v1, kind: Node}":                       `0.yaml:3: the Node has no metadata.name`,
		good + fmt.Sprintf(shopMap, "a/b: c"):                       `0.yaml:3: ConfigMap "a": .* is invalid`,
		good + fmt.Sprintf(shopMap, "}, b: {"):                      `0.yaml:3: ConfigMap "a": .*field not declared`,
		good + "{apiVersion: a.b/v1, kind: C, metadata: {name: d}}": `0.yaml:3: C "d": the server has no such kind`,
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			server, err := keelson.Start(t.Context(), keelson.Config{Manifests: manifestFolder(t, text)})
			if err == nil {
				_ = server.Stop()
			}
			if !regexp.MustCompile(want).MatchString(fmt.Sprint(err)) {
				t.Errorf("%s: got %v, want %s", text, err, want)
			}
		})
	}
}

func TestNoManifestGetsPastTheRulesBesideIt(t *testing.T) {
	t.Parallel()
	const (
		plain  = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
		maps   = `[{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [a], operations: [CREATE, UPDATE]}]`
		policy = "{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: a}, kind: ValidatingAdmissionPolicy"
	)
	for want, rules := range map[string]string{
		"SyntaxError": `{apiVersion: keelson.dev/v1, kind: Script, metadata: {name: a}, spec: {source: "function validate( {"}}`,
		"denied request": policy + ", spec: {matchConstraints: {resourceRules: " + maps + "}, validations: [{expression: 'false'}]}}\n---\n" +
			policy + "Binding, spec: {policyName: a, validationActions: [Deny]}}",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			config := keelson.Config{Storage: memory.New(), Controllers: []string{"none"}, Manifests: manifestFolder(t, plain, rules)}
			server, err := keelson.Start(t.Context(), config)
			if err == nil {
				_ = server.Stop()
			}
			wantWords(t, err, want)
			config.Manifests = nil
			servertest.Start(t, config).Must(http.StatusNotFound, http.MethodGet, "/api/v1/namespaces/default/configmaps/a", "")
		})
	}
}

func TestAWebhookThatIsDownDelaysAManifestButNotTheStart(t *testing.T) {
	t.Parallel()
	const hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
	config := keelson.Config{Storage: memory.New(), Controllers: []string{"none"}}
	s := servertest.Start(t, config)
	s.Must(http.StatusCreated, http.MethodPost, hooks, `{"metadata":{"name":"down"},"webhooks":[{"name":"down.example.com","sideEffects":"None",
		"admissionReviewVersions":["v1"],"clientConfig":{"service":{"namespace":"default","name":"none"}},
		"rules":[{"apiGroups":[""],"apiVersions":["v1"],"resources":["namespaces"],"operations":["CREATE"]}]}]}`)
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	config.Manifests = manifestFolder(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	s = servertest.Start(t, config)
	s.Must(http.StatusOK, http.MethodGet, "/readyz", "")
	s.Must(http.StatusNotFound, http.MethodGet, "/api/v1/namespaces/shop", "")
	if figures := string(s.Must(http.StatusOK, http.MethodGet, "/metrics", "").Body); !strings.Contains(figures,
		`keelson_admission_webhook_failures_total{name="down.example.com",type="validating"}`) {
		t.Error("the webhook's failure is not among the metrics")
	}
	s.Must(http.StatusOK, http.MethodDelete, hooks+"/down", "")
	for s.Do(http.MethodGet, "/api/v1/namespaces/shop", "").Code == http.StatusNotFound {
		time.Sleep(20 * time.Millisecond)
	}
}

func TestMetricsHaveTheNamesThatDashboardsKnow(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}}).Settled()
	s.Must(http.StatusCreated, http.MethodPatch, "/api/v1/namespaces/default/secrets/a?fieldManager=a", `{apiVersion: v1, kind: Secret, metadata: {name: a}}`,
		"Content-Type: application/apply-patch+yaml")
	s.Must(http.StatusForbidden, http.MethodGet, "/api/v1/namespaces/default/secrets", "", "Impersonate-User: ann")
	s.Must(http.StatusForbidden, "MADEUP", "/apis/made/up/too", "", "Impersonate-User: ann")
	s.Must(http.StatusCreated, http.MethodPost, "/apis/apiregistration.k8s.io/v1/apiservices", `{"metadata":{"name":"v1.dead.example"},"spec":{
		"group":"dead.example","version":"v1","groupPriorityMinimum":1,"versionPriority":1,"service":{"namespace":"default","name":"none"}}}`)
	s.Must(http.StatusServiceUnavailable, http.MethodGet, "/apis/dead.example/v1/things", "")
	s.Must(http.StatusCreated, http.MethodPost, "/apis/keelson.dev/v1/workspaces", `{"metadata":{"name":"team"}}`)
	s.Must(http.StatusOK, http.MethodGet, "/clusters/team/api/v1/secrets", "")
	watch, err := s.Open(http.MethodGet, "/api/v1/namespaces/default/secrets?watch=1", "")
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Body.Close()
	figures := string(s.Must(http.StatusOK, http.MethodGet, "/metrics", "").Body)
	for _, want := range []string{
		`apiserver_request_total{code="201",group="",resource="secrets",scope="resource",subresource="",tenant="",verb="APPLY",version="v1"} 1`,
		`apiserver_request_total{code="403",group="",resource="",scope="namespace",subresource="",tenant="",verb="LIST",version=""} 1`,
		`apiserver_request_total{code="403",group="",resource="",scope="cluster",subresource="",tenant="",verb="OTHER",version=""} 1`,
		`apiserver_request_total{code="503",group="dead.example",resource="",scope="cluster",subresource="",tenant="",verb="LIST",version="v1"} 1`,
		`apiserver_request_total{code="200",group="",resource="secrets",scope="cluster",subresource="",tenant="true",verb="LIST",version="v1"} 1`,
		`apiserver_longrunning_requests{group="",resource="secrets",scope="namespace",subresource="",verb="WATCH",version="v1"} 1`,
		`apiserver_storage_objects{resource="secrets"} 1`, `keelson_commit_failures_total 0`,
		`keelson_commit_duration_seconds_count [1-9]\d*`, `keelson_follower_lag_seconds_count [1-9]\d*`,
		`apiserver_current_inflight_requests{request_kind="readOnly"} [1-9]`,
	} {
		if !regexp.MustCompile("\n" + want + "\n").MatchString(figures) {
			t.Errorf("there is no %s", want)
		}
	}
}

func TestOnlyAKnownUserCanAskForATraceAndItShowsTheCommit(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewInMemoryExporter()
	provider := trace.NewTracerProvider(trace.WithSyncer(spans), trace.WithSampler(trace.ParentBased(trace.NeverSample())))
	s := servertest.Start(t, keelson.Config{TracerProvider: provider})
	const id, path = "0af7651916cd43dd8448eb211c80319c", "/api/v1/namespaces/default/configmaps"
	const parent = "Traceparent: 00-" + id + "-b7ad6b7169203331-01"
	s.Must(http.StatusOK, http.MethodGet, "/version", "", parent, "Impersonate-User: system:anonymous")
	s.Must(http.StatusCreated, http.MethodPost, path, `{"metadata":{"name":"untraced"}}`)
	s.Must(http.StatusCreated, http.MethodPost, path, `{"metadata":{"name":"traced"}}`, parent)
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	got := spans.GetSpans()
	if len(got) != 2 || got[0].Name != "commit" || got[1].Name != "create configmaps" ||
		got[0].Parent.SpanID() != got[1].SpanContext.SpanID() || got[1].SpanContext.TraceID().String() != id {
		t.Errorf("got %+v", got)
	}
}

func TestASpanCanBeExportedWhateverThePathAndAlsoEndsForAnAnswerThatIsBrokenOff(t *testing.T) {
	t.Parallel()
	spans := tracetest.NewInMemoryExporter()
	provider := trace.NewTracerProvider(trace.WithSyncer(spans), trace.WithSampler(trace.ParentBased(trace.NeverSample())))
	s := servertest.Start(t, keelson.Config{TracerProvider: provider})
	const parent, path = "Traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "/api/v1/namespaces/default/configmaps"
	s.Must(http.StatusNotFound, http.MethodGet, "/api/v1/%ff"+strings.Repeat("x", 5000), "", parent)
	// This is more than the client's window.
	for range 12 {
		s.Must(http.StatusCreated, http.MethodPost, path, `{"metadata":{"generateName":"a"},"data":{"a":"`+strings.Repeat("a", 1e6)+`"}}`)
	}
	list, err := s.Open(http.MethodGet, path, "", parent, "Accept-Encoding: identity")
	if err := errors.Join(err, list.Body.Close(), s.Stop()); err != nil {
		t.Fatal(err)
	}
	got := spans.GetSpans()
	if len(got) != 2 {
		t.Fatalf("got %d spans, want 2", len(got))
	}
	for _, span := range got {
		texts := span.Name
		for _, attribute := range span.Attributes {
			texts += attribute.Value.AsString()
		}
		if !utf8.ValidString(texts) || len(texts) > 3000 {
			t.Errorf("a span has %.50q, of %d bytes", texts, len(texts))
		}
	}
}
