package keelson_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage/memory"
)

func ExampleStart() {
	ctx := context.Background()
	server, err := keelson.Start(ctx, keelson.Config{})
	if err != nil {
		log.Fatal(err)
	}
	namespace, err := kubernetes.NewForConfigOrDie(server.RESTConfig()).CoreV1().Namespaces().Get(ctx, "default", metav1.GetOptions{})
	fmt.Println(namespace.Status.Phase, err, server.Stop())
	// Output: Active <nil> <nil>
}

func TestABadConfigIsExplainedAndLeavesNothingBehind(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	dir := t.TempDir()
	for want, config := range map[string]keelson.Config{
		"HOST:PORT":        {Listen: "6443"},
		"port 0 picks":     {Listen: busy.Addr().String()},
		"FIRST-LAST":       {NodePorts: "9-1"},
		"ServiceAccount":   {DisabledAdmission: []string{"Nonesuch"}},
		"not a name":       {TLSNames: []string{"not a name"}},
		"Service range":    {ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24"), netip.MustParsePrefix("10.1.0.0/24")}},
		"is too small":     {ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/32")}},
		"must be a prefix": {ServiceRanges: []netip.Prefix{{}}},
	} {
		config.DataDir, config.Storage = dir, memory.New()
		if _, err := keelson.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	if _, err := keelson.Start(t.Context(), keelson.Config{DataDir: dir}); err == nil || !strings.Contains(err.Error(), "no Storage") {
		t.Errorf("got %v", err)
	}
	stacks := make([]byte, 1<<20)
	if stacks = stacks[:runtime.Stack(stacks, true)]; strings.Contains(string(stacks), "internal/state.(*Store)") {
		t.Errorf("a store is still running:\n%s", stacks)
	}
	servertest.Start(t, keelson.Config{DataDir: dir, Storage: memory.New()})
}

func TestARestartKeepsTheAuthorityAndWritesNothing(t *testing.T) {
	config := keelson.Config{DataDir: filepath.Join(t.TempDir(), "new"), Storage: memory.New(), Controllers: []string{"none"}}
	first := servertest.Start(t, config).Settled()
	if _, err := keelson.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), fmt.Sprint("in use by process ", os.Getpid())) {
		t.Errorf("a second server got %v", err)
	}
	if info, err := os.Stat(first.KubeconfigPath()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the kubeconfig is %v, %v", info, err)
	}
	revision := first.Must(200, "GET", "/api/v1/nodes", "").At("metadata.resourceVersion")
	if err := first.Stop(); err != nil {
		t.Fatal(err)
	}

	second := servertest.Start(t, config)
	second.Client = first.Client
	if got := second.Must(200, "GET", "/api/v1/nodes", "").At("metadata.resourceVersion"); got != revision {
		t.Errorf("the revision went from %s to %s", revision, got)
	}
}

func TestTheServingCertificateHasTheGivenNamesAndNoOthers(t *testing.T) {
	s := servertest.Start(t, keelson.Config{TLSNames: []string{"api.example", "192.0.2.7"}})
	config, err := rest.TLSConfigFor(s.RESTConfig())
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"api.example": true, "192.0.2.7": true, "localhost": true, "10.96.0.1": true, "other.example": false} {
		config.ServerName = name
		conn, err := tls.Dial("tcp", strings.TrimPrefix(s.URL(), "https://"), config)
		if err == nil {
			conn.Close()
		}
		if want != (err == nil) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheServerStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server, err := keelson.Start(ctx, keelson.Config{})
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Wait(); err != nil {
		t.Error(err)
	}
}

func TestTheServersOwnServiceComesBackInTheRangeOfTheFirstStart(t *testing.T) {
	config := keelson.Config{Storage: memory.New(), ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.50.0.0/16")}}
	if err := servertest.Start(t, config).Stop(); err != nil {
		t.Fatal(err)
	}
	s := servertest.Start(t, keelson.Config{Storage: config.Storage})
	inCluster := s.RESTConfig()
	inCluster.ServerName = "10.50.0.1"
	events, err := kubernetes.NewForConfigOrDie(inCluster).CoreV1().Services("default").Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer events.Stop()
	s.Must(200, "DELETE", "/apis/networking.k8s.io/v1/servicecidrs/kubernetes", "")
	s.Must(200, "DELETE", "/api/v1/namespaces/default/services/kubernetes", "")
	for _, want := range []watch.EventType{watch.Added, watch.Deleted, watch.Added} {
		if e := <-events.ResultChan(); e.Type != want || e.Object.(*corev1.Service).Spec.ClusterIP != "10.50.0.1" {
			t.Fatalf("got %+v, want %s", e, want)
		}
	}
}

func TestAStandardObjectThatIsRefusedDoesNotPreventARestart(t *testing.T) {
	config := keelson.Config{Storage: memory.New()}
	s := servertest.Start(t, config)
	s.Must(201, "POST", "/api/v1/namespaces/default/resourcequotas", `{"metadata":{"name":"none"},"spec":{"hard":{"services":"0"}}}`)
	s.Must(200, "DELETE", "/api/v1/namespaces/default/services/kubernetes", "")
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	servertest.Start(t, config).Must(404, "GET", "/api/v1/namespaces/default/services/kubernetes", "")
}
