// Package tenantlog keeps what tenants can cause at will from filling the operator's log, or raising its alarms.
package tenantlog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// period is the least time between two warnings.
	period = 10 * time.Second
	// maxQuoted is how many characters of a value are kept. A tenant's webhook may have worded it.
	maxQuoted = 1000
)

// New returns a logger that writes to another at most one warning in ten seconds, and no error. The lines between go out
// at the debug level, and the next warning counts them. Loggers that are derived from it share that allowance.
func New(to *slog.Logger) *slog.Logger { return slog.New(handler{to.Handler(), new(allowance)}) }

type allowance struct {
	mu   sync.Mutex
	next time.Time
	held int
}

// take reports whether a warning is due, and if so how many have been held back since the last.
func (a *allowance) take(now time.Time) (held int, due bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Before(a.next) {
		a.held++
		return 0, false
	}
	held, a.held, a.next = a.held, 0, now.Add(period)
	return held, true
}

type handler struct {
	slog.Handler
	*allowance
}

func (h handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn {
		return h.Handler.Handle(ctx, r)
	}
	line := slog.NewRecord(r.Time, slog.LevelDebug, r.Message, r.PC)
	held, due := h.take(r.Time)
	if due {
		line.Level = slog.LevelWarn
	}
	if !h.Enabled(ctx, line.Level) {
		return nil
	}
	for a := range r.Attrs {
		line.AddAttrs(slog.String(a.Key, fmt.Sprintf("%.*s", maxQuoted, a.Value)))
	}
	if held > 0 {
		line.AddAttrs(slog.Int("omitted", held))
	}
	return h.Handler.Handle(ctx, line)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.Handler.WithAttrs(attrs), h.allowance}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.Handler.WithGroup(name), h.allowance}
}
