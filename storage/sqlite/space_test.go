package sqlite

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/smalldisk"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/drivertest"
	"github.com/keelson-io/keelson/storage/storagetest"
)

// putUntilItFails creates and updates pods, and returns the first error.
func (f *fixture) putUntilItFails() error {
	for i := range 10_000 {
		if err := f.put(3*i, 5, body(3000)); err != nil {
			return err
		}
	}
	return nil
}

func (f *fixture) wantDiskFull(err error) {
	f.t.Helper()
	if wantMessage(f.t, err, "the disk is full"); !errors.Is(err, storage.ErrUnavailable) {
		f.t.Fatalf("got %v, want ErrUnavailable", err)
	}
}

// wantWholePast reads every change from the horizon to the head.
func (f *fixture) wantWholePast() {
	f.t.Helper()
	head, err := f.Head(f.t.Context())
	must(f.t, err)
	horizons, err := storagetest.Horizons(f.t.Context(), f)
	must(f.t, err)
	for after := horizons[pod(0).Scope]; after < head; {
		versions, err := f.Versions(f.t.Context(), storage.Query{Scope: pod(0).Scope, After: after, Through: head, Limit: 500})
		if must(f.t, err); len(versions) == 0 || versions[len(versions)-1].Revision != after+int64(len(versions)) {
			f.t.Fatalf("the history has a hole after revision %d", after)
		}
		after += int64(len(versions))
	}
}

func TestAFullDiskLosesNothingAndWritesResume(t *testing.T) {
	for name, meanwhile := range map[string]func(*fixture, *smalldisk.Disk){
		"in the same process": func(*fixture, *smalldisk.Disk) {},
		"after a stop": func(f *fixture, disk *smalldisk.Disk) {
			must(f.t, f.Close())
			disk.Fill()
			f.reopen(f.path)
		},
		"after a crash": func(f *fixture, disk *smalldisk.Disk) {
			files := content(f.path)
			must(f.t, f.Close())
			disk.Free()
			must(f.t, os.WriteFile(f.path, []byte(files[0]), 0o600))
			must(f.t, os.WriteFile(f.path+walSuffix, []byte(files[1]), 0o600))
			disk.Fill()
			f.reopen(f.path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk := smalldisk.Mount(t, 32<<20)
			f := open(t, filepath.Join(disk.Dir, "store.db"))
			// The room runs out at different points: within the write-ahead log, and in a checkpoint.
			for _, pods := range []int{1, 600, 1500} {
				must(t, f.put(0, pods, body(3000)))
				disk.Fill()
				f.wantDiskFull(f.putUntilItFails())
				if err := f.compact(0); err != nil {
					f.wantDiskFull(err)
				}
				meanwhile(f, disk)
				f.wantDiskFull(f.putUntilItFails())
				f.wantAcknowledged()
				f.wantWholePast()

				disk.Free()
				must(t, f.put(0, 10, body(3000)))
				must(t, f.compact(0))
				f.reopen(f.path)
				f.wantAcknowledged()
			}
		})
	}
}

func TestAFirstOpenOnAFullDiskCanBeRepeated(t *testing.T) {
	disk := smalldisk.Mount(t, 1<<20)
	path := filepath.Join(disk.Dir, "store.db")
	disk.Fill()
	_, err := Open(t.Context(), path)
	wantMessage(t, err, path, "the disk is full")
	disk.Free()
	must(t, open(t, path).put(0, 1, body(10)))
}

// SQLite's limit on the number of pages fails a write as a full disk does, and needs no right to mount.
func TestMemoryAgreesWithTheFileAfterAFailedWrite(t *testing.T) {
	t.Parallel()
	f := open(t, newPath(t))
	for round := range 4 {
		must(t, f.put(0, 200+200*round, body(100)))
		head, err := f.Head(t.Context())
		must(t, err)
		must(t, f.writer.exec(`PRAGMA max_page_count = 1`)) // which means: no more than now
		f.wantDiskFull(f.put(100, 1000, body(3000)))
		if err := f.compact(0); err != nil {
			f.wantDiskFull(err)
		}
		if after, err := f.Head(t.Context()); err != nil || after != head {
			t.Fatalf("got head %d and error %v, want %d", after, err, head)
		}
		f.wantAcknowledged()
		f.wantWholePast()
		must(t, f.writer.exec(`PRAGMA max_page_count = 1000000`))
	}
	f.reopen(crashImage(t, f.path))
	f.wantAcknowledged()
	f.wantWholePast()
}

