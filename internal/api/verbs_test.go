// Package api_test sends requests to a whole in-process server.
package api_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	secrets     = "/api/v1/namespaces/default/secrets"
	pods        = "/api/v1/namespaces/default/pods"
	deployments = "/apis/apps/v1/namespaces/default/deployments"

	asYAML         = "Content-Type: application/yaml"
	jsonPatch      = "Content-Type: application/json-patch+json"
	mergePatch     = "Content-Type: application/merge-patch+json"
	strategicPatch = "Content-Type: application/strategic-merge-patch+json"
	applyPatch     = "Content-Type: application/apply-patch+yaml"

	deployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"d"},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}}}`
)

// start runs a server in which nothing writes but the test.
func start(t *testing.T) *servertest.Server {
	t.Parallel()
	return servertest.Start(t, keelson.Config{Controllers: []string{"none"}, DisabledAdmission: []string{"ServiceAccount"}}).Settled()
}

func named(name string) string { return fmt.Sprintf(`{"metadata":{"name":%q}}`, name) }

// expect compares parts of an answer, given as path and value by turns.
func expect(t *testing.T, reply servertest.Reply, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := reply.At(pairs[i]); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q, in %.500s", pairs[i], got, pairs[i+1], reply.Body)
		}
	}
}

func version(reply servertest.Reply) string { return reply.At("metadata.resourceVersion") }

func TestAnObjectLivesFromCreateToDelete(t *testing.T) {
	s := start(t)
	created := s.Must(201, "POST", secrets, `{"metadata":{"generateName":"s-","uid":"mine"},"stringData":{"k":"v"}}`)
	name := created.At("metadata.name")
	if len(name) != len("s-12345") || created.At("metadata.uid") == "mine" {
		t.Fatalf("got %s", created.Body)
	}
	path := secrets + "/" + name
	if got := s.Must(200, "GET", path, ""); string(got.Body) != string(created.Body) {
		t.Errorf("created %s, then got %s", created.Body, got.Body)
	}
	expect(t, s.Must(409, "POST", secrets, named(name)), "reason", "AlreadyExists")
	expect(t, s.Must(200, "PUT", path, named(name)), "data", "", "metadata.uid", created.At("metadata.uid"))
	expect(t, s.Must(409, "PUT", path, string(created.Body)), "reason", "Conflict")
	s.Must(409, "DELETE", path, `{"preconditions":{"resourceVersion":"`+version(created)+`"}}`)
	expect(t, s.Must(200, "DELETE", path, ""), "status", "Success", "details.uid", created.At("metadata.uid"))
	s.Must(404, "GET", path, "")
	s.Must(404, "POST", "/api/v1/namespaces/absent/secrets", named("a"))
}

func TestAWriteThatChangesNothingMakesNoRevision(t *testing.T) {
	s := start(t)
	s.Must(201, "PATCH", deployments+"/d?fieldManager=m", deployment, applyPatch)
	// Ownership that dates from long ago would show if a write renewed its time.
	old := s.Must(200, "PATCH", deployments+"/d", `[{"op":"replace","path":"/metadata/managedFields/0/time","value":"2020-01-01T00:00:00Z"}]`, jsonPatch)
	for _, w := range [][]string{
		{"PUT", "", string(old.Body)},
		{"PATCH", "?fieldManager=m", deployment, applyPatch},
		{"PATCH", "", `{"spec":{"replicas":null}}`, mergePatch},
		{"PATCH", "", `{"status":{"replicas":3}}`, strategicPatch},
		{"PATCH", "/status", `{"spec":{"replicas":3}}`, mergePatch},
		{"PATCH", "/scale", `{"spec":{"replicas":1}}`, mergePatch},
	} {
		if got := s.Must(200, w[0], deployments+"/d"+w[1], w[2], w[3:]...); version(got) != version(old) {
			t.Errorf("%.80q made a revision", w)
		}
	}
	expect(t, s.Must(200, "GET", deployments, ""), "metadata.resourceVersion", version(old))
}

func TestACreateIsRefusedForItsResourceVersionLastAndNotInADryRun(t *testing.T) {
	s := start(t)
	copied := func(name string) string { return `{"metadata":{"name":"` + name + `","resourceVersion":"5"}}` }
	expect(t, s.Must(201, "POST", secrets+"?dryRun=All", copied("a")), "metadata.resourceVersion", "5")
	s.Must(422, "POST", secrets, copied("A_"))
	s.Must(404, "POST", "/api/v1/namespaces/none/secrets", copied("a"))
	s.Must(201, "POST", secrets, `{"metadata":{"name":"a"}}`)
	s.Must(400, "POST", secrets, copied("a"))
	s.Must(409, "POST", secrets+"?dryRun=All", copied("a"))
}

func TestADryRunAnswersAsTheWriteWouldAndStoresNothing(t *testing.T) {
	s := start(t)
	expect(t, s.Must(201, "POST", deployments+"?dryRun=All", deployment), "spec.replicas", "1", "metadata.resourceVersion", "")
	created := s.Must(201, "POST", deployments, deployment)
	expect(t, s.Must(200, "PATCH", deployments+"/d?dryRun=All", `{"spec":{"replicas":2}}`, mergePatch), "metadata.generation", "2")
	s.Must(200, "DELETE", deployments+"/d", `{"dryRun":["All"]}`)
	s.Must(200, "DELETE", deployments+"/d?dryRun=All", `{"propagationPolicy":"Background"}`)
	s.Must(200, "DELETE", deployments+"?dryRun=All", "")
	expect(t, s.Must(200, "GET", deployments, ""), "metadata.resourceVersion", version(created))
}

func TestSpecStatusAndScaleAreWrittenApart(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", deployments, deployment)
	const both = `{"spec":{"replicas":%d},"status":{"replicas":%[1]d}}`
	expect(t, s.Must(200, "PATCH", deployments+"/d", fmt.Sprintf(both, 2), mergePatch),
		"spec.replicas", "2", "status.replicas", "", "metadata.generation", "2")
	expect(t, s.Must(200, "PATCH", deployments+"/d/status", fmt.Sprintf(both, 3), mergePatch),
		"spec.replicas", "2", "status.replicas", "3", "metadata.generation", "2")
	scaled := s.Must(200, "PATCH", deployments+"/d/scale", fmt.Sprintf(both, 4), mergePatch)
	expect(t, scaled, "kind", "Scale", "spec.replicas", "4", "status.replicas", "3", "status.selector", "a=b")
	expect(t, s.Must(200, "GET", deployments+"/d", ""), "spec.replicas", "4", "metadata.generation", "3", "metadata.resourceVersion", version(scaled))
	s.Must(422, "PATCH", deployments+"/d/scale", `{"spec":{"replicas":-1}}`, mergePatch)
}

func TestFinalizersAndGraceHoldADeletedObject(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", pods, `{"metadata":{"name":"p","finalizers":["a.example/hold"]},"spec":{"nodeName":"n","containers":[{"name":"c","image":"i"}]}}`)
	const grace = "metadata.deletionGracePeriodSeconds"
	expect(t, s.Must(200, "DELETE", pods+"/p?gracePeriodSeconds=9223372036854775807", ""), grace, "3153600000")
	expect(t, s.Must(200, "DELETE", pods+"/p?gracePeriodSeconds=5", ""), grace, "5")
	expect(t, s.Must(200, "DELETE", pods+"/p?gracePeriodSeconds=50", ""), grace, "5")
	s.Must(422, "PATCH", pods+"/p", `{"metadata":{"finalizers":["a.example/more"]}}`, mergePatch)
	expect(t, s.Must(200, "DELETE", pods+"/p?gracePeriodSeconds=0&propagationPolicy=Foreground", ""),
		grace, "0", "metadata.finalizers", `["a.example/hold","foregroundDeletion"]`)
	s.Must(200, "PATCH", pods+"/p", `{"metadata":{"finalizers":null}}`, mergePatch)
	s.Must(404, "GET", pods+"/p", "")
}

func TestDeleteCollectionTakesWhatItsSelectorNamesAndNothingOnABadQuery(t *testing.T) {
	s := start(t)
	for i := range 100 {
		s.Must(201, "POST", secrets, fmt.Sprintf(`{"metadata":{"name":"s%02d","labels":{"keep":"%t"}}}`, i, i == 7))
	}
	s.Must(400, "DELETE", secrets+"?labelSelector=keep%3Dfalse;x", "")
	s.Must(400, "DELETE", secrets+"?labelSelector=keep%zz", "")
	expect(t, s.Must(200, "DELETE", secrets+"?labelSelector=keep%3Dfalse", ""), "items.98.metadata.name", "s99")
	expect(t, s.Must(200, "GET", secrets, ""), "items.0.metadata.name", "s07", "items.1", "")
}

func TestConcurrentPatchesAllTakeEffect(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", secrets, named("s"))
	var writers sync.WaitGroup
	for i := range 64 {
		writers.Go(func() {
			if got := s.Do("PATCH", secrets+"/s", fmt.Sprintf(`{"data":{"k%d":""}}`, i), mergePatch); got.Code != http.StatusOK {
				t.Errorf("got %s", got.Body)
			}
		})
	}
	writers.Wait()
	if data := s.Must(200, "GET", secrets+"/s", "").At("data"); strings.Count(data, ":") != 64 {
		t.Errorf("got %s", data)
	}
}

func TestLargeIntegersSurviveEveryPath(t *testing.T) {
	s := start(t)
	const path = "/apis/apps/v1/namespaces/default/controllerrevisions"
	const data = `{"n":9007199254740993}`
	manifest := "apiVersion: apps/v1\nkind: ControllerRevision\nmetadata: {name: r}\ndata: " + data + "\nrevision: %d\n"
	for i, w := range [][]string{
		{"POST", "", manifest, asYAML},
		{"PUT", "/r", `{"metadata":{"name":"r"},"data":` + data + `,"revision":%d}`},
		{"PATCH", "/r", `[{"op":"replace","path":"/revision","value":%d}]`, jsonPatch},
		{"PATCH", "/r", `{"revision":%d}`, mergePatch},
		{"PATCH", "/r", `{"revision":%d}`, strategicPatch},
		{"PATCH", "/r?fieldManager=m&force=true", manifest, applyPatch},
	} {
		n := int64(1<<53 + 1 + 2*i)
		expect(t, s.Do(w[0], path+w[1], fmt.Sprintf(w[2], n), w[3:]...), "revision", strconv.FormatInt(n, 10), "data", data)
		if list := s.Must(200, "GET", path, "", "Accept: application/yaml"); !strings.Contains(string(list.Body), fmt.Sprint("revision: ", n)) {
			t.Errorf("got %s", list.Body)
		}
	}
}

func TestFieldValidationDropsWarnsOrRefuses(t *testing.T) {
	s := start(t)
	const flawed = `{"metadata":{"generateName":"s"},"type":"a","type":"b","colour\r\nX-Evil: 1":1}`
	for level, warnings := range map[string]int{"Ignore": 0, "Warn": 2, "": 2} {
		got := s.Must(201, "POST", secrets+"?fieldValidation="+level, flawed)
		if len(got.Header["Warning"]) != warnings || got.Header.Get("X-Evil") != "" || got.At("type") != "b" {
			t.Errorf("%s: got %v and %s", level, got.Header, got.Body)
		}
	}
	if message := s.Must(400, "POST", secrets+"?fieldValidation=Strict", flawed).At("message"); !strings.Contains(message, `duplicate field "type"`) {
		t.Errorf("got %s", message)
	}
	var many strings.Builder
	for i := range 90 {
		fmt.Fprintf(&many, `,"%d%s":1`, i, strings.Repeat("x", 5000))
	}
	warnings := s.Must(201, "POST", secrets, `{"metadata":{"name":"many"}`+many.String()+"}").Header["Warning"]
	if len(warnings) != 33 || len(warnings[0]) > 1100 || !strings.Contains(warnings[32], "58 more") {
		t.Errorf("got %d warnings, the last being %.100s", len(warnings), warnings[len(warnings)-1])
	}
}

func TestAByteOrderMarkIsReadAndASecondDocumentIsWarnedOf(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", secrets, "\ufeff"+named("a"))
	expect(t, s.Must(200, "PATCH", secrets+"/a", "\ufeff"+`{"metadata":{"labels":{"a":"b"}}}`, mergePatch), "metadata.labels.a", "b")
	const two = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\n---\nmetadata: {name: z}\n"
	for _, got := range []servertest.Reply{
		s.Must(201, "POST", secrets, fmt.Sprintf(two, "b"), asYAML),
		s.Must(201, "PATCH", secrets+"/c?fieldManager=m&fieldValidation=Strict", fmt.Sprintf(two, "c"), applyPatch),
	} {
		if !strings.Contains(got.Header.Get("Warning"), "left out") {
			t.Errorf("got %v", got.Header)
		}
	}
}

func TestBadInputGetsAClientError(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", secrets, named("s"))
	const leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	for _, c := range []struct {
		code    int
		request []string
	}{
		{400, []string{"POST", secrets, `{"metadata":{"name":"a","resourceVersion":"5"}}`}},
		{400, []string{"POST", leases, `{"metadata":{"name":"a"},"spec":{"renewTime":"9999-12-31T23:59:59.000000-23:00"}}`}},
		{400, []string{"POST", secrets, `{"a":` + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + "}"}},
		{400, []string{"POST", "/apis/apps/v1/namespaces/default/controllerrevisions", `{"metadata":{"name":"a"},"data":{"a":1e999}}`}},
		{413, []string{"POST", secrets, strings.Repeat(" ", 3<<20+1)}},
		{413, []string{"PATCH", secrets + "/s", "[" + strings.Repeat(`{"op":"test","path":"/kind","value":"Secret"},`, 10000) + "{}]", jsonPatch}},
		{400, []string{"PUT", secrets + "/s", `{"metadata":{"name":"s","resourceVersion":"x"}}`}},
		{400, []string{"PATCH", secrets + "/s", `{"metadata":{"$patch":"explode"}}`, strategicPatch}},
		{400, []string{"PATCH", secrets + "/s", `{"metadata":null}`, mergePatch}},
		{400, []string{"PATCH", secrets + "/s?fieldManager=m", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"a":1}`, applyPatch}},
		{400, []string{"PATCH", secrets + "/s?fieldManager=m", "# nothing", applyPatch}},
		{415, []string{"PATCH", secrets + "/s", "{}"}},
		{400, []string{"GET", secrets + "/s?resourceVersion=x", ""}},
		{400, []string{"GET", secrets + "?watch=1&resourceVersion=99999999999999999999", ""}},
		{400, []string{"GET", secrets + "?continue=e30", ""}},
		{400, []string{"GET", secrets + "?fieldSelector=data.k%3Dv", ""}},
		{406, []string{"GET", secrets + "?watch=1", "", "Accept: application/yaml"}},
		{405, []string{"OPTIONS", secrets, ""}},
		{404, []string{"GET", "/apis/keelson.dev/v1/nodeports", ""}},
	} {
		r := c.request
		if got := s.Do(r[0], r[1], r[2], r[3:]...); got.Code != c.code || len(got.Body) == 0 {
			t.Errorf("%.150q: got %d, want %d: %.300s", r, got.Code, c.code, got.Body)
		}
	}
}

