//go:build unix

package seal

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner leaves a file readable to the server when another user, such as root, replaces it.
func keepOwner(file *os.File, earlier fs.FileInfo) error {
	owner := earlier.Sys().(*syscall.Stat_t)
	return file.Chown(int(owner.Uid), int(owner.Gid))
}
