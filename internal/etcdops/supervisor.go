package etcdops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/keelson-io/keelson/internal/filelock"
)

const (
	// An etcd that ends by itself within settleTime of the supervisor's start has a fault that another try won't mend.
	settleTime  = 30 * time.Second
	stopLimit   = 30 * time.Second
	maxLogBytes = 16 << 20
)

// supervised is the service of a machine without systemd: a process in the background that runs Supervise.
//
// That process reads a named pipe. So it runs exactly if the pipe can be opened, and a byte stops it. A stored
// process id could by then be someone else's.
type supervised struct{ *instance }

func (s supervised) install(context.Context) error   { return nil }
func (s supervised) uninstall(context.Context) error { return nil }

func (s supervised) running(context.Context) bool {
	pipe, err := openPipe(s.state("control"))
	return err == nil && pipe.Close() == nil
}

func (s supervised) start(ctx context.Context) error {
	if s.running(ctx) {
		return nil
	}
	args := s.ownCommand("supervise")
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.SysProcAttr = "/", detached()
	complaints, err := os.Create(s.state("supervisor.log"))
	if err != nil {
		return err
	}
	defer complaints.Close()
	command.Stderr = complaints
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = command.Wait() // Its complaints say more.
	}()
	// This wait ignores an interrupt, after which a supervisor that is not yet listening could not be stopped.
	return s.await(context.WithoutCancel(ctx), "the supervisor to start", func(ctx context.Context) error {
		select {
		case <-ended:
			text, _ := os.ReadFile(complaints.Name())
			return final{fmt.Errorf("the supervisor has ended:%s%s", lastLines(string(text)), lastLines(s.log(ctx)))}
		default:
			return unless(s.running(ctx), "it does not listen")
		}
	})
}

func (s supervised) stop(ctx context.Context) error {
	return s.await(ctx, "etcd to stop", func(context.Context) error {
		pipe, err := openPipe(s.state("control"))
		if errors.Is(err, syscall.ENXIO) || errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err != nil {
			return final{err}
		}
		defer pipe.Close()
		_, _ = pipe.Write([]byte{0}) // It may have ended just now.
		return errors.New("it still runs")
	})
}

func (s supervised) log(context.Context) string {
	text, _ := os.ReadFile(s.state("etcd.log"))
	return string(text)
}

// Supervise runs an instance's etcd and its jobs until the context ends or the instance is stopped.
func (m *Machine) Supervise(ctx context.Context, name string) error {
	own := *m
	i := own.instance(name)
	if err := i.load(); err != nil {
		return err
	}
	if i.Service != serviceSupervised {
		return fmt.Errorf("the instance %q belongs to systemd; use \"keelson etcd start\"", name)
	}
	lock, err := filelock.Acquire(i.state("supervisor.lock"))
	if err != nil {
		return fmt.Errorf("supervise the instance %q: %w", name, err)
	}
	pipe, err := listenOnPipe(i.state("control"))
	if err != nil {
		return errors.Join(err, lock.Release())
	}
	// The pipe is closed last, since the next supervisor may start as soon as it is.
	defer pipe.Close()
	defer func() { _ = lock.Release() }()
	own.Out = &logFile{path: i.state("etcd.log")}

	var jobs sync.WaitGroup
	defer jobs.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = pipe.Read(make([]byte, 1))
		stop()
	}()
	jobs.Go(func() {
		// No command may be waiting for this start.
		for waiting := true; waiting && !i.hasData(); {
			waiting = sleep(ctx, 100*time.Millisecond)
		}
		if err := i.spendToken(ctx); err != nil {
			i.say("record that the cluster is founded: %v", err)
		}
	})
	for _, j := range i.jobs() {
		jobs.Go(func() {
			for pause := j.firstRun(); j.every > 0 && sleep(ctx, pause); pause = j.every {
				if err := j.run(ctx); err != nil {
					i.say("the job %s has failed: %v", j.name, err)
				}
			}
		})
	}
	return i.keepRunning(ctx)
}

func (i *instance) keepRunning(ctx context.Context) error {
	for first, pause := true, time.Second; ; first, pause = false, min(2*pause, settleTime) {
		command, err := i.command()
		if err != nil {
			return err
		}
		began := time.Now()
		err = runEtcd(ctx, command, i.Out)
		exit, ran := errors.AsType[*exec.ExitError](err)
		switch killed := ran && !exit.Exited(); {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // It was asked to stop.
		case time.Since(began) > settleTime:
			pause = time.Second
		case first && err != nil && !killed:
			return fmt.Errorf("etcd ended at once: %w; see %s", err, i.state("etcd.log"))
		}
		i.say("etcd has ended (%v), and is started again in %v", err, pause)
		if !sleep(ctx, pause) {
			return nil
		}
	}
}

// runEtcd runs etcd until it or the context ends. It does not outlive this process.
func runEtcd(ctx context.Context, args []string, log io.Writer) error {
	// Linux ties the child to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	command := etcdCommand(ctx, args...)
	command.Stdout, command.Stderr, command.SysProcAttr, command.WaitDelay = log, log, tied(), stopLimit
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	return command.Run()
}

// logFile keeps one full file beside the current one. It reports no error, since a full disk must not end etcd by a broken pipe.
type logFile struct {
	path string
	mu   sync.Mutex
}

func (l *logFile) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := os.Stat(l.path); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(l.path, l.path+".1")
	}
	if file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(p)
		_ = file.Close()
	}
	return len(p), nil
}
