package smalldisk

import (
	"fmt"
	"syscall"
)

func mount(dir string, bytes int) (unmount func() error, _ error) {
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=0700", bytes))
	return func() error { return syscall.Unmount(dir, syscall.MNT_DETACH) }, err
}