func TestAGeneratedNameIsCutBetweenCharacters(t *testing.T) {
	s := start(t)
	const roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles"
	created := s.Must(201, "POST", roles, `{"metadata":{"generateName":"`+strings.Repeat("a", 57)+`éé"}}`)
	s.Must(200, "DELETE", roles+"/"+created.At("metadata.name"), "")
}

func TestAFaultInAnOwnerReferenceIsReportedUnderTheList(t *testing.T) {
	got := start(t).Must(422, "POST", secrets, `{"metadata":{"name":"s","ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"p"}]}}`)
	expect(t, got, "details.causes.0.field", "metadata.ownerReferences.uid", "details.causes.0.reason", "FieldValueInvalid")
}

func TestOnlyHealthAndVersionAreOpenToStrangers(t *testing.T) {
	s := start(t)
	config := s.RESTConfig()
	config.CertData, config.KeyData = nil, nil
	s.Client = must(rest.HTTPClientFor(config))
	for _, path := range []string{"/healthz", "/livez", "/readyz", "/version"} {
		s.Must(200, "GET", path, "")
	}
	for _, path := range []string{"/", "/api", "/apis", "/openapi/v3", "/metrics", "/debug/pprof/heap", secrets, "/apis/a/v1/absent", "/healthz/../api"} {
		s.Must(403, "GET", path, "")
	}
	s.Must(401, "GET", secrets, "", "Authorization: Bearer guess")
}

