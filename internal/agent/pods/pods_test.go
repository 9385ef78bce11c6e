package pods

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthapi "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/agent/engine/simulated"
	"github.com/keelson-io/keelson/internal/agent/inputs"
	"github.com/keelson-io/keelson/internal/testenv"
)

// diary is a sink that notes what it is told.
type diary struct {
	began time.Time
	mu    sync.Mutex
	fault error
	// turn is how long each call must wait, and stalled how long it then takes.
	turn, stalled time.Duration
	entries       []string
}

func (d *diary) fail(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = err
}

func (d *diary) slow(turn, stalled time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turn, d.stalled = turn, stalled
}

func (d *diary) delays() (turn, stalled time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.turn, d.stalled
}

func (d *diary) Await(ctx context.Context, failures, _ int) error {
	turn, _ := d.delays()
	sleep(ctx, turn+time.Duration(min(failures, 1))*time.Minute)
	return ctx.Err()
}

func (d *diary) SetStatus(ctx context.Context, _ *corev1.Pod, status *corev1.PodStatus, since time.Time) (string, error) {
	_, stalled := d.delays()
	sleep(ctx, stalled)
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := status.ContainerStatuses[0]; d.fault == nil {
		d.entries = append(d.entries, fmt.Sprint(since.Sub(d.began), " ", c.RestartCount, " ", c.Ready))
	}
	return "", d.fault
}

func (*diary) Stopped(context.Context, *corev1.Pod) error { return nil }

// withPod runs a test on a simulated node with one Pod, which is just starting.
func withPod(t *testing.T, test func(t *testing.T, d *diary, runtime *simulated.Runtime)) {
	synctest.Test(t, func(t *testing.T) {
		d, runtime := &diary{began: time.Now()}, simulated.New(0)
		set, err := Open(Config{Runtime: runtime, Sink: d, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		go set.Run(t.Context())
		synctest.Wait() // Only a report that finds the set idle waits for the rest of its burst.
		set.Put(&corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways, Containers: []corev1.Container{{Name: "c"}}}})
		test(t, d, runtime)
	})
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestABurstIsOneReportAndAnOutageIsToldInOrderWithItsTimes(t *testing.T) {
	withPod(t, func(t *testing.T, d *diary, runtime *simulated.Runtime) {
		pass(5 * time.Second)
		d.fail(errors.New("no route"))
		for range 2 {
			runtime.Fail()
			pass(20 * time.Second)
		}
		d.fail(nil)
		pass(time.Hour)
		if want := []string{"0s 0 true", "5s 1 true", "25s 1 false", "35s 2 true"}; !slices.Equal(d.entries, want) {
			t.Errorf("got %q, want %q", d.entries, want)
		}
	})
}

func TestChangesThatWaitForTheirTurnBecomeOneButNotThoseBehindAStalledCall(t *testing.T) {
	for _, c := range []struct {
		turn, stalled time.Duration
		want          []string
	}{
		{turn: time.Minute, want: []string{"0s 0 true", "35s 2 true"}},
		{stalled: time.Minute, want: []string{"0s 0 true", "5s 1 true", "25s 1 false", "35s 2 true"}},
	} {
		withPod(t, func(t *testing.T, d *diary, runtime *simulated.Runtime) {
			pass(5 * time.Second)
			d.slow(c.turn, c.stalled)
			for range 2 {
				runtime.Fail()
				pass(20 * time.Second)
			}
			if pass(time.Hour); !slices.Equal(d.entries, c.want) {
				t.Errorf("got %q, want %q", d.entries, c.want)
			}
		})
	}
}

// slowSource takes a second for a Secret.
type slowSource struct{ inputs.Source }

func (slowSource) Data(ctx context.Context, _, _, _ string) (map[string][]byte, error) {
	sleep(ctx, time.Second)
	return map[string][]byte{"key": []byte("sesame")}, nil
}

func (slowSource) Services(context.Context, string) ([]corev1.Service, error) { return nil, nil }

func TestARefreshLeavesNoSecretOfAPodThatHasGoneMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		set, err := Open(Config{
			Runtime: simulated.New(0), Dir: dir, Node: inputs.Node{Source: slowSource{}}, Sink: &diary{}, Logger: slog.New(slog.DiscardHandler),
		})
		testenv.Must(t, err)
		go set.Run(t.Context())
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "a"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}}
		for _, name := range []string{"first", "second"} {
			pod.Spec.Volumes = append(pod.Spec.Volumes,
				corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
		}
		set.Put(pod)
		pass(refreshEvery + time.Second/2)
		_, err = os.Stat(filepath.Join(dir, "a", "volumes", "second", "key"))
		testenv.Must(t, err)
		set.Drop(pod.UID)
		pass(time.Minute)
		if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) > 0 {
			t.Errorf("%q is left", left)
		}
	})
}

func TestALongOutageKeepsTheNewestReports(t *testing.T) {
	withPod(t, func(t *testing.T, d *diary, runtime *simulated.Runtime) {
		d.fail(errors.New("no route"))
		for range 2 * maxReports {
			pass(time.Hour)
			runtime.Fail()
		}
		pass(time.Second)
		d.fail(nil)
		if pass(time.Hour); len(d.entries) != maxReports || d.entries[maxReports-1] != "200h0m0s 200 true" {
			t.Errorf("got %q", d.entries)
		}
	})
}

func TestAGRPCProbeAsksForItsService(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, states := grpc.NewServer(), health.NewServer()
	states.SetServingStatus("down", healthapi.HealthCheckResponse_NOT_SERVING)
	healthapi.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	probing := task{pod: &corev1.Pod{Status: corev1.PodStatus{PodIP: "127.0.0.1"}}}
	for service, good := range map[string]bool{"": true, "down": false, "unknown": false} {
		err := probing.askHealth(t.Context(), &corev1.GRPCAction{Port: int32(listener.Addr().(*net.TCPAddr).Port), Service: &service})
		if (err == nil) != good {
			t.Errorf("the service %q gave %v", service, err)
		}
	}
}
