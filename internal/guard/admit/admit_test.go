package admit_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/guard/admit"
	"github.com/keelson-io/keelson/internal/guard/admit/hooks"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	namespaces = "/api/v1/namespaces"
	core       = namespaces + "/default/"
	pods       = core + "pods"
	claims     = core + "persistentvolumeclaims"

	asAnn        = "Impersonate-User: ann"
	oneContainer = "containers: [{name: c, image: i}]"
)

// cluster is a server with no controllers, whose default namespace has its default account. Bodies are written in YAML.
type cluster struct {
	*servertest.Server
	t *testing.T
}

func start(t *testing.T, disabled ...string) cluster {
	t.Parallel()
	c := cluster{servertest.Start(t, keelson.Config{DisabledAdmission: disabled, Controllers: []string{"none"}}).Settled(), t}
	c.create(core+"serviceaccounts", named("default", "")).passes()
	return c
}

func named(name, fields string) string {
	return fmt.Sprintf("{metadata: {name: %s}, %s}", name, fields)
}

func (c cluster) send(method, path, body string, headers ...string) outcome {
	c.t.Helper()
	data, err := yaml.YAMLToJSON([]byte(body))
	if err != nil {
		c.t.Errorf("%s: %v", body, err)
	}
	return outcome{c.Do(method, path, string(data), headers...), c.t}
}

func (c cluster) create(path, body string, headers ...string) outcome {
	c.t.Helper()
	return c.send(http.MethodPost, path, body, headers...)
}

func (c cluster) patch(path, body string, headers ...string) outcome {
	c.t.Helper()
	return c.send(http.MethodPatch, path, body, append(headers, "Content-Type: application/strategic-merge-patch+json")...)
}

func (c cluster) get(path string) outcome { return outcome{c.Do(http.MethodGet, path, ""), c.t} }

func (c cluster) delete(path string) outcome { return outcome{c.Do(http.MethodDelete, path, ""), c.t} }

// pod creates a pod with the fields in its spec, and one container unless they hold some.
func (c cluster) pod(name, spec string) outcome {
	c.t.Helper()
	if !strings.Contains(spec, "containers:") {
		spec = oneContainer + ", " + spec
	}
	return c.create(pods, named(name, "spec: {"+spec+"}"))
}

func (c cluster) claim(name, size, spec string) outcome {
	c.t.Helper()
	return c.create(claims,
		named(name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: "+size+"}}, "+spec+"}"))
}

// sized is the containers field of a pod with one container for each of the resources.
func sized(resources ...string) string {
	for i, each := range resources {
		resources[i] = fmt.Sprintf("{name: c%d, image: i, resources: {%s}}", i, each)
	}
	return "containers: [" + strings.Join(resources, ", ") + "]"
}

type outcome struct {
	servertest.Reply
	t *testing.T
}

// passes requires success, and that the answer has the values at the paths, which alternate.
func (o outcome) passes(pathsAndValues ...string) outcome {
	o.t.Helper()
	if o.Code/100 != 2 {
		o.t.Fatalf("got %d: %s", o.Code, o.At("message"))
	}
	for i := 0; i < len(pathsAndValues); i += 2 {
		if path, want := pathsAndValues[i], pathsAndValues[i+1]; o.At(path) != want {
			o.t.Errorf("%s is %q, want %q", path, o.At(path), want)
		}
	}
	return o
}

func (o outcome) fails(code int, words string) outcome {
	o.t.Helper()
	if o.Code != code || !strings.Contains(o.At("message"), words) {
		o.t.Errorf("got %d %q, want %d with %q", o.Code, o.At("message"), code, words)
	}
	return o
}

func (o outcome) forbidden(words string) outcome {
	o.t.Helper()
	return o.fails(http.StatusForbidden, words)
}

// warns requires exactly one warning for each of the texts.
func (o outcome) warns(texts ...string) {
	o.t.Helper()
	warnings := o.Header.Values("Warning")
	if len(warnings) != len(texts) {
		o.t.Fatalf("got the warnings %q, want %q", warnings, texts)
	}
	for i, text := range texts {
		if !strings.Contains(warnings[i], text) {
			o.t.Errorf("the warning %q lacks %q", warnings[i], text)
		}
	}
}

func TestOnlyTheOptionalRulesCanBeDisabled(t *testing.T) {
	for _, name := range []string{"serviceaccount", "RBAC", ""} {
		_, err := admit.Standard([]string{name}, true, hooks.Caller{}, nil)
		if err == nil || !strings.Contains(err.Error(), "ResourceQuota, RuntimeClass") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestADisabledRuleDoesNotRun(t *testing.T) {
	start(t, "ServiceAccount").pod("p", "").passes("spec.serviceAccountName", "", "spec.volumes", "", "spec.priority", "0")
}

func TestATerminatingNamespaceTakesNothingNew(t *testing.T) {
	c := start(t)
	const secrets = namespaces + "/old/secrets"
	c.create(namespaces, named("old", "")).passes()
	c.create(secrets, "metadata: {name: held, finalizers: [a.example/hold]}").passes()
	c.delete(namespaces + "/old").passes()
	refusal := c.create(secrets, named("s", "")).forbidden("being terminated")
	if refusal.At("details.causes.0.reason") != "NamespaceTerminating" {
		t.Errorf("the refusal lacks its cause: %s", refusal.Body)
	}
	c.create("/apis/authorization.k8s.io/v1/namespaces/old/localsubjectaccessreviews",
		"spec: {user: ann, resourceAttributes: {namespace: old}}").passes()
	c.patch(secrets+"/held", "metadata: {finalizers: null}").passes()
}

func TestTheNamespacesThatAClusterNeedsCannotBeDeleted(t *testing.T) {
	c := start(t)
	for _, name := range []string{"default", "kube-system", "kube-public"} {
		c.delete(namespaces + "/" + name).forbidden("may not be deleted")
	}
	c.delete(core + "serviceaccounts/default").passes()
}
