package etcdops

import (
	"errors"
	"os"
	"syscall"
)

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
func tied() *syscall.SysProcAttr     { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

func listenOnPipe(path string) (*os.File, error) {
	if err := syscall.Mkfifo(path, 0o600); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, &os.PathError{Op: "make the pipe", Path: path, Err: err}
	}
	// As one of the writers, the reader sees no end of file when another closes it.
	return os.OpenFile(path, os.O_RDWR, 0)
}

// openPipe fails with ENXIO if nobody listens.
func openPipe(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
}
