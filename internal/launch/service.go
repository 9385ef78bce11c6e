package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Service is one server of a store: PostgreSQL, PgBouncer or a member of etcd. It keeps its address and its
// data across restarts. Its methods may be called from any goroutine.
type Service struct {
	// Address is the HOST:PORT that clients use.
	Address string

	program string
	args    []string
	owner   *syscall.Credential // nil for the present user
	probe   func(context.Context) error
	log     output

	mu      sync.Mutex
	process *process
}

// Log returns what the service has written so far, over all its runs.
func (s *Service) Log() string { return s.log.String() }

// PIDs lists the main process and those that it has started.
func (s *Service) PIDs() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pids()
}

func (s *Service) pids() []int {
	if s.process == nil || s.process.exited() {
		return nil
	}
	pid := s.process.cmd.Process.Pid
	return append([]int{pid}, childrenOf(pid)...)
}

// signal reaches all processes of the service. The main one is stopped first, so that it starts no more.
func (s *Service) signal(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	s.process.signal(syscall.SIGSTOP)
	for _, pid := range s.pids() {
		_ = syscall.Kill(pid, signal) // It may have ended by itself.
	}
}

// Pause freezes the service: its connections stay open, and nothing is answered.
func (s *Service) Pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signal(syscall.SIGSTOP)
}

// Resume ends a Pause.
func (s *Service) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signal(syscall.SIGCONT)
}

// Kill ends the service with SIGKILL, and waits until it is gone. It may follow Pause or another Kill.
func (s *Service) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.signal(syscall.SIGKILL); s.process != nil {
		<-s.process.done
	}
}

// Restart kills the service if it runs, starts it on the same data, and waits until it answers. A member of
// etcd answers only once it has a leader.
func (s *Service) Restart(ctx context.Context) error {
	s.Kill()
	if err := s.start(); err != nil {
		return err
	}
	return s.await(ctx)
}

func (s *Service) start() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &process{name: filepath.Base(s.program), cmd: s.command(context.Background(), s.program, s.args...), done: make(chan struct{})}
	if err := p.start(&s.log); err != nil {
		return err
	}
	s.process = p
	return nil
}

func (s *Service) await(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	s.mu.Lock()
	server := Server{processes: []*process{s.process}, began: time.Now().Add(-time.Second)}
	s.mu.Unlock()
	if err := server.await(ctx, filepath.Base(s.program), func() error { return s.probe(ctx) }); err != nil {
		s.Kill()
		log := s.Log()
		return fmt.Errorf("%w; the log:\n%s", err, log[max(0, len(log)-8<<10):])
	}
	return nil
}

// command runs a program as the service's user, and with none of this process's settings.
func (s *Service) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	if cmd.SysProcAttr = dieWithParent(); cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Credential = s.owner
	return cmd
}

// run runs a program to its end, and returns its output.
func (s *Service) run(ctx context.Context, program string, args ...string) (string, error) {
	runtime.LockOSThread() // See process.start.
	defer runtime.UnlockOSThread()
	out, err := s.command(ctx, program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, out)
	}
	return string(out), nil
}

// unprivilegedFolder makes a temporary folder for a program that refuses to run as root, and returns the
// user to run it as.
func unprivilegedFolder(name string) (string, *syscall.Credential, error) {
	dir, err := os.MkdirTemp("", name+"-")
	if err != nil || os.Geteuid() != 0 {
		return dir, nil, err
	}
	const nobody = 65534
	return dir, &syscall.Credential{Uid: nobody, Gid: nobody}, os.Chown(dir, nobody, nobody)
}
