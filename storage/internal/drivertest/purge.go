package drivertest

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
)

// WantPurgeFromFiles checks that a purge and a scrub leave no version of a key in the files of a folder, wherever it
// had come to be, and take nothing of another key. The function has the store write out what it has, and names that folder.
func WantPurgeFromFiles(t *testing.T, log storage.Log, folder func() string) {
	t.Helper()
	ctx := t.Context()
	revisions, secrets := map[string]int64{}, map[string][][]byte{}
	write := func(name string, size int) {
		// Noise is stored as it is, where compression would hide a text from the search.
		noise := make([]byte, size)
		_, _ = rand.Read(noise)
		secrets[name], revisions[name] = append(secrets[name], noise), Append(t, log, Put(name, revisions[name], string(noise)))
	}
	churn := func() {
		for i := range 12 {
			write("leaked", 900<<(i%4*2))
			write("other", 900)
			write(fmt.Sprint("bystander-", i), 900)
		}
	}
	churn()
	// These are dropped, the next are filed, then some are filed but still have their rows, and the last are pending.
	testenv.Must(t, log.Compact(ctx, map[storage.Shelf]storage.Retention{Put("", 0, "").Changes[0].Shelf(): {}}))
	secrets["other"] = nil
	churn()
	testenv.Must(t, log.Tidy(ctx, math.MaxInt64, time.Time{}))
	churn()
	testenv.Must(t, log.Tidy(ctx, 0, time.Time{}))
	churn()
	last := Append(t, log, Put("leaked", revisions["leaked"], "harmless"))

	count := func() map[string]int {
		found, dir := map[string]int{}, folder()
		files, err := os.ReadDir(dir)
		testenv.Must(t, err)
		var all []byte
		for _, file := range files {
			data, _ := os.ReadFile(filepath.Join(dir, file.Name())) // One may have gone since.
			all = append(all, data...)
		}
		for _, name := range []string{"leaked", "other"} {
			for _, secret := range secrets[name] {
				// A page may end anywhere, so any piece counts.
				pieces := [][]byte{secret[:16], secret[len(secret)/2:][:16], secret[len(secret)-16:]}
				if slices.ContainsFunc(pieces, func(piece []byte) bool { return bytes.Contains(all, piece) }) {
					found[name]++
				}
			}
		}
		return found
	}
	if found := count(); found["leaked"] < 36 {
		t.Fatalf("before the purge the search finds only %d of the 36 versions that are kept", found["leaked"])
	}
	testenv.Must(t, log.Purge(ctx, Put("leaked", 0, "").Changes[0].Key, last))
	testenv.Must(t, log.Scrub(ctx))
	if found := count(); found["leaked"] > 0 || found["other"] != 36 {
		t.Errorf("the files have %d of the purged versions, and %d of the other key's 36", found["leaked"], found["other"])
	}
}
