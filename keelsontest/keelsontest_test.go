package keelsontest_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/keelsontest"
)

// resource takes a name such as "widgets.v1.example.com" or "secrets.v1.".
func resource(config *rest.Config, name, namespace string) dynamic.ResourceInterface {
	parsed, _ := schema.ParseResourceArg(name)
	return dynamic.NewForConfigOrDie(config).Resource(*parsed).Namespace(namespace)
}

func create(in dynamic.ResourceInterface, text string) (*unstructured.Unstructured, error) {
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		return nil, err
	}
	return in.Create(context.Background(), obj, metav1.CreateOptions{})
}

const widget = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}`

// serveWebhooks refuses at /refuse, and at /convert marks each object as converted.
func serveWebhooks(t *testing.T, hooks *keelsontest.Webhooks) {
	certificate, err := tls.LoadX509KeyPair(filepath.Join(hooks.CertDir, "tls.crt"), filepath.Join(hooks.CertDir, "tls.key"))
	if err != nil {
		t.Error(err)
		return
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(hooks.Host, strconv.Itoa(hooks.Port)),
		&tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		t.Error(err)
		return
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			APIVersion, Kind string
			Request          struct {
				UID, DesiredAPIVersion string
				Objects                []map[string]any
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&review)
		for _, obj := range review.Request.Objects {
			obj["apiVersion"], obj["convertedAt"] = review.Request.DesiredAPIVersion, r.URL.Path
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": review.APIVersion, "kind": review.Kind, "response": map[string]any{
			"uid": review.Request.UID, "status": metav1.Status{Message: fmt.Sprint("refused at ", hooks.Port, r.URL.Path)},
			"result": metav1.Status{Status: metav1.StatusSuccess}, "convertedObjects": review.Request.Objects,
		}})
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func TestDozensOfServersRunAtOnceApartAndLeaveNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	const servers = 24
	var running, done sync.WaitGroup
	running.Add(servers)
	for range servers {
		// Unlike t.Parallel, this is not limited to the number of cores.
		done.Go(func() {
			t.Run("", func(t *testing.T) {
				up := sync.OnceFunc(running.Done)
				defer up()
				hooks := &keelsontest.Webhooks{Paths: []string{"testdata"}}
				user := &keelsontest.User{Name: "root", Groups: []string{"system:masters"}}
				keelsontest.Start(t, keelsontest.CRDs("testdata"), keelsontest.Controllers(), hooks, user)
				up()
				running.Wait()
				serveWebhooks(t, hooks)
				widgets := resource(user.Config, "widgets.v1.example.com", "")
				if _, err := widgets.Watch(context.Background(), metav1.ListOptions{}); err != nil {
					t.Error(err)
				}
				maps := resource(user.Config, "configmaps.v1.", "default")
				if _, err := create(maps, `{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}`); err != nil {
					t.Error(err)
				}
				_, err := create(resource(user.Config, "secrets.v1.", "default"), `{apiVersion: v1, kind: Secret, metadata: {name: s}}`)
				if want := fmt.Sprint("refused at ", hooks.Port, "/refuse"); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			})
		})
	}
	done.Wait()
	// A client's goroutines end a moment after the server has closed their connection.
	for deadline := time.Now().Add(30 * time.Second); runtime.NumGoroutine() > before; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			stacks := make([]byte, 16<<10)
			t.Fatalf("%d goroutines, after %d at first:\n%s", runtime.NumGoroutine(), before, stacks[:runtime.Stack(stacks, true)])
		}
	}
}

func TestADefinitionIsInForceAndOutlastsTheTestsOwnCleanUp(t *testing.T) {
	widgets := resource(keelsontest.Start(t, keelsontest.CRDs("testdata/widgets.yaml", "testdata")), "widgets.v1.example.com", "")
	if created, err := create(widgets, widget); err != nil || created.Object["size"] != int64(9007199254740993) {
		t.Errorf("got %v, %v", created, err)
	}
	t.Cleanup(func() {
		if err := widgets.Delete(context.Background(), "w", metav1.DeleteOptions{}); err != nil {
			t.Error(err)
		}
	})
}

func TestConversionsGoToTheTestsServer(t *testing.T) {
	data, _ := os.ReadFile("testdata/widgets.yaml")
	stated := keelsontest.Folder(t, "widgets.yaml", string(data)+`
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: system, name: hooks, path: /own}}}`)
	for path, c := range map[string]struct {
		folder string
		hooks  keelsontest.Webhooks
	}{"/own": {folder: stated}, "/convert": {"testdata", keelsontest.Webhooks{Conversions: []string{"widgets.example.com"}}}} {
		config := keelsontest.Start(t, keelsontest.CRDs(c.folder), &c.hooks)
		serveWebhooks(t, &c.hooks)
		if _, err := create(resource(config, "widgets.v1.example.com", ""), widget); err != nil {
			t.Fatal(err)
		}
		got, err := resource(config, "widgets.v2.example.com", "").Get(t.Context(), "w", metav1.GetOptions{})
		if err != nil || got.Object["convertedAt"] != path {
			t.Errorf("%s: got %v, %v", path, got, err)
		}
	}
}

func TestAUserMayDoOnlyWhatIsGranted(t *testing.T) {
	ada, bob := &keelsontest.User{Name: "ada", Groups: []string{"admins"}}, &keelsontest.User{Name: "bob"}
	admin := keelsontest.Start(t, ada, bob)
	if _, err := create(resource(admin, "clusterrolebindings.v1.rbac.authorization.k8s.io", ""), `{
    apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: admins},
    roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: admins}]}`); err != nil {
		t.Fatal(err)
	}
	if _, err := resource(ada.Config, "pods.v1.", "").List(t.Context(), metav1.ListOptions{}); err != nil {
		t.Error(err)
	}
	_, err := resource(bob.Config, "pods.v1.", "").List(t.Context(), metav1.ListOptions{})
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `User "bob"`) {
		t.Errorf("got %v", err)
	}
}

func TestAPodNeedsNoServiceAccountUnlessConfigured(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}`
	if _, err := create(resource(keelsontest.Start(t), "pods.v1.", "default"), pod); err != nil {
		t.Error(err)
	}
	strict := keelsontest.Start(t, keelsontest.Configure(func(c *keelson.Config) { c.DisabledAdmission = nil }))
	if _, err := create(resource(strict, "pods.v1.", "default"), pod); !apierrors.IsForbidden(err) {
		t.Errorf("got %v", err)
	}
}

