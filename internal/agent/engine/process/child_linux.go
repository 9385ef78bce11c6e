package process

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// lingering is how long a read waits for more output of a command that has ended. What it left running may hold the
// stream open for ever.
const lingering = 250 * time.Millisecond

// child is a command that runs, with the supervisor's ends of its streams.
type child struct {
	pid int
	// With a terminal, stdin and stdout are its master and stderr is nil.
	stdin, stdout, stderr *os.File
	tty                   bool

	// ended is closed once code is set.
	ended chan struct{}
	code  int
}

// connect makes the streams, and returns the command's ends of them.
func (c *child) connect(input bool, owner Config) (ends [3]*os.File, err error) {
	if c.tty {
		c.stdin, ends[0], err = openTerminal()
		c.stdout, ends[1], ends[2] = c.stdin, ends[0], ends[0]
	} else {
		var errs [3]error
		ends[0], c.stdin, errs[0] = os.Pipe()
		c.stdout, ends[1], errs[1] = os.Pipe()
		c.stderr, ends[2], errs[2] = os.Pipe()
		if err = errors.Join(errs[:]...); !input {
			c.endInput()
		}
	}
	for _, end := range ends {
		// Only its owner can open a stream again, as /dev/stdout.
		err = errors.Join(err, end.Chown(owner.UID, owner.GID))
	}
	return ends, err
}

func openTerminal() (master, slave *os.File, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("open /dev/ptmx", err)
	}
	master = os.NewFile(uintptr(fd), "terminal")
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err == nil {
		slave, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	return master, slave, err
}

func (c *child) close() {
	for _, file := range []*os.File{c.stdin, c.stdout, c.stderr} {
		_ = file.Close()
	}
}

func (c *child) endInput() {
	const endOfFile = 4 // Control-D
	if c.tty {
		_, _ = c.stdin.Write([]byte{endOfFile})
	} else {
		_ = c.stdin.Close()
	}
}

func (c *child) signal(sent syscall.Signal) { c.send(c.pid, sent) }

// killGroup also ends what the command has started, unless the command has ended by itself.
func (c *child) killGroup() { c.send(-c.pid, syscall.SIGKILL) }

func (c *child) send(to int, sent syscall.Signal) {
	select {
	case <-c.ended:
	default:
		_ = unix.Kill(to, sent)
	}
}

// feed takes input and sizes from the agent until that hangs up.
func (c *child) feed(w *wire, mayEnd bool) {
	for {
		switch m, err := w.receive(); {
		case err != nil:
			return
		case m.Size != nil && c.tty:
			c.resize(&unix.Winsize{Col: m.Size.Width, Row: m.Size.Height})
		case m.EndOfInput && mayEnd:
			c.endInput()
		case len(m.Stdin) > 0:
			_, _ = c.stdin.Write(m.Stdin)
		}
	}
}

func (c *child) resize(size *unix.Winsize) {
	if raw, err := c.stdin.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) })
	}
}

// relay passes the output on in the background. The channel is closed when there is no more.
func (c *child) relay(to func(stream string, data []byte) error) <-chan struct{} {
	var streams sync.WaitGroup
	for name, file := range map[string]*os.File{"stdout": c.stdout, "stderr": c.stderr} {
		if file != nil {
			streams.Go(func() { pump(stream{file}, func(data []byte) error { return to(name, data) }) })
		}
	}
	drained := make(chan struct{})
	go func() {
		streams.Wait()
		close(drained)
	}()
	return drained
}

// finishOutput makes the streams end once they fall silent.
func (c *child) finishOutput() {
	_ = c.stdout.SetReadDeadline(time.Now())
	_ = c.stderr.SetReadDeadline(time.Now())
}

// stream reads an output up to its end, or after finishOutput up to its first silence.
type stream struct{ file *os.File }

func (s stream) Read(data []byte) (int, error) {
	n, err := s.file.Read(data)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// The time counts from this read, so a slow user loses nothing.
		_ = s.file.SetReadDeadline(time.Now().Add(lingering))
		n, err = s.file.Read(data)
	}
	return n, err
}
