package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/podlog"
)

const (
	// startError is the exit code of a command that could not be executed.
	startError = 128
	// slowListener is how long an attached user may hold up the container's output before being cut off.
	slowListener = 10 * time.Second
)

// supervisor runs one order. It works in the host's view of the files, and only its launcher in the Pod's.
type supervisor struct {
	order
	launcher *launcher
	main     *child
	// processes is the /proc of its own PID namespace.
	processes *os.Root

	mu       sync.Mutex
	attached map[*wire]bool
}

// Supervise is the whole life of a supervisor, and returns its exit status.
func Supervise() int {
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "Only the agent starts a supervisor.")
		return 2
	}
	s := &supervisor{attached: map[*wire]bool{}}
	socket := os.NewFile(3, socketFile)
	listener, listenErr := net.FileListener(socket)
	text, readErr := os.ReadFile(orderFile)
	stored := record{Format: runFormat, Began: time.Now()}
	if errors.Join(listenErr, socket.Close(), readErr, json.Unmarshal(text, &s.order)) != nil || stored.write(recordFile) != nil {
		return 1
	}
	exit := s.run(listener)
	exit.At, stored.Exit = time.Now(), &exit
	if stored.write(recordFile) != nil {
		return 1
	}
	return 0
}

func (s *supervisor) run(listener net.Listener) engine.Exit {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var err error
	if s.launcher, s.processes, err = newLauncher(&s.order); err == nil {
		s.main, err = s.launcher.start(s.Command, s.Stdin, s.TTY)
	}
	if err != nil {
		return engine.Exit{Code: startError, Reason: "StartError", Message: err.Error()}
	}
	go func() {
		// As when the machine shuts down.
		for sent := range signals {
			s.main.signal(sent.(syscall.Signal))
		}
	}()
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go s.serve(newWire(conn))
			} else {
				time.Sleep(time.Second)
			}
		}
	}()
	log := podlog.NewWriter(s.Log)
	drained := s.main.relay(func(stream string, data []byte) error {
		// A full disk costs the log, not the container.
		_ = log.Append(time.Now(), stream, data)
		s.broadcast(output(stream, data))
		return nil
	})
	<-s.main.ended
	// In this namespace, -1 is all else that the run has started. That ends the output too.
	_ = unix.Kill(-1, unix.SIGKILL)
	select {
	case <-drained:
	case <-time.After(2 * slowListener):
	}
	return engine.Exit{Code: int32(s.main.code)}
}

func output(stream string, data []byte) message {
	if stream == "stderr" {
		return message{Stderr: data}
	}
	return message{Stdout: data}
}

func (s *supervisor) broadcast(m message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.attached {
		if _ = w.SetWriteDeadline(time.Now().Add(slowListener)); w.send(m) != nil {
			delete(s.attached, w)
			_ = w.Close()
		}
	}
}

// serve answers one question. Those about the run's end are answered by the end of the supervisor.
func (s *supervisor) serve(w *wire) {
	defer w.Close()
	question, err := w.receive()
	answer := message{Done: true}
	switch question.Ask {
	case askBegun:
	case askStop:
		s.main.signal(syscall.SIGTERM)
		time.AfterFunc(question.Grace, func() { s.main.signal(syscall.SIGKILL) })
		fallthrough
	case askWait:
		_, _ = w.receive()
		return
	case askAttach:
		s.attach(w, question)
		return
	case askExec:
		answer.Code, err = s.exec(w, question)
	case askUsage:
		answer.Usage = usage(s.processes)
	case askPort:
		answer.Address = listening(s.processes, question.Port)
	default:
		err = errors.Join(err, fmt.Errorf("this container's supervisor does not know the question %q; restart the container", question.Ask))
	}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = w.send(answer)
}

func (s *supervisor) attach(w *wire, question message) {
	s.mu.Lock()
	s.attached[w] = true
	s.mu.Unlock()
	if s.main.feed(w, s.StdinOnce); s.StdinOnce && question.Input {
		s.main.endInput()
	}
	s.mu.Lock()
	delete(s.attached, w)
	s.mu.Unlock()
}

// exec kills its command if the agent hangs up first.
func (s *supervisor) exec(w *wire, question message) (int, error) {
	c, err := s.launcher.start(question.Command, question.Input, question.TTY)
	if err != nil {
		return 0, err
	}
	defer c.close()
	go func() {
		c.feed(w, true)
		c.killGroup()
	}()
	drained := c.relay(func(stream string, data []byte) error { return w.send(output(stream, data)) })
	<-c.ended
	c.finishOutput()
	<-drained
	return c.code, nil
}
