package transfer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/transfer"
)

const (
	shop   = "/api/v1/namespaces/shop/"
	widget = "/apis/example.com/v1/namespaces/shop/widgets/part"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unseen(string, int64, int64) {}

func cluster() string { return string(must(os.ReadFile("testdata/cluster.yaml"))) }

func tryImport(ctx context.Context, config *rest.Config, text string, overwrite bool) (*transfer.Report, error) {
	objects := must(transfer.ReadFiles([]string{"-"}, strings.NewReader(text)))
	options := transfer.Options{Namespace: "default", Overwrite: overwrite, Progress: unseen}
	return &objects.Report, must(transfer.Connect(config)).Import(ctx, objects, options)
}

// importText returns the report as it is printed, and requires so many failures.
func importText(t *testing.T, s *servertest.Server, text string, overwrite bool, failures int) string {
	t.Helper()
	report, err := tryImport(t.Context(), s.RESTConfig(), text, overwrite)
	var out strings.Builder
	if report.Print(&out, true); err != nil || report.Failures() != failures {
		t.Fatalf("got %v and %d failures, want %d:\n%s", err, report.Failures(), failures, &out)
	}
	return fmt.Sprintf("%s%d created, %d replaced, %d present", &out, report.Created, report.Replaced, report.Present)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, want := range words {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from\n%s", want, text)
		}
	}
}

// wantFields takes pairs of a dotted path and its value.
func wantFields(t *testing.T, s *servertest.Server, path string, pairs ...string) {
	t.Helper()
	reply := s.Must(200, "GET", path, "")
	for i := 0; i < len(pairs); i += 2 {
		if got := reply.At(pairs[i]); got != pairs[i+1] {
			t.Errorf("%s: %s is %q, want %q", path, pairs[i], got, pairs[i+1])
		}
	}
}

func awaitGone(t *testing.T, s *servertest.Server, path string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.Do("GET", path, "").Code != 404; time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%s is still there", path)
		}
	}
}

// letCollectorWork returns once the garbage collector has dealt with a ConfigMap that came after all the others.
func letCollectorWork(t *testing.T, s *servertest.Server) {
	t.Helper()
	s.Must(201, "POST", "/api/v1/namespaces/default/configmaps",
		`{"metadata":{"name":"bait","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"none","uid":"none"}]}}`)
	awaitGone(t, s, "/api/v1/namespaces/default/configmaps/bait")
}

func wantCluster(t *testing.T, s *servertest.Server) {
	t.Helper()
	awaitGone(t, s, shop+"configmaps/parent")
	letCollectorWork(t, s)
	const owner, created = "metadata.ownerReferences.0.uid", "2019-01-02T03:04:05Z"
	wantFields(t, s, widget, "metadata.uid", "uid-part", "metadata.creationTimestamp", created, "metadata.generation", "7",
		owner, "uid-web", "spec.size", "9007199254740993", "status.ready", "true")
	wantFields(t, s, shop+"pods/web", owner, "uid-account", "status.podIP", "10.1.0.5", "spec.ephemeralContainers.0.name", "debug",
		"metadata.managedFields.0.manager", "kubelet", "metadata.managedFields.1", "", "spec.tolerations", "", "spec.volumes", "")
	wantFields(t, s, shop+"configmaps/hen", owner, "uid-egg")
	wantFields(t, s, shop+"configmaps/egg", owner, "uid-hen")
	wantFields(t, s, shop+"configmaps/orphan", "metadata.uid", "uid-orphan", owner, "")
	wantFields(t, s, "/api/v1/namespaces/leaving", "status.phase", "Terminating", "metadata.deletionTimestamp", "2019-02-01T00:00:00Z")
	wantFields(t, s, "/api/v1/namespaces/leaving/configmaps/held", "metadata.deletionTimestamp", "2019-02-01T00:00:00Z")
	wantFields(t, s, "/api/v1/namespaces/kube-system", "metadata.uid", "uid-system")
}

