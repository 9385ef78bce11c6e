//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	etcdclient "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/examples/ladder/internal/manual"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage/memory"
)

func TestMain(m *testing.M) { manual.Main(m, main) }

const (
	greetings  = "/apis/ladder.example.com/v1/namespaces/default/greetings"
	mergePatch = "Content-Type: application/merge-patch+json"
	// Keelson waits only two seconds for a document that it has never had, and a busy machine may take longer.
	awaitDocuments = `until keelson apis | grep '^greetings.* ok$' && kubectl get --raw /openapi/v3 | grep -q ladder.example.com &&
		kubectl get --raw /openapi/v2 | grep -q salutation; do sleep 0.2; done
	`
)

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func TestAServerBuiltOnTheGenericOneWorksBehindKeelson(t *testing.T) {
	etcd, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{})
	testenv.Must(t, err)
	defer etcd.Close()
	s := servertest.Start(t, keelson.Config{Storage: memory.New(), DataDir: t.TempDir()})
	shell := manual.NewShell(t, s.KubeconfigPath())
	commands := func(port string) string {
		return shell.Block("aggregated", "127.0.0.1:2379", etcd.Members[0].Address, "8443", port, "kubectl apply -f ladder/crd/hello.yaml",
			awaitDocuments+"kubectl apply -f ladder/crd/hello.yaml")
	}
	ports := []string{freePort(t)}
	servers := []*manual.Job{shell.Run(commands(ports[0]))}

	shell.Want("kubectl api-resources --api-group ladder.example.com; kubectl get greetings hello -o yaml",
		"true +Greeting", "salutation: Hello")
	shell.Want("kubectl explain greetings.spec; for of in greetings.status pods; do kubectl explain $of -o plaintext-openapiv2; done",
		`salutation\s+<string>`, `message\s+<string>`, "KIND: +Pod")
	shell.Want("keelson apis; keelson apis -o yaml", `greetings.ladder.example.com +v1 +aggregated +default/greetings +ok`, "rung: aggregated")
	shell.Want(`keelson kubeconfig --user ann >ann; ! kubectl --kubeconfig ann get greetings
		kubectl create role greeter --verb list --resource greetings; kubectl create rolebinding ann --role greeter --user ann
		kubectl --kubeconfig ann get greetings`, "Forbidden", "hello")
	chatsAsTheUser(t, s)

	for range 2 {
		ports = append(ports, freePort(t))
		start, _, _ := strings.Cut(commands(ports[len(ports)-1]), "until")
		servers = append(servers, shell.Run(start+"until kubectl --server https://127.0.0.1:"+
			ports[len(ports)-1]+" --insecure-skip-tls-verify --certificate-authority '' get --raw /readyz; do sleep 0.2; done"))
	}
	outlastsOneInThree(t, s, ports, servers[0])
	movesWithItsUID(t, shell, etcd, func() {
		// Servers that hang are worse than dead ones.
		for _, server := range servers[1:] {
			server.Freeze()
		}
		shell.Want("kubectl --request-timeout 5s get configmaps -o name; kubectl --request-timeout 5s api-versions", "kube-root-ca", "apps/v1")
		shell.Want("kubectl wait --for=condition=Available=False --timeout=2m apiservice/v1.ladder.example.com; keelson apis",
			`\*.ladder.example.com .* FailedDiscoveryCheck: failing or missing response`)
		s.Must(503, "GET", greetings, "")
	})
}

func chatsAsTheUser(t *testing.T, s *servertest.Server) {
	config := s.RESTConfig()
	config.NextProtos, config.Impersonate = []string{"http/1.1"}, rest.ImpersonationConfig{UserName: "bob", Groups: []string{"system:masters"}}
	client, err := rest.HTTPClientFor(config)
	testenv.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, s.URL()+greetings+"/hello/chat", &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // The body is conn.
	testenv.Must(t, err)
	defer func() { _ = conn.CloseNow() }()
	testenv.Must(t, conn.Write(ctx, websocket.MessageText, []byte("ping")))
	if _, answer, err := conn.Read(ctx); string(answer) != "Hello, bob: ping" {
		t.Errorf("the chat answered %q, %v", answer, err)
	}
}

func outlastsOneInThree(t *testing.T, s *servertest.Server, ports []string, victim *manual.Job) {
	for _, port := range ports {
		// Only as a name may an endpoint be on loopback.
		s.Must(201, "POST", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
			`{"metadata":{"name":"at-`+port+`","labels":{"kubernetes.io/service-name":"greetings"}},"addressType":"FQDN",`+
				`"endpoints":[{"addresses":["127.0.0.1"]}],"ports":[{"port":`+port+`}]}`)
	}
	s.Must(200, "PATCH", "/api/v1/namespaces/default/services/greetings",
		`{"spec":{"type":"ClusterIP","externalName":null,"ports":[{"port":`+ports[0]+`}]}}`, mergePatch)
	// The generic server calls itself ready a moment before it has read the front proxy's authority.
	for good, deadline := 0, time.Now().Add(time.Minute); good < 50 && time.Now().Before(deadline); good++ {
		if s.Do("GET", greetings, "").Code != 200 {
			good = 0
		}
	}
	from := s.Must(200, "GET", greetings, "").At("metadata.resourceVersion")
	var watches []*bufio.Reader
	for range ports { // Balancing gives each server one.
		watch, err := s.Open("GET", greetings+"?watch=1&timeoutSeconds=120&resourceVersion="+from, "")
		testenv.Must(t, err)
		defer watch.Body.Close()
		watches = append(watches, bufio.NewReader(watch.Body))
	}
	for i := range 30 {
		if i == 10 {
			victim.Kill()
		}
		for range 10 {
			s.Must(200, "GET", greetings, "")
		}
		s.Must(200, "PATCH", greetings+"/hello", fmt.Sprintf(`{"spec":{"name":"%d"}}`, i), mergePatch)
		for _, watch := range watches {
			if line, err := watch.ReadBytes('\n'); (servertest.Reply{Body: line}).At("object.spec.name") != strconv.Itoa(i) {
				t.Fatalf("for write %d a watch got %s, %v", i, line, err)
			}
		}
	}
}

// movesWithItsUID takes the page's steps to and from this rung, and runs a function before the last.
func movesWithItsUID(t *testing.T, shell *manual.Shell, etcd *launch.Etcd, meanwhile func()) {
	store, err := etcdclient.New(etcdclient.Config{Endpoints: []string{etcd.Members[0].Address}})
	testenv.Must(t, err)
	defer store.Close()
	const uid = "0b7e1c52-6a51-4d0c-9d53-0f6f6a1d2a10"
	_, err = store.Put(t.Context(), "/registry/ladder.example.com/ladder.example.com/greetings/default/moved",
		`{"apiVersion":"ladder.example.com/v1","kind":"Greeting",`+
			`"metadata":{"name":"moved","namespace":"default","uid":"`+uid+`"},"spec":{"name":"x"}}`)
	testenv.Must(t, err)
	shell.Want("kubectl get greetings -o yaml | tee saved.yaml", "uid: "+uid)
	meanwhile()
	shell.Want(`kubectl delete apiservice v1.ladder.example.com; kubectl create -f ladder/crd/greetings.yaml
		keelson import saved.yaml; kubectl get greetings moved -o yaml`, "uid: "+uid)
}
