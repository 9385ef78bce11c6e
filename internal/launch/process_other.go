//go:build !linux

package launch

import "syscall"

// dieWithParent asks for nothing: here only Kill and Stop end a child.
func dieWithParent() *syscall.SysProcAttr { return nil }
