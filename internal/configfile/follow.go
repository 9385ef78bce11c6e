package configfile

import (
	"bytes"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// lookEvery is how old the content of a followed file may be when it is used.
const lookEvery = time.Second

// Followed is what a file says, and goes on saying after the file has been changed. The file is looked at
// only when it is used, so one that is idle costs nothing. It is safe for concurrent use.
type Followed[T any] struct {
	path   string
	parse  func(path string, text []byte) (*T, error)
	logger *slog.Logger

	current  atomic.Pointer[T]
	lookedAt atomic.Pointer[time.Time]

	looking sync.Mutex
	// text is the content that was last seen, good or bad, and unreadable is set while there is none.
	text       []byte
	unreadable bool
}

// Follow reads a file, and fails if it is bad. If it goes bad later, that is logged and the last good content stays in force.
func Follow[T any](path string, parse func(path string, text []byte) (*T, error), logger *slog.Logger) (*Followed[T], error) {
	text, err := Text(path)
	if err != nil {
		return nil, err
	}
	first, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	f := &Followed[T]{path: path, parse: parse, logger: logger, text: text}
	f.current.Store(first)
	f.lookedAt.Store(new(time.Time))
	return f, nil
}

// Current returns the same pointer for as long as the file's content stays the same. It returns nil for a nil Followed.
func (f *Followed[T]) Current(now time.Time) *T {
	if f == nil {
		return nil
	}
	if f.due(now) {
		f.look(now)
	}
	return f.current.Load()
}

func (f *Followed[T]) due(now time.Time) bool { return now.Sub(*f.lookedAt.Load()).Abs() >= lookEvery }

func (f *Followed[T]) look(now time.Time) {
	f.looking.Lock()
	defer f.looking.Unlock()
	if !f.due(now) {
		return
	}
	defer f.lookedAt.Store(&now)
	text, err := Text(f.path)
	unreadable := err != nil
	if unreadable == f.unreadable && bytes.Equal(text, f.text) {
		return
	}
	f.text, f.unreadable = text, unreadable
	var next *T
	if err == nil {
		next, err = f.parse(f.path, text)
	}
	if err != nil {
		f.logger.Error("a file has gone bad, and its earlier content stays in force", "error", err)
		return
	}
	f.current.Store(next)
	f.logger.Info("a changed file is in force", "file", f.path)
}
