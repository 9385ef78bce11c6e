// Package filelock lets one holder at a time claim a path, between processes and within one. The
// system ends the claim with the process, so a crash leaves nothing to clean up.
package filelock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
)

// pidWidth is the fixed width of the holder's process id in the file. One write in place then replaces
// it, which needs no new room on a full disk.
const pidWidth = 20

// HeldError says that someone else holds the lock.
type HeldError struct {
	// PID is the holder's process id, or 0 if it could not leave one.
	PID int
}

func (e *HeldError) Error() string {
	if e.PID == 0 {
		return "in use by another process"
	}
	return fmt.Sprintf("in use by process %d", e.PID)
}

// Lock is a claim that is held.
type Lock struct {
	file *os.File
}

// Acquire claims the file at path, which it creates if needed and uses for nothing else. It does not
// wait: if the file is claimed, the error is a *HeldError.
func Acquire(path string) (*Lock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	locked, err := tryLock(file)
	if err != nil {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: err}, file.Close())
	}
	if !locked {
		defer file.Close()
		return nil, &HeldError{PID: holder(file)}
	}
	// The id only improves a message, so a disk with no room for it must not stop the holder.
	_, _ = file.WriteAt(fmt.Appendf(nil, "%-*d\n", pidWidth, os.Getpid()), 0)
	return &Lock{file: file}, nil
}

// holder returns the process id in the file, or 0.
func holder(file *os.File) int {
	text := make([]byte, pidWidth)
	n, _ := file.ReadAt(text, 0)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text[:n])))
	return pid
}

// Release ends the claim. The file stays: were it removed, two holders could each lock a file of that name.
func (l *Lock) Release() error {
	// Closing is not enough, since a child that is being started shares the descriptor for a moment.
	return errors.Join(unlock(l.file), l.file.Close())
}
