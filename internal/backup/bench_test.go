package backup_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/storage"
)

// BenchmarkSQLite moves 10,000 objects of 4 KB that each have one earlier version.
func BenchmarkSQLite(b *testing.B) {
	const objects, versions, perBatch = 10_000, 2, 500
	source := newSQLite(b)
	for first := 0; first < objects; first += perBatch {
		live := make([]int64, perBatch)
		for range versions {
			var batch []storage.Txn
			for i, revision := range live {
				c := storage.Change{Key: storage.Key{Scope: storage.Scope{Resource: "pods"}, Name: fmt.Sprint(first + i)}, Recorded: time.Now()}
				c.Body = []byte(strings.Repeat(fmt.Sprintf(`"field%06d":"v",`, first+i), 220))
				batch = append(batch, storage.Txn{Conditions: []storage.Condition{{Key: c.Key, Revision: revision}}, Changes: []storage.Change{c}})
			}
			for i, result := range must(source.Append(b.Context(), batch)) {
				live[i] = result.Revisions[0]
			}
		}
	}
	file := fileOf(b, backup.Stores{"": source})
	for name, move := range map[string]func(b *testing.B){
		"backup":  func(b *testing.B) { fileOf(b, backup.Stores{"": source}) },
		"restore": func(b *testing.B) { must(0, restore(b, file, backup.Stores{"": newSQLite(b)})) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				move(b)
			}
			b.ReportMetric(float64(b.N*objects*versions)/b.Elapsed().Seconds(), "changes/s")
		})
	}
}
