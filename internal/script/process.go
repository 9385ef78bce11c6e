package script

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/script/worker"
)

// process is one worker. It has at most one call under way.
type process struct {
	command *exec.Cmd
	// calls takes a call, and answers then gives its answer. The first answer is an empty one, which says that the
	// worker is ready. answers is closed once the process has ended, and end then says why.
	calls   chan *worker.Call
	answers chan *worker.Answer
	end     error
	// retire ends a process that has been idle for long.
	retire *time.Timer
}

// ownProgram returns the path of the running program: on Linux one that holds after an upgrade has replaced the file.
func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

func startProcess() (*process, error) {
	path, err := ownProgram()
	if err != nil {
		return nil, err
	}
	// It gets none of the server's environment. Without the last setting, each thread of a program that uses cgo would
	// reserve 64 MiB of the address space that is limited.
	environment := []string{"GOMAXPROCS=1", "GOTRACEBACK=none", "TZ=UTC", "MALLOC_ARENA_MAX=1"}
	complaint := new(head)
	command := &exec.Cmd{Path: path, Args: []string{worker.Name}, Env: environment, Stderr: complaint}
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &process{command: command, calls: make(chan *worker.Call, 1), answers: make(chan *worker.Answer, 1)}
	go func() {
		p.converse(in, bufio.NewReader(out))
		_ = command.Process.Kill() // It may have ended already.
		p.end = whyEnded(command.Wait(), complaint.String())
		close(p.answers)
	}()
	return p, nil
}

// converse returns once the worker has gone, or calls has been closed.
func (p *process) converse(in io.Writer, out *bufio.Reader) {
	// Other packages of an embedding program may have printed before the worker took over.
	for line := ""; line != strings.TrimPrefix(worker.Greeting, "\n"); {
		var err error
		if line, err = out.ReadString('\n'); err != nil {
			return
		}
	}
	p.answers <- &worker.Answer{}
	calls, answers := gob.NewEncoder(in), gob.NewDecoder(out)
	for call := range p.calls {
		answer := new(worker.Answer)
		if calls.Encode(call) != nil || answers.Decode(answer) != nil {
			return
		}
		p.answers <- answer
	}
}

// stop ends the process, and returns once it has gone.
func (p *process) stop() {
	close(p.calls)
	_ = p.command.Process.Kill()
	for range p.answers {
	}
}

// errLost is the end of a worker that its script has no part in, as when someone has killed it.
var errLost = errors.New("its worker process has ended")

func whyEnded(exit error, complaint string) error {
	has := func(words string) bool { return strings.Contains(complaint, words) }
	switch {
	case has("stack exceeds"):
		return errors.New("it, or a value that it has made, nests too deeply")
	case has("out of memory"), has("cannot allocate"), has("failed to allocate"), has("address space"):
		return fmt.Errorf("it needs more memory than the %d MiB that a script may have at most", worker.MemoryLimit>>20)
	}
	first, _, _ := strings.Cut(complaint, "\n")
	return fmt.Errorf("%w: %s", errLost, strings.TrimSpace(fmt.Sprint(exit, " ", first)))
}

// head keeps the start of what is written to it.
type head struct{ kept bytes.Buffer }

func (h *head) Write(data []byte) (int, error) {
	h.kept.Write(data[:min(len(data), 4096-h.kept.Len())])
	return len(data), nil
}

func (h *head) String() string { return h.kept.String() }
