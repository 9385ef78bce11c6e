package etcdops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

type upgrade struct {
	old, next *instance
	cluster   *cluster
	// current means that the member already runs what is wanted.
	current bool
	// switched means that the old etcd has been told to stop, and the new one does not serve yet.
	switched bool
}

// Upgrade moves this member to the Version, the Binary or both that the target gives. With neither, it restarts
// a member whose Binary has been replaced, as by a package manager.
func (m *Machine) Upgrade(name string, target Config) *Plan {
	u := &upgrade{old: m.instance(name), next: m.instance(name)}
	return &Plan{
		instance: u.old, undo: u.undo,
		check: func(ctx context.Context, _ Selection) (string, error) { return "", u.check(ctx, target) },
		Phases: []Phase{
			{"binary", "get the new etcd, and run it to verify its version", u.next.install},
			{"snapshot", "save a snapshot", func(ctx context.Context) error {
				if u.current {
					return nil
				}
				return u.old.saveSnapshot(ctx, "")
			}},
			{"restart", "restart this member with the new etcd, and wait until it serves", u.restart},
			{"prune", "remove the instance's own copies of other versions", u.prune},
		},
	}
}

func (u *upgrade) check(ctx context.Context, target Config) (err error) {
	if err := cmp.Or(target.check(), u.old.checkOutside(target.Binary)); err != nil {
		return err
	}
	var members roster
	if u.cluster, members, err = u.old.open(ctx); err != nil {
		return err
	}
	next := u.next
	next.Config = Config{ReleaseURL: target.ReleaseURL}.Over(u.old.Config)
	if next.Version = target.Over(Config{}).Version; target.Version != "" || target.Binary != "" {
		next.Binary = target.Binary
	}
	if next.Binary != "" {
		if next.Version, err = next.versionOf(ctx, next.Binary, next.Version); err != nil {
			return err
		}
	} else if next.Version == "" {
		return errors.New("say what to upgrade to, with --version or --binary")
	}
	self, listed := members.find(next.peerURL())
	if !listed {
		return errors.New("this member has been removed from its cluster; reset it")
	}
	u.current = self.Version == next.Version && u.old.Version == next.Version && u.old.Binary == next.Binary
	if err := checkStep(cmp.Or(self.Version, u.old.Version), next.Version, members); err != nil || u.current {
		return err
	}
	return members.without(self.PeerURL).checkAllHealthy()
}

// checkStep allows a member to go at most one minor version beyond the oldest member, and never back by one.
func checkStep(from, to string, members roster) error {
	if minor(to) < minor(from) {
		return fmt.Errorf("etcd %s may not read the data of %s; to go back, follow etcd's own procedure for a downgrade", to, from)
	}
	for _, m := range append(roster{{Name: "this member", Version: from}}, members.where(Member.answers)...) {
		if minor(to) > minor(m.Version)+1 {
			return fmt.Errorf("%s runs etcd %s, so %s would skip a minor version; first upgrade every member to 3.%d",
				m.label(), m.Version, to, minor(m.Version)+1)
		}
	}
	return nil
}

func (u *upgrade) restart(ctx context.Context) error {
	if u.current {
		u.old.say("  it already runs etcd %s", u.next.Version)
		return nil
	}
	if !exists(u.next.program("etcd")) {
		return errors.New("the phase binary must run first")
	}
	// The download and the snapshot may have taken long.
	members, err := u.cluster.survey(ctx)
	if err := cmp.Or(err, members.without(u.old.peerURL()).checkAllHealthy()); err != nil {
		return err
	}
	self, _ := members.find(u.old.peerURL())
	u.cluster.handOver(ctx, members, self)
	u.switched = true
	if err := u.next.switchTo(ctx); err != nil {
		return err
	}
	u.switched = false
	return nil
}

// switchTo restarts the member with this instance's settings.
func (i *instance) switchTo(ctx context.Context) error {
	if err := i.stop(ctx); err != nil {
		return err
	}
	if err := i.save(); err != nil {
		return err
	}
	return i.start(ctx)
}

func (u *upgrade) undo(ctx context.Context) error {
	if !u.switched {
		return nil
	}
	return u.old.switchTo(ctx)
}

// prune goes by the config file, which still names the old version if the restart was skipped.
func (u *upgrade) prune(context.Context) error {
	i := u.old.instance(u.old.Name)
	if err := i.load(); err != nil {
		return err
	}
	copies, _ := os.ReadDir(i.state("bin")) // There may be none.
	for _, entry := range copies {
		if dir := filepath.Join(i.state("bin"), entry.Name()); dir != filepath.Dir(i.program("etcd")) {
			if err := os.RemoveAll(dir); err != nil {
				return err
			}
		}
	}
	return nil
}
