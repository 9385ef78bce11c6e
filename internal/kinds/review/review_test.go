package review_test

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	core           = "/api/v1/namespaces/default/"
	authentication = "/apis/authentication.k8s.io/v1/"
	authorization  = "/apis/authorization.k8s.io/v1/"
	binding        = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings"
	tokens         = core + "serviceaccounts/robot/token"

	asRobot = "Impersonate-User: system:serviceaccount:default:robot"
)

// server has the account default/robot, which may view its namespace.
type server struct {
	*servertest.Server
	t *testing.T
}

func start(t *testing.T) server {
	t.Parallel()
	s := server{servertest.Start(t, keelson.Config{}), t}
	s.post(201, core+"serviceaccounts", "metadata: {name: robot}")
	s.post(201, binding, "{metadata: {name: b}, roleRef: {kind: ClusterRole, name: view}, "+
		"subjects: [{kind: ServiceAccount, name: robot}]}")
	return s
}

// post sends YAML, and requires the code and that the answer has the values at the paths, which alternate.
func (s server) post(code int, path, body string, pathsAndValues ...string) servertest.Reply {
	s.t.Helper()
	return s.postAs("Accept: application/json", code, path, body, pathsAndValues...)
}

func (s server) postAs(header string, code int, path, body string, pathsAndValues ...string) servertest.Reply {
	s.t.Helper()
	reply := s.Must(code, http.MethodPost, path, body, "Content-Type: application/yaml", header)
	for i := 0; i < len(pathsAndValues); i += 2 {
		if at, want := pathsAndValues[i], pathsAndValues[i+1]; reply.At(at) != want {
			s.t.Errorf("%s: %s is %q, want %q", body, at, reply.At(at), want)
		}
	}
	return reply
}

// listPods returns the code that the bearer of a token gets.
func (s server) listPods(token string) int {
	s.t.Helper()
	config := rest.AnonymousClientConfig(s.RESTConfig())
	config.BearerToken = token
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		s.t.Fatal(err)
	}
	bearer := *s.Server
	bearer.Client = client
	return bearer.Do(http.MethodGet, core+"pods", "").Code
}

func TestAnAccessReviewAnswersForItsUser(t *testing.T) {
	s := start(t)
	const robot = "user: 'system:serviceaccount:default:robot', groups: ['system:authenticated'], "
	for question, allowed := range map[string]string{
		"resourceAttributes: {verb: get, resource: pods, subresource: log, namespace: default}":  "true",
		"resourceAttributes: {verb: get, resource: pods, subresource: exec, namespace: default}": "false",
		"resourceAttributes: {verb: list, group: apps, resource: deployments}":                   "false",
		"nonResourceAttributes: {verb: get, path: /apis/apps}":                                   "true",
		"nonResourceAttributes: {verb: get, path: /metrics}":                                     "false",
	} {
		s.post(201, authorization+"subjectaccessreviews", "{spec: {"+robot+question+"}, status: {allowed: true, denied: true}}",
			"status.allowed", allowed, "status.denied", "")
		s.postAs(asRobot, 201, authorization+"selfsubjectaccessreviews", "spec: {"+question+"}", "status.allowed", allowed)
		if strings.Contains(question, "namespace") {
			s.post(201, authorization+"namespaces/default/localsubjectaccessreviews", "spec: {"+robot+question+"}",
				"status.allowed", allowed)
		}
	}
}

func TestAnUnclearAccessReviewIsRefused(t *testing.T) {
	s := start(t)
	const (
		wide     = "subjectaccessreviews"
		local    = "namespaces/default/localsubjectaccessreviews"
		resource = "spec.resourceAttributes"
	)
	for _, test := range []struct{ path, body, field string }{
		{wide, "spec: {resourceAttributes: {}}", "spec.user"},
		{wide, "spec: {user: u}", resource},
		{wide, "spec: {user: u, resourceAttributes: {}, nonResourceAttributes: {}}", "spec.nonResourceAttributes"},
		{wide, "{metadata: {name: x}, spec: {user: u, resourceAttributes: {}}}", "metadata"},
		{wide, "spec: {user: u, resourceAttributes: {fieldSelector: {}}}", resource + ".fieldSelector.requirements"},
		{wide, "spec: {user: u, resourceAttributes: {labelSelector: {requirements: [{key: a, operator: In}]}}}",
			resource + ".labelSelector.requirements[0].values"},
		{local, "spec: {user: u, resourceAttributes: {namespace: other}}", resource + ".namespace"},
		{local, "spec: {user: u, nonResourceAttributes: {}}", "spec.nonResourceAttributes"},
	} {
		s.post(422, authorization+test.path, test.body, "details.causes.0.field", test.field, "details.causes.1", "")
	}
}

