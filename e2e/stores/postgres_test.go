//go:build scenario

package stores

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	server, err := launch.StartPostgres(t.Context(), "fsync=off")
	must(t, err)
	defer server.Close()
	url, err := server.NewDatabase(t.Context())
	must(t, err)
	sql := func(t *testing.T, statements string) string {
		out, err := server.SQL(t.Context(), "db1", statements)
		must(t, err)
		return out
	}
	backend{
		service: &server.Service,
		url:     func(store, address string) string { return server.Via(address, url) + "&schema=" + store },
		save: func(t *testing.T, store string) func() {
			var restore string
			for _, table := range []string{"head", "changes", "live", "scopes"} {
				sql(t, fmt.Sprintf("CREATE TABLE %s_%s AS TABLE %[1]s.%[2]s", store, table))
				restore += fmt.Sprintf("DELETE FROM %s.%s; INSERT INTO %[1]s.%[2]s TABLE %[1]s_%[2]s;", store, table)
			}
			return func() { sql(t, restore) }
		},
	}.run(t)

	t.Run("tables stop growing under churn", func(t *testing.T) {
		log := open(t, url+"&schema=churn&timeout=1m")
		var sizes []int
		for round := range 8 {
			churn(t, log, round)
			sql(t, "VACUUM (TRUNCATE false) churn.head, churn.changes, churn.live, churn.scopes") // as autovacuum would
			size, err := strconv.Atoi(sql(t, "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "+
				"WHERE relkind = 'r' AND relnamespace = 'churn'::regnamespace"))
			must(t, err)
			sizes = append(sizes, size)
		}
		if sizes[7] > sizes[2]*5/4 {
			t.Errorf("their bytes after each round: %v", sizes)
		}
	})

	t.Run("the contract holds through PgBouncer, in an unusual database", func(t *testing.T) {
		url, err := server.NewDatabase(t.Context(), "TEMPLATE template0 ENCODING EUC_JP LOCALE 'C'")
		must(t, err)
		sql(t, "ALTER DATABASE db2 SET default_transaction_isolation = serializable; ALTER DATABASE db2 SET search_path = ''")
		pooler, err := launch.StartPgBouncer(t.Context(), server)
		must(t, err)
		defer pooler.Close()
		stores := 0
		storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
			stores++
			url := fmt.Sprint(server.Via(pooler.Address, url), "&timeout=1m&schema=s", stores)
			return func() (storage.Log, error) { return tryOpen(t.Context(), url) }
		}})
	})

	t.Run("a standby is not taken for the store", func(t *testing.T) {
		log := open(t, url+"&schema=standby")
		head := write(t, log)
		signal := sql(t, "SHOW data_directory") + "/standby.signal"
		sql(t, "COPY (SELECT) TO '"+signal+"'")
		must(t, server.Restart(t.Context()))
		wantUnavailable(t, log, head)
		if _, err := log.Head(t.Context()); err == nil || !strings.Contains(err.Error(), "standby") {
			t.Errorf("got %v", err)
		}
	})
}

// churn creates and deletes new keys, and drops the past.
func churn(t *testing.T, log storage.Log, round int) {
	var batch []storage.Txn
	for i := range 300 {
		batch = append(batch, create(fmt.Sprint(round, i, strings.Repeat("x", 1000)))...)
	}
	results, err := log.Append(t.Context(), batch)
	must(t, err)
	for i, txn := range batch {
		txn.Conditions[0].Revision, txn.Changes[0] = results[i].Revisions[0], storage.Change{Key: txn.Changes[0].Key, Deleted: true}
	}
	_, err = log.Append(t.Context(), batch)
	must(t, err)
	must(t, log.Compact(t.Context(), func(storage.Scope) storage.Retention { return storage.Retention{} }))
}
