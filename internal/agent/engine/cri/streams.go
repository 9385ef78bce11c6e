package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"
	clientspdy "k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/exec"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
)

// A runtime answers Exec, Attach and PortForward with a URL of its own, on which the streams go over SPDY.

func (r *runtime) Exec(ctx context.Context, run engine.Run, command []string, s host.Streams) (int, error) {
	if deadline, limited := ctx.Deadline(); limited && s.Stdin == nil && !s.TTY {
		return r.execWithin(ctx, run, command, s, time.Until(deadline))
	}
	answer, err := r.service.Exec(ctx, &api.ExecRequest{
		ContainerId: idOf(run), Cmd: command, Tty: s.TTY, Stdin: s.Stdin != nil, Stdout: s.Stdout != nil, Stderr: s.Stderr != nil && !s.TTY,
	})
	if err == nil {
		err = stream(ctx, answer.GetUrl(), s)
	}
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		return exit.Code, nil
	}
	return 0, err
}

// execWithin has the runtime kill a command that takes too long, as a probe that hangs.
func (r *runtime) execWithin(ctx context.Context, run engine.Run, command []string, s host.Streams, limit time.Duration) (int, error) {
	answer, err := r.service.ExecSync(ctx, &api.ExecSyncRequest{ContainerId: idOf(run), Cmd: command, Timeout: int64(math.Ceil(limit.Seconds()))})
	_, _ = cmp.Or(s.Stdout, io.Discard).Write(answer.GetStdout())
	_, _ = cmp.Or(s.Stderr, io.Discard).Write(answer.GetStderr())
	return int(answer.GetExitCode()), err
}

func (r *runtime) Attach(ctx context.Context, run engine.Run, s host.Streams) error {
	answer, err := r.service.Attach(ctx, &api.AttachRequest{
		ContainerId: idOf(run), Tty: s.TTY, Stdin: s.Stdin != nil, Stdout: s.Stdout != nil, Stderr: s.Stderr != nil && !s.TTY,
	})
	if err != nil {
		return err
	}
	return stream(ctx, answer.GetUrl(), s)
}

func newUpgrader() (*spdy.SpdyRoundTripper, error) {
	return spdy.NewRoundTripperWithConfig(spdy.RoundTripperConfig{Proxier: func(*http.Request) (*url.URL, error) { return nil, nil }}) //nolint:nilnil // No proxy.
}

func stream(ctx context.Context, address string, s host.Streams) error {
	target, urlErr := url.Parse(address)
	upgrader, err := newUpgrader()
	if err := errors.Join(urlErr, err); err != nil {
		return err
	}
	executor, err := remotecommand.NewSPDYExecutorForTransports(upgrader, clientspdy.NewUpgraderForStreaming(upgrader), http.MethodPost, target)
	if err != nil {
		return err
	}
	options := remotecommand.StreamOptions{Stdin: s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr, Tty: s.TTY}
	if s.Resize != nil {
		options.TerminalSizeQueue = sizes(s.Resize)
	}
	return executor.StreamWithContext(ctx, options)
}

type sizes <-chan host.Size

func (s sizes) Next() *remotecommand.TerminalSize {
	if size, open := <-s; open {
		return &remotecommand.TerminalSize{Width: size.Width, Height: size.Height}
	}
	return nil
}

func (r *runtime) Dial(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error) {
	_, sandbox, err := r.sandboxes(ctx, pod.UID)
	if err != nil || sandbox == nil {
		return nil, cmp.Or(err, engine.ErrUnprepared)
	}
	answer, err := r.service.PortForward(ctx, &api.PortForwardRequest{PodSandboxId: sandbox.GetId(), Port: []int32{port}})
	if err != nil {
		return nil, err
	}
	session, err := upgrade(ctx, answer.GetUrl(), "portforward.k8s.io")
	if err != nil {
		return nil, err
	}
	open := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	conn := &forwarded{session: session}
	if conn.errors, err = open(corev1.StreamTypeError); err == nil {
		conn.Stream, err = open(corev1.StreamTypeData)
	}
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	go func() {
		// The runtime says here why it could not connect, and otherwise nothing.
		text, _ := io.ReadAll(io.LimitReader(conn.errors, 4<<10))
		if len(text) > 0 {
			conn.failure.Store(new(fmt.Errorf("%s", text)))
			_ = conn.Reset()
		}
	}()
	return conn, nil
}

func upgrade(ctx context.Context, address, protocol string) (httpstream.Connection, error) {
	upgrader, upgraderErr := newUpgrader()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err := errors.Join(upgraderErr, err); err != nil {
		return nil, err
	}
	request.Header.Set(httpstream.HeaderProtocolVersion, protocol)
	response, err := upgrader.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return upgrader.NewConnection(response)
}

// forwarded is one connection to a Pod. It has no deadlines.
type forwarded struct {
	httpstream.Stream
	errors  httpstream.Stream
	session httpstream.Connection
	failure atomic.Pointer[error]
}

func (f *forwarded) Read(data []byte) (int, error) {
	n, err := f.Stream.Read(data)
	if failure := f.failure.Load(); err != nil && failure != nil {
		err = *failure
	}
	return n, err
}

func (f *forwarded) CloseWrite() error { return f.Stream.Close() }

func (f *forwarded) Close() error { return errors.Join(f.Reset(), f.errors.Reset(), f.session.Close()) }

func (*forwarded) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*forwarded) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*forwarded) SetDeadline(time.Time) error      { return nil }
func (*forwarded) SetReadDeadline(time.Time) error  { return nil }
func (*forwarded) SetWriteDeadline(time.Time) error { return nil }
