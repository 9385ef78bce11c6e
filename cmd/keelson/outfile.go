package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

// writeOut gives a file that only its owner may read all of its content at once and durably, or leaves what was
// there. The path "-" stands for stdout.
func writeOut(path string, stdout io.Writer, write func(io.Writer) error) error {
	if path == "-" {
		return write(stdout)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a folder or a device; name a file, or - for standard output", path)
	}
	return atomicfile.Fill(path, func(draft *os.File) error { return write(draft) })
}
