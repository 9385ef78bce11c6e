package nodeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/keelson-io/keelson/internal/agent/host"
)

func (n Node) serveExec(w http.ResponseWriter, r *http.Request) error {
	command := r.URL.Query()[corev1.ExecCommandParam]
	if len(command) == 0 {
		return apierrors.NewBadRequest("you must specify at least one command for the container")
	}
	return n.serveCommand(w, r, func(ctx context.Context, streams host.Streams) (int, error) {
		return n.Exec(ctx, r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"), command, streams)
	})
}

func (n Node) serveAttach(w http.ResponseWriter, r *http.Request) error {
	return n.serveCommand(w, r, func(ctx context.Context, streams host.Streams) (int, error) {
		return 0, n.Attach(ctx, r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"), streams)
	})
}

func (n Node) serveCommand(w http.ResponseWriter, r *http.Request, run func(context.Context, host.Streams) (int, error)) error {
	if err := n.requirePod(r); err != nil {
		return err
	}
	query := r.URL.Query()
	tty := query.Get(corev1.ExecTTYParam) == "1"
	wanted := map[string]bool{
		corev1.StreamTypeError:  true,
		corev1.StreamTypeStdin:  query.Get(corev1.ExecStdinParam) == "1",
		corev1.StreamTypeStdout: query.Get(corev1.ExecStdoutParam) == "1",
		corev1.StreamTypeStderr: query.Get(corev1.ExecStderrParam) == "1" && !tty,
		corev1.StreamTypeResize: tty,
	}
	if !wanted[corev1.StreamTypeStdin] && !wanted[corev1.StreamTypeStdout] && !wanted[corev1.StreamTypeStderr] {
		return apierrors.NewBadRequest("you must specify at least 1 of stdin, stdout, stderr")
	}
	s := upgrade(w, r, remotecommand.StreamProtocolV4Name)
	if s == nil {
		return nil
	}
	defer s.Close()
	got := s.gather(wanted)
	if got == nil {
		return nil
	}

	streams := host.Streams{
		Stdin: got[corev1.StreamTypeStdin], Stdout: got[corev1.StreamTypeStdout], Stderr: got[corev1.StreamTypeStderr], TTY: tty,
	}
	if tty {
		streams.Resize = sizes(got[corev1.StreamTypeResize])
	}
	_ = json.NewEncoder(got[corev1.StreamTypeError]).Encode(outcome(run(s.ctx, streams)))
	for _, stream := range got {
		_ = stream.Close()
	}
	// Input that no one reads would keep the library from seeing the client's farewell.
	if streams.Stdin != nil {
		go func() { _, _ = io.Copy(io.Discard, streams.Stdin) }()
	}
	select {
	case <-s.ctx.Done():
	case <-time.After(farewell):
	}
	return nil
}

// gather returns the wanted streams by their type, or nil if the client does not open them all.
func (s *session) gather(wanted map[string]bool) map[string]httpstream.Stream {
	ctx, cancel := context.WithTimeout(s.ctx, openTimeout)
	defer cancel()
	got := map[string]httpstream.Stream{}
	for name, needed := range wanted {
		for needed && got[name] == nil {
			stream := s.next(ctx)
			if stream == nil {
				return nil
			}
			if kind := stream.Headers().Get(corev1.StreamType); wanted[kind] && got[kind] == nil {
				got[kind] = stream
			} else {
				_ = stream.Reset()
			}
		}
	}
	return got
}

// sizes keeps only the latest size that has not been taken, so that a command which takes none holds nothing up.
func sizes(stream io.Reader) <-chan host.Size {
	const maxBytes = 16 << 20
	latest := make(chan host.Size, 1)
	go func() {
		defer close(latest)
		for decoder := json.NewDecoder(io.LimitReader(stream, maxBytes)); ; {
			var size host.Size
			if decoder.Decode(&size) != nil {
				_, _ = io.Copy(io.Discard, stream)
				return
			}
			select {
			case <-latest:
			default:
			}
			latest <- size
		}
	}()
	return latest
}

// outcome is how a command's end is told. Clients find the exit code by its reason and cause.
func outcome(exitCode int, err error) metav1.Status {
	switch {
	case err != nil:
		return statusOf(err)
	case exitCode == 0:
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason,
		Message: fmt.Sprintf("command terminated with non-zero exit code: %d", exitCode),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(exitCode)}}},
	}
}
