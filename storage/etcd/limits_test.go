package etcd

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/drivertest"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

// wide replaces as many keys, each in a scope of its own, which takes the most operations.
func wide(keys int, firstRevision int64) (txn storage.Txn) {
	for i := range int64(keys) {
		key := storage.Key{Scope: storage.Scope{Workspace: i}}
		txn.Conditions = append(txn.Conditions, storage.Condition{Key: key, Revision: firstRevision + min(firstRevision, 1)*i})
		txn.Changes = append(txn.Changes, storage.Change{Key: key})
	}
	return txn
}

func TestWhatCannotFitIsRefusedAndTheRestOfItsBatchIsWritten(t *testing.T) {
	l := open(t, newStore(t))
	put := func(kib int) storage.Txn { return drivertest.Put(fmt.Sprint(kib), 0, strings.Repeat("x", kib<<10)) }
	results, err := l.Append(t.Context(), []storage.Txn{
		wide(maxChanges, 0), wide(maxChanges+1, 0), put(1), put(1600), put(1500), put(3000), put(1), wide(maxChanges, 1),
	})
	testenv.Must(t, err)
	tooLarge := storage.ErrTooLarge
	for i, want := range []error{nil, tooLarge, nil, tooLarge, nil, tooLarge, storage.ErrConflict, nil} {
		if !errors.Is(results[i].Err, want) {
			t.Errorf("transaction %d: got %v, want %v", i, results[i].Err, want)
		}
	}
}

func TestTheListenerHearsOfAnothersCommit(t *testing.T) {
	url := newStore(t)
	drivertest.WantAnnouncement(t, open(t, url).listen, open(t, url))
}

func TestChurnLeavesNoKeysBehind(t *testing.T) {
	l := open(t, newStore(t))
	for i := range 5 {
		drivertest.Churn(t, l, fmt.Sprint(i), "body")
	}
	var left []string
	for _, kv := range raw(t, l, clientv3.OpGet(string(l.keys)+"/", clientv3.WithPrefix())).Get().Kvs {
		name, _, _ := strings.Cut(strings.TrimPrefix(string(kv.Key), string(l.keys)), "\x80")
		left = append(left, name)
	}
	// The archive has the records of the scope and of the shelf.
	if got, want := strings.Join(left, " "), "/:archive/h /:archive/p /:filed /:format /:head /:mark"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEtcdsOwnHistoryIsCompactedOnlyWhenOldOrLarge(t *testing.T) {
	for name, c := range map[string]struct {
		age       time.Duration
		bytes     int64
		compacted bool
	}{
		"young and small": {defaultHistoryAge, maxHistoryBytes, false},
		"old":             {time.Nanosecond, maxHistoryBytes, true},
		"large":           {defaultHistoryAge, 100, true},
		"off":             {0, 100, false},
	} {
		l := open(t, newStore(t))
		l.historyAge, l.historyBytes = c.age, c.bytes
		revision := raw(t, l, clientv3.OpPut("/neighbour", name)).Put().Header.Revision
		drivertest.Churn(t, l, "a", "body")
		drivertest.Churn(t, l, "a", "body")
		_, err := client(t, l).Get(t.Context(), "/neighbour", clientv3.WithRev(revision))
		if errors.Is(err, rpctypes.ErrCompacted) != c.compacted {
			t.Errorf("%s: a read of the history got %v", name, err)
		}
		if kvs := raw(t, l, clientv3.OpGet("/neighbour")).Get().Kvs; len(kvs) != 1 || string(kvs[0].Value) != name {
			t.Errorf("%s: the neighbour's key is %v", name, kvs)
		}
	}
}

func TestAReadStartsAgainIfEtcdIsCompactedPastIt(t *testing.T) {
	l := open(t, newStore(t))
	drivertest.Append(t, l, drivertest.Put("a", 0, "body"))
	var live []storage.Change
	attempts := 0
	testenv.Must(t, l.do(t.Context(), func(call *remote.Call) error {
		v, _, err := l.begin(call)
		testenv.Must(t, err)
		if attempts++; attempts == 1 {
			_, err = client(t, l).Compact(call, raw(t, l, clientv3.OpPut("/neighbour", "")).Put().Header.Revision)
			testenv.Must(t, err)
		}
		live, err = v.liveChanges()
		return err
	}))
	changes, err := l.Follow(t.Context(), 0)
	if attempts != 2 || len(live) != 1 || len(changes) != 1 {
		t.Errorf("got %v in %d attempts, and followed %v, %v", live, attempts, changes, err)
	}
}

func TestAMissingKeyIsDamageAndNoHole(t *testing.T) {
	l := open(t, newStore(t))
	for _, name := range []string{"a", "b", "c"} {
		drivertest.Append(t, l, drivertest.Put(name, 0, "body"))
	}
	raw(t, l, clientv3.OpDelete(l.keys.at(changes, 2)))
	drivertest.WantDamage(t, l)
}

// The write-ahead log is left out: it has the bytes until etcd removes its old files.
func TestAPurgeLeavesNothingInTheDatabaseFile(t *testing.T) {
	l := open(t, newStore(t))
	folders, _ := filepath.Glob(filepath.Join(filepath.Dir(server(t).CAFile), "*", "member", "snap"))
	if len(folders) != 1 {
		t.Fatalf("got the folders %q, want one", folders)
	}
	drivertest.WantPurgeFromFiles(t, l, func() string {
		// It commits what etcd still has in memory.
		_, err := pb.NewMaintenanceClient(client(t, l).ActiveConnection()).Hash(t.Context(), &pb.HashRequest{})
		testenv.Must(t, err)
		return folders[0]
	})
}

func TestWithoutCompactionAScrubSaysWhatIsLeftToDo(t *testing.T) {
	err := open(t, newStore(t)+"&compaction=off").Scrub(t.Context())
	if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "etcdctl defrag") {
		t.Errorf("got %v", err)
	}
}

func TestTheLargestVersionThatEtcdTakesCanBeFiled(t *testing.T) {
	l := open(t, newStore(t))
	noise := make([]byte, 3<<19)
	_, _ = rand.Read(noise)
	for size := len(noise) - 3500; ; size -= 200 {
		results, err := l.Append(t.Context(), []storage.Txn{drivertest.Put("a", 0, string(noise[:size]))})
		if testenv.Must(t, err); results[0].Err == nil {
			drivertest.Append(t, l, drivertest.Put("a", results[0].Revisions[0], "small"))
			break
		}
	}
	testenv.Must(t, l.Tidy(t.Context(), 2, time.Time{}))
}
