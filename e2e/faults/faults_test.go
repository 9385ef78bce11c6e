//go:build scenario

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/keelson-io/keelson/e2e/faults/history"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/storagetest"
)

// fault breaks something for one replica or for all, waits for the proof that it is broken, and mends it.
type fault struct {
	name   string
	inject func(l *load, victim int)
}

func faultsFor(s *store) []fault {
	faults := []fault{
		{"kill a replica", (*load).killReplica},
		{"pause a replica", (*load).pauseReplica},
		{"cut connections", func(l *load, victim int) { l.disconnect(victim, (*launch.Proxy).Cut, func() {}) }},
		{"black-hole connections", func(l *load, victim int) { l.disconnect(victim, (*launch.Proxy).Blackhole, func() {}) }},
		{"lose a commit's reply", (*load).loseReply},
		{"compact at the watch point", (*load).compact},
	}
	if s.shared() {
		faults = append(faults, fault{"kill the store", (*load).killStore}, fault{"pause the store", (*load).pauseStore})
	}
	if s.etcd != nil {
		faults = append(faults, fault{"partition the leader off", (*load).partition}, fault{"flap a member", (*load).flap})
	}
	return faults
}

func TestTheGuaranteesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"sqlite", "postgres", "etcd"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, replicas := startStore(t, name, 3), 1
			if s.shared() {
				if replicas = 2; *length > 0 {
					replicas = 3
				}
			}
			program := built.Path(t)
			l := startLoad(startCluster(t, s, program, make([][]string, replicas)...))
			// What was recorded is checked also when a fault was not got over.
			defer func() {
				for guarantee, example := range l.finish() {
					t.Errorf("not %s: %s", guarantee, example)
				}
			}()

			random, faults := rand.New(rand.NewPCG(*seed, 0)), faultsFor(s)
			l.awaitWrites(l.allBut(-1)...)
			for round := 0; round == 0 || l.now() < *length && !t.Failed(); round++ {
				for _, i := range random.Perm(len(faults)) {
					victim := random.IntN(replicas)
					t.Logf("%s: %s (replica %d)", l.now().Round(time.Millisecond), faults[i].name, victim)
					faults[i].inject(l, victim)
					l.awaitWrites(l.allBut(-1)...)
				}
				l.awaitWatchers()
			}
			if replicas > 1 {
				await(t, "a watch has gone on at another replica", func() bool { return l.handedOver.Load() > 0 })
			}
		})
	}
}

func (l *load) allBut(victim int) (others []int) {
	for i := range l.replicas {
		if i != victim {
			others = append(others, i)
		}
	}
	return others
}

func (l *load) probe(at int, path string, limit time.Duration) int {
	return l.replicas[at].reach.Load().send(limit, http.MethodGet, path, nil).Code
}

func (l *load) expectSilence(victim int) {
	l.t.Helper()
	if code := l.probe(victim, "/livez", 500*time.Millisecond); code != 0 {
		l.t.Errorf("replica %d answered %d, so the fault did not happen", victim, code)
	}
}

// expectUnready waits until a replica has noticed that its store is away. It must then be live and refuse what needs the present.
func (l *load) expectUnready(at int) {
	l.t.Helper()
	await(l.t, fmt.Sprint("replica ", at, " refuses reads"), func() bool {
		return l.probe(at, ours, patience) == http.StatusServiceUnavailable
	})
	r := l.replicas[at]
	r.must(l.t, http.StatusServiceUnavailable, "GET", "/readyz", "")
	r.must(l.t, http.StatusServiceUnavailable, "GET", ours+"&watch=1", "")
	r.must(l.t, http.StatusServiceUnavailable, "DELETE", configMaps+"/none", "")
	r.must(l.t, http.StatusOK, "GET", "/livez", "")
}

func (l *load) killReplica(victim int) { l.whileKilled(victim, func() {}) }

func (l *load) whileKilled(victim int, meanwhile func()) {
	l.replicas[victim].server().Kill()
	l.expectSilence(victim)
	l.awaitWrites(l.allBut(victim)...)
	meanwhile()
	testenv.Must(l.t, l.start(l.replicas[victim]))
}

func (l *load) pauseReplica(victim int) {
	pid := l.replicas[victim].server().PIDs[0]
	testenv.Must(l.t, syscall.Kill(pid, syscall.SIGSTOP))
	l.awaitWrites(l.allBut(victim)...)
	await(l.t, "the replica is frozen", func() bool { return l.probe(victim, "/livez", 500*time.Millisecond) == 0 })
	testenv.Must(l.t, syscall.Kill(pid, syscall.SIGCONT))
}

func (l *load) disconnect(victim int, how func(*launch.Proxy), meanwhile func()) {
	l.replicas[victim].each(how)
	if l.store.shared() {
		l.expectUnready(victim)
	} else {
		l.expectSilence(victim)
	}
	l.awaitWrites(l.allBut(victim)...)
	meanwhile()
	l.heal(victim)
}

func (l *load) heal(victim int) {
	r := l.replicas[victim]
	if !l.store.shared() {
		r.each((*launch.Proxy).Cut) // The clients' own recovery is not under test.
	}
	r.each((*launch.Proxy).Heal)
}

