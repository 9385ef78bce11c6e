// Package launch starts Keelson and the reference (kube-apiserver with etcd) as separate processes on
// loopback, for tests and benchmarks. The product does not import it.
//
// A context bounds only the start. A server then runs until Kill or Stop, or, on Linux, until the
// program that started it ends.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	startLimit = 3 * time.Minute
	stopLimit  = 90 * time.Second
)

// Server is a running API server, with its store if that is a process of its own.
type Server struct {
	// Config is the administrator's, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same content.
	Kubeconfig string
	// PIDs lists the processes in the order of their start. The API server is the last.
	PIDs []int
	// Ready is the time from the start of the first process to the first good answer from /readyz.
	Ready time.Duration

	processes []*process
	began     time.Time
	log       output
}

// Build compiles cmd/keelson into dir and returns the program's path. The working directory must be
// inside the module.
func Build(ctx context.Context, dir string) (string, error) {
	binary, err := filepath.Abs(filepath.Join(dir, "keelson"))
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/keelson-io/keelson/cmd/keelson")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build keelson: %w\n%s", err, out)
	}
	return binary, nil
}

// Log returns what the processes have written to standard output and standard error so far.
func (s *Server) Log() string { return s.log.String() }

// logTail is as much of the log as goes into an error.
func (s *Server) logTail() string {
	log := s.Log()
	return log[max(0, len(log)-8<<10):]
}

// Kill ends the server with SIGKILL and waits until it is gone. It may follow Stop or another Kill.
func (s *Server) Kill() {
	for _, p := range slices.Backward(s.processes) {
		p.signal(syscall.SIGKILL)
		<-p.done
	}
}

// Stop sends SIGTERM to the API server, waits for it, and then does the same for its store. It returns
// the API server's exit status, which is -1 if a signal ended it. If a process is still there after
// 90 seconds, Stop kills the server and returns an error.
func (s *Server) Stop() (int, error) {
	for _, p := range slices.Backward(s.processes) {
		p.signal(syscall.SIGTERM)
		select {
		case <-p.done:
		case <-time.After(stopLimit):
			s.Kill()
			return -1, fmt.Errorf("%s was still running %v after SIGTERM; its log:\n%s", p.name, stopLimit, s.logTail())
		}
	}
	return s.processes[len(s.processes)-1].cmd.ProcessState.ExitCode(), nil
}

// launch runs the steps that bring a server up, and leaves nothing running if they fail.
func launch(ctx context.Context, kubeconfig string, steps func(context.Context, *Server) error) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	s := &Server{Kubeconfig: kubeconfig, began: time.Now()}
	err := steps(ctx, s)
	if err == nil {
		err = s.awaitReady(ctx)
	}
	if err != nil {
		s.Kill()
		return nil, fmt.Errorf("%w; the log:\n%s", err, s.logTail())
	}
	return s, nil
}

func (s *Server) start(program string, args ...string) error {
	p, err := startProcess(program, args, &s.log)
	if err != nil {
		return err
	}
	s.processes = append(s.processes, p)
	s.PIDs = append(s.PIDs, p.cmd.Process.Pid)
	return nil
}

// await repeats probe until it succeeds. Pauses grow with the time waited, so that Ready is late by at
// most about 2% and probing takes little CPU from a slow start.
func (s *Server) await(ctx context.Context, what string, probe func() error) error {
	for {
		err := probe()
		if err == nil {
			return nil
		}
		for _, p := range s.processes {
			if p.exited() {
				return fmt.Errorf("%s ended before it was ready: %v", p.name, p.cmd.ProcessState)
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last: %w)", what, ctx.Err(), err)
		case <-time.After(max(time.Since(s.began)/50, 500*time.Microsecond)):
		}
	}
}

func (s *Server) awaitReady(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return err
	}
	// A transport of its own, so that no connection of ours stays open on the server.
	transport := &http.Transport{TLSClientConfig: tlsConfig}
	defer transport.CloseIdleConnections()
	err = s.await(ctx, "/readyz", func() error { return probeReady(ctx, &http.Client{Transport: transport}, config.Host) })
	s.Config, s.Ready = config, time.Since(s.began)
	return err
}

func probeReady(ctx context.Context, client *http.Client, host string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, host+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
