//go:build scenario

package moving

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func kubectl(t *testing.T, server *launch.Server, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Program(t, "kubectl"), args...)
	var stderr bytes.Buffer
	command.Env, command.Stderr = append(os.Environ(), "KUBECONFIG="+server.Kubeconfig, "HOME="+t.TempDir()), &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("kubectl %q: %v: %s", args, err, &stderr)
	}
	return string(out)
}

func objectsIn(t *testing.T, path string) (objects []*unstructured.Unstructured) {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	for _, document := range regexp.MustCompile(`(?m)^---$`).Split(string(text), -1) {
		obj := &unstructured.Unstructured{}
		if data, err := yaml.YAMLToJSON([]byte(document)); err == nil && obj.UnmarshalJSON(data) == nil {
			objects = append(objects, obj)
		}
	}
	return objects
}

// sow stores those seeds of the differential test that stand by themselves, with their status. They cover most kinds.
func sow(t *testing.T, server *launch.Server) {
	groups, err := restmapper.GetAPIGroupResources(discovery.NewDiscoveryClientForConfigOrDie(server.Config))
	testenv.Must(t, err)
	mapper, client := restmapper.NewDiscoveryRESTMapper(groups), dynamic.NewForConfigOrDie(server.Config)
	files, err := filepath.Glob("../differential/testdata/seeds/*.yaml")
	testenv.Must(t, err)
	kinds := map[string]bool{}
	for _, file := range files {
		for i, seed := range objectsIn(t, file) {
			mapping, err := mapper.RESTMapping(seed.GroupVersionKind().GroupKind(), seed.GroupVersionKind().Version)
			if data, _ := json.Marshal(seed); err != nil || bytes.Contains(data, []byte("$each")) || bytes.Contains(data, []byte(`"url"`)) {
				continue
			}
			if seed.GetName() == "" {
				seed.SetName(fmt.Sprint("seed-", i))
			}
			resource := client.Resource(mapping.Resource).Namespace("")
			if mapping.Scope == meta.RESTScopeNamespace {
				resource = client.Resource(mapping.Resource).Namespace("default")
			}
			// Some need features that are switched off.
			stored, err := resource.Create(t.Context(), seed, metav1.CreateOptions{})
			if kinds[seed.GetKind()] = kinds[seed.GetKind()] || err == nil; err == nil && seed.Object["status"] != nil {
				stored.Object["status"] = seed.Object["status"]
				_, _ = resource.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{})
			}
		}
	}
	if maps.DeleteFunc(kinds, func(_ string, stored bool) bool { return !stored }); len(kinds) < 35 {
		t.Fatalf("the reference took seeds of only these kinds: %v", kinds)
	}
}

func exported(t *testing.T, server *launch.Server) (file string, byName map[string]map[string]any) {
	file, byName = filepath.Join(t.TempDir(), "export.yaml"), map[string]map[string]any{}
	keelson(t, 0, "Exported", "export", file, "--kubeconfig", server.Kubeconfig)
	for _, obj := range objectsIn(t, file) {
		byName[obj.GetKind()+" "+obj.GetNamespace()+"/"+obj.GetName()] = obj.Object
	}
	return file, byName
}

