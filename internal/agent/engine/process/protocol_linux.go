package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
	"github.com/keelson-io/keelson/internal/atomicfile"
)

// runFormat stamps a run's record and the messages of its supervisor, which may be of an earlier release.
const runFormat = 1

// The files in a run's folder.
const (
	orderFile  = "order.json"
	recordFile = "run.json"
	socketFile = "socket"
)

// order is what a supervisor is to run.
type order struct {
	Config
	Command, Env          []string
	WorkingDir, Log       string
	Mounts                []engine.Mount
	Stdin, StdinOnce, TTY bool
}

// record is stored before the command starts, and again when it has ended.
type record struct {
	Format int          `json:"format"`
	Began  time.Time    `json:"began"`
	Exit   *engine.Exit `json:"exit,omitempty"`
}

func (r record) write(path string) error {
	data, _ := json.Marshal(r)
	return atomicfile.Write(path, data)
}

func readRecord(path string) (r record, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if r.Format > runFormat {
		err = fmt.Errorf("%s is in format %d, and this agent reads up to %d; use a newer one", path, r.Format, runFormat)
	}
	return r, err
}

// What can be asked of a supervisor, one thing for each connection.
const (
	askBegun  = "begun"
	askWait   = "wait"
	askStop   = "stop"
	askExec   = "exec"
	askAttach = "attach"
	askUsage  = "usage"
	askPort   = "port"
)

// message goes either way, as a line of JSON. A connection begins with a question and ends with Done.
type message struct {
	Ask     string        `json:"ask,omitempty"`
	Grace   time.Duration `json:"grace,omitempty"`
	Port    int32         `json:"port,omitempty"`
	Command []string      `json:"command,omitempty"`
	// Input says that Stdin messages will follow, up to one with EndOfInput.
	Input bool `json:"input,omitempty"`
	TTY   bool `json:"tty,omitempty"`

	Stdin      []byte     `json:"stdin,omitempty"`
	EndOfInput bool       `json:"endOfInput,omitempty"`
	Size       *host.Size `json:"size,omitempty"`
	Stdout     []byte     `json:"stdout,omitempty"`
	Stderr     []byte     `json:"stderr,omitempty"`

	Done    bool         `json:"done,omitempty"`
	Error   string       `json:"error,omitempty"`
	Code    int          `json:"code,omitempty"`
	Usage   host.Figures `json:"usage,omitzero"`
	Address string       `json:"address,omitempty"`
}

// wire is one connection. Many may send, and one may receive.
type wire struct {
	net.Conn
	decoder *json.Decoder
	mu      sync.Mutex
}

func newWire(conn net.Conn) *wire { return &wire{Conn: conn, decoder: json.NewDecoder(conn)} }

func (w *wire) send(m message) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return json.NewEncoder(w.Conn).Encode(m)
}

func (w *wire) receive() (m message, err error) {
	if err = w.decoder.Decode(&m); err == nil && m.Error != "" {
		err = errors.New(m.Error)
	}
	return m, err
}

// pump passes on what a reader gives, until that ends or a piece is not taken.
func pump(from io.Reader, to func([]byte) error) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 && to(buffer[:n]) != nil || err != nil {
			return
		}
	}
}

// socketIn returns a name for the socket in an open folder. The real path may be longer than a socket's can be.
func socketIn(dir *os.File) string { return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile) }
