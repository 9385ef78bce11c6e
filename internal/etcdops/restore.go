package etcdops

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

// minBump is for a cluster whose revision is ahead of this machine's clock.
const minBump = 1_000_000_000

// Restore makes an instance the only member of a new cluster that has a snapshot's data.
func (m *Machine) Restore(name, file string) *Plan {
	i := m.instance(name)
	return &Plan{
		instance: i,
		check: func(ctx context.Context, _ Selection) (string, error) {
			if err := verifySnapshot(file); err != nil {
				return "", err
			}
			_, err := i.checkAlone(ctx)
			return fmt.Sprintf("This takes %q back to the snapshot, and makes this its only member. Later writes are lost.", name), err
		},
		Phases: []Phase{i.unpackPhase(file), {"stop", "stop etcd", i.stop}, i.swapPhase(), {"start", "start etcd as a new cluster", i.start}},
	}
}

// Recover makes an instance whose cluster has lost its quorum the only member of a new cluster, with the data that it has.
func (m *Machine) Recover(name string) *Plan {
	i := m.instance(name)
	rescued := i.state("rescued.db")
	return &Plan{
		instance: i,
		check: func(ctx context.Context, _ Selection) (string, error) {
			members, err := i.checkAlone(ctx)
			switch {
			case members.hasQuorum():
				m.say("the cluster has a quorum, so there is nothing to recover")
				return "", errNothingToDo
			case err == nil && !i.hasData():
				return "", errors.New("this member has no data; recover on another, or use \"keelson etcd snapshot restore\"")
			}
			return fmt.Sprintf("This makes this member the only one of %q. Writes that have not reached it are lost.", name), err
		},
		Phases: []Phase{
			{"stop", "stop etcd", i.stop},
			{"rescue", "make a snapshot of this member's data", func(ctx context.Context) error { return i.rescue(ctx, rescued) }},
			i.unpackPhase(rescued), i.swapPhase(), {"start", "start etcd as a new cluster", i.start},
		},
	}
}

// checkAlone refuses to make a second cluster beside members of the first, since clients would write to both.
func (i *instance) checkAlone(ctx context.Context) (roster, error) {
	_, members, err := i.open(ctx)
	if err != nil && !errors.Is(err, errSilent) {
		return nil, err
	}
	if others := members.without(i.peerURL()).where(Member.answers); len(others) > 0 {
		return members, fmt.Errorf("other members still run (%s), and clients would see two clusters; first stop or reset them", others.labels())
	}
	return members, i.checkEtcdutl()
}

func (i *instance) unpackPhase(file string) Phase {
	return Phase{"unpack", "make new data from the snapshot, with its revision bumped and marked compacted", func(ctx context.Context) error {
		out, err := output(etcdCommand(ctx, i.program("etcdutl"), "snapshot", "status", "--write-out=json", "--", file))
		if err != nil {
			return err
		}
		var snapshot struct{ Revision int64 }
		if err := json.Unmarshal(out, &snapshot); err != nil {
			return fmt.Errorf("read etcdutl's status of the snapshot: %w", err)
		}
		// The clock, unlike a fixed step, is also ahead of a cluster that was restored from the same snapshot before.
		bump := max(time.Now().UnixMicro()-snapshot.Revision, minBump)
		scratch := i.state("data.partial")
		if err := removeAll(scratch, i.state("data.new")); err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		if _, err := output(etcdCommand(ctx, i.program("etcdutl"), "snapshot", "restore", "--data-dir="+scratch, "--name="+i.Member,
			"--initial-cluster="+i.alone(), "--initial-advertise-peer-urls="+i.peerURL(), "--initial-cluster-token="+rand.Text(),
			"--bump-revision="+strconv.FormatInt(bump, 10), "--mark-compacted", "--", file)); err != nil {
			return err
		}
		i.say("  revision %d becomes %d", snapshot.Revision, snapshot.Revision+bump)
		return atomicfile.Rename(scratch, i.state("data.new"))
	}}
}

func (i *instance) swapPhase() Phase {
	return Phase{"swap", "put the old data aside, and the new in its place", func(ctx context.Context) error {
		if !exists(i.state("data.new")) || i.service().running(ctx) {
			return errors.New("the phases unpack and stop must run first")
		}
		if exists(i.dataDir()) {
			aside := i.state("data.before-" + stamp())
			if err := atomicfile.Rename(i.dataDir(), aside); err != nil {
				return err
			}
			i.say("  the old data is in %s; remove it when you no longer need it", aside)
		}
		if err := i.writeOrigin(i.alone(), ""); err != nil {
			return err
		}
		if err := atomicfile.Rename(i.state("data.new"), i.dataDir()); err != nil {
			return err
		}
		return removeAll(i.state("endpoints"), i.state("rescued.db"))
	}}
}

// copyData copies the member's data, with all of its log committed.
func (i *instance) copyData(to string) error {
	data := os.DirFS(i.dataDir())
	// A link would be copied as one, and the original be changed through it.
	if err := fs.WalkDir(data, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeSymlink {
			return fmt.Errorf("in %s, %s is a link; put a copy of what it names in its place", i.dataDir(), path)
		}
		return err
	}); err != nil {
		return err
	}
	if err := os.CopyFS(to, data); err != nil {
		return err
	}
	kept, err := commitLog(to)
	if errors.Is(err, errTornLog) {
		// etcd knows whether that can be repaired.
		i.say("  %v, so the last writes may be lost", err)
		return nil
	}
	if kept > 0 {
		i.say("  log entries that are kept, though not yet recorded as committed: %d", kept)
	}
	return err
}

// rescue runs etcd by itself on a copy of the data, where no client finds it. The database file alone would lack the
// committed writes that are only in the log.
func (i *instance) rescue(ctx context.Context, file string) error {
	if i.service().running(ctx) {
		return errors.New("etcd is running; run the phase stop first")
	}
	c, err := i.connect()
	if err != nil {
		return err
	}
	scratch := i.state("data.copy")
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := i.copyData(scratch); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	endpoint := "https://" + listener.Addr().String()
	_ = listener.Close()

	running, stop := context.WithCancel(ctx)
	ended := make(chan struct{})
	defer func() { stop(); <-ended }()
	log := &logFile{path: i.state("rescue.log")}
	go func() {
		defer close(ended)
		_ = runEtcd(running, append(i.commandFor(scratch, endpoint, "https://127.0.0.1:0"), "--force-new-cluster"), log)
	}()
	err = i.await(ctx, "etcd to read the copy", func(ctx context.Context) error {
		select {
		case <-ended:
			return final{errors.New("etcd has ended")}
		default:
			_, err := c.listAt(ctx, endpoint, true)
			return err
		}
	})
	if err != nil {
		return fmt.Errorf("%w; see %s, and if the data is damaged, restore a snapshot", err, log.path)
	}
	return c.copySnapshot(ctx, endpoint, file)
}
