package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/drivertest"
)

func TestCommitsAreSynchronousWhateverTheServersDefault(t *testing.T) {
	t.Parallel()
	l := open(t, newStore(t))
	sql(t, l, `ALTER TABLE store.changes ADD setting text DEFAULT current_setting('synchronous_commit')`)
	drivertest.Append(t, l, drivertest.Put("a", 0, "body"))
	if got := sql(t, l, `SELECT current_setting('synchronous_commit'), setting FROM store.changes`); got != "off|on" {
		t.Errorf("got %q for the default and the commit", got)
	}
}

// freezing is the connection of a client that stops just before the Sync at which PostgreSQL would commit.
type freezing struct{ net.Conn }

func (f freezing) Write(p []byte) (int, error) {
	sent := p
	if bytes.Contains(p, []byte("then it froze")) {
		sent = bytes.TrimSuffix(p, []byte("S\x00\x00\x00\x04"))
	}
	_, err := f.Conn.Write(sent)
	return len(p), err
}

func TestAClientThatFreezesWithinAWriteHoldsUpNobody(t *testing.T) {
	t.Parallel()
	url := newStore(t)
	frozen, other := open(t, url), open(t, url)
	frozen.pool.discard(len(frozen.pool.idle))
	frozen.pool.config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return freezing{conn}, err
	}
	returned := make(chan error, 1)
	go func() {
		_, err := frozen.Append(t.Context(), []storage.Txn{drivertest.Put("a", 0, "then it froze")})
		returned <- err
	}()
	changes, err := other.Follow(t.Context(), 0)
	testenv.Must(t, err)
	drivertest.Append(t, other, drivertest.Put("a", changes[0].Revision, "body"))
	if len(returned) > 0 {
		t.Errorf("the client was not frozen: it got %v", <-returned)
	}
}

func TestTheListenerHearsOfAnothersCommit(t *testing.T) {
	t.Parallel()
	url := newStore(t)
	drivertest.WantAnnouncement(t, open(t, url).listen, open(t, url))
}

func TestChurnLeavesNoRowsBehind(t *testing.T) {
	t.Parallel()
	l := open(t, newStore(t))
	for i := range 5 {
		drivertest.Churn(t, l, fmt.Sprint(i), "body")
	}
	got := sql(t, l, `SELECT (SELECT count(*) FROM store.changes), (SELECT count(*) FROM store.live), count(*) FROM store.archive`)
	if got != "0|0|2" { // The archive has the records of the scope and of the shelf.
		t.Errorf("got %q for the changes, the live keys and the past", got)
	}
}

func TestAMissingRowIsDamageAndNoHole(t *testing.T) {
	t.Parallel()
	l := open(t, newStore(t))
	for _, name := range []string{"a", "b", "c"} {
		drivertest.Append(t, l, drivertest.Put(name, 0, "body"))
	}
	sql(t, l, `DELETE FROM store.changes WHERE revision = 2`)
	drivertest.WantDamage(t, l)
}

// The write-ahead log is left out: it has the bytes until PostgreSQL reuses its segments.
func TestAPurgeLeavesNothingInTheFilesOfTheDatabase(t *testing.T) {
	l := open(t, newStore(t))
	drivertest.WantPurgeFromFiles(t, l, func() string {
		sql(t, l, `ANALYZE store.changes, store.archive; CHECKPOINT`)
		return sql(t, l, `SELECT current_setting('data_directory') || '/base/' || oid FROM pg_database WHERE datname = current_database()`)
	})
}

func TestAScrubWaitsForATransactionThatStillSeesTheRows(t *testing.T) {
	l := open(t, newStore(t))
	drivertest.Append(t, l, drivertest.Put("a", 0, "body"))
	testenv.Must(t, store{l}.Read(t.Context(), func(archive.View) error {
		drivertest.Churn(t, l, "b", "body")
		brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		if err := l.handle.Do(brief, l.outwait); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want it to wait", err)
		}
		return nil
	}))
	testenv.Must(t, l.Scrub(t.Context()))
}
