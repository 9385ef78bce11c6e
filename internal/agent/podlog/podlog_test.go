package podlog

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func read(t *testing.T, path string, q Query) string {
	t.Helper()
	var text strings.Builder
	if err := Copy(t.Context(), &text, path, q); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func newWriter(t *testing.T, limit int64) *Writer {
	w := NewWriter(filepath.Join(t.TempDir(), "0.log"))
	w.limit = limit
	t.Cleanup(func() { _ = w.file.Close() })
	return w
}

func write(t *testing.T, w *Writer, second int64, text string) {
	t.Helper()
	if err := w.Append(time.Unix(second, 0), "stdout", []byte(text)); err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsWrittenInAnyPiecesIsReadBackAcrossFiles(t *testing.T) {
	for seed := range uint64(30) {
		r, w, all := rand.New(rand.NewPCG(seed, 0)), newWriter(t, 1), ""
		for range keptFiles + 1 {
			piece := ""
			for range 1 + r.IntN(6) {
				piece += []string{"\n", "\n", "a b ", "\r", "\xff F ", strings.Repeat("x", maxTextBytes)}[r.IntN(6)]
			}
			write(t, w, 0, piece)
			all += piece
		}
		lines, last, limit := slices.Collect(strings.Lines(all)), r.Int64N(8), 1+r.Int64N(int64(len(all)))
		for want, q := range map[string]Query{
			all: {}, all[:limit]: {LimitBytes: &limit}, strings.Join(lines[max(len(lines)-int(last), 0):], ""): {TailLines: &last},
		} {
			if got := read(t, w.path, q); got != want {
				t.Fatalf("seed %d, tail %d, limit %d: got %.99q, want %.99q", seed, last, limit, got, want)
			}
		}
	}
}

func TestOnlyTheNewestFilesAreKeptAndTimesSelect(t *testing.T) {
	w := newWriter(t, 1)
	for i := range int64(12) {
		write(t, w, i, fmt.Sprintln(i))
	}
	if got := read(t, w.path, Query{}); got != "7\n8\n9\n10\n11\n" {
		t.Errorf("the log has %q", got)
	}
	if got := read(t, w.path, Query{Since: time.Unix(11, 0), Timestamps: true}); got != "1970-01-01T00:00:11.000000000Z 11\n" {
		t.Errorf("since the last second, the log has %q", got)
	}
	Remove(w.path)
	if left, _ := os.ReadDir(filepath.Dir(w.path)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

// waiter calls a function each time that its reader has caught up.
type waiter struct {
	bytes.Buffer
	waits func()
}

func (w *waiter) Write(data []byte) (int, error) {
	if len(data) == 0 {
		w.waits()
	}
	return w.Buffer.Write(data)
}

func TestAFollowerMissesNothingThroughRotationsAndTheEnd(t *testing.T) {
	w, round := newWriter(t, 60), 0
	var ended atomic.Bool
	follower := &waiter{waits: func() {
		for i := range 5 {
			write(t, w, 0, fmt.Sprint(round, i, ",\n"))
		}
		round++
		ended.Store(round == 3)
	}}
	if err := Copy(t.Context(), follower, w.path, Query{While: func() bool { return !ended.Load() }}); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Split(strings.TrimSpace(follower.String()), "\n"); len(slices.Compact(lines)) != 15 || !slices.IsSorted(lines) {
		t.Errorf("it got %q", lines)
	}
}

func FuzzAnyFileIsReadWithinItsLimit(f *testing.F) {
	f.Add([]byte("2001-01-01T00:00:00Z stdout F one\nbroken\n2001 stderr P:x \n  F\nunfinished"))
	f.Fuzz(func(t *testing.T, content []byte) {
		path := filepath.Join(t.TempDir(), "0.log")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if got := read(t, path, Query{Timestamps: true, TailLines: new(int64(3)), LimitBytes: new(int64(50))}); len(got) > 50 {
			t.Errorf("got %q", got)
		}
	})
}
