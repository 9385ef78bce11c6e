package pods

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/agent/host"
)

const (
	// probeAgent starts as the kubelet's does, by which servers tell probes from users.
	probeAgent     = "kube-probe/keelson"
	maxOutputBytes = 256
	maxBodyBytes   = 10 << 10
	maxRedirects   = 10
)

func (t task) probe(ctx context.Context, probe *corev1.Probe) (err error) {
	limit := time.Duration(max(probe.TimeoutSeconds, 1)) * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	switch {
	case probe.Exec != nil:
		err = t.execute(ctx, probe.Exec.Command)
	case probe.HTTPGet != nil:
		err = t.get(ctx, probe.HTTPGet)
	case probe.TCPSocket != nil:
		err = t.connect(ctx, probe.TCPSocket)
	case probe.GRPC != nil:
		err = t.askHealth(ctx, probe.GRPC)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer within %s", limit)
	}
	return err
}

func (t task) hook(ctx context.Context, hook *corev1.LifecycleHandler) error {
	switch {
	case hook.Sleep != nil:
		sleep(ctx, time.Duration(hook.Sleep.Seconds)*time.Second)
	case t.set.simulated():
	case hook.Exec != nil:
		return t.execute(ctx, hook.Exec.Command)
	case hook.HTTPGet != nil:
		return t.get(ctx, hook.HTTPGet)
	default:
		return errors.New("a hook must be exec, httpGet or sleep")
	}
	return nil
}

func (t task) execute(ctx context.Context, command []string) error {
	output := &tail{limit: maxOutputBytes}
	code, err := t.set.config.Runtime.Exec(ctx, t.run, command, host.Streams{Stdout: output, Stderr: output})
	if err == nil && code != 0 {
		return errors.New(strings.TrimSuffix(fmt.Sprintf("exit code %d: %s", code, strings.TrimSpace(output.String())), ": "))
	}
	return err
}

// address is that of a port, given by number or name, on a host or else on the Pod.
func (t task) address(host string, port intstr.IntOrString) (string, error) {
	number := port.IntValue()
	for _, p := range t.container.Ports {
		if port.Type == intstr.String && p.Name == port.StrVal {
			number = int(p.ContainerPort)
		}
	}
	if number == 0 {
		return "", fmt.Errorf("the container has no port named %q", port.StrVal)
	}
	return net.JoinHostPort(cmp.Or(host, t.pod.Status.PodIP), strconv.Itoa(number)), nil
}

func (t task) connect(ctx context.Context, socket *corev1.TCPSocketAction) error {
	address, err := t.address(socket.Host, socket.Port)
	if err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// get never quotes the body: the node may reach servers that those who can read the Pod cannot.
func (t task) get(ctx context.Context, get *corev1.HTTPGetAction) error {
	address, err := t.address(get.Host, get.Port)
	if err != nil {
		return err
	}
	url := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP))) + "://" + address + "/" + strings.TrimPrefix(get.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	request.Header.Set("User-Agent", cmp.Or(request.UserAgent(), probeAgent))
	request.Header.Set("Accept", cmp.Or(request.Header.Get("Accept"), "*/*"))
	client := http.Client{
		// A probe asks whether a server answers, not who it is.
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if next.URL.Hostname() != request.URL.Hostname() {
				return http.ErrUseLastResponse
			} else if len(before) >= maxRedirects {
				return fmt.Errorf("more than %d redirects", maxRedirects)
			}
			return nil
		},
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxBodyBytes)
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("HTTP status %d", response.StatusCode)
	}
	return nil
}

func (t task) askHealth(ctx context.Context, action *corev1.GRPCAction) error {
	address := net.JoinHostPort(t.pod.Status.PodIP, strconv.Itoa(int(action.Port)))
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithUserAgent(probeAgent))
	if err != nil {
		return err
	}
	defer conn.Close()
	answer, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	if err == nil && answer.GetStatus() != health.HealthCheckResponse_SERVING {
		return fmt.Errorf("the service is %s", answer.GetStatus())
	}
	return err
}

// tail keeps the last bytes that are written to it. It is safe for concurrent use.
type tail struct {
	limit int
	mu    sync.Mutex
	kept  []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, data...)
	t.kept = t.kept[max(len(t.kept)-t.limit, 0):]
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.kept)
}
