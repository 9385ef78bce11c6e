//go:build linux

package etcdops

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

// logOf has a record for each row: its type, and the numbers in its data.
func logOf(records ...[]uint64) (text []byte) {
	var tail walTail
	for _, r := range records {
		frame := tail.frame(r[0], protoNumbers(r[1:]...))
		_, _ = tail.read(frame)
		text = append(text, frame...)
	}
	return text
}

func TestTheEndOfALogIsCommittedUnlessItWasReplaced(t *testing.T) {
	write := func(term, index uint64) []uint64 { return []uint64{recordEntry, 0, term, index} }
	state, change := []uint64{recordState, 1, 7, 1}, []uint64{recordEntry, 1, 1, 3}
	whole := logOf(write(1, 1), state, write(1, 2), write(1, 3))
	for name, c := range map[string]struct {
		log  []byte
		want uint64
		err  error
	}{
		"all committed":      {log: logOf(write(1, 1), state)},
		"two more":           {log: append(whole[:len(whole):len(whole)], make([]byte, 512)...), want: 2},
		"a shorter history":  {log: logOf(state, write(1, 2), change, write(1, 4), write(2, 2)), want: 1},
		"a change of voters": {log: logOf(state, write(1, 2), change, write(1, 4)), want: 1},
		"a later snapshot":   {log: logOf(state, write(1, 2), write(1, 3), []uint64{recordSnapshot, 2, 2})},
		"torn":               {log: whole[:len(whole)-9], err: errTornLog},
	} {
		data := t.TempDir()
		must(t, os.MkdirAll(filepath.Join(data, "member/wal"), 0o700))
		must(t, os.WriteFile(filepath.Join(data, "member/wal/0.wal"), c.log, 0o600))
		for _, want := range []uint64{c.want, 0} {
			if got, err := commitLog(data); got != want || !errors.Is(err, c.err) {
				t.Errorf("%s: got %d (%v), want %d", name, got, err, want)
			}
		}
	}
}

func FuzzAStateCanFollowAnyLogThatIsRead(f *testing.F) {
	f.Add(logOf([]uint64{recordState, 1, 7, 1}, []uint64{recordEntry, 0, 1, 2}))
	f.Add([]byte("no log at all"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var tail, again walTail
		if end, err := tail.read(text); err == nil {
			if _, err := again.read(append(text[:end:end], tail.stateFrame(9)...)); err != nil || again.commit != 9 {
				t.Errorf("got %+v (%v)", again, err)
			}
		}
	})
}

func TestARecoveryKeepsTheLastWriteBeforeACrash(t *testing.T) {
	t.Parallel()
	b, c := newBench(t), settings(t, "", "m", filepath.Join(filepath.Dir(testenv.Program(t, "etcdutl")), "etcd"))
	c.EtcdArgs = append(c.EtcdArgs, "--backend-batch-interval=1h") // The write is only in the log.
	b.do(b.Init(c, nil))
	b.put("main", "last")
	i := b.loaded("main")
	must(t, syscall.Kill(etcdPID(t, i), syscall.SIGKILL))
	must(t, i.stop(t.Context()))
	b.do(b.Recover("main"))
	b.wantValue("main", "last")
}