func TestImportKeepsWhatClientsCannotSet(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	wantWords(t, importText(t, s, cluster(), false, 0),
		"Skipped: the address of the source's API server", "ServiceCIDR kubernetes-10-0-0-0-24", "these webhooks are now in force")
	wantCluster(t, s)

	wantFields(t, s, "/api/v1/pods?fieldSelector=spec.nodeName=node-1,status.phase=Running", "items.0.metadata.name", "web")
	wantFields(t, s, "/api/v1/namespaces/default/services/kubernetes", "spec.clusterIP", "10.96.0.1")
	for _, spec := range []string{`"clusterIP":"10.0.0.77","ports":[{"port":1}]`, `"type":"NodePort","ports":[{"port":1,"nodePort":30080}]`} {
		wantWords(t, s.Must(422, "POST", shop+"services", `{"metadata":{"name":"rival"},"spec":{`+spec+`}}`).At("message"), "already allocated")
	}
	s.Must(500, "DELETE", widget, "") // The webhook is in force.

	// What has changed since stays, unless the user says otherwise.
	s.Must(200, "PATCH", shop+"configmaps/hen", `{"data":{"new":"yes"}}`, "Content-Type: application/merge-patch+json")
	wantWords(t, importText(t, s, cluster(), false, 0), "1 created, 0 replaced, 14 present")
	wantCluster(t, s)
	wantFields(t, s, shop+"configmaps/hen", "data.new", "yes")
	importText(t, s, cluster(), true, 0)
	wantCluster(t, s)
	wantFields(t, s, shop+"configmaps/hen", "data", "")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnInterruptedImportLosesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	for stop := int32(2); ; stop += 3 {
		s := servertest.Start(t, keelson.Config{})
		config, writes := s.RESTConfig(), new(atomic.Int32)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.Method != http.MethodGet && writes.Add(1) > stop {
					return nil, errors.New("cut")
				}
				return next.RoundTrip(r.WithContext(t.Context()))
			})
		})
		report, err := tryImport(t.Context(), config, cluster(), false)
		if err == nil {
			return
		}
		letCollectorWork(t, s)
		// Of what had arrived, only the parent may have gone, whose deletion had begun.
		again := must(tryImport(t.Context(), s.RESTConfig(), cluster(), false))
		if arrived := report.Created + report.Replaced; again.Present < arrived-1 || again.Failures() > 0 {
			t.Fatalf("after %d writes: %d objects had arrived, %d were still there, and these failed: %v",
				stop, arrived, again.Present, again.Failed)
		}
		wantCluster(t, s)
		must(0, s.Stop())
	}
}

func TestADependentWaitsForItsOwner(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	const path = "/api/v1/namespaces/default/configmaps/child"
	const child = `{apiVersion: v1, kind: ConfigMap, metadata: {name: child, uid: child, ownerReferences: [
		{apiVersion: v1, kind: Secret, name: parent, uid: parent}]}}`
	const parent = "{apiVersion: v1, kind: Secret, metadata: {name: parent, uid: parent}, type: %s}"
	report := importText(t, s, child+"\n---\n"+fmt.Sprintf(parent, "kubernetes.io/tls"), false, 1)
	wantWords(t, report, "data[tls.crt]: Required", "ConfigMap default/child (stdin:1), owned by Secret parent")
	letCollectorWork(t, s)
	wantFields(t, s, path, "metadata.ownerReferences", "")

	importText(t, s, fmt.Sprintf(parent, "Opaque"), false, 0)
	importText(t, s, child, false, 0)
	wantFields(t, s, path, "metadata.ownerReferences.0.uid", "parent")
}

