package admit_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// These tests are about webhooks on a server that has replicas, or a resource in a store of its own.

// sharedLog is one replica's way to a log, whose changes reach it late.
type sharedLog struct {
	storage.Log
	lag time.Duration
}

func (sharedLog) Shared() bool { return true }

func (l sharedLog) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	changes, err := l.Log.Follow(ctx, after)
	time.Sleep(l.lag)
	return changes, err
}

func startWith(t *testing.T, config keelson.Config) cluster {
	config.Controllers = []string{"none"}
	return cluster{servertest.Start(t, config), t}
}

func TestLaterRulesSeeWhatAMutatingWebhookHasWrittenThroughAnotherReplica(t *testing.T) {
	t.Parallel()
	log, hooks := memory.New(), startHooks(t)
	other := startWith(t, keelson.Config{Storage: sharedLog{Log: log}})
	c := startWith(t, keelson.Config{Storage: sharedLog{log, 50 * time.Millisecond}})
	other.create(core+"serviceaccounts", named("default", "")).passes()
	other.hook(hooks, "mutating", "m", "for: CREATE pods", func(servertest.Reply) answer {
		other.create(core+"serviceaccounts", named("made", ""))
		return answer{Patch: fromYAML[any](t, "[{op: add, path: /spec/serviceAccountName, value: made}]")}
	})
	c.pod("p", "").passes("spec.serviceAccountName", "made")
	wantCalls(t, hooks, 1)
}

func TestNoCreateThatWaitsForWebhooksLandsAfterTheSweepOfAnotherStore(t *testing.T) {
	t.Parallel()
	const doomed = namespaces + "/doomed"
	const leases = "/apis/coordination.k8s.io/v1/namespaces/doomed/leases"
	hooks := startHooks(t)
	c := startWith(t, keelson.Config{StorageFor: map[string]storage.Log{"leases.coordination.k8s.io": memory.New()}})
	c.create(namespaces, named("doomed", "")).passes()
	c.hook(hooks, "mutating", "m", "for: CREATE leases", func(servertest.Reply) answer {
		c.delete(doomed)
		return answer{}
	})
	// Whoever empties the namespace trusts this list.
	c.hook(hooks, "validating", "v", "for: CREATE leases", func(servertest.Reply) answer {
		c.get(leases)
		return answer{}
	})
	c.create(leases, named("late", "")).forbidden("being terminated")
	c.get(leases+"/late").fails(http.StatusNotFound, "not found")
}