func TestControllersAddUp(t *testing.T) {
	var chosen []string
	keelsontest.Start(t, keelsontest.Controllers("garbagecollector"), keelsontest.Controllers("namespace"),
		keelsontest.Configure(func(c *keelson.Config) { chosen = c.Controllers }))
	if got := fmt.Sprint(chosen); got != "[garbagecollector namespace]" {
		t.Errorf("got %s", got)
	}
}

// doomed is a test that is expected to fail.
type doomed struct {
	testing.TB
	failure chan string
}

func (d doomed) Fatal(args ...any) { d.Fatalf("%s", fmt.Sprint(args...)) }

func (d doomed) Fatalf(format string, args ...any) {
	d.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestABadOptionEndsTheTestAndNamesTheCause(t *testing.T) {
	data, _ := os.ReadFile("testdata/widgets.yaml")
	changed := func(from, to string) string { return strings.ReplaceAll(string(data), from, to) }
	crds := func(files ...string) keelsontest.Option { return keelsontest.CRDs(keelsontest.Folder(t, files...)) }
	for want, option := range map[string]keelsontest.Option{
		"give each server a new User":                &keelsontest.User{Name: "ada", Config: &rest.Config{}},
		"give each server new Webhooks":              &keelsontest.Webhooks{Port: 9443},
		"each User needs it":                         keelsontest.Configure(func(c *keelson.Config) { c.ClientCAFile = "own.crt" }),
		"nowhere: no such file":                      keelsontest.CRDs("nowhere"),
		"webhook.yaml holds no CustomResourceDefini": keelsontest.CRDs("testdata/webhook.yaml"),
		"a.yaml: ":        crds("a.yaml", string(data)+"---\na: [\n"),
		"write it as v1":  crds("a.yaml", changed("k8s.io/v1", "k8s.io/v1beta1")),
		"spec.scope":      crds("a.yaml", changed("Cluster", "World")),
		"its names clash": crds("a.yaml", string(data), "b.yaml", changed("widgets", "gadgets")),
		"widgets.yaml holds no MutatingWebhookConfi": &keelsontest.Webhooks{Paths: []string{"testdata/widgets.yaml"}},
		"not among the CRDs":                         &keelsontest.Webhooks{Conversions: []string{"widgets"}},
		"user name":                                  &keelsontest.User{},
		`no controller "gc"`:                         keelsontest.Controllers("gc"),
	} {
		test := doomed{t, make(chan string, 1)}
		go func() {
			keelsontest.Start(test, &keelsontest.User{Name: "bob"}, option)
			test.failure <- "no failure"
		}()
		if got := <-test.failure; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
