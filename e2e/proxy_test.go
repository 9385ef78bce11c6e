//go:build scenario && unix

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/internal/testenv"
)

// background runs a command until the test ends, and returns the first address that it prints.
func (u terminal) background(script string) string {
	u.t.Helper()
	shell := exec.Command("sh", "-c", "exec "+script)
	shell.Dir, shell.Stderr = u.dir, u.t.Output()
	shell.Env = append(os.Environ(), "KUBECONFIG="+u.kubeconfig, "HOME="+u.dir, "PATH="+filepath.Dir(built.Path(u.t))+":"+os.Getenv("PATH"))
	output, err := shell.StdoutPipe()
	testenv.Must(u.t, err)
	testenv.Must(u.t, shell.Start())
	u.t.Cleanup(func() {
		_ = shell.Process.Signal(syscall.SIGTERM)
		if err := shell.Wait(); err != nil && strings.HasPrefix(script, "keelson") {
			u.t.Errorf("%s: %v", script, err)
		}
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	testenv.Must(u.t, err)
	return regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)
}

// echoingNode stands where a kubelet with a runtime would: a command prints its arguments, and a port echoes.
func echoingNode(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{"v4.channel.k8s.io", "portforward.k8s.io"}); err != nil {
		return
	}
	streams := make(chan func() httpstream.Stream, 4)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(s httpstream.Stream, replied <-chan struct{}) error {
		streams <- func() httpstream.Stream {
			<-replied
			return s
		}
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	for {
		select {
		case next := <-streams:
			stream := next()
			switch stream.Headers().Get("streamType") {
			case "error":
				if !strings.HasPrefix(r.URL.Path, "/portForward") {
					_, _ = io.WriteString(stream, `{"status":"Success"}`)
				}
			case "stdout":
				fmt.Fprintln(stream, r.URL.Query()["command"])
			case "data":
				_, _ = io.Copy(stream, stream)
			}
			stream.Close()
		case <-conn.CloseChan():
			return
		}
	}
}

func TestKubectlWorksThroughTheProxyWhileAServerIsLost(t *testing.T) {
	testenv.Program(t, "kubectl")
	set := kubeAPIServersOnEtcd(t, 1)
	lost := httptest.NewServer(nil)
	lost.Close()
	endpoints := strings.Replace(lost.URL, "http", "https", 1) + "," + set[0].endpoint()
	node := httptest.NewTLSServer(http.HandlerFunc(echoingNode))
	defer node.Close()
	u := terminal{t, t.TempDir(), set[0].Kubeconfig}
	u.run(fmt.Sprintf(`kubectl create serviceaccount default
		echo '{apiVersion: v1, kind: Node, metadata: {name: node}, status: {addresses: [{type: InternalIP, address: 127.0.0.1}],
			daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}' | (echo ---; tr -d '\t\n') | kubectl create -f -
		kubectl run pod --image none --overrides '{"spec":{"nodeName":"node"}}'
		kubectl patch pod pod --subresource status -p '{"status":{"phase":"Running"}}'`, node.Listener.Addr().(*net.TCPAddr).Port))

	proxy := "keelson proxy --listen 127.0.0.1:0 --policy local-first --endpoints " + endpoints
	passing := terminal{t, u.dir, "missing"}.background(proxy)
	u.background(proxy + " --write-kubeconfig proxy.kubeconfig")
	for _, kubectl := range []string{"kubectl --server https://" + passing, "kubectl --kubeconfig proxy.kubeconfig"} {
		for _, websockets := range []string{"true", "false"} {
			kubectl := fmt.Sprintf("env KUBECTL_REMOTE_COMMAND_WEBSOCKETS=%s KUBECTL_PORT_FORWARD_WEBSOCKETS=%[1]s %s", websockets, kubectl)
			if got := u.run(kubectl + " exec pod -- hello"); got != "[hello]" {
				t.Errorf("%s exec: got %q", kubectl, got)
			}
			conn, err := net.Dial("tcp", u.background(kubectl+" port-forward --address 127.0.0.1 pod :80"))
			testenv.Must(t, err)
			fmt.Fprintln(conn, "ping")
			if got, err := bufio.NewReader(conn).ReadString('\n'); got != "ping\n" {
				t.Errorf("%s port-forward: got %q, %v", kubectl, got, err)
			}
			conn.Close()
		}
	}
}

func TestHighAvailabilityWorksAsTheDocsSay(t *testing.T) {
	testenv.Program(t, "kubectl")
	set := keelsonsOnPostgres(t, 3)
	u := terminal{t, t.TempDir(), set[0].Kubeconfig}
	addresses := strings.NewReplacer("127.0.0.1:7443", "127.0.0.1:0",
		"10.0.0.1:6443", set[0].network.Address, "10.0.0.2:6443", set[1].network.Address, "10.0.0.3:6443", set[2].network.Address)
	var proxies []string
	for _, block := range shellBlocksOf(t, "high-availability.md") {
		if strings.HasPrefix(block, "keelson proxy") {
			proxies = append(proxies, u.background(addresses.Replace(block)))
		}
	}
	listing, err := clientcmd.LoadFromFile(set[0].Kubeconfig)
	testenv.Must(t, err)
	text, err := clientcmd.Write(*listing)
	testenv.Must(t, err)
	extension := fmt.Sprintf("    extensions: [{name: keelson.dev/endpoints, extension: {endpoints: [%s]}}]\n    server:",
		strings.Join(set.endpoints(), ", "))
	testenv.Must(t, os.WriteFile(filepath.Join(u.dir, "listing"), []byte(strings.Replace(string(text), "    server:", extension, 1)), 0o600))

	set[0].Kill()
	set[1].Kill()
	for _, command := range []string{
		"kubectl --server https://" + proxies[0] + " get namespaces",
		"kubectl --kubeconfig proxy.kubeconfig create configmap through-the-proxy",
		"keelson token create --kubeconfig listing",
	} {
		// Passing TLS through, the proxy learns of this network's failures only from its checks.
		until(t, command, func() bool {
			_, err := u.try(command)
			return err == nil
		})
	}
	stranger := "kubectl --insecure-skip-tls-verify --kubeconfig /dev/null --token x --server https://" + proxies[1]
	for script, want := range map[string]string{
		"keelson proxy --policy random":                                     "neither spread nor local-first",
		"keelson proxy --listen 127.0.0.1:0 --endpoints http://127.0.0.1:1": "does not use TLS",
		"keelson proxy --listen 127.0.0.1:0 --write-kubeconfig listing":     "no proxy wrote it",
		stranger + " get namespaces":                                        "certificate",
	} {
		if output, err := u.try(script); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %q and %v, want %q", script, output, err, want)
		}
	}
}

func TestAClientLearnsOfReplicasAndOutlivesItsFirstAddress(t *testing.T) {
	// No endpoint may be on loopback, so the replicas advertise an address that the dialer takes for it.
	set := keelsonsOnPostgres(t, 2, "--advertise-address", "192.0.2.1")
	config := func() *rest.Config {
		config := set.config()
		config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
		}
		return config
	}
	options := balance.Options{Discover: true, SaveTo: filepath.Join(t.TempDir(), "endpoints.json")}
	testenv.Must(t, balance.Configure(t.Context(), config(), options))
	until(t, "the second replica's address", func() bool {
		saved, _ := os.ReadFile(options.SaveTo)
		return strings.Contains(string(saved), ":"+set[1].port+`"`)
	})
	set[0].Kill()
	restarted := config()
	testenv.Must(t, balance.Configure(t.Context(), restarted, options))
	if _, err := kubernetes.NewForConfigOrDie(restarted).Discovery().ServerVersion(); err != nil {
		t.Error(err)
	}
}
