// Package cri runs containers through the Container Runtime Interface, as containerd serves it. It keeps nothing on
// disk: what belongs to a Pod is found by its labels.
package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
)

const (
	// callTimeout bounds each call that sets no limit of its own.
	callTimeout     = 2 * time.Minute
	maxMessageBytes = 16 << 20

	// The labels by which crictl and log collectors know containers.
	podUIDLabel, podNameLabel     = "io.kubernetes.pod.uid", "io.kubernetes.pod.name"
	namespaceLabel, containerName = "io.kubernetes.pod.namespace", "io.kubernetes.container.name"
)

// Config describes the runtime.
type Config struct {
	Socket string
	// ClusterDNS are the name servers of Pods whose policy is ClusterFirst, and ClusterDomain ends the names of Services.
	ClusterDNS    []string
	ClusterDomain string
}

type runtime struct {
	Config
	service api.RuntimeServiceClient
	images  api.ImageServiceClient
	// scheme starts the ID of every run.
	scheme       string
	cgroupParent string
	followers    followers
}

// New connects to a runtime, which must be up.
func New(ctx context.Context, config Config) (engine.Runtime, error) {
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", config.Socket)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(bounded),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 2, MaxDelay: 2 * time.Second}, MinConnectTimeout: 10 * time.Second,
		}))
	if err != nil {
		return nil, err
	}
	r := &runtime{Config: config, service: api.NewRuntimeServiceClient(conn), images: api.NewImageServiceClient(conn)}
	version, err := r.service.Version(ctx, &api.VersionRequest{})
	if err == nil {
		r.scheme = version.GetRuntimeName() + "://"
		r.cgroupParent, err = r.findCgroupParent(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("no container runtime answers at %s (%w); start containerd with its CRI plugin, "+
			"name another socket with --cri-socket, or choose --runtime process", config.Socket, err)
	}
	return r, nil
}

// callError is a runtime's error without gRPC's wrapping, which says nothing to a user.
type callError struct{ status *status.Status }

func (e callError) Error() string              { return e.status.Message() }
func (e callError) GRPCStatus() *status.Status { return e.status }

func bounded(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	if err := call(ctx, method, request, reply, conn, options...); err != nil {
		return callError{status.Convert(err)}
	}
	return nil
}

func ignoreNotFound[T any](_ T, err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// findCgroupParent returns a name of the form that the runtime's cgroup driver takes.
func (r *runtime) findCgroupParent(ctx context.Context) (string, error) {
	config, err := r.service.RuntimeConfig(ctx, &api.RuntimeConfigRequest{})
	systemd := err == nil && config.GetLinux() != nil && config.GetLinux().GetCgroupDriver() == api.CgroupDriver_SYSTEMD
	if status.Code(err) == codes.Unimplemented {
		// Before its release 2, containerd tells only in the dump of its configuration.
		var state *api.StatusResponse
		state, err = r.service.Status(ctx, &api.StatusRequest{Verbose: true})
		systemd = strings.Contains(state.GetInfo()["config"], `"SystemdCgroup":true`)
	}
	if systemd {
		return "keelson.slice", err
	}
	return "/keelson", err
}

// Version does not mind a network that is not ready. Pods on the host's can run, and the others say what is wrong.
func (r *runtime) Version(ctx context.Context) (string, error) {
	version, versionErr := r.service.Version(ctx, &api.VersionRequest{})
	state, err := r.service.Status(ctx, &api.StatusRequest{})
	if err = errors.Join(versionErr, err); err != nil {
		return "", fmt.Errorf("the container runtime at %s does not answer: %w", r.Socket, err)
	}
	for _, c := range state.GetStatus().GetConditions() {
		if c.GetType() == api.RuntimeReady && !c.GetStatus() {
			return "", fmt.Errorf("the container runtime is not ready: %s", c.GetMessage())
		}
	}
	return r.scheme + strings.TrimPrefix(version.GetRuntimeVersion(), "v"), nil
}

// sandboxes returns those of a Pod, and the one that is ready if there is one.
func (r *runtime) sandboxes(ctx context.Context, pod types.UID) (all []*api.PodSandbox, ready *api.PodSandbox, err error) {
	list, err := r.service.ListPodSandbox(ctx, &api.ListPodSandboxRequest{
		Filter: &api.PodSandboxFilter{LabelSelector: map[string]string{podUIDLabel: string(pod)}},
	})
	all = list.GetItems()
	if i := slices.IndexFunc(all, func(s *api.PodSandbox) bool { return s.GetState() == api.PodSandboxState_SANDBOX_READY }); i >= 0 {
		ready = all[i]
	}
	return all, ready, err
}

func (r *runtime) Prepare(ctx context.Context, pod engine.Pod) (addresses []string, err error) {
	all, ready, err := r.sandboxes(ctx, pod.UID)
	id := ready.GetId()
	if err == nil && ready == nil {
		id, err = r.replaceSandbox(ctx, pod, all)
	}
	if err != nil || pod.Spec.HostNetwork {
		return nil, err
	}
	state, err := r.service.PodSandboxStatus(ctx, &api.PodSandboxStatusRequest{PodSandboxId: id})
	if err != nil {
		return nil, err
	}
	network := state.GetStatus().GetNetwork()
	addresses = []string{network.GetIp()}
	for _, further := range network.GetAdditionalIps() {
		addresses = append(addresses, further.GetIp())
	}
	return addresses, nil
}

// replaceSandbox leaves the old ones stopped until Release, since their containers have the exit codes.
func (r *runtime) replaceSandbox(ctx context.Context, pod engine.Pod, old []*api.PodSandbox) (string, error) {
	var attempt uint32
	for _, s := range old {
		if err := ignoreNotFound(r.service.StopPodSandbox(ctx, &api.StopPodSandboxRequest{PodSandboxId: s.GetId()})); err != nil {
			return "", err
		}
		attempt = max(attempt, s.GetMetadata().GetAttempt()+1)
	}
	made, err := r.service.RunPodSandbox(context.WithoutCancel(ctx), &api.RunPodSandboxRequest{Config: r.sandboxConfig(pod, attempt)})
	return made.GetPodSandboxId(), err
}

func (r *runtime) Release(ctx context.Context, pod types.UID) error {
	all, _, err := r.sandboxes(ctx, pod)
	for i := 0; i < len(all) && err == nil; i++ {
		id := all[i].GetId()
		if err = ignoreNotFound(r.service.StopPodSandbox(ctx, &api.StopPodSandboxRequest{PodSandboxId: id})); err == nil {
			err = ignoreNotFound(r.service.RemovePodSandbox(ctx, &api.RemovePodSandboxRequest{PodSandboxId: id}))
		}
	}
	return err
}

func (r *runtime) Stop(ctx context.Context, run engine.Run, grace time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, grace+callTimeout)
	defer cancel()
	seconds := int64(grace.Round(time.Second).Seconds())
	return ignoreNotFound(r.service.StopContainer(ctx, &api.StopContainerRequest{ContainerId: idOf(run), Timeout: seconds}))
}

func (r *runtime) Usage(ctx context.Context, run engine.Run) (host.Figures, error) {
	answer, err := r.service.ContainerStats(ctx, &api.ContainerStatsRequest{ContainerId: idOf(run)})
	return host.Figures{
		CPUTime: time.Duration(answer.GetStats().GetCpu().GetUsageCoreNanoSeconds().GetValue()),
		Memory:  int64(answer.GetStats().GetMemory().GetWorkingSetBytes().GetValue()),
	}, err
}

func idOf(run engine.Run) string {
	_, id, _ := strings.Cut(run.ID, "://")
	return id
}
