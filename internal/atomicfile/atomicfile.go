// Package atomicfile gives a file, which only its owner may read, all of its new content at once.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Write replaces a file so that its content outlasts a power cut.
func Write(path string, data []byte) error { return Fill(path, writing(data)) }

// WriteUnsynced replaces a file that every start writes again.
func WriteUnsynced(path string, data []byte) error { return replace(path, writing(data), os.Rename) }

// Fill is Write for content that a function puts into a new file. If that fails, what was there stays.
func Fill(path string, fill func(*os.File) error) error {
	return replace(path, func(draft *os.File) error {
		if err := fill(draft); err != nil {
			return err
		}
		return draft.Sync()
	}, Rename)
}

// Rename moves a file or folder so that the move outlasts a power cut.
func Rename(from, to string) error {
	// Windows has no way to sync a folder.
	if err := os.Rename(from, to); err != nil || runtime.GOOS == "windows" {
		return err
	}
	folder, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Target returns the name that a draft was to get, if a name is that of one. A crash leaves its draft behind.
func Target(name string) (target string, isDraft bool) {
	rest, hidden := strings.CutPrefix(name, ".")
	if i := strings.LastIndex(rest, draftMark); hidden && i > 0 {
		return rest[:i], true
	}
	return name, false
}

const draftMark = ".partial-"

func writing(data []byte) func(*os.File) error {
	return func(draft *os.File) error {
		_, err := draft.Write(data)
		return err
	}
}

func replace(path string, fill func(*os.File) error, rename func(from, to string) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+draftMark+"*")
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return &os.PathError{Op: "write", Path: path, Err: failed.Err}
	} else if err != nil {
		return err
	}
	if err = errors.Join(fill(draft), draft.Close()); err == nil {
		err = rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
	}
	return err
}
