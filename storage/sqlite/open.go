package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	engine "modernc.org/sqlite"

	"github.com/keelson-io/keelson/internal/filelock"
	"github.com/keelson-io/keelson/storage/internal/archive"
)

const (
	applicationID = 0x4b45454c // "KEEL"
	formatVersion = 2
	// With SQLite's default of 4 KiB, a row of 2 KiB would take a whole page.
	pageSize = 16 << 10

	// The caches are small because the server keeps live objects itself, and the system caches the file.
	writerCache = `PRAGMA cache_size = 48`
	readerCache = `PRAGMA cache_size = 16`
)

const schema = `
CREATE TABLE changes (revision INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE archive (key BLOB UNIQUE, record BLOB);
CREATE TABLE summary (revision INTEGER, record BLOB);
INSERT INTO summary VALUES (NULL, NULL);`

// Open opens the store in the file at path, and makes the file and its folder if they are missing. If
// the store is open elsewhere, the error wraps a *filelock.HeldError. A file that is refused is left as it was.
func Open(ctx context.Context, path string) (*Log, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l := &Log{scratch: make([]byte, 0, pageSize), moved: make(chan struct{})}
	l.history = archive.New(store{l}, archive.Limits{Changes: maxReadChanges, Bytes: 4 << 20, InStep: true})
	err := l.claim(path)
	if err == nil {
		if err = l.open(); err != nil {
			err = errors.Join(err, l.lock.Release())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open store %q: %w", path, explain(err))
	}
	return l, nil
}

// OpenUnsynced is Open for the data of a test. Its writes do not wait for the disk: they outlast the process, but a
// crash of the machine may damage the file.
func OpenUnsynced(ctx context.Context, path string) (*Log, error) {
	l, err := Open(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := l.writer.exec(`PRAGMA synchronous = OFF`); err != nil {
		return nil, errors.Join(fmt.Errorf("open store %q: %w", path, err), l.Close())
	}
	return l, nil
}

// claim takes the lock beside the file that path leads to, where SQLite also keeps the write-ahead log.
func (l *Log) claim(path string) (err error) {
	if l.path, err = filepath.Abs(path); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(l.path); err == nil {
		l.path = target
	}
	if err := makeFolder(filepath.Dir(l.path)); err != nil {
		return err
	}
	l.lock, err = filelock.Acquire(l.path + ".lock")
	if _, held := errors.AsType[*filelock.HeldError](err); held {
		return fmt.Errorf("%w; stop it or pick another directory with --data-dir", err)
	}
	return err
}

func (l *Log) open() error {
	// A commit need not wait for the file's timestamps. The switch is the whole process's, and loses no
	// durability for anyone; on a system without it, nothing changes.
	_, _ = engine.Fdatasync(true)

	info, err := os.Lstat(l.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(l.path)
	} else if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is a folder, a device or a link to nothing; move it away")
	}
	if err != nil {
		return err
	}
	if err := l.load(); err != nil {
		return err
	}
	l.writer, err = connect(l.path, shared(),
		`PRAGMA journal_mode = WAL`,
		`PRAGMA synchronous = FULL`,
		`PRAGMA fullfsync = ON`, // without it, macOS leaves a commit in the drive's cache
		fmt.Sprintf(`PRAGMA wal_autocheckpoint = %d`, checkpointBytes/pageSize),
		fmt.Sprintf(`PRAGMA journal_size_limit = %d`, maxWALBytes),
		writerCache)
	return err
}

// create builds an empty store under another name first. So a file at path is always a whole store, and
// one that has been cut to nothing is never taken for a new one.
func create(path string) error {
	if sizeOfFile(path+walSuffix) > 0 {
		return fmt.Errorf("it is missing, but its write-ahead log is there; put it back, or remove %q to start empty",
			path+walSuffix)
	}
	draft := path + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) // SQLite's other files take this mode too
	if err != nil {
		return err
	}
	if err = writeSchema(draft); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func writeSchema(path string) error {
	c, err := connect(path, shared(),
		fmt.Sprintf(`PRAGMA page_size = %d`, pageSize),
		`PRAGMA journal_mode = OFF`,
		`PRAGMA synchronous = OFF`,
		fmt.Sprintf(`PRAGMA application_id = %d`, applicationID),
		fmt.Sprintf(`PRAGMA user_version = %d`, formatVersion),
		schema)
	if err != nil {
		return err
	}
	if err = new(summary).write(c); err == nil {
		err = c.exec(`PRAGMA journal_mode = WAL`)
	}
	return errors.Join(err, c.close())
}

// makeFolder makes a private folder, and any that are missing above it, so that they outlast a power cut.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no way to sync a folder
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