func TestAnUpdateCreatesOnlyForAUserWhoMayCreate(t *testing.T) {
	s := start(t)
	const rbac, ann = "/apis/rbac.authorization.k8s.io/v1/namespaces/default", "Impersonate-User: ann"
	s.Must(201, "POST", rbac+"/roles", `{"metadata":{"name":"r"},"rules":[{"apiGroups":[""],"resources":["secrets"],"verbs":["patch"]}]}`)
	s.Must(201, "POST", rbac+"/rolebindings", `{"metadata":{"name":"r"},"roleRef":{"kind":"Role","name":"r"},"subjects":[{"kind":"User","name":"ann"}]}`)
	const secret = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"}}`
	s.Must(403, "PATCH", secrets+"/s?fieldManager=m", secret, applyPatch, ann)
	s.Must(201, "POST", secrets, secret)
	s.Must(200, "PATCH", secrets+"/s?fieldManager=m", secret, applyPatch, ann)
}

func TestMetricsCountRequestsAndProfilesAreServed(t *testing.T) {
	s := start(t)
	s.Must(404, "GET", secrets+"/absent", "")
	const want = `apiserver_request_total{code="404",group="",resource="secrets",scope="resource",subresource="",tenant="",verb="GET",version="v1"} 1`
	if got := s.Must(200, "GET", "/metrics", ""); !strings.Contains(string(got.Body), want) {
		t.Errorf("got %s", got.Body)
	}
	if got := s.Must(200, "GET", "/debug/pprof/goroutine?debug=1", ""); !strings.HasPrefix(string(got.Body), "goroutine profile") {
		t.Errorf("got %.100s", got.Body)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