func TestFilesStayBoundedUnderEndlessUpdatesAndReads(t *testing.T) {
	t.Parallel()
	const pods, size, keep, batchesPerCompaction = 96, 4000, 1 << 20, 12
	f := open(t, newPath(t))
	ctx, stop := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stop()
	reader.Go(func() {
		for ctx.Err() == nil {
			_, _ = f.Snapshot(ctx, func(storage.Change) error { return nil })
		}
	})
	var mainSize, walSize int64
	for i := range 300 { // 38 MB
		must(t, f.put(i*32%pods, 32, body(size)))
		if i%batchesPerCompaction == 0 {
			must(t, f.compact(keep))
		}
		mainSize, walSize = max(mainSize, sizeOfFile(f.path)), max(walSize, sizeOfFile(f.path+walSuffix))
	}
	if needed := int64((pods+32*batchesPerCompaction)*size + keep); mainSize > 2*needed || walSize > 2*maxWALBytes {
		t.Errorf("for %d bytes of data the file grew to %d, and its write-ahead log to %d", needed, mainSize, walSize)
	}
}

func TestAppendPassesAStuckReaderWhichThenEmptiesTheWAL(t *testing.T) {
	f := open(t, newPath(t))
	must(t, f.put(0, 100, body(10)))
	f.wantAcknowledged()

	f.reading.Lock()
	must(t, f.reader.exec(`BEGIN; SELECT count(*) FROM changes`))
	for sizeOfFile(f.path+walSuffix) <= maxWALBytes {
		must(t, f.put(0, 10, body(100_000)))
	}
	must(t, f.reader.exec(`COMMIT`))
	f.reading.Unlock()

	if f.wantAcknowledged(); sizeOfFile(f.path+walSuffix) != 0 {
		t.Errorf("the write-ahead log still has %d bytes", sizeOfFile(f.path+walSuffix))
	}
}

func TestTidyingDoesNotCopyWhatItCannotYetFree(t *testing.T) {
	f, noise := open(t, newPath(t)), make([]byte, 1<<20)
	used := func(followed int64) int64 {
		must(t, f.Tidy(t.Context(), followed, time.Time{}))
		space, err := f.Space(t.Context())
		must(t, err)
		return space.Used
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	must(t, f.put(0, 1, noise))
	created := f.acknowledged[pod(0)]
	must(t, f.put(0, 1, body(10)))
	if behind, level := used(created), used(created+1); max(behind, level) > int64(len(noise))*5/4 {
		t.Errorf("one version of %d bytes takes %d, and then %d", len(noise), behind, level)
	}
}

func TestCompactionWithNothingToDropWritesNothing(t *testing.T) {
	f := filled(t)
	must(t, f.compact(math.MaxInt64))
	before := content(f.path)
	if must(t, f.compact(math.MaxInt64)); content(f.path) != before {
		t.Error("the files were changed")
	}
}

func TestFollowSharesFreshBodies(t *testing.T) {
	f, shared := open(t, newPath(t)), body(1<<20)
	must(t, f.put(0, 1, shared))
	changes, err := f.Follow(t.Context(), 0)
	if must(t, err); &changes[0].Body[0] != &shared[0] {
		t.Error("the body was copied")
	}
}

func TestCompactingEverythingLeavesOnlyLiveRows(t *testing.T) {
	f := filled(t)
	_, err := f.Append(t.Context(), []storage.Txn{{
		Conditions: []storage.Condition{{Key: pod(0), Revision: f.acknowledged[pod(0)]}},
		Changes:    []storage.Change{{Key: pod(0), Deleted: true}},
	}})
	must(t, err)
	must(t, f.compact(0))
	// The archive keeps only its records of shelves and times: no anchors, blocks, lists of rows, lives or runs.
	for table, want := range map[string]int64{"changes": 24, "archive WHERE substr(key, 1, 1) IN (x'61', x'62', x'64', x'6c', x'6e')": 0} {
		got, err := f.writer.queryOne("SELECT count(*) FROM " + table)
		if must(t, err); got.number != want {
			t.Errorf("%s has %d rows, want %d", table, got.number, want)
		}
	}
}

func TestAPurgeLeavesNothingInTheFiles(t *testing.T) {
	t.Parallel()
	f := open(t, newPath(t))
	drivertest.WantPurgeFromFiles(t, f, func() string { return filepath.Dir(f.path) })
}
