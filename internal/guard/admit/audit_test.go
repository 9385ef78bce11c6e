package admit_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

func TestAdmissionAnnotatesTheAuditLog(t *testing.T) {
	t.Parallel()
	audit := keelson.Audit{PolicyFile: filepath.Join(t.TempDir(), "policy"), Path: filepath.Join(t.TempDir(), "log")}
	const onlyPods = `{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived],
  rules: [{level: Metadata, resources: [{resources: [pods]}]}]}`
	if err := os.WriteFile(audit.PolicyFile, []byte(onlyPods), 0o600); err != nil {
		t.Fatal(err)
	}
	config := keelson.Config{Audit: audit, Controllers: []string{"none"}, DisabledAdmission: []string{"ServiceAccount"}}
	c, hooks := cluster{servertest.Start(t, config), t}, startHooks(t)
	c.patch(core, "{metadata: {labels: {pod-security.kubernetes.io/audit: baseline}}}").passes()
	c.hook(hooks, "mutating", "m", "for: CREATE pods", func(servertest.Reply) answer {
		return fromYAML[answer](t, "{patch: [{op: add, path: /spec/hostPID, value: true}], response: {auditAnnotations: {k: v, 'a b': c}}}")
	})
	c.hook(hooks, "validating", "v", "{for: CREATE pods, failurePolicy: Ignore}", func(servertest.Reply) answer {
		return answer{Code: http.StatusInternalServerError}
	})
	c.create(registration+"validatingadmissionpolicies", named("p", `spec: {validations: [{expression: "true"}, {expression: "false"}],
    auditAnnotations: [{key: name, valueExpression: string(object.metadata.name)}, {key: none, valueExpression: "null"}],
    matchConstraints: {resourceRules: `+string(toJSON(shortRules("CREATE pods")))+`}}`)).passes()
	c.create(registration+"validatingadmissionpolicybindings", named("b", "spec: {policyName: p, validationActions: [Audit]}")).passes()
	c.pod("a", "").passes()
	if err := c.Stop(); err != nil {
		t.Fatal(err)
	}

	var event struct{ Annotations map[string]string }
	data, err := os.ReadFile(audit.Path)
	if err == nil {
		err = json.Unmarshal(data, &event)
	}
	if err != nil {
		t.Fatal(err)
	}
	delete(event.Annotations, "authorization.k8s.io/decision")
	delete(event.Annotations, "authorization.k8s.io/reason")
	if diff := cmp.Diff(map[string]string{
		"m.example.com/k": "v",
		"mutation.webhook.admission.k8s.io/round_0_index_0":               `{"configuration":"m","webhook":"m.example.com","mutated":true}`,
		"failed-open.validating.webhook.admission.k8s.io/round_0_index_0": "v.example.com",
		"p/name": "a",
		"validation.policy.admission.k8s.io/validation_failure": `[{"message":"failed expression: false","policy":"p","binding":"b",` +
			`"expressionIndex":1,"validationActions":["Audit"]}]`,
		"pod-security.kubernetes.io/audit-violations": `would violate PodSecurity "baseline:latest": host namespaces (hostPID=true)`,
	}, event.Annotations); diff != "" {
		t.Error(diff)
	}
}

func TestAFailedAnswerAboutASecretIsNotQuoted(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	c.hook(hooks, "validating", "v", "for: CREATE secrets", func(review servertest.Reply) answer {
		return answer{Code: http.StatusInternalServerError, Type: "text/plain", Body: review.At("request.object.data")}
	})
	refused := c.create(core+"secrets", named("s", "data: {k: aGlkZGVu}")).fails(http.StatusInternalServerError, "status 500")
	if strings.Contains(string(refused.Body), "aGlkZGVu") {
		t.Errorf("got %s", refused.Body)
	}
}

func TestAPatchThatCopiesWithoutEndIsRefused(t *testing.T) {
	c, hooks := start(t), startHooks(t)
	double := strings.Repeat("{op: copy, from: /metadata, path: /metadata/a}, {op: copy, from: /metadata, path: /metadata/b}, ", 40)
	c.hook(hooks, "mutating", "m", "{}", func(servertest.Reply) answer { return fromYAML[answer](t, "patch: ["+double+"]") })
	c.create(configMaps, named("a", "")).fails(http.StatusInternalServerError, "a patch can copy up to")
}
