package etcdops

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/keelson-io/keelson/internal/atomicfile"
)

// stampLayout sorts by time, and has no character that a file system minds.
const stampLayout = "20060102T150405.000Z"

func stamp() string { return time.Now().UTC().Format(stampLayout) }

// SaveSnapshot writes the cluster's data to a file. If none is given, it is a new one in the instance's folder for
// snapshots, of which only the newest are kept.
func (m *Machine) SaveSnapshot(name, file string) *Plan {
	i := m.instance(name)
	return &Plan{
		instance: i, concurrent: true,
		check: func(context.Context, Selection) (string, error) {
			if file != "" && exists(file) {
				return "", fmt.Errorf("%s exists; give a new file's name", file)
			}
			return "", cmp.Or(i.load(), m.checkOutside(file))
		},
		Phases: []Phase{
			{"save", "copy the data from a follower, and verify it", func(ctx context.Context) error { return i.saveSnapshot(ctx, file) }},
			{"prune", "remove the oldest snapshots beyond those to keep, unless a file was named", func(context.Context) error {
				if file != "" {
					return nil
				}
				return i.pruneSnapshots()
			}},
		},
	}
}

// snapshotSource spares the leader, and then the network. A healthy member has every write from before the survey.
func (r roster) snapshotSource(ownPeerURL string) Member {
	cost := func(m Member) (cost int) {
		for _, bad := range []bool{!m.answers() || m.Learner, !m.Healthy, m.Leader, m.PeerURL != ownPeerURL} {
			if cost *= 2; bad {
				cost++
			}
		}
		return cost
	}
	return slices.MinFunc(r, func(a, b Member) int { return cost(a) - cost(b) })
}

func (i *instance) saveSnapshot(ctx context.Context, file string) error {
	c, err := i.connect()
	if err != nil {
		return err
	}
	members, err := c.survey(ctx)
	if err != nil {
		return err
	}
	if file == "" {
		if err := os.MkdirAll(i.SnapshotDir, 0o700); err != nil {
			return err
		}
		file = filepath.Join(i.SnapshotDir, i.Name+"-"+stamp()+".db")
	}
	source := members.snapshotSource(i.peerURL())
	if !source.Healthy {
		i.say("  there is no quorum, so the snapshot may lack the last writes")
	}
	if err := c.copySnapshot(ctx, source.Endpoint, file); err != nil {
		return fmt.Errorf("save a snapshot from %s: %w", source.label(), err)
	}
	i.say("  wrote %s, from %s", file, source.label())
	return nil
}

func (c *cluster) copySnapshot(ctx context.Context, endpoint, path string) error {
	return atomicfile.Fill(path, func(file *os.File) error {
		ctx, to, done := c.unlessStalled(ctx, file)
		defer done()
		err := c.call(ctx, endpoint, 0, func(ctx context.Context, a api) error {
			stream, err := a.Snapshot(ctx, &pb.SnapshotRequest{})
			for err == nil {
				var part *pb.SnapshotResponse
				if part, err = stream.Recv(); err == nil {
					_, err = to.Write(part.Blob)
				}
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		})
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return verifySnapshot(file.Name())
	})
}

// verifySnapshot checks a file against the SHA-256 with which etcd ends it.
func verifySnapshot(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	hash, sum := sha256.New(), make([]byte, sha256.Size)
	if info.Mode().IsRegular() && info.Size() > sha256.Size {
		if _, err := io.CopyN(hash, file, info.Size()-sha256.Size); err != nil {
			return err
		}
		if _, err := io.ReadFull(file, sum); err != nil {
			return err
		}
	}
	return unless(bytes.Equal(sum, hash.Sum(nil)), path+" does not end with its checksum: it is damaged, cut short, or no snapshot of etcd")
}

// pruneSnapshots touches only files with the names that saveSnapshot gives for this instance.
func (i *instance) pruneSnapshots() error {
	entries, err := os.ReadDir(i.SnapshotDir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	kept := 0
	for _, entry := range slices.Backward(entries) {
		name, isDraft := atomicfile.Target(entry.Name())
		rest, own := strings.CutPrefix(name, i.Name+"-")
		when, isSnapshot := strings.CutSuffix(rest, ".db")
		taken, err := time.Parse(stampLayout, when)
		switch {
		case !own || !isSnapshot || err != nil || !entry.Type().IsRegular():
		case !isDraft && kept < i.SnapshotKeep:
			kept++
		case !isDraft, time.Since(taken) > day:
			if err := os.RemoveAll(filepath.Join(i.SnapshotDir, entry.Name())); err != nil {
				return err
			}
			i.say("  removed %s", entry.Name())
		}
	}
	return nil
}
