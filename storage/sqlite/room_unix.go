//go:build unix

package sqlite

import "golang.org/x/sys/unix"

// freeBytes returns what a process without privileges may still write to a folder's file system.
func freeBytes(dir string) (int64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return int64(fs.Bavail) * int64(fs.Bsize), err //nolint:unconvert // The types differ between systems.
}
