package reference_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/reference"
)

const (
	inYAML      = "Content-Type: application/yaml"
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

type target = reference.Target

func newResolver(t *testing.T, s *servertest.Server, as string) *reference.Resolver {
	config := s.RESTConfig()
	config.Impersonate.UserName = as
	resolver, err := reference.NewResolver(config)
	if err != nil {
		t.Fatal(err)
	}
	return resolver
}

// outcome is the one error of the five that err is, or else its text.
func outcome(value any, err error) string {
	var matched []string
	for _, known := range []error{
		reference.ErrUnknownResource, reference.ErrAmbiguousKind, reference.ErrMissingObject, reference.ErrMissingField, reference.ErrForbidden,
	} {
		if errors.Is(err, known) {
			matched = append(matched, known.Error())
		}
	}
	switch {
	case matched != nil:
		return strings.Join(matched, " and ")
	case err != nil:
		return "malformed: " + err.Error()
	}
	return fmt.Sprintf("%T %[1]v", value)
}

func TestAReferenceLeadsToItsFieldOrToOneOfFiveErrors(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}})
	s.Must(201, "POST", "/apis/apps/v1/namespaces/default/deployments", `{metadata: {name: web, labels: {a.b/c: d}}, spec: {replicas: 3,
		selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`, inYAML)
	web := func(t target) target {
		t.Name = "web"
		return t
	}
	current := web(target{Group: "apps", Resource: "deployments", Version: "v1"})
	admin := newResolver(t, s, "")
	for _, c := range []struct {
		to         target
		path, want string
	}{
		{current, "spec.replicas", "int64 3"},
		{current, "spec.template.spec.containers[0].image", "string i"},
		{web(target{Group: "apps", Resource: "deployments"}), "metadata.labels['a.b/c']", "string d"},
		{web(target{Group: "apps", Resource: "deployments", Version: "v1", Subresource: "scale"}), "status.selector", "string a=b"},
		{web(target{APIVersion: "apps/v1", Kind: "Deployment"}), "spec.replicas", "int64 3"},
		{web(target{APIVersion: "apps/v1beta2", Kind: "Deployment"}), "metadata.name", "string web"},
		{web(target{Kind: "Deployment"}), "metadata.name", "string web"},
		{target{Resource: "namespaces", Name: "kube-system"}, "metadata.name", "string kube-system"},

		{web(target{Resource: "deployments"}), "metadata.name", "unknown resource"},
		{web(target{Group: "apps", Resource: "deployments", Version: "v2"}), "metadata.name", "unknown resource"},
		{web(target{APIVersion: "apps/v1beta2", Kind: "Deployment"}), "spec.replicas", "unknown resource"},
		{web(target{Group: "apps", Resource: "deployments", Subresource: "none"}), "metadata.name", "unknown resource"},
		{web(target{Resource: "services", Subresource: "proxy"}), "metadata.name", "unknown resource"},
		{web(target{Resource: "bindings"}), "metadata.name", "unknown resource"},
		{web(target{Kind: "Event"}), "metadata.name", "ambiguous kind"},
		{web(target{APIVersion: "v1", Kind: "Event"}), "metadata.name", "missing object"},
		{web(target{Group: "apps", Resource: "deployments", Namespace: "kube-system"}), "metadata.name", "missing object"},
		{current, "spec.paused", "missing field"},
		{current, "spec.template.spec.containers[1]", "missing field"},

		{web(target{Group: "apps", Resource: "deployments"}), "spec.replicas", "malformed: .* give a version"},
		{current, "spec.template.spec.containers[*]", "malformed: .* no single field"},
		{current, "spec..a", "malformed: .* is empty"},
		{target{Resource: "secrets"}, "metadata.name", "malformed: .* no name"},
		{target{Resource: "secrets", Name: "../pods"}, "metadata.name", "malformed: .* may not contain"},
		{web(target{Resource: "secrets", Kind: "Secret"}), "metadata.name", "malformed: .* either a resource or a kind"},
	} {
		got := outcome(admin.Field(t.Context(), "default", c.to, c.path))
		if start, end, _ := strings.Cut(c.want, ".* "); got != c.want && (end == "" || !strings.HasPrefix(got, start) || !strings.Contains(got, end)) {
			t.Errorf("%s of %s: got %s, want %s", c.path, c.to, got, c.want)
		}
	}
	for _, name := range []string{"web", "none"} {
		current.Name = name
		if got := outcome(newResolver(t, s, "ann").Object(t.Context(), "default", current)); got != "forbidden" {
			t.Errorf("a stranger who asks for %s gets %s", name, got)
		}
	}
}

func TestAResolverFollowsAResourceFromVersionToVersion(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{Controllers: []string{"none"}})
	resolver := newResolver(t, s, "")
	serve := func(v1, v2 bool) {
		const schema = "schema: {openAPIV3Schema: {type: object}}"
		s.Do(http.MethodPatch, definitions+"/cats.example.com?fieldManager=test", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1,
			kind: CustomResourceDefinition, metadata: {name: cats.example.com}, spec: {group: example.com, scope: Cluster,
			names: {kind: Cat, plural: cats}, versions: [{name: v1, served: %t, storage: true, %s}, {name: v2, served: %t, storage: false, %[2]s}]}}`,
			v1, schema, v2), "Content-Type: application/apply-patch+yaml")
	}
	want := func(want string) {
		t.Helper()
		var version string
		obj, err := resolver.Object(t.Context(), "ignored", target{Group: "example.com", Resource: "cats", Name: "tom"})
		if err == nil {
			version = obj.GetAPIVersion()
		}
		if got := outcome(version, err); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	want("unknown resource")
	serve(true, false)
	want("missing object")
	s.Must(201, "POST", "/apis/example.com/v1/cats", "{apiVersion: example.com/v1, kind: Cat, metadata: {name: tom}}", inYAML)
	want("string example.com/v1")
	serve(false, true)
	want("string example.com/v2")
	serve(false, false)
	want("unknown resource")
}
