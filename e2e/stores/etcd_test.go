//go:build scenario

package stores

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/etcd"
)

func startEtcd(t *testing.T, members int, flags ...string) (*launch.Etcd, *clientv3.Client) {
	cluster, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{Members: members, Flags: flags})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{cluster.Members[0].Address}, Logger: zap.NewNop()})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return cluster, client
}

func TestEtcd(t *testing.T) {
	t.Parallel()
	cluster, client := startEtcd(t, 1, "--max-request-bytes=200000", "--bcrypt-cost=4")
	do := func(t *testing.T, op clientv3.Op) clientv3.OpResponse {
		response, err := client.Do(t.Context(), op)
		testenv.Must(t, err)
		return response
	}
	backend{
		service: cluster.Members[0],
		url:     func(store, address string) string { return cluster.URL(store, address) + "?" },
		save: func(t *testing.T, store string) func() {
			saved := do(t, clientv3.OpGet("/"+store+"/", clientv3.WithPrefix())).Get().Kvs
			return func() {
				do(t, clientv3.OpDelete("/"+store+"/", clientv3.WithPrefix()))
				for _, kv := range saved {
					do(t, clientv3.OpPut(string(kv.Key), string(kv.Value)))
				}
			}
		},
	}.run(t)

	t.Run("its own compaction while a follower is cut off loses nothing", func(t *testing.T) {
		proxy := newProxy(t, cluster.Members[0].Address)
		follower, writer := open(t, cluster.URL("compacted", proxy.Address)), open(t, cluster.URL("compacted"))
		wantFollowed(t, follower, 0, write(t, writer))
		proxy.Cut()
		write(t, writer)
		last := write(t, writer)
		_, err := client.Compact(t.Context(), do(t, clientv3.OpPut("/neighbour", "")).Put().Header.Revision, clientv3.WithCompactPhysical())
		testenv.Must(t, err)
		proxy.Heal()
		wantFollowed(t, follower, 1, last)
	})

	t.Run("batches are split for a limit below the default", func(t *testing.T) {
		churn(t, open(t, cluster.URL("split")+"?timeout=1m"), 0)
	})

	t.Run("a user needs rights to the prefix alone", func(t *testing.T) {
		second := func(_ any, err error) { testenv.Must(t, err) }
		ctx := t.Context()
		for _, name := range []string{"root", "keelson"} {
			second(client.UserAdd(ctx, name, "secret"))
			second(client.RoleAdd(ctx, name))
			second(client.UserGrantRole(ctx, name, name))
		}
		second(client.RoleGrantPermission(ctx, "keelson", "/own/", "/own0", clientv3.PermissionType(clientv3.PermReadWrite)))
		second(client.AuthEnable(ctx))
		address := cluster.Members[0].Address
		for url, want := range map[string]string{
			"etcd://" + address + "/own":                     "ETCDCTL_PASSWORD",
			"etcd://keelson:not-secret@" + address + "/own":  "authentication failed",
			"etcd://keelson:secret@" + address + "/anothers": `read and write the prefix "/anothers/"`,
		} {
			_, err := tryOpen(ctx, url)
			text := fmt.Sprint(err)
			if errors.Is(err, storage.ErrUnavailable) || !strings.Contains(text, want) || strings.Contains(text, "secret") {
				t.Errorf("%s: got %v, want a mention of %s", url, err, want)
			}
		}
		log, err := etcd.Open(ctx, "etcd://keelson@"+address+"/own?timeout=1m", etcd.Options{Password: "secret"})
		testenv.Must(t, err)
		defer log.Close()
		churn(t, log, 0)
		eager := open(t, "etcd://keelson:secret@"+address+"/own?compaction=1ns")
		err = eager.Tidy(ctx, 0, time.Time{})
		if err == nil || !strings.Contains(err.Error(), "compaction=off") {
			t.Errorf("compacting etcd without the role root: got %v", err)
		}
		testenv.Must(t, cluster.Restart(ctx)) // It forgets its tokens.
		write(t, log)
	})
}

func TestAnEtcdMemberThatIsCutOffOrFrozen(t *testing.T) {
	t.Parallel()
	cluster, _ := startEtcd(t, 3)
	for i, fault := range []struct{ begin, end func() }{
		{func() { cluster.Isolate(0) }, func() { cluster.Rejoin(0) }},
		{cluster.Members[1].Pause, cluster.Members[1].Resume},
	} {
		faulty, second, third := cluster.Members[i].Address, cluster.Members[i+1].Address, cluster.Members[(i+2)%3].Address
		pinned := open(t, cluster.URL("store", faulty)+"?timeout=1s")
		free, healthy := open(t, cluster.URL("store", faulty, second, third)), open(t, cluster.URL("store", second, third))
		before := write(t, healthy)
		wantFollowed(t, pinned, 0, before)
		wantFollowed(t, free, 0, before)

		fault.begin()
		wantFollowed(t, free, before, write(t, healthy))
		wantUnavailable(t, pinned, before)
		after := write(t, free)
		fault.end()
		testenv.Must(t, eventually(t, func(ctx context.Context) error {
			head, err := pinned.Head(ctx)
			if err == nil && head < after {
				t.Errorf("got the old head %d after %d", head, after)
			}
			return err
		}))
		wantFollowed(t, pinned, before, after)
	}
}
