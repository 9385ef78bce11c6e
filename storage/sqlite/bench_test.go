//go:build unix

package sqlite

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/storage"
)

// reportCPU reports the process's CPU time from now to the end of the benchmark. The wall time is mostly the disk's.
func reportCPU(b *testing.B, rowsPerOp int) (done func()) {
	used := func() int64 {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	start := used()
	return func() { b.ReportMetric(float64(used()-start)/1e3/float64(b.N*rowsPerOp), "cpu-µs/row") }
}

func BenchmarkCreate(b *testing.B) {
	for _, size := range []int{1000, 4000} {
		for _, batch := range []int{1, 8, 32, 64} {
			b.Run(fmt.Sprintf("bytes=%d/batch=%d", size, batch), func(b *testing.B) {
				f, body := open(b, newPath(b)), body(size)
				defer reportCPU(b, batch)()
				for i := 0; b.Loop(); i += batch {
					must(b, f.put(i, batch, body))
				}
			})
		}
	}
}

func BenchmarkUpdateAndCompact(b *testing.B) {
	const pods, batch = 5000, 32
	for _, size := range []int{1000, 4000} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			f, body := open(b, newPath(b)), body(size)
			must(b, f.put(0, pods+batch, body))
			defer reportCPU(b, batch)()
			for i := 0; b.Loop(); i++ {
				must(b, f.put(i*batch%pods, batch, body))
				if i%100 == 0 {
					must(b, f.compact(1<<20))
				}
			}
		})
	}
}

func BenchmarkFirstOpenAndCommit(b *testing.B) {
	for b.Loop() {
		f := open(b, newPath(b))
		must(b, f.put(0, 1, body(1000)))
		b.StopTimer()
		must(b, f.Close())
		b.StartTimer()
	}
}

func BenchmarkOpenAndSnapshot(b *testing.B) {
	const pods = 10_000
	for _, pastVersions := range []int{0, 10} {
		b.Run(fmt.Sprint("past=", pastVersions*pods), func(b *testing.B) {
			f := open(b, newPath(b))
			for range 1 + pastVersions {
				must(b, f.put(0, pods, body(2000)))
			}
			must(b, f.compact(1<<40))
			f.reopen(f.path)
			defer reportCPU(b, pods)()
			for b.Loop() {
				f.reopen(f.path)
				_, err := f.Snapshot(b.Context(), func(storage.Change) error { return nil })
				must(b, err)
			}
		})
	}
}

func BenchmarkVersions(b *testing.B) {
	f := open(b, newPath(b))
	for range 3 {
		must(b, f.put(0, 1000, body(2000)))
	}
	must(b, f.compact(1<<40))
	defer reportCPU(b, 100)()
	for b.Loop() {
		_, err := f.Versions(b.Context(), storage.Query{Scope: pod(0).Scope, After: 1500, Through: 3000, Limit: 100})
		must(b, err)
	}
}

// This is all that retention asks each minute of a store in which nothing is due.
func BenchmarkShelvesOfIdleWorkspaces(b *testing.B) {
	const workspaces, resources = 10_000, 4
	f := open(b, newPath(b))
	var batch []storage.Txn
	for i := range workspaces * resources {
		key := storage.Key{Scope: storage.Scope{Workspace: int64(i / resources), Resource: fmt.Sprint(i % resources)}, Name: "a"}
		batch = append(batch, storage.Txn{Conditions: []storage.Condition{{Key: key}}, Changes: []storage.Change{{Key: key}}})
	}
	created, err := f.Append(b.Context(), batch)
	must(b, err)
	var updates []storage.Txn // Each workspace has one resource with a past.
	for i := 0; i < len(batch); i += resources {
		batch[i].Conditions[0].Revision, updates = created[i].Revisions[0], append(updates, batch[i])
	}
	_, err = f.Append(b.Context(), updates)
	must(b, errors.Join(err, f.compact(1<<40)))
	defer reportCPU(b, workspaces)()
	for b.Loop() {
		pasts, err := f.Shelves(b.Context(), storage.ShelfQuery{Workspace: storage.AllWorkspaces, Trimmable: true})
		if must(b, err); len(pasts) != workspaces {
			b.Fatalf("got %d shelves", len(pasts))
		}
	}
}
