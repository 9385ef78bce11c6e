package audit

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Rotation says when a log file is set aside, and which of those backups are kept.
type Rotation struct {
	// MaxBytes is the size that a file passes only if one event alone is larger.
	MaxBytes int64
	// MaxBackups and MaxAge are no limit if they are zero.
	MaxBackups int
	MaxAge     time.Duration
}

const (
	// backupTime goes between the name and the extension, in UTC, as in the files that log shippers know from kube-apiserver.
	backupTime = "-2006-01-02T15-04-05.000"
	pruneEvery = time.Hour
)

// rotating is a file that takes whole lines. Its user keeps calls apart.
type rotating struct {
	path string
	Rotation
	now    func() time.Time
	logger *slog.Logger

	// file is nil after a failure, and the next write opens it again.
	file   *os.File
	size   int64
	closed bool
	// plain is false for a pipe or a device, which cannot be set aside.
	plain    bool
	prunedAt time.Time
}

func openRotating(path string, rotation Rotation, now func() time.Time, logger *slog.Logger) (*rotating, error) {
	r := &rotating{path: path, Rotation: rotation, now: now, logger: logger}
	if err := r.open(); err != nil {
		return nil, err
	}
	r.prune()
	return r, nil
}

func (r *rotating) open() error {
	if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(r.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	link, err := os.Lstat(r.path)
	r.size, r.plain = info.Size(), err == nil && link.Mode().IsRegular()
	// A line that a crash or a full disk has torn must not spoil the next.
	last := []byte{'\n'}
	if _, err := file.ReadAt(last, r.size-1); err == nil && last[0] != '\n' {
		if _, err := file.WriteString("\n"); err != nil {
			return errors.Join(err, file.Close())
		}
		r.size++
	}
	r.file = file
	return nil
}

func (r *rotating) Write(line []byte) (int, error) {
	if r.closed {
		return 0, fs.ErrClosed
	}
	if r.file != nil && r.plain && r.size > 0 && r.size+int64(len(line)) > r.MaxBytes {
		if err := r.setAside(); err != nil {
			r.logger.Error("cannot rotate the audit log, so it grows on", "error", err)
		}
	}
	if r.now().Sub(r.prunedAt) >= pruneEvery {
		r.prune()
	}
	if r.file == nil {
		if err := r.open(); err != nil {
			return 0, err
		}
	}
	n, err := r.file.Write(line)
	if r.size += int64(n); err != nil {
		_ = r.release() // The first error says more.
	}
	return n, err
}

func (r *rotating) release() (err error) {
	if r.file != nil {
		err, r.file = r.file.Close(), nil
	}
	return err
}

func (r *rotating) Close() error {
	r.closed = true
	return r.release()
}

func (r *rotating) setAside() error {
	// A backup must sort after all the others, whatever the clock says.
	at := r.now().UTC().Truncate(time.Millisecond)
	if backups, _ := r.backups(); len(backups) > 0 && !at.After(backups[len(backups)-1]) {
		at = backups[len(backups)-1].Add(time.Millisecond)
	}
	closeErr := r.release()
	if err := os.Rename(r.path, r.backupPath(at)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		// The next attempt comes after as many bytes again, and not with every line.
		if r.open() == nil {
			r.size = 0
		}
		return err
	}
	r.prune()
	return closeErr
}

func (r *rotating) backupPath(at time.Time) string {
	extension := filepath.Ext(r.path)
	return strings.TrimSuffix(r.path, extension) + at.Format(backupTime) + extension
}

// backups returns the times of the files that have been set aside, oldest first.
func (r *rotating) backups() (times []time.Time, err error) {
	entries, err := os.ReadDir(filepath.Dir(r.path))
	extension := filepath.Ext(r.path)
	stem := strings.TrimSuffix(filepath.Base(r.path), extension)
	for _, entry := range entries {
		stamp := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), stem), extension)
		if at, err := time.Parse(backupTime, stamp); err == nil && filepath.Base(r.backupPath(at)) == entry.Name() {
			times = append(times, at)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times, err
}

func (r *rotating) prune() {
	if r.prunedAt = r.now(); !r.plain || r.MaxBackups == 0 && r.MaxAge == 0 {
		return
	}
	backups, err := r.backups()
	for i, at := range backups {
		if r.MaxBackups > 0 && len(backups)-i > r.MaxBackups || r.MaxAge > 0 && r.prunedAt.Sub(at) > r.MaxAge {
			err = errors.Join(err, os.Remove(r.backupPath(at)))
		}
	}
	if err != nil {
		r.logger.Error("cannot remove old audit logs", "error", err)
	}
}
