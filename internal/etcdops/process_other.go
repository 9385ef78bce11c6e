//go:build !linux

package etcdops

import (
	"errors"
	"os"
	"syscall"
)

// The command refuses to run on other systems. These only let the program compile there.

func detached() *syscall.SysProcAttr        { return nil }
func tied() *syscall.SysProcAttr            { return nil }
func listenOnPipe(string) (*os.File, error) { return nil, errors.ErrUnsupported }
func openPipe(string) (*os.File, error)     { return nil, errors.ErrUnsupported }
