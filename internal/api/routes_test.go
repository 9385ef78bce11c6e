package api_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
)

// The callers that a server of startGuarded knows, as the headers that they send.
const (
	asAnn   = "Authorization: Bearer token-of-ann"
	asNodeA = "Authorization: Bearer token-of-node"
)

func tempFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	return must(path, os.WriteFile(path, []byte(text), 0o600))
}

// startGuarded returns an administrator's client, and one that has only the credentials in its headers.
func startGuarded(t *testing.T, config keelson.Config) (admin, guest *servertest.Server) {
	t.Parallel()
	config.Controllers, config.DisabledAdmission = []string{"none"}, []string{"ServiceAccount"}
	config.TokenFile = tempFile(t, "token-of-ann,ann,1\ntoken-of-node,system:node:a,2,system:nodes\n")
	admin = servertest.Start(t, config)
	guest = new(*admin)
	guest.Client = must(rest.HTTPClientFor(rest.AnonymousClientConfig(admin.RESTConfig())))
	return admin, guest
}

// What each caller may ask without a binding of its own, as "RESOURCE VERB..." or "PATH METHOD...". The node
// has no pod, and no object is its own. Each caller also has the rights of the one before.
const (
	openToAnyone = `
		/healthz GET
		/livez GET
		/readyz GET
		/version GET`
	openToUsers = openToAnyone + `
		discovery GET
		/openapi/references GET
		/openapi/v2 GET
		/openapi/v3 GET
		/openapi/v3/ GET
		selfsubjectreviews.authentication.k8s.io create
		selfsubjectaccessreviews.authorization.k8s.io create
		selfsubjectrulesreviews.authorization.k8s.io create`
	openToNodes = openToUsers + `
		services get list watch
		endpoints get
		runtimeclasses.node.k8s.io get list watch
		csidrivers.storage.k8s.io get list watch
		clustertrustbundles.certificates.k8s.io get list watch
		certificatesigningrequests.certificates.k8s.io get list watch create
		events create update patch
		events.events.k8s.io create update patch
		tokenreviews.authentication.k8s.io create
		subjectaccessreviews.authorization.k8s.io create
		localsubjectaccessreviews.authorization.k8s.io create` +
		// Whose a new object is shows only in its body, which is for NodeRestriction.
		`
		nodes create
		pods create
		csinodes.storage.k8s.io create
		resourceslices.resource.k8s.io create
		podcertificaterequests.certificates.k8s.io create`
)

// probe is one request of the walk, with the right that it takes.
type probe struct{ right, method, path string }

// everyRoute asks the server what it has. Its answer at "/" is made from the path table and the catalog.
func everyRoute(t *testing.T, admin *servertest.Server) (probes []probe) {
	var root metav1.RootPaths
	must(0, json.Unmarshal(admin.Must(200, "GET", "/", "").Body, &root))
	for _, path := range append(root.Paths, "/unknown") {
		name, url := path, path
		if path != "/" && strings.HasSuffix(path, "/") {
			url += "below"
		}
		if top := strings.Split(path, "/")[1]; top == "api" || top == "apis" {
			var list metav1.APIResourceList
			must(0, json.Unmarshal(admin.Must(200, "GET", path, "").Body, &list))
			for _, resource := range list.APIResources {
				probes = append(probes, probesOf(path, resource)...)
			}
			name = "discovery"
		}
		for _, method := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
			probes = append(probes, probe{name + " " + method, method, url})
		}
	}
	probes = append(probes, probe{"/ GET", "GET", "/"})
	for _, want := range []string{
		"/metrics GET", "pods/status patch", "serviceaccounts/token create", "kilns.pottery.example watch",
		"/keelson/v1/backup GET", "/keelson/v1/import POST", "/keelson/v1/token-keys/ DELETE",
	} {
		if !slices.ContainsFunc(probes, func(p probe) bool { return p.right == want }) {
			t.Fatalf("the walk misses %s", want)
		}
	}
	return probes
}

// probesOf tries every verb, served or not, on the object "other".
func probesOf(base string, resource metav1.APIResource) (probes []probe) {
	plural, subresource, _ := strings.Cut(resource.Name, "/")
	name, within := plural, "/"+plural
	if parts := strings.Split(base, "/"); parts[1] == "apis" {
		name += "." + parts[2]
	}
	if resource.Namespaced {
		within = "/namespaces/default" + within
	}
	add := func(verb, method, path string) {
		probes = append(probes, probe{name + " " + verb, method, base + path})
	}
	one := within + "/other"
	if subresource != "" {
		name, one = name+"/"+subresource, one+"/"+subresource
		add("create", "POST", one)
	} else {
		add("create", "POST", within)
		add("deletecollection", "DELETE", within)
		for _, all := range slices.Compact([]string{within, "/" + plural}) {
			add("list", "GET", all)
			add("watch", "GET", all+"?watch=1")
		}
	}
	add("get", "GET", one)
	add("watch", "GET", "/watch"+one)
	add("update", "PUT", one)
	add("patch", "PATCH", one)
	add("delete", "DELETE", one)
	add("of no verb", "OPTIONS", one)
	return probes
}

func TestEveryRouteAndVerbIsRefusedUnlessItIsListedAsOpen(t *testing.T) {
	admin, guest := startGuarded(t, keelson.Config{})
	admin.Must(201, "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{"metadata":{"name":"kilns.pottery.example"},
		"spec":{"group":"pottery.example","scope":"Namespaced","names":{"plural":"kilns","kind":"Kiln"},"versions":[{"name":"v1",
		"served":true,"storage":true,"subresources":{"status":{}},"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`)
	admin.Must(201, "POST", pods, `{"metadata":{"name":"other"},"spec":{"nodeName":"b","containers":[{"name":"c","image":"i"}]}}`)
	probes := everyRoute(t, admin)

	for credential, listed := range map[string]string{"X-Anonymous: yes": openToAnyone, asAnn: openToUsers, asNodeA: openToNodes} {
		open, unused := map[string]bool{}, map[string]bool{}
		for line := range strings.Lines(strings.TrimSpace(listed)) {
			words := strings.Fields(line)
			for _, verb := range words[1:] {
				open[words[0]+" "+verb], unused[words[0]+" "+verb] = true, true
			}
		}
		for _, p := range probes {
			delete(unused, p.right)
			//nolint:bodyclose // The linter cannot see through the helper.
			response := must(guest.Open(p.method, p.path, "", credential))
			refused := response.StatusCode == http.StatusForbidden
			if refused && p.method != "HEAD" {
				// Only the authorizer's refusal counts, and not one that a later rule happens to make.
				refused = strings.Contains(string(must(io.ReadAll(response.Body))), `\" cannot `)
			}
			response.Body.Close()
			if refused == open[p.right] || response.StatusCode == http.StatusUnauthorized {
				t.Errorf("%s, %s: %s %s got %d", credential, p.right, p.method, p.path, response.StatusCode)
			}
		}
		if len(unused) > 0 {
			t.Errorf("listed as open, but not on the server: %v", slices.Sorted(maps.Keys(unused)))
		}
	}
	t.Logf("%d requests for each caller", len(probes))
}