func TestImportRefusesWhatWouldBreakARule(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	importText(t, s, cluster(), false, 0)
	for want, text := range map[string]string{
		"spec.containers: Required": `{apiVersion: v1, kind: Pod, metadata: {name: a, uid: a}}`,
		"status.podIPs": `{apiVersion: v1, kind: Pod, metadata: {name: a, uid: a}, spec: {containers: [{name: a, image: a}]},
			status: {podIPs: [{ip: nonsense}]}}`,
		"status.ready":                 `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, uid: a}, status: {ready: maybe}}`,
		"metadata.name: Invalid":       `{apiVersion: v1, kind: ConfigMap, metadata: {name: A_, uid: a}}`,
		`namespaces "none" not found`:  `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: none, uid: a}}`,
		"namespace is being deleted":   `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: leaving, uid: a}}`,
		"another object has this name": `{apiVersion: v1, kind: ConfigMap, metadata: {name: hen, namespace: shop, uid: a}}`,
		"does not serve Gadget":        `{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a, uid: a}}`,
		`"10.0.0.77" already exists`: `{apiVersion: v1, kind: Service, metadata: {name: a, uid: a},
			spec: {clusterIP: 10.0.0.77, clusterIPs: [10.0.0.77], ports: [{port: 1}]}}`,
		`failed calling webhook "gate.`: `{apiVersion: example.com/v1, kind: Widget, metadata: {name: no-uid}}`,
	} {
		wantWords(t, importText(t, s, text, false, 1), want)
	}
	for body, code := range map[string]int{
		`{"apiVersion":"keelson.dev/v1","kind":"NodePort","metadata":{"name":"30001","uid":"a"}}`:                            400,
		`{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","metadata":{"name":"a","uid":"a"}}`:                   400,
		`{"apiVersion":"v1","kind":"Node","metadata":{"name":"a","uid":"a","deletionTimestamp":"2019-01-01T00:00:00Z"}}`:     400,
		`{"apiVersion":"v1","kind":"Node","metadata":{"name":"a","uid":"a"},"padding":"` + strings.Repeat("x", 8<<20) + `"}`: 413,
	} {
		s.Must(code, "POST", "/keelson/v1/import", body)
	}
}

func TestAnObjectWithoutAUIDIsCreatedAsUsual(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	const text = `
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: a}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}], colour: red}}`
	uid := s.Must(200, "GET", "/api/v1/namespaces/default", "").At("metadata.uid")
	wantWords(t, importText(t, s, text, false, 0), `unknown field "spec.colour"`, "1 created, 1 replaced")
	wantFields(t, s, "/api/v1/namespaces/default", "metadata.uid", uid, "metadata.labels.team", "a", "spec.finalizers.0", "kubernetes")
	wantFields(t, s, "/api/v1/namespaces/default/services/web", "spec.ipFamilies.0", "IPv4",
		"metadata.managedFields.0.manager", "keelson-import")
	wantWords(t, importText(t, s, text, false, 0), "0 created, 0 replaced, 2 present")
}

func TestAnExportImportsToTheSameExport(t *testing.T) {
	t.Parallel()
	// Without controllers nothing changes between the steps.
	config := keelson.Config{Controllers: []string{"none"}}
	source, viaFile, direct := servertest.Start(t, config), servertest.Start(t, config), servertest.Start(t, config)
	importText(t, source, cluster(), false, 0)
	source.Must(201, "POST", shop+"configmaps",
		`{"metadata":{"name":"awkward"},"data":{
		"y":"no","1e3":"0o14","null":"~","a":" \n\t---\n...\r\n","b":"2019-01-02","c":"\u0085\u2028\ufeff"}}`)
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	for !strings.Contains(source.Must(200, "GET", definitions, "").At("items.0.status"), "Established") {
		time.Sleep(2 * time.Millisecond)
	}
	export := func(s *servertest.Server) string {
		var out bytes.Buffer
		objects := must(must(transfer.Connect(s.RESTConfig())).Read(t.Context(), nil, unseen))
		must(0, objects.WriteYAML(&out, unseen))
		// Each server keeps its own default range.
		return strings.Join(slices.DeleteFunc(strings.Split(out.String(), "\n---\n"), func(document string) bool {
			return strings.Contains(document, "kind: ServiceCIDR") && strings.Contains(document, "name: kubernetes\n")
		}), "\n---\n")
	}
	want := export(source)
	importText(t, viaFile, want, false, 0)

	destination := must(transfer.Connect(direct.RESTConfig()))
	objects := must(must(transfer.Connect(source.RESTConfig())).Read(t.Context(), destination, unseen))
	must(0, destination.Import(t.Context(), objects, transfer.Options{Progress: unseen}))

	for name, s := range map[string]*servertest.Server{"through a file": viaFile, "directly": direct} {
		if diff := cmp.Diff(want, export(s)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	wantFields(t, viaFile, shop+"configmaps/awkward", "data", source.Must(200, "GET", shop+"configmaps/awkward", "").At("data"))
	if !strings.HasPrefix(want, "---\napiVersion: v1\nkind: Namespace") || strings.Contains(want, "resourceVersion") {
		t.Errorf("the export begins with %.80q, or has a resourceVersion", want)
	}
}
