package api_test

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

func auditing(t *testing.T, rules string) keelson.Audit {
	return keelson.Audit{
		PolicyFile: tempFile(t, "apiVersion: audit.k8s.io/v1\nkind: Policy\n"+rules), Path: filepath.Join(t.TempDir(), "audit.log"),
	}
}

// auditEvents stops the server, so that every event is in the log, and returns them by their request.
func auditEvents(s *servertest.Server, log keelson.Audit) map[string][]servertest.Reply {
	must(0, s.Stop())
	events := map[string][]servertest.Reply{}
	for line := range bytes.Lines(must(os.ReadFile(log.Path))) {
		event := servertest.Reply{Body: line}
		events[event.At("auditID")] = append(events[event.At("auditID")], event)
	}
	return events
}

func TestTheAuditLogHasTheStagesAndDetailThatThePolicyAsksFor(t *testing.T) {
	log := auditing(t, `rules:
- {level: None, nonResourceURLs: [/healthz*]}
- {level: Metadata, resources: [{resources: [pods, serviceaccounts]}]}
- {level: Request, verbs: [patch], omitStages: [RequestReceived]}
- {level: RequestResponse, omitManagedFields: true}`)
	admin, guest := startGuarded(t, keelson.Config{Audit: log})
	const maps, decision = "/api/v1/namespaces/default/configmaps", `"authorization.k8s.io/decision":`
	const received, started, complete = "RequestReceived", "ResponseStarted", "ResponseComplete"
	id := func(reply servertest.Reply) string { return reply.Header.Get("Audit-Id") }
	account := admin.Must(201, "POST", serviceAccountsPath, `{"metadata":{"generateName":"a"}}`)
	both := []string{received, complete}
	type want struct{ stages, last []string }
	wants := map[string]want{
		id(guest.Must(200, "GET", "/healthz", "")): {},
		id(guest.Must(200, "GET", "/version", "")): {both, []string{"user.username", "system:anonymous",
			"responseStatus.code", "200", "annotations",
			`{` + decision + `"allow","authorization.k8s.io/reason":"RBAC: allowed by ClusterRoleBinding \"system:public-info-viewer\" ` +
				`of ClusterRole \"system:public-info-viewer\" to Group \"system:unauthenticated\""}`}},
		id(account): {both, []string{"level", "Metadata", "objectRef.name", account.At("metadata.name"),
			"requestObject", "", "responseObject", ""}},
		id(admin.Must(201, "POST", maps, "metadata: {name: c}\ndata: {a: b}", asYAML)): {both, []string{
			"apiVersion", "audit.k8s.io/v1", "verb", "create", "sourceIPs", `["127.0.0.1"]`, "responseStatus.code", "201",
			"objectRef", `{"apiVersion":"v1","name":"c","namespace":"default","resource":"configmaps"}`,
			"requestObject.kind", "ConfigMap", "requestObject.data.a", "b",
			"responseObject.data.a", "b", "responseObject.metadata.managedFields", "",
		}},
		id(admin.Must(200, "PATCH", maps+"/c", `{"data":{"a":"c"}}`, mergePatch)): {
			[]string{complete}, []string{"requestObject", `{"data":{"a":"c"}}`, "responseObject", ""},
		},
		id(admin.Must(200, "GET", maps+"?limit=1", "", "Accept: application/vnd.kubernetes.protobuf")): {
			both, []string{"verb", "list", "requestURI", maps + "?limit=1", "responseObject.items.0.data.a", "c"},
		},
		id(admin.Must(200, "GET", maps+"?watch=1&timeoutSeconds=-1", "")): {[]string{received, started, complete},
			[]string{"verb", "watch"}},
		id(admin.Must(403, "GET", pods, "", "Impersonate-User: bob")): {both, []string{
			"user.groups.0", "system:masters", "impersonatedUser.username", "bob", "responseStatus.reason", "Forbidden",
			"annotations", `{` + decision + `"forbid","authorization.k8s.io/reason":""}`,
		}},
		id(guest.Must(401, "GET", pods, "", "Authorization: Bearer guess")): {[]string{started},
			[]string{"user", "{}", "responseStatus.code", "401"}},
		"chosen": {both, []string{"user.username", "ann", "impersonatedUser", "", "responseStatus.code", "403"}},
	}
	guest.Must(403, "GET", "/api", "", asAnn, "Impersonate-User: bob", "Audit-Id: chosen")

	events := auditEvents(admin, log)
	for id, want := range wants {
		var stages []string
		for _, event := range events[id] {
			stages = append(stages, event.At("stage"))
		}
		if id == "" || !slices.Equal(stages, want.stages) {
			t.Errorf("request %q has the stages %v, want %v", id, stages, want)
		} else if len(stages) > 0 {
			expect(t, events[id][len(stages)-1], want.last...)
		}
	}
}

