package tenantlog

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfErrorsIsOneShortWarningInAPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		logger := New(slog.New(slog.NewTextHandler(&out, nil)))
		for range 100 {
			logger.With("workspace", "a").Error("failed", "error", strings.Repeat("x", 100*maxQuoted))
		}
		time.Sleep(period)
		logger.Warn("again")
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if len(lines) != 2 || !strings.HasSuffix(lines[0], "level=WARN msg=failed workspace=a error="+strings.Repeat("x", maxQuoted)) ||
			!strings.HasSuffix(lines[1], "level=WARN msg=again omitted=99") {
			t.Errorf("the log has %.3000q", lines)
		}
	})
}
