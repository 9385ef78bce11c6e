package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
)

const scheme = "process://"

// errEnded means that a run has no supervisor.
var errEnded = errors.New("the container has ended")

// runtime keeps nothing in memory. A run's ID is the name of its folder, POD.CONTAINER.ATTEMPT.
type runtime struct{ Config }

// New returns the runtime, which needs root.
func New(config Config) (engine.Runtime, error) {
	switch {
	case os.Geteuid() != 0:
		return nil, errors.New("the process runtime needs root, in order to run Pods as a user who cannot read the node's key")
	case config.UID <= 0 || config.GID <= 0:
		return nil, errors.New("the user of Pods cannot be root, or in root's group; name another with --user")
	}
	return runtime{config}, os.MkdirAll(config.Dir, 0o700)
}

func (runtime) Version(context.Context) (string, error) { return scheme + strconv.Itoa(runFormat), nil }

func (runtime) Prepare(context.Context, engine.Pod) ([]string, error) { return nil, nil }

func (r runtime) folder(run engine.Run) string {
	return filepath.Join(r.Dir, strings.TrimPrefix(run.ID, scheme))
}

func prefixOf(pod types.UID) string {
	return strings.ReplaceAll(url.QueryEscape(string(pod)), ".", "%2E") + "."
}

func (r runtime) runsOf(pod types.UID) (runs []engine.Run, err error) {
	entries, err := os.ReadDir(r.Dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefixOf(pod)) {
			runs = append(runs, engine.Run{ID: scheme + entry.Name()})
		}
	}
	return runs, err
}

func (r runtime) Start(ctx context.Context, pod engine.Pod, spec engine.Spec) (engine.Run, error) {
	c := spec.Container
	numbered := func(attempt int32) engine.Run {
		return engine.Run{ID: fmt.Sprintf("%s%s%s.%d", scheme, prefixOf(pod.UID), c.Name, attempt)}
	}
	run := numbered(spec.Attempt)
	if err := os.RemoveAll(r.folder(numbered(spec.Attempt - 1))); err != nil {
		return run, err
	}
	// A supervisor answers once it has stored its record. With neither, nothing has ever run.
	begun := func() (record, error) {
		if _, err := r.ask(ctx, run, message{Ask: askBegun}, host.Streams{}); err != nil && !errors.Is(err, errEnded) {
			return record{}, err
		}
		return readRecord(filepath.Join(r.folder(run), recordFile))
	}
	stored, err := begun()
	if errors.Is(err, fs.ErrNotExist) {
		err = spawn(r.folder(run), order{
			Config: r.Config, Command: slices.Concat(spec.Command, spec.Args), Env: spec.Env, WorkingDir: c.WorkingDir,
			Log: spec.Log, Mounts: spec.Mounts, Stdin: c.Stdin, StdinOnce: c.StdinOnce, TTY: c.TTY,
		})
		if err != nil {
			return run, fmt.Errorf("start a supervisor: %w", err)
		}
		if stored, err = begun(); errors.Is(err, fs.ErrNotExist) {
			err = errors.New("the supervisor ended before it had begun; the node's disk may be full")
		}
	}
	run.Began = stored.Began
	return run, err
}

// spawn hands the supervisor a socket that already listens, so there is no moment at which it lives and cannot be found.
func spawn(dir string, o order) error {
	text, _ := json.Marshal(o)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, orderFile), text, 0o600)); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketIn(folder)})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	supervisor := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{SupervisorName, dir}, Dir: dir, Env: []string{"GOMAXPROCS=1"}, ExtraFiles: []*os.File{socket},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS},
	}
	if err := supervisor.Start(); err != nil {
		return err
	}
	go func() { _ = supervisor.Wait() }()
	return nil
}

func (r runtime) Follow(ctx context.Context, run engine.Run, ended func(engine.Exit)) {
	tell := func() {
		if stored, _ := readRecord(filepath.Join(r.folder(run), recordFile)); stored.Exit != nil {
			ended(*stored.Exit)
		} else {
			ended(engine.Lost(time.Now()))
		}
	}
	if w, err := r.connect(ctx, run); errors.Is(err, errEnded) {
		tell()
		return
	} else if err == nil {
		_ = w.Close()
	}
	go func() {
		// Only a refusal proves the end. Any other failure, such as a lack of descriptors, is this agent's.
		for ctx.Err() == nil {
			if _, err := r.ask(ctx, run, message{Ask: askWait}, host.Streams{}); errors.Is(err, errEnded) {
				tell()
				return
			}
			time.Sleep(time.Second)
		}
	}()
}

