package api_test

import (
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/servertest"
)

const apiServices = "/apis/apiregistration.k8s.io/v1/apiservices"

// awaitAPIService returns the first event of an APIService that has a value at a path.
func awaitAPIService(t *testing.T, s *servertest.Server, name, path, want string) servertest.Reply {
	t.Helper()
	for next := open(t, s, apiServices+"?watch=1&timeoutSeconds=60&fieldSelector=metadata.name%3D"+name); ; {
		if event := next(); event.At(path) == want {
			return event
		} else if len(event.Body) == 0 {
			t.Fatalf("%s of %s never became %q", path, name, want)
		}
	}
}

func TestEveryBuiltInVersionHasALocalAPIService(t *testing.T) {
	s := start(t)
	expect(t, awaitAPIService(t, s, "v1.", "type", "ADDED"), "object.spec.groupPriorityMinimum", "18000")
	for line := range strings.SplitSeq(string(s.Must(200, "GET", "/apis", "").Body), `"groupVersion":"`) {
		name, _, _ := strings.Cut(line, `"`)
		if group, version, ok := strings.Cut(name, "/"); ok && group != "apiregistration.k8s.io" {
			added := awaitAPIService(t, s, version+"."+group, "object.status.conditions.0.status", "True")
			expect(t, added, "object.metadata.labels", `{"kube-aggregator.kubernetes.io/automanaged":"onstart"}`)
		}
	}
	expect(t, s.Must(200, "GET", apiServices+"/v1.apps", "", asTable), "rows.0.cells.1", "Local", "rows.0.cells.2", "True")
}

func TestTheAPIServiceOfACustomVersionFollowsItsDefinition(t *testing.T) {
	s := established(t)
	const name = "v1beta1.pottery.example"
	awaitAPIService(t, s, name, "object.spec.groupPriorityMinimum", "1000")
	s.Must(200, "PATCH", apiServices+"/"+name, `{"spec":{"versionPriority":1}}`, mergePatch)
	awaitAPIService(t, s, name, "object.spec.versionPriority", "100")
	next := open(t, s, apiServices+"?watch=1&fieldSelector=metadata.name%3D"+name)
	s.Must(200, "PATCH", definitions+"/kilns.pottery.example",
		`[{"op":"replace","path":"/spec/versions/1/served","value":false}]`, jsonPatch)
	for next().At("type") != "DELETED" {
	}
}

func TestAnAPIServiceWhoseServiceIsMissingIsNotAvailable(t *testing.T) {
	s := start(t)
	const manifest = `{"metadata":{"name":"v1.far.example"},"spec":{"group":"far.example","version":"v1",` +
		`"groupPriorityMinimum":1,"versionPriority":1,"service":{"namespace":"default","name":"far"}}}`
	misnamed := s.Must(422, "POST", apiServices, strings.Replace(manifest, "v1.far", "v2.far", 1))
	expect(t, misnamed, "details.causes.0.field", "metadata.name", "details.causes.1", "")
	expect(t, s.Must(201, "POST", apiServices, manifest), "spec.service.port", "443")
	awaitAPIService(t, s, "v1.far.example", "object.status.conditions.0.status", "False")
	expect(t, s.Must(200, "GET", apiServices+"/v1.far.example", "", asTable),
		"rows.0.cells.1", "default/far", "rows.0.cells.2", "False (ServiceNotFound)")
	s.Must(503, "GET", "/apis/far.example/v1", "")
	s.Must(422, "PATCH", apiServices+"/v1.far.example/status",
		`{"status":{"conditions":[{"type":"Available","status":"Yes"}]}}`, mergePatch)
	s.Must(200, "PATCH", apiServices+"/v1.far.example/status",
		`{"status":{"conditions":[{"type":"Available","status":"True"}]}}`, mergePatch)
	awaitAPIService(t, s, "v1.far.example", "object.status.conditions.0.status", "False")
}