func TestUsersLearnWhoTheyAreAndWhatTheyMayDo(t *testing.T) {
	s := start(t)
	s.postAs(asRobot, 201, authentication+"selfsubjectreviews", "{}",
		"status.userInfo.username", "system:serviceaccount:default:robot", "status.userInfo.groups.2", "system:authenticated")
	s.post(400, authorization+"selfsubjectrulesreviews", "{}")
	for namespace, want := range map[string]bool{"default": true, "kube-system": false} {
		rules := s.postAs(asRobot, 201, authorization+"selfsubjectrulesreviews", "spec: {namespace: "+namespace+"}")
		if strings.Contains(rules.At("status.resourceRules"), "pods") != want ||
			!strings.Contains(rules.At("status.nonResourceRules"), "/apis") {
			t.Errorf("in %s: %s", namespace, rules.Body)
		}
	}
}

func TestATokenSignsInUntilItsRightOrItsObjectGoes(t *testing.T) {
	s := start(t)
	s.post(201, core+"secrets", "metadata: {name: s}")
	free := s.post(201, tokens, "{}", "spec.expirationSeconds", "3600").At("status.token")
	bound := s.post(201, tokens, "spec: {boundObjectRef: {kind: Secret, name: s}}").At("status.token")
	for _, step := range []struct {
		remove      string
		free, bound int
	}{{"", 200, 200}, {core + "secrets/s", 200, 401}, {binding + "/b", 403, 401}, {core + "serviceaccounts/robot", 401, 401}} {
		if step.remove != "" {
			s.Must(200, http.MethodDelete, step.remove, "")
		}
		if a, b := s.listPods(free), s.listPods(bound); a != step.free || b != step.bound {
			t.Errorf("without %q the tokens get %d and %d", step.remove, a, b)
		}
	}
}

func TestATokenReviewNamesTheAudiencesAndThePod(t *testing.T) {
	s := start(t)
	node := s.post(201, "/api/v1/nodes", "metadata: {name: one}").At("metadata.uid")
	s.post(201, core+"pods",
		"{metadata: {name: p}, spec: {nodeName: one, serviceAccountName: robot, containers: [{name: c, image: i}]}}")
	token := s.post(201, tokens, "spec: {audiences: [a, b], boundObjectRef: {kind: Pod, name: p}}").At("status.token")
	review := s.post(201, authentication+"tokenreviews", "spec: {audiences: [b, c], token: "+token+"}",
		"status.authenticated", "true", "status.audiences", `["b"]`)
	if extra := review.At("status.user.extra"); !strings.Contains(extra, `pod-name":["p"]`) || !strings.Contains(extra, node) {
		t.Errorf("the user's extra is %s", extra)
	}
	s.post(201, authentication+"tokenreviews", "{spec: {token: "+token+"}, status: {authenticated: true}}",
		"status.authenticated", "")
	s.post(400, authentication+"tokenreviews", "{}")
}

func TestABadTokenRequestIsRefused(t *testing.T) {
	s := start(t)
	s.post(201, core+"serviceaccounts", "metadata: {name: other}")
	s.post(201, core+"pods", "{metadata: {name: p}, spec: {serviceAccountName: other, containers: [{name: c, image: i}]}}")
	s.post(201, core+"secrets", "metadata: {name: s}")
	s.post(404, core+"serviceaccounts/absent/token", "{}")
	for body, code := range map[string]int{
		"spec: {expirationSeconds: 599}":                          422,
		"spec: {expirationSeconds: 9223372036854775807}":          422,
		"spec: {attestations: {a: [b]}}":                          422,
		"metadata: {uid: x}":                                      409,
		"spec: {boundObjectRef: {kind: Pod, name: p}}":            400,
		"spec: {boundObjectRef: {kind: ConfigMap, name: c}}":      400,
		"spec: {boundObjectRef: {kind: Node, name: absent}}":      404,
		"spec: {boundObjectRef: {kind: Secret, name: s, uid: x}}": 409,
	} {
		s.post(code, tokens, body)
	}
}
