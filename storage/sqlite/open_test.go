package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/keelson-io/keelson/internal/filelock"
	"github.com/keelson-io/keelson/internal/testenv"
)

func needUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		testenv.Missing(t, "a Unix file system")
	}
}

func TestFilesAndFoldersArePrivate(t *testing.T) {
	needUnix(t)
	top := filepath.Join(t.TempDir(), "made")
	must(t, open(t, filepath.Join(top, "deeper", "store.db")).put(0, 1, body(10)))
	var names []string
	must(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if must(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		names = append(names, info.Name())
		return nil
	}))
	if got, want := fmt.Sprint(names), "[made deeper store.db store.db-wal store.db.lock]"; got != want {
		t.Errorf("got files %s, want %s", got, want)
	}
}

func TestAnyNameIsAPlainPath(t *testing.T) {
	needUnix(t)
	t.Chdir(t.TempDir())
	for _, path := range []string{":memory:", "file:a?mode=ro", "a b#c/%41%/d&e=f", "é\n'\"\\;"} {
		f := open(t, path)
		must(t, f.put(0, 1, body(10)))
		f.reopen(path)
		if f.wantAcknowledged(); sizeOfFile(path) == 0 {
			t.Errorf("there is no file %q", path)
		}
	}
}

func TestASecondOpenNamesTheHolderAndDisturbsNothing(t *testing.T) {
	needUnix(t)
	path, link := newPath(t), newPath(t)
	f := open(t, path)
	must(t, os.Symlink(path, link))
	for _, second := range []string{path, link} {
		_, err := Open(t.Context(), second)
		if _, ok := errors.AsType[*filelock.HeldError](err); !ok {
			t.Fatalf("got %v, want a HeldError", err)
		}
		wantMessage(t, err, second, fmt.Sprint("in use by process ", os.Getpid()), "--data-dir")
		must(t, f.put(0, 1, body(10)))
	}
	f.reopen(link)
	f.wantAcknowledged()
}

func TestACrashWhileCreatingLeavesNoObstacle(t *testing.T) {
	path := newPath(t)
	must(t, os.WriteFile(path+".new", []byte("half a draft"), 0o600))
	must(t, open(t, path).put(0, 1, body(10)))
}

func TestAPathThatCannotBeAFileIsRefused(t *testing.T) {
	file := newPath(t)
	must(t, os.WriteFile(file, nil, 0o600))
	_, err := Open(t.Context(), filepath.Join(file, "store.db"))
	wantMessage(t, err, "open store", file)

	folder := newPath(t)
	must(t, os.Mkdir(folder, 0o700))
	_, err = Open(t.Context(), folder)
	wantMessage(t, err, folder, "is a folder")
}

func TestEachCommitIsSynced(t *testing.T) {
	f := open(t, newPath(t))
	const full = 2
	for pragma, want := range map[string]int64{"synchronous": full, "fullfsync": 1, "page_size": pageSize} {
		got, err := f.writer.queryOne("PRAGMA " + pragma)
		if must(t, err); got.number != want {
			t.Errorf("%s is %d, want %d", pragma, got.number, want)
		}
	}
}
