package admit_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	scriptsPath = "/apis/keelson.dev/v1/scripts"
	anyWrite    = `"rules":[{"apiGroups":["*"],"apiVersions":["*"],"resources":["*"],"operations":["*"]}],"timeoutSeconds":10`
	mergePatch  = "Content-Type: application/merge-patch+json"
)

func javaScript(name, fields, source string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{%s,"source":%q}}`, name, fields, source)
}

func startScripted(t *testing.T, scripts ...string) *servertest.Server {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}}).Settled()
	for _, script := range scripts {
		s.Must(http.StatusCreated, http.MethodPost, scriptsPath, script)
	}
	return s
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAScriptThatCannotRunIsRefused(t *testing.T) {
	s := startScripted(t)
	for body, want := range map[string]string{
		javaScript("a", anyWrite, "function validate() {\n  if (\n}"):                 "spec.source: Invalid value: line 3, column 1: SyntaxError",
		javaScript("a", anyWrite, "\nnull.x"):                                         "line 2: TypeError",
		javaScript("a", anyWrite, "function valdate() {}"):                            "defines none of the functions",
		javaScript("a", anyWrite, "function convert() {}"):                            "neither mutate nor validate",
		javaScript("a", anyWrite, strings.Repeat(" ", 256<<10+1)):                     "spec.source: Too long",
		javaScript("a", `"timeoutSeconds":10`, "function mutate() {}"):                "add spec.rules",
		javaScript("a", `"timeoutSeconds":11`, "function convert() {}"):               "spec.timeoutSeconds",
		javaScript("a", `"rules":[{"operations":["PATCH"]}]`, "function mutate() {}"): "spec.rules[0].operations[0]",
	} {
		wantText(t, s.Must(http.StatusUnprocessableEntity, http.MethodPost, scriptsPath, body).At("message"), want)
	}
}

func TestScriptsSeeChangeAndJudgeAWrite(t *testing.T) {
	s := startScripted(t,
		javaScript("a", anyWrite+`,"reinvocationPolicy":"IfNeeded"`, `function mutate({object}) {
			if (object?.data?.b) object.data.a = "after " + object.data.b
		}`),
		javaScript("b", anyWrite+`,"objectSelector":{"matchLabels":{"judge":"me"}}`, `
			function mutate({object, operation, user}) {
				if (object) object.data = {...object.data, b: operation + " by " + user.groups.includes("system:masters")}
			}
			function validate({object, oldObject, operation, resource, namespace, dryRun}) {
				warn([operation, resource, namespace, dryRun, oldObject?.kind, object?.metadata.managedFields].join())
				if (!object) return deny("it stays")
				if (object.data.n > 9) { deny("data.n", "is too large"); deny("data[x]", "follows") }
			}`))
	made := s.Must(http.StatusCreated, http.MethodPost, core+"configmaps", `{"metadata":{"name":"m","labels":{"judge":"me"}},"data":{"n":"1"}}`)
	wantText(t, made.At("data"), `{"a":"after CREATE by true","b":"CREATE by true","n":"1"}`)
	wantText(t, made.At("metadata.managedFields.0.fieldsV1.f:data"), `{".":{},"f:n":{}}`)
	wantText(t, made.Header.Get("Warning"), `"CREATE,configmaps,default,false,,"`)

	refused := s.Must(http.StatusUnprocessableEntity, http.MethodPatch, core+"configmaps/m?dryRun=All", `{"data":{"n":"10"}}`, mergePatch)
	wantText(t, refused.At("message"), `ConfigMap "m" is invalid: script "b" denied the request: data.n: is too large; data[x]: follows`)
	wantText(t, refused.At("details.causes.1.field"), "data[x]")
	wantText(t, refused.Header.Get("Warning"), `"UPDATE,configmaps,default,true,ConfigMap,"`)
	wantText(t, s.Must(http.StatusForbidden, http.MethodDelete, core+"configmaps/m", "").At("message"), "it stays")
	s.Must(http.StatusCreated, http.MethodPost, core+"configmaps", `{"metadata":{"name":"unlabelled"},"data":{"n":"10"}}`)

	// A new source counts at once, and so does a function that the old one lacked.
	s.Must(http.StatusOK, http.MethodPatch, scriptsPath+"/a", `{"spec":{"source":"function validate() { deny('closed') }"}}`, mergePatch)
	s.Must(http.StatusForbidden, http.MethodDelete, core+"configmaps/unlabelled", "")
	s.Must(http.StatusOK, http.MethodDelete, scriptsPath+"/a", "")
	s.Must(http.StatusOK, http.MethodDelete, core+"configmaps/unlabelled", "")
}

func TestAFailedRunFailsItsOwnRequestOrIsIgnored(t *testing.T) {
	s := startScripted(t, javaScript("a", anyWrite, `function mutate({object, name}) {
		object.data = {touched: "yes"}
		if (name === "throws") throw Error("oops")
		if (name === "grows") "x".repeat(2 ** 32)
		if (name === "misspells") object.dada = {}
		if (name === "retypes") object.kind = "Secret"
	}`))
	failures := map[string]string{
		"throws": `script "a" failed: line 3: Error: oops`, "grows": "more memory", "misspells": `unknown field "dada"`, "retypes": "another type",
	}
	var writes sync.WaitGroup
	for name, want := range failures {
		writes.Go(func() {
			wantText(t, s.Do(http.MethodPost, core+"configmaps", `{"metadata":{"name":"`+name+`"}}`).At("message"), want)
		})
		writes.Go(func() {
			wantText(t, s.Do(http.MethodPost, core+"configmaps", `{"metadata":{"generateName":"fine"}}`).At("data.touched"), "yes")
		})
	}
	writes.Wait()
	s.Must(http.StatusOK, http.MethodPatch, scriptsPath+"/a", `{"spec":{"failurePolicy":"Ignore"}}`, mergePatch)
	passed := s.Must(http.StatusCreated, http.MethodPost, core+"configmaps", `{"metadata":{"name":"throws"}}`)
	if wantText(t, passed.Header.Get("Warning"), "is ignored: line 3"); passed.At("data") != "" {
		t.Errorf("the failed run has left %s", passed.At("data"))
	}
}

func TestAScriptConvertsAndKeepsLargeIntegers(t *testing.T) {
	const v1, v2 = "/apis/a.example/v1/boxes", "/apis/a.example/v2/boxes"
	const open = `"served":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}`
	definition := func(script, conversion string) string {
		return `{"metadata":{"name":"boxes.a.example","annotations":{"keelson.dev/conversion-script":"` + script + `"}},"spec":{` + conversion +
			`"group":"a.example","scope":"Cluster","names":{"kind":"Box","plural":"boxes"},` +
			`"versions":[{"name":"v1","storage":true,` + open + `},{"name":"v2",` + open + `}]}}`
	}
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	s := startScripted(t)
	hook := `"conversion":{"strategy":"Webhook","webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":"https://127.0.0.1"}}},`
	wantText(t, s.Must(http.StatusUnprocessableEntity, http.MethodPost, definitions, definition("boxes", hook)).At("message"), "not both")
	wantText(t, s.Must(http.StatusUnprocessableEntity, http.MethodPost, definitions, definition("a/b", "")).At("message"), "conversion-script")
	s.Must(http.StatusCreated, http.MethodPost, definitions, definition("boxes", ""))
	s.Must(http.StatusCreated, http.MethodPost, v1, `{"apiVersion":"a.example/v1","kind":"Box","metadata":{"name":"a"},"n":9007199254740993}`)
	wantText(t, s.Must(http.StatusInternalServerError, http.MethodGet, v2+"/a", "").At("message"), `conversion script "boxes" for a.example/v1, Kind=Box failed: there is no such Script`)

	s.Must(http.StatusCreated, http.MethodPost, scriptsPath, javaScript("boxes", `"timeoutSeconds":10`, `function convert({object, from, to}) {
		if (to === "v2") { object.size = {n: object.n, from}; delete object.n } else { object.n = object.size.n; delete object.size }
	}`))
	wantText(t, s.Must(http.StatusOK, http.MethodGet, v2, "").At("items.0.size"), `{"from":"v1","n":9007199254740993}`)
	s.Must(http.StatusOK, http.MethodPatch, v2+"/a", `{"size":{"n":9223372036854775807}}`, mergePatch)
	stored := s.Must(http.StatusOK, http.MethodGet, v1+"/a", "")
	wantText(t, stored.At("n")+stored.At("size")+" "+stored.At("metadata.managedFields.0.apiVersion"), "9223372036854775807 a.example/")
	s.Must(http.StatusOK, http.MethodGet, v2+"/a", "")

	// What the old source made is not served from the cache.
	s.Must(http.StatusOK, http.MethodPatch, scriptsPath+"/boxes", `{"spec":{"source":"function convert({object}) { object.metadata.name = 'b' }"}}`, mergePatch)
	wantText(t, s.Must(http.StatusInternalServerError, http.MethodGet, v2+"/a", "").At("message"), `its metadata.name is "b", and must be "a"`)
}
