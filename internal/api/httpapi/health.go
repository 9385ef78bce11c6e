package httpapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// healthTimeout bounds a check of the store.
const healthTimeout = 2 * time.Second

type check struct {
	name string
	run  func(context.Context) error
}

// checks returns what a probe tests. A store that is away makes the server unready, but no restart would help.
func (h *Handler) checks(probe string) []check {
	all := []check{
		{"ping", func(context.Context) error { return nil }},
		{"storage", h.service.Store.Ping},
		{"manifests", func(context.Context) error {
			if h.starting.Load() {
				return errStarting
			}
			return nil
		}},
		{"shutdown", func(context.Context) error {
			if h.unready.Load() {
				return errors.New("the server is shutting down")
			}
			return nil
		}},
	}
	switch probe {
	case "livez":
		return all[:1]
	case "healthz":
		return all[:2]
	}
	return all
}

var errStarting = errors.New("the manifests are being applied")

// SetStarting fails /readyz for as long as it is set.
func (h *Handler) SetStarting(starting bool) { h.starting.Store(starting) }

// TurnUnready fails /readyz from now on. Requests are served as before.
func (h *Handler) TurnUnready() { h.unready.Store(true) }

// serveHealth runs a probe's checks, or only the named one. Anyone may ask, so a cause goes only to the log.
func (h *Handler) serveHealth(x *exchange, probe, only string) error {
	checks := slices.DeleteFunc(h.checks(probe), func(c check) bool { return only != "" && c.name != only })
	if len(checks) == 0 {
		return notFound()
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), healthTimeout)
	defer cancel()
	var report strings.Builder
	code, verdict := http.StatusOK, "passed"
	for _, c := range checks {
		if slices.Contains(x.query["exclude"], c.name) {
			fmt.Fprintf(&report, "[+]%s excluded: ok\n", c.name)
		} else if err := c.run(ctx); err != nil {
			h.logger.Warn("a health check failed", "probe", probe, "check", c.name, "error", err)
			fmt.Fprintf(&report, "[-]%s failed: the server's log has the cause\n", c.name)
			code, verdict = http.StatusServiceUnavailable, "failed"
		} else {
			fmt.Fprintf(&report, "[+]%s ok\n", c.name)
		}
	}
	text := fmt.Sprintf("%s%s check %s\n", &report, probe, verdict)
	if code == http.StatusOK && !x.query.Has("verbose") {
		text = "ok"
	}
	x.w.Header().Set("X-Content-Type-Options", "nosniff")
	x.begin(code, "text/plain; charset=utf-8")
	_, err := io.WriteString(x.w, text)
	return err
}