// loseReply lets a write reach the store, and nothing come back. The proof is a write whose client does not
// know its outcome, and that watchers have seen.
func (l *load) loseReply(victim int) {
	for range 10 {
		began, create := l.now(), history.Operation{Verb: history.Create}
		n := l.requests.Add(1)
		create.Key, create.Value = fmt.Sprint("lost-", n), fmt.Sprint("unanswered-", n)
		if r := l.replicas[victim]; l.store.shared() {
			r.each(func(link *launch.Proxy) { link.LoseRepliesAfter(create.Value) })
		} else {
			r.each((*launch.Proxy).LoseReplies)
			time.AfterFunc(time.Second, func() { l.heal(victim) })
		}
		l.perform(victim, create, 0)
		l.heal(victim)
		l.awaitWrites(victim)
		l.awaitWatchers()
		var lost bool
		l.record(func(h *history.History) {
			lost = slices.ContainsFunc(h.Operations, func(op history.Operation) bool {
				return op.Return > began && op.Outcome == history.Unknown && op.Value != "" && l.delivered[op.Value]
			})
		})
		if lost {
			return
		}
	}
	l.t.Error("no commit lost its reply, so the fault did not happen")
}

// compact drops all of the past while a replica is away, which is thus compacted past. Watches then start at
// the horizon, where they must work, and before it, where the replica that was away must refuse them.
func (l *load) compact(victim int) {
	early := l.latest.Load()
	l.awaitWrites(victim)
	var horizon int64
	compact := func() { horizon = l.dropPast(victim) }
	if l.store.shared() {
		l.disconnect(victim, (*launch.Proxy).Cut, func() {
			// Of ten writes some replace a version, so the horizon will be past all that the replica has.
			l.awaitWrites(l.allBut(victim)...)
			compact()
		})
	} else {
		l.whileKilled(victim, compact)
	}
	l.awaitWrites(victim)
	await(l.t, "a watch from before the horizon gets 410", func() bool { return l.watch(victim, early) == 0 })
	l.watch(victim, horizon-1)
	await(l.t, "a watch from the horizon works", func() bool { return l.watch(victim, horizon) > horizon })
}

// dropPast compacts the store as far as it goes, and returns the horizon. SQLite's server must be down.
func (l *load) dropPast(replica int) (horizon int64) {
	log, err := openLog(l.t.Context(), l.store.url(l.store.addresses()...), l.replicas[replica].dataDir)
	testenv.Must(l.t, err)
	defer log.Close()
	await(l.t, "the store is compacted", func() bool {
		err := storagetest.DropPast(l.t.Context(), log)
		horizons, readErr := storagetest.Horizons(l.t.Context(), log)
		horizon = horizons[storage.Scope{Resource: "configmaps"}]
		return err == nil && readErr == nil && l.compactEtcd() == nil
	})
	return horizon
}

func (l *load) killStore(int) {
	for _, server := range l.store.servers {
		server.Kill()
	}
	for i := range l.replicas {
		l.expectUnready(i)
	}
	testenv.Must(l.t, l.store.restart(l.t.Context()))
}

func (l *load) pauseStore(int) {
	for _, server := range l.store.servers {
		server.Pause()
		defer server.Resume()
	}
	for i := range l.replicas {
		l.expectUnready(i)
	}
}

// askEtcd makes a call to one member, past the replicas' links.
func (l *load) askEtcd(member int, call func(context.Context, *clientv3.Client) error) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: l.store.addresses()[member : member+1], Logger: zap.NewNop()})
	testenv.Must(l.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(l.t.Context(), 2*time.Second)
	defer cancel()
	return call(ctx, client)
}

// compactEtcd also drops etcd's own past, on which the driver's watch stands.
func (l *load) compactEtcd() error {
	if l.store.etcd == nil {
		return nil
	}
	return l.askEtcd(0, func(ctx context.Context, client *clientv3.Client) error {
		answer, err := client.Get(ctx, "any")
		if err == nil {
			_, err = client.Compact(ctx, answer.Header.Revision)
		}
		return err
	})
}

// role returns whether a member knows of a leader, and whether it is the leader.
func (l *load) role(member int) (led, leads bool) {
	_ = l.askEtcd(member, func(ctx context.Context, client *clientv3.Client) error {
		status, err := client.Status(ctx, client.Endpoints()[0])
		if err == nil {
			led, leads = status.Leader != 0, status.Leader == status.Header.MemberId
		}
		return err
	})
	return led, leads
}

func (l *load) awaitLeader(except int) (leader int) {
	await(l.t, "etcd has a leader", func() bool {
		leader = (leader + 1) % len(l.store.servers)
		_, leads := l.role(leader)
		return leads && leader != except
	})
	return leader
}

// partition cuts the leader off from its peers but not from the replicas, which must find the majority.
func (l *load) partition(int) {
	leader := l.awaitLeader(-1)
	l.store.etcd.Isolate(leader)
	defer l.store.etcd.Rejoin(leader)
	l.awaitLeader(leader)
	l.awaitWrites(l.allBut(-1)...)
}

// flap makes a member drop out and rejoin again and again, behind the others each time.
func (l *load) flap(member int) {
	for i := range 3 {
		if i == 1 {
			l.store.servers[member].Kill()
			l.awaitWrites(l.allBut(-1)...)
			testenv.Must(l.t, l.store.servers[member].Restart(l.t.Context()))
			continue
		}
		l.store.etcd.Isolate(member)
		await(l.t, "the member has dropped out", func() bool { led, _ := l.role(member); return !led })
		l.store.etcd.Rejoin(member)
		await(l.t, "the member has rejoined", func() bool { led, _ := l.role(member); return led })
	}
}
