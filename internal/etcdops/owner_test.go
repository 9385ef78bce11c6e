//go:build linux

package etcdops

import (
	"context"
	"os"
	"path/filepath"
	"testing"
)

func plant(t *testing.T, path string) string {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(claiming("3.6.1", "exit 1")), 0o700))
	return path
}

func TestAnUndoAndAResetSpareWhatWasThere(t *testing.T) {
	b, c := newBench(t), settings(t, "", "m", idleEtcd(t))
	i := b.instance("main")
	notes := plant(t, i.etc("notes.txt"))
	wantError(t, b.try(b.Init(c, nil)), "phase start")
	if files := b.files(); len(files) != 1 || !exists(notes) {
		t.Fatalf("got %q, want only the notes", files)
	}
	must(t, b.prepared(c))
	database := plant(t, i.state("data/member/snap/db"))
	before, err := i.readOrigin()
	must(t, err)
	wantError(t, b.try(b.Init(c, nil)), "phase start")
	if after, err := i.readOrigin(); after != before || !exists(database) {
		t.Fatalf("got the origin %v (%v) and the files %q", after, err, b.files())
	}
	b.do(b.Reset("main"))
	if files := b.files(); len(files) != 1 || !exists(notes) {
		t.Fatalf("got %q, want only the notes", files)
	}
}

func TestNothingThatMustStayLiesWhereAResetRemovesIt(t *testing.T) {
	b, etcd := newBench(t), idleEtcd(t)
	must(t, b.prepared(settings(t, "", "m", etcd)))
	own, link := plant(t, b.instance("main").state("bin/3.6.1/etcd")), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(filepath.Dir(own), link))
	for _, c := range []Config{{Binary: own}, {Binary: link + "/etcd"}, {SnapshotDir: link + "/new/folder"}} {
		wantError(t, b.prepared(c.Over(settings(t, "events", "m", etcd))), "a reset would remove")
	}
	wantError(t, b.try(b.Upgrade("main", Config{Binary: own})), "a reset would remove")
	wantError(t, b.try(b.SaveSnapshot("main", link+"/a.db")), "a reset would remove")
}

func TestARescueChangesNothingBehindALink(t *testing.T) {
	b := newBench(t)
	must(t, b.prepared(settings(t, "", "m", idleEtcd(t))))
	i := b.loaded("main")
	plant(t, i.state("data/member/snap/db"))
	must(t, os.Symlink(t.TempDir(), i.state("data/member/wal")))
	wantError(t, i.rescue(t.Context(), i.state("rescued.db")), "member/wal is a link")
}

func TestAClusterIsFoundedOnlyOnceHoweverItStarts(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	must(t, b.prepared(settings(t, "", "m", realEtcd(t))))
	must(t, b.Start("main").Run(t.Context(), Selection{Skip: []string{"wait"}}))
	must(t, b.await(t.Context(), "the token to go", func(context.Context) error {
		o, err := b.instance("main").readOrigin()
		return unless(err == nil && o.Token == "", "it is there")
	}))
}
