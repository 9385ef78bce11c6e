//go:build !unix

package seal

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do where a file takes its rights from its folder.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
