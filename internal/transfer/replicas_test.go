package transfer_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// laggingLog is one replica's handle on a shared log, whose changes reach it late.
type laggingLog struct {
	storage.Log
	lag time.Duration
}

func (laggingLog) Shared() bool { return true }

func (l laggingLog) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	defer time.Sleep(l.lag)
	return l.Log.Follow(ctx, after)
}

func TestAnImportMayGoThroughSeveralReplicas(t *testing.T) {
	t.Parallel()
	main, widgets := memory.New(), memory.New()
	var replicas []*servertest.Server
	// The first runs the controllers, and sees the two stores at different times.
	for _, lag := range [][2]time.Duration{{0, 20 * time.Millisecond}, {10 * time.Millisecond, 0}, {time.Millisecond, time.Millisecond}} {
		replicas = append(replicas, servertest.Start(t, keelson.Config{
			Storage: laggingLog{main, lag[0]}, StorageFor: map[string]storage.Log{"widgets.example.com": laggingLog{widgets, lag[1]}},
		}))
	}
	config, turn := replicas[0].RESTConfig(), new(atomic.Int64)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			r = r.Clone(r.Context())
			r.URL.Host = strings.TrimPrefix(replicas[turn.Add(1)%3].RESTConfig().Host, "https://")
			return next.RoundTrip(r)
		})
	})
	for range 2 {
		if report := must(tryImport(t.Context(), config, cluster(), false)); report.Failures() > 0 {
			t.Fatalf("these failed: %v", report.Failed)
		}
		for _, s := range replicas {
			wantCluster(t, s)
		}
	}
}

func TestAnOwnerThatCannotBeReadIsNotTakenForMissing(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	const owner = "/api/v1/namespaces/default/configmaps/owner"
	uid := s.Must(201, "POST", "/api/v1/namespaces/default/configmaps", `{"metadata":{"name":"owner"}}`).At("metadata.uid")
	dependent := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"dependent","uid":"uid-dependent",
		"ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"` + uid + `"}]}}`
	config := s.RESTConfig()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == owner {
				return &http.Response{StatusCode: http.StatusInternalServerError, Status: "500", Body: http.NoBody}, nil
			}
			return next.RoundTrip(r)
		})
	})
	if _, err := tryImport(t.Context(), config, dependent, false); err == nil || !strings.Contains(err.Error(), "look for the owner") {
		t.Errorf("got %v, want the import to fail", err)
	}
	importText(t, s, dependent, false, 0)
	wantFields(t, s, "/api/v1/namespaces/default/configmaps/dependent", "metadata.ownerReferences.0.uid", uid)
}
