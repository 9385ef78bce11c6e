package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// launcher starts a run's commands and reaps all processes of its namespace. It starts them from a thread of its own,
// which alone has the Pod's view of the files and has given up gaining rights. They inherit both.
type launcher struct {
	*order
	jobs chan func()

	mu       sync.Mutex
	children map[int]*child
}

func newLauncher(o *order) (_ *launcher, processes *os.Root, err error) {
	l := &launcher{order: o, jobs: make(chan func()), children: map[int]*child{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go l.reap(deaths)
	// The host's mounts keep arriving here, and none of these reaches the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return nil, nil, os.NewSyscallError("detach the mounts from the host's", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return nil, nil, os.NewSyscallError("mount /proc", err)
	}
	if processes, err = os.OpenRoot("/proc"); err != nil {
		return nil, nil, err
	}
	closeInherited(processes)
	go func() {
		goruntime.LockOSThread()
		for job := range l.jobs {
			job()
		}
	}()
	return l, processes, l.onThread(func() error {
		return errors.Join(enterView(o.Mounts, o.Hidden), unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	})
}

// closeInherited keeps from the Pod what the agent's own parent left open. All that Go opens is marked close-on-exec.
func closeInherited(processes *os.Root) {
	descriptors, _ := fs.ReadDir(processes.FS(), "1/fd")
	for _, entry := range descriptors {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > unix.Stderr && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

func (l *launcher) onThread(job func() error) error {
	result := make(chan error)
	l.jobs <- func() { result <- job() }
	return <-result
}

func (l *launcher) start(command []string, input, tty bool) (*child, error) {
	c := &child{tty: tty, ended: make(chan struct{})}
	ends, err := c.connect(input, l.Config)
	defer func() {
		for _, end := range ends {
			_ = end.Close()
		}
	}()
	if err == nil {
		err = l.onThread(func() error { return l.execute(c, command, ends) })
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("run %q: %w", command[0], err)
	}
	return c, nil
}

func (l *launcher) execute(c *child, command []string, ends [3]*os.File) (err error) {
	env, dir := l.environment(c.tty), cmp.Or(l.WorkingDir, "/")
	program, err := lookPath(command[0], env)
	if err != nil {
		return err
	}
	// The reaper must know the child before it can meet its end.
	l.mu.Lock()
	defer l.mu.Unlock()
	c.pid, err = syscall.ForkExec(program, command, &syscall.ProcAttr{
		Dir: dir, Env: env, Files: []uintptr{ends[0].Fd(), ends[1].Fd(), ends[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: c.tty, Credential: &syscall.Credential{Uid: uint32(l.UID), Gid: uint32(l.GID)}},
	})
	if err != nil {
		return fmt.Errorf("%w (as user %d, in the folder %s)", err, l.UID, dir)
	}
	l.children[c.pid] = c
	return nil
}

// environment is the Pod's and what programs count on. Nothing of the agent's is in it.
func (l *launcher) environment(tty bool) []string {
	env, defaults := slices.Clone(l.Env), []string{"PATH=" + defaultPath, "HOME=/"}
	if tty {
		defaults = append(defaults, "TERM=xterm")
	}
	for _, entry := range defaults {
		if name, _, _ := strings.Cut(entry, "="); !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, entry)
		}
	}
	return env
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	path := env[slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })][len("PATH="):]
	for _, dir := range filepath.SplitList(path) {
		program := filepath.Join("/", dir, name)
		if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return program, nil
		}
	}
	return "", errors.New("the node has no such program in $PATH")
}

func (l *launcher) reap(deaths <-chan os.Signal) {
	const bySignal = 128
	for range deaths {
		l.mu.Lock()
		for {
			var status syscall.WaitStatus
			pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
			if pid <= 0 {
				break
			}
			if c := l.children[pid]; c != nil {
				if c.code = status.ExitStatus(); status.Signaled() {
					c.code = bySignal + int(status.Signal())
				}
				delete(l.children, pid)
				close(c.ended)
			}
		}
		l.mu.Unlock()
	}
}