func (r runtime) Stop(ctx context.Context, run engine.Run, grace time.Duration) error {
	if _, err := r.ask(ctx, run, message{Ask: askStop, Grace: grace}, host.Streams{}); !errors.Is(err, errEnded) {
		return err
	}
	return nil
}

func (r runtime) Release(ctx context.Context, pod types.UID) error {
	runs, err := r.runsOf(pod)
	for i := 0; i < len(runs) && err == nil; i++ {
		if err = r.Stop(ctx, runs[i], 0); err == nil {
			err = os.RemoveAll(r.folder(runs[i]))
		}
	}
	return err
}

func (r runtime) Exec(ctx context.Context, run engine.Run, command []string, streams host.Streams) (int, error) {
	answer, err := r.ask(ctx, run, message{Ask: askExec, Command: command}, streams)
	return answer.Code, err
}

func (r runtime) Attach(ctx context.Context, run engine.Run, streams host.Streams) error {
	if _, err := r.ask(ctx, run, message{Ask: askAttach}, streams); !errors.Is(err, errEnded) {
		return err
	}
	return nil
}

func (r runtime) Usage(ctx context.Context, run engine.Run) (host.Figures, error) {
	answer, err := r.ask(ctx, run, message{Ask: askUsage}, host.Streams{})
	return answer.Usage, err
}

// Dial reaches only a socket that one of the Pod's own processes holds, since all the host's are within reach.
func (r runtime) Dial(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error) {
	runs, err := r.runsOf(pod.UID)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if answer, _ := r.ask(ctx, run, message{Ask: askPort, Port: port}, host.Streams{}); answer.Address != "" {
			return new(net.Dialer).DialContext(ctx, "tcp", answer.Address)
		}
	}
	return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("no process of pod %q listens on port %d", pod.Name, port))
}

func (r runtime) connect(ctx context.Context, run engine.Run) (*wire, error) {
	folder, err := os.Open(r.folder(run))
	var conn net.Conn
	if err == nil {
		defer folder.Close()
		conn, err = new(net.Dialer).DialContext(ctx, "unix", socketIn(folder))
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errEnded
	} else if err != nil {
		return nil, err
	}
	return newWire(conn), nil
}

// ask puts a question to a run's supervisor, carries the streams, and returns the answer.
func (r runtime) ask(ctx context.Context, run engine.Run, question message, streams host.Streams) (message, error) {
	w, err := r.connect(ctx, run)
	if err != nil {
		return message{}, err
	}
	defer w.Close()
	asking, done := context.WithCancel(ctx)
	defer done()
	context.AfterFunc(asking, func() { _ = w.Close() })
	question.Input, question.TTY = streams.Stdin != nil, streams.TTY
	if err = w.send(question); err == nil {
		forward(asking, w, streams)
	}
	for err == nil {
		var m message
		if m, err = w.receive(); m.Done {
			return m, err
		}
		err = errors.Join(err, deliver(streams.Stdout, m.Stdout), deliver(streams.Stderr, m.Stderr))
	}
	// The supervisor hangs up without an answer only by ending.
	if broken, ok := errors.AsType[*net.OpError](err); ctx.Err() != nil {
		err = ctx.Err()
	} else if ok && broken.Net == "unix" || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errEnded
	}
	return message{}, err
}

func deliver(to io.Writer, data []byte) (err error) {
	if to != nil && len(data) > 0 {
		_, err = to.Write(data)
	}
	return err
}

// forward sends the user's input and sizes in the background.
func forward(ctx context.Context, w *wire, streams host.Streams) {
	if streams.Stdin != nil {
		go func() {
			pump(streams.Stdin, func(data []byte) error { return w.send(message{Stdin: data}) })
			_ = w.send(message{EndOfInput: true})
		}()
	}
	if streams.Resize == nil {
		return
	}
	go func() {
		for {
			select {
			case size, open := <-streams.Resize:
				if !open || w.send(message{Size: &size}) != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}()
}