func TestAKubernetesClusterArrivesIntact(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "etcd")
	testenv.Program(t, "kubectl")
	reference, err := launch.Reference(t.Context(), filepath.Dir(testenv.Program(t, "kube-apiserver")), t.TempDir(),
		"--service-cluster-ip-range=10.0.0.0/16", "--service-node-port-range=20000-32767",
		"--runtime-config=coordination.k8s.io/v1beta1=true", "--feature-gates=CoordinatedLeaderElection=true")
	testenv.Must(t, err)
	t.Cleanup(reference.Kill)
	kubectl(t, reference, "apply", "--server-side", "-f", "testdata/definitions.yaml")
	kubectl(t, reference, "wait", "--for=condition=Established", "--timeout=2m", "crd/widgets.example.com")
	kubectl(t, reference, "apply", "--server-side", "-f", "testdata/objects.yaml")
	const widget = "widgets.v1beta1.example.com/top"
	uid := kubectl(t, reference, "-n", "shop", "get", widget, "-o", "jsonpath={.metadata.uid}")
	for _, args := range [][]string{
		{widget, "--subresource=status", `{"status":{"ready":true}}`},
		{"pod/web", "--subresource=status", `{"status":{"phase":"Running","podIP":"10.1.0.5"}}`},
		{"service/web", "--subresource=status", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}`},
		{"pod/web", "--subresource=", `{"metadata":{"ownerReferences":[
			{"apiVersion":"example.com/v1beta1","kind":"Widget","name":"top","uid":"` + uid + `","controller":true},
			{"apiVersion":"metrics.example.com/v1beta1","kind":"Meter","name":"elsewhere","uid":"elsewhere"}]}}`},
	} {
		kubectl(t, reference, "-n", "shop", "patch", args[0], args[1], "--type=merge", "-p", args[2])
	}
	kubectl(t, reference, "-n", "shop", "delete", "--wait=false", "pod/stopping")
	kubectl(t, reference, "-n", "leaving", "delete", "--wait=false", "configmap/held", "namespace/leaving")
	sow(t, reference)
	kubectl(t, reference, "apply", "-f", "testdata/guards.yaml")

	// Without controllers, the objects stay as they came.
	still := serve(t, t.TempDir(), "--controllers", "none")
	report := keelson(t, 0, " 0 failed", "import", "-v", "--from-kubeconfig", reference.Kubeconfig, "--kubeconfig", still.Kubeconfig)
	for _, skipped := range []string{
		"Service default/kubernetes", "ConfigMap shop/kube-root-ca.crt", "Secret shop/token",
		"metrics.example.com/v1beta1", "Lease kube-system/", "LeaseCandidate shop/unserved",
	} {
		if !strings.Contains(report, "\n  "+skipped) {
			t.Errorf("the report does not say that %s was skipped:\n%s", skipped, report)
		}
	}
	file, want := exported(t, reference)
	_, got := exported(t, still)
	// The types of the two releases differ in which empty fields they print.
	emptyFields := cmpopts.IgnoreMapEntries(func(key string, value any) bool {
		members, isObject := value.(map[string]any)
		return value == nil || key == "status" && isObject && len(members) == 0
	})
	for name, obj := range want {
		if name == "ServiceCIDR /kubernetes" || name == "LeaseCandidate shop/unserved" {
			continue
		}
		if strings.HasPrefix(name, "APIService ") || strings.HasPrefix(name, "CustomResourceDefinition ") {
			// Each server words their conditions itself.
			for _, o := range []map[string]any{obj, got[name]} {
				unstructured.RemoveNestedField(o, "status", "conditions")
				unstructured.RemoveNestedField(o, "metadata", "managedFields")
			}
		}
		if diff := cmp.Diff(obj, got[name], emptyFields); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
	t.Logf("compared %d objects", len(want))

	// With them, from the file and then twice from the cluster, nothing that has an owner or a finalizer goes.
	busy := serve(t, t.TempDir())
	report = keelson(t, 1, "Failed: Keelson does not serve LeaseCandidate", "import", file, "--kubeconfig", busy.Kubeconfig)
	if !strings.Contains(report, " 1 failed") || !strings.Contains(report, "owned by Meter elsewhere") {
		t.Errorf("want one failure, and a reference left out:\n%s", report)
	}
	for range 2 {
		keelson(t, 0, " 0 failed", "import", "--from-kubeconfig", reference.Kubeconfig, "--kubeconfig", busy.Kubeconfig)
	}
	if owners := kubectl(t, busy, "-n", "shop", "get", "pod/web", "-o", "jsonpath={..ownerReferences[*].uid}"); owners != uid+" elsewhere" {
		t.Errorf("got the owners %q", owners)
	}
	kubectl(t, busy, "-n", "leaving", "get", "configmap/held")
	keelson(t, 1, "is not a Keelson server", "import", file, "--kubeconfig", reference.Kubeconfig)
}
