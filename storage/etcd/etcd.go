// Package etcd is a storage.Log under one prefix of an etcd, which any number of servers can share.
//
// The log is ordinary keys (see layout.go), and owes nothing to etcd's own history, which may be compacted at
// any time. A commit reads the head and what its conditions name, works out all that follows from them, and
// writes that in one etcd transaction on the one condition that the head is unchanged. If it is not, then
// nothing was written, and the commit starts again. That is the only retry of a write.
package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

// Options are the settings that a URL does not hold.
type Options struct {
	// Password is that of the URL's user, unless the URL has one.
	Password string
	// Logger hears of what no call can return, such as a cluster that was rolled back. It may be nil.
	Logger *slog.Logger
}

// Log is one server's handle on a store.
type Log struct {
	*history
	handle  *remote.Handle
	cluster *cluster
	keys    keys
	// writing is held for each commit, since those of one handle could only defeat each other.
	writing chan struct{}

	historyAge   time.Duration // 0 leaves etcd's history alone
	historyBytes int64
}

// history gives the Log the methods of storage.History.
type history = archive.Archive

// Open connects to the store at etcd://[USER[:PASSWORD]@]HOST:PORT[,...][/PREFIX], and sets it up if the prefix
// is empty. The URL's options are tls, cacert, cert, key, compaction, password_file and timeout. An error
// matches storage.ErrUnavailable if trying again later may help.
func Open(ctx context.Context, url string, options Options) (*Log, error) {
	settings, err := parseURL(url, options.Password)
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	l := &Log{
		cluster: newCluster(settings.config), keys: keys(settings.prefix), writing: make(chan struct{}, 1),
		historyAge: settings.historyAge, historyBytes: maxHistoryBytes,
	}
	l.history = archive.New(store{l}, archive.Limits{Changes: editChanges, Bytes: editBytes})
	l.handle = remote.NewHandle(remote.Driver{Name: "etcd", Read: l.changesAfter, Listen: l.listen, Skip: l.skip},
		settings.timeout, options.Logger)
	if err := l.handle.Do(ctx, l.setUp); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Log) setUp(call *remote.Call) error {
	err := l.ensureFormat(call)
	if err == nil {
		_, _, err = l.begin(call)
	}
	switch {
	case errors.Is(err, rpctypes.ErrAuthFailed), errors.Is(err, rpctypes.ErrUserEmpty):
		return remote.Refuse("%w; name the user in the URL, with its password there, in ETCDCTL_PASSWORD, or in a password_file=", err)
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return remote.Refuse("%w; let the user read and write the prefix %q", err, l.keys+"/")
	case remote.IsCertificateError(err):
		return remote.Refuse("%w; name the cluster's CA with cacert=FILE, and a host that its certificate has", err)
	case err != nil && (strings.Contains(err.Error(), "server preface") || strings.Contains(err.Error(), "tls: ")):
		// A member that is just going down looks the same.
		return fmt.Errorf("%w; check that the URL has cacert=, cert= and key= if the member uses TLS, and none of them if not", err)
	}
	return err
}

func (l *Log) ensureFormat(call *remote.Call) error {
	getFormat := clientv3.OpGet(l.keys.format())
	response, err := l.cluster.read(call, getFormat)
	if err == nil && len(rangeOf(response, 0)) == 0 {
		empty := clientv3.Compare(clientv3.CreateRevision(string(l.keys)+"/").WithPrefix(), "=", 0)
		first := []clientv3.Op{clientv3.OpPut(l.keys.format(), fmt.Sprint(format)), clientv3.OpPut(l.keys.head(), newHead().encode())}
		response, err = l.cluster.write(call, empty, first, getFormat)
		if err == nil && response.Succeeded {
			return nil
		}
	}
	if err != nil {
		return err
	}
	var stored int64
	for _, kv := range rangeOf(response, 0) {
		if _, err := fmt.Sscan(string(kv.Value), &stored); err == nil {
			return remote.CheckFormat(stored, format)
		}
	}
	return remote.Refuse("the prefix %q is not a Keelson store: it has other keys; end the URL with one that is not in use", l.keys+"/")
}

// Follow implements storage.Log.
func (l *Log) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	return l.handle.Follow(ctx, after)
}

// listen watches the head from now on. It gives up when the reads move to another member.
func (l *Log) listen(ctx context.Context, ready func(), announce func(remote.Position)) error {
	member, tenure := l.cluster.preferred()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(tenure, cancel)()
	client, err := member.connect(ctx)
	if err != nil {
		return err
	}
	for response := range client.Watch(clientv3.WithRequireLeader(ctx), l.keys.head(), clientv3.WithCreatedNotify()) {
		if err = response.Err(); err == nil {
			ready()
		}
		for _, event := range response.Events {
			if h, ok := decodeHead(event.Kv.Value); ok {
				announce(h.Position)
			}
		}
	}
	return cmp.Or(err, errors.New("the watch has ended"))
}

// Shared is true.
func (l *Log) Shared() bool { return true }

// Scarce is true: see storage.Scarce.
func (l *Log) Scarce() bool { return true }

// Close implements storage.Log.
func (l *Log) Close() error {
	l.handle.Close()
	l.cluster.close()
	return nil
}