func TestNoTokenOrSecretValueReachesALogAMetricOrAnError(t *testing.T) {
	log, serverLog := auditing(t, "rules: [{level: RequestResponse}]"), must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer serverLog.Close()
	logger := slog.New(slog.NewTextHandler(serverLog, &slog.HandlerOptions{Level: slog.LevelDebug}))
	admin, guest := startGuarded(t, keelson.Config{Audit: log, Logger: logger})

	const canary = "canary0in0a0mine"
	encoded := base64.StdEncoding.EncodeToString([]byte(canary))
	var refusals bytes.Buffer
	send := func(s *servertest.Server, code int, method, path, body string, headers ...string) servertest.Reply {
		t.Helper()
		reply := s.Must(code, method, path, strings.NewReplacer("PLAIN", canary, "BASE64", encoded).Replace(body), headers...)
		if fmt.Fprintln(&refusals, reply.Header["Warning"], reply.At("status.error")); code >= http.StatusBadRequest {
			refusals.Write(reply.Body)
		}
		return reply
	}
	message := must((&corev1.Secret{StringData: map[string]string{"k": canary}, Data: map[string][]byte{"d": []byte(canary)}}).Marshal())
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Secret"}, Raw: message}
	protobuf := "k8s\x00" + string(must(envelope.Marshal()))
	const one, maps = secrets + "/s", "/api/v1/namespaces/default/configmaps"
	const asProtobuf = "Content-Type: application/vnd.kubernetes.protobuf"
	const typed = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},`
	for _, r := range []struct {
		code                       int
		method, path, body, header string
	}{
		{201, "POST", secrets, `{"metadata":{"name":"s","annotations":{"kubectl.kubernetes.io/last-applied-configuration":` +
			`"{\"stringData\":{\"k\":\"PLAIN\"}}","another/copy":"BASE64"}},"data":{"d":"BASE64"},"stringData":{"k":"PLAIN"}}`, asYAML},
		{200, "PUT", one, typed + `"data":{"d":"BASE64"},"strngData":{"k":"PLAIN"}}`, asYAML},
		{200, "PATCH", one, `{"stringData":{"m":"PLAIN"}}`, mergePatch},
		{200, "PATCH", one, `{"data":{"s":"BASE64"}}`, strategicPatch},
		{200, "PATCH", one, `[{"op":"add","path":"/data/j","value":"BASE64"}]`, jsonPatch},
		{200, "PATCH", one + "?fieldManager=m", typed + `"data":{"a":"BASE64"}}`, applyPatch},
		{200, "GET", one, "", "Accept: application/json;as=Table;g=meta.k8s.io;v=v1"},
		{200, "GET", secrets + "?access_token=" + canary, "", asYAML},
		{200, "GET", secrets + "?watch=1&timeoutSeconds=-1", "", asYAML},

		{409, "POST", secrets, typed + `"stringData":{"k":"PLAIN"}}`, asYAML},
		{422, "POST", secrets, protobuf, asProtobuf},
		{400, "POST", maps, protobuf, asProtobuf},
		{400, "POST", maps, typed + `"data":{"k":"BASE64"}}`, asYAML},
		{400, "POST", secrets, typed + `"data":{"k":"PLAIN!"}}`, asYAML},
		{400, "POST", secrets, typed + `"data":"PLAIN"}`, asYAML},
		{400, "POST", secrets, typed + `"data":{"k":PLAIN}}`, "Content-Type: application/json"},
		{400, "POST", secrets, "stringData: {k: *PLAIN}", asYAML},
		{400, "POST", secrets, "stringData: {k: {{PLAIN}}}", asYAML},
		{400, "POST", secrets, "stringData: {~: PLAIN}", asYAML},
		{400, "POST", secrets, "stringData: {[PLAIN]: a}", asYAML},
		{400, "POST", secrets, "stringData: {k: !!int PLAIN}", asYAML},
		{400, "POST", secrets + "?fieldValidation=Strict", "stringData: {k: PLAIN, k: PLAIN}", asYAML},
		{422, "POST", secrets, typed + `"stringData":{"bad key":"PLAIN"}}`, asYAML},
		{422, "POST", secrets, typed + `"type":"kubernetes.io/dockerconfigjson","stringData":{".dockerconfigjson":"PLAIN"}}`, asYAML},
		{422, "PATCH", one, `[{"op":"test","path":"/data/j","value":"PLAIN"}]`, jsonPatch},
		{422, "PATCH", one, `[{"op":"replace","path":"/absent/j","value":"PLAIN"}]`, jsonPatch},
		{422, "PATCH", one, `[{"op":"put","path":"/data/j","value":"PLAIN"}]`, jsonPatch},
		{422, "PATCH", one, `{"data":{"k":"PLAIN!"}}`, mergePatch},
		{400, "PATCH", one, `{"data":{"$patch":"odd","k":"BASE64"}}`, strategicPatch},
		{400, "PATCH", one, `{"data":{"$retainKeys":["a"],"k":"BASE64"}}`, strategicPatch},
		{400, "PATCH", one, `{"data":{"$retainKeys":"a","k":"BASE64"}}`, strategicPatch},
		{422, "PATCH", one, `{"metadata":{"ownerReferences":[{"name":"x"}]},"data":["BASE64"]}`, strategicPatch},
		{409, "PATCH", one + "?fieldManager=other", typed + `"data":{"a":"eA=="}}`, applyPatch},
		{400, "PATCH", one + "?fieldManager=m", typed + `"stringData":{"a":["PLAIN"]}}`, applyPatch},
		{400, "PATCH", one + "?fieldManager=m", typed + `"stringData":"PLAIN"}`, applyPatch},
		{400, "PATCH", one + "?fieldManager=m", typed + `"data":[{"a":"PLAIN"}]}`, applyPatch},
		{400, "PATCH", one + "?fieldManager=m", typed + `"strngData":{"a":"PLAIN"}}`, applyPatch},
		{400, "POST", "/keelson/v1/import", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"t","namespace":"default"},` +
			`"data":"PLAIN"}`, asYAML},
		{200, "PATCH", one, `{"immutable":true}`, mergePatch},
		{422, "PATCH", one, `{"stringData":{"more":"PLAIN"}}`, mergePatch},
		{200, "DELETE", secrets, "", asYAML},
	} {
		send(admin, r.code, r.method, r.path, r.body, r.header)
	}

	// What a policy says about a Secret is its author's to tell the client, but the log does not repeat it.
	const policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
	admin.Must(201, "POST", policies+"ies", `{metadata: {name: p}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]},
		validations: [{expression: "object.metadata.name != 'told'", messageExpression: "string(object.data.k)"}],
		auditAnnotations: [{key: k, valueExpression: "string(object.data.k)"}]}}`, asYAML)
	admin.Must(201, "POST", policies+"ybindings", `{metadata: {name: p}, spec: {policyName: p, validationActions: [Deny, Audit]}}`, asYAML)
	told := admin.Must(422, "POST", secrets, `{"metadata":{"name":"told"},"data":{"k":"`+encoded+`"}}`)
	if !bytes.Contains(told.Body, []byte(encoded)) {
		t.Errorf("the policy does not quote the value: %s", told.Body)
	}

	admin.Must(422, "POST", "/keelson/v1/import",
		`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"told","namespace":"default"},"data":{"k":"`+encoded+`"}}`)

	// Nor does it repeat a webhook, whose own faults have the code that the server logs.
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"response":{"status":{"code":500,"message":"cannot read %s"}}}`, canary)
	}))
	defer hook.Close()
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})
	admin.Must(201, "POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", fmt.Sprintf(`{metadata: {name: h},
		webhooks: [{name: h.keelson.example, sideEffects: None, admissionReviewVersions: [v1beta1], timeoutSeconds: 30,
		clientConfig: {url: %q, caBundle: %s}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}]}`,
		hook.URL, base64.StdEncoding.EncodeToString(bundle)), asYAML)
	told = admin.Must(500, "POST", secrets, `{"metadata":{"name":"hooked"},"data":{"k":"eA=="}}`)
	if !bytes.Contains(told.Body, []byte(canary)) {
		t.Errorf("the webhook does not quote the value: %s", told.Body)
	}

	admin.Must(201, "POST", serviceAccountsPath, named("robot"))
	token := send(admin, 201, "POST", serviceAccountsPath+"/robot/token", `{"spec":{"expirationSeconds":600}}`).At("status.token")
	for _, credential := range []string{token, token + "x", canary, "abcdef." + canary, "token-of-ann"} {
		send(admin, 201, "POST", "/apis/authentication.k8s.io/v1/tokenreviews", `{"spec":{"token":"`+credential+`"}}`)
		refusals.Write(guest.Do("GET", secrets, "", "Authorization: Bearer "+credential).Body)
	}

	metrics := admin.Must(200, "GET", "/metrics", "").Body
	must(0, admin.Stop())
	written := must(os.ReadFile(log.Path))
	for place, text := range map[string][]byte{
		"the audit log": written, "the server's log": must(os.ReadFile(serverLog.Name())),
		"the metrics": metrics, "an error": refusals.Bytes(),
	} {
		for _, secret := range []string{canary[:10], encoded[:12], strings.Split(token, ".")[2], "token-of-ann"} {
			for line := range bytes.Lines(text) {
				if at := bytes.Index(line, []byte(secret)); at >= 0 {
					t.Errorf("%s has %s", place, line[max(0, at-200):min(len(line), at+40)])
				}
			}
		}
		if len(text) == 0 {
			t.Errorf("%s is empty", place)
		}
	}
	for _, kept := range []string{`"d":"REDACTED"`, `"path":"/data/j","value":"REDACTED"`, `"token":"REDACTED"`, `"p/k":"REDACTED"`} {
		if !bytes.Contains(written, []byte(kept)) {
			t.Errorf("the audit log lacks %s", kept)
		}
	}
}
