//go:build scenario && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func packaged(t *testing.T, name string) string {
	path, err := filepath.Abs("../packaging/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// The chart is installed for real, into a server with no nodes. Its Pods are then played by processes that get what
// the chart gives a container.
func TestTheChartGivesReplicasThatAnAdministratorCanUse(t *testing.T) {
	testenv.Program(t, "helm")
	testenv.Program(t, "kubectl")
	database, err := launch.StartPostgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(database.Close)
	url, err := database.NewDatabase(t.Context())
	testenv.Must(t, err)

	host, client := serve(t, t.TempDir(), "--storage", "memory")
	u := terminal{t, t.TempDir(), host.Kubeconfig}
	if output, err := u.try("helm template " + packaged(t, "chart")); err == nil || !strings.Contains(output, "set image") {
		t.Errorf("with no image: %s", output)
	}
	template := "helm template " + packaged(t, "chart") + " --set image=a,postgres.secretName=b,"
	if output, err := u.try(template + "settings.tls-san=c"); err == nil || !strings.Contains(output, "use the value tlsNames") {
		t.Errorf("with a setting that the chart makes: %s", output)
	}
	if output := u.run(template + "adminGroup=1000,tlsNames=null,manifests=null,settings=null"); !strings.Contains(output, `\"name\":\"1000\"`) {
		t.Errorf("with a number and with nulls: %s", output)
	}
	installed := u.run(fmt.Sprintf(`keelson encryption-key keys
		kubectl label namespace default pod-security.kubernetes.io/warn=restricted
		helm lint %[1]s --strict --set image=a,postgres.secretName=b
		helm install platform %[1]s --set image=keelson:1,postgres.secretName=db,encryptionSecretName=keys,settings.shutdown-delay-duration=0s \
			--set-json 'manifests=[{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"shop","annotations":{"odd":"a: \"b\"\n{{c}}"}}}]'`,
		packaged(t, "chart")))
	if strings.Contains(installed, "PodSecurity") {
		t.Error(installed)
	}
	secret, err := client.CoreV1().Secrets("default").Get(t.Context(), "platform-config", metav1.GetOptions{})
	testenv.Must(t, err)
	for name, text := range secret.Data {
		text := strings.NewReplacer("/etc/keelson-keys", u.dir, "/etc/keelson", u.dir).Replace(string(text))
		testenv.Must(t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600))
	}
	t.Setenv("KEELSON_STORAGE", url)
	t.Setenv("KEELSON_CONFIG", filepath.Join(u.dir, "keelson.yaml"))
	first, _ := serve(t, t.TempDir())
	second, _ := serve(t, t.TempDir())

	u.kubeconfig = first.Kubeconfig
	got := u.run(`keelson kubeconfig --user admin --group keelson:admins >admin.kubeconfig 2>/dev/null
		kubectl --kubeconfig admin.kubeconfig --server ` + second.Config.Host + ` --tls-server-name platform.default.svc \
			get namespace shop -o jsonpath='{.metadata.annotations.odd}'`)
	if got != "a: \"b\"\n{{c}}" {
		t.Errorf("got %q", got)
	}
}

func TestTheUnitAndTheAlertsAreSoundAndNameWhatExists(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "systemd-analyze")
	testenv.Program(t, "promtool")
	server, client := serve(t, t.TempDir())
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	if said := u.run(fmt.Sprintf(`sed "s|/usr/local/bin/keelson|%s|" %s >keelson.service; systemd-analyze verify ./keelson.service`,
		built.Path(t), packaged(t, "keelson.service"))); strings.Contains(said, "keelson.service") {
		t.Error(said)
	}
	u.run("promtool check rules " + packaged(t, "alerts.yaml") + "\n" + strings.Join(shellBlocksOf(t, "monitoring.md"), ""))

	rules, err := os.ReadFile(packaged(t, "alerts.yaml"))
	testenv.Must(t, err)
	manual, err := os.ReadFile("../docs/monitoring.md")
	testenv.Must(t, err)
	figures, err := client.RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	testenv.Must(t, err)
	for _, name := range regexp.MustCompile(`\b(keelson|apiserver)_\w+`).FindAllString(string(rules)+string(manual), -1) {
		// Those of webhooks appear with the first call, and are tested there.
		if !strings.Contains(string(figures), "\n"+name) && !strings.Contains(name, "webhook") {
			t.Errorf("the server has no %s", name)
		}
	}
	for _, alert := range regexp.MustCompile(`Keelson[A-Z]\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(string(manual), alert) {
			t.Errorf("the manual does not say what to do about %s", alert)
		}
	}
}

type traceCollector struct {
	collector.UnimplementedTraceServiceServer
	received chan string
}

func (c traceCollector) Export(_ context.Context, batch *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.received <- batch.String()
	return &collector.ExportTraceServiceResponse{}, nil
}

func TestAServerTellsSystemdSendsTracesAndLogsInJSON(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	systemd, err := net.ListenPacket("unixgram", socket)
	testenv.Must(t, err)
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	traces, otlp := traceCollector{received: make(chan string, 100)}, grpc.NewServer()
	collector.RegisterTraceServiceServer(otlp, traces)
	go func() { _ = otlp.Serve(listener) }()
	defer otlp.Stop()

	server, client := serve(t, t.TempDir(), "--log-format", "json", "--verbose", "--controllers", "none",
		"--tracing-endpoint", "http://"+listener.Addr().String(), "--tracing-ratio", "1")
	told := make([]byte, 100)
	testenv.Must(t, systemd.SetDeadline(time.Now().Add(time.Minute)))
	if n, _, err := systemd.ReadFrom(told); string(told[:n]) != "READY=1" {
		t.Errorf("systemd got %q, %v", told[:n], err)
	}
	_, err = client.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	if conn, err := net.Dial("tcp", strings.TrimPrefix(server.Config.Host, "https://")); err == nil {
		_, _ = conn.Write([]byte("this is no handshake\n"))
		_, _ = conn.Read(told)
		conn.Close()
	}
	if code, err := server.Stop(); code != 0 || err != nil {
		t.Fatal(code, err)
	}
	var sent string
	for len(traces.received) > 0 {
		sent += <-traces.received
	}
	if !strings.Contains(sent, "list secrets") {
		t.Errorf("the collector got %.500s", sent)
	}
	logged := 0
	for line := range strings.Lines(server.Log()) {
		if json.Valid([]byte(line)) {
			logged++
		} else if !strings.HasPrefix(line, "Keelson is serving") && !strings.HasPrefix(line, "export ") {
			t.Errorf("this is no JSON: %s", line)
		}
	}
	if logged == 0 {
		t.Error("the broken handshake is not in the log")
	}
}
