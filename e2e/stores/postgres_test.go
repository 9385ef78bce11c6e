//go:build scenario

package stores

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	server, err := launch.StartPostgres(t.Context(), "fsync=off")
	testenv.Must(t, err)
	defer server.Close()
	url, err := server.NewDatabase(t.Context())
	testenv.Must(t, err)
	sql := func(t *testing.T, statements string) string {
		out, err := server.SQL(t.Context(), "db1", statements)
		testenv.Must(t, err)
		return out
	}
	backend{
		service: &server.Service,
		url:     func(store, address string) string { return server.Via(address, url) + "&schema=" + store },
		save: func(t *testing.T, store string) func() {
			var restore string
			for _, table := range []string{"head", "changes", "live", "archive", "mark"} {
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
			sql(t, "VACUUM (TRUNCATE false) churn.head, churn.changes, churn.live, churn.archive, churn.mark") // as autovacuum would
			size, err := strconv.Atoi(sql(t, "SELECT sum(pg_total_relation_size(oid)) FROM pg_class "+
				"WHERE relkind = 'r' AND relnamespace = 'churn'::regnamespace"))
			testenv.Must(t, err)
			sizes = append(sizes, size)
		}
		if sizes[7] > sizes[2]*5/4 {
			t.Errorf("their bytes after each round: %v", sizes)
		}
	})

	t.Run("the contract holds through PgBouncer, in an unusual database", func(t *testing.T) {
		// Its collation puts "a" before "B", and ignores punctuation.
		url, err := server.NewDatabase(t.Context(),
			"TEMPLATE template0 ENCODING EUC_JP LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'en-u-ka-shifted'")
		testenv.Must(t, err)
		sql(t, "ALTER DATABASE db2 SET default_transaction_isolation = serializable; ALTER DATABASE db2 SET search_path = ''")
		pooler, err := launch.StartPgBouncer(t.Context(), server)
		testenv.Must(t, err)
		defer pooler.Close()
		stores := 0
		storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
			stores++
			url := fmt.Sprint(server.Via(pooler.Address, url), "&timeout=1m&schema=s", stores)
			return func() (storage.Log, error) { return tryOpen(t.Context(), url) }
		}})
	})

	t.Run("the next host takes over from one that is lost", func(t *testing.T) {
		for i, fail := range []func(*launch.Proxy){(*launch.Proxy).Cut, (*launch.Proxy).Blackhole} {
			first := newProxy(t, server.Address)
			log := open(t, fmt.Sprint(server.Via(first.Address+","+server.Address, url), "&timeout=2s&schema=hosts", i))
			wantFollowed(t, log, 0, write(t, log))
			fail(first)
			testenv.Must(t, eventually(t, func(ctx context.Context) error {
				_, err := log.Head(ctx)
				return err
			}))
			wantFollowed(t, log, 1, write(t, log))
		}
	})

	t.Run("the server's certificate is verified", func(t *testing.T) {
		verified := strings.Replace(url, "sslmode=disable", "sslmode=verify-full&schema=tls&sslrootcert=", 1)
		trusted := certify(t, sql(t, "SHOW data_directory"))
		sql(t, "ALTER SYSTEM SET ssl = on")
		testenv.Must(t, server.Restart(t.Context()))
		log := open(t, verified+trusted)
		wantFollowed(t, log, 0, write(t, log))
		_, err := tryOpen(t.Context(), verified+certify(t, t.TempDir()))
		if err == nil || errors.Is(err, storage.ErrUnavailable) || !strings.Contains(err.Error(), "x509") {
			t.Errorf("with another authority, got %v", err)
		}
	})

	t.Run("a standby is not taken for the store", func(t *testing.T) {
		log := open(t, url+"&schema=standby")
		head := write(t, log)
		signal := sql(t, "SHOW data_directory") + "/standby.signal"
		sql(t, "COPY (SELECT) TO '"+signal+"'")
		testenv.Must(t, server.Restart(t.Context()))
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
	testenv.Must(t, err)
	for i, txn := range batch {
		txn.Conditions[0].Revision, txn.Changes[0] = results[i].Revisions[0], storage.Change{Key: txn.Changes[0].Key, Deleted: true}
	}
	_, err = log.Append(t.Context(), batch)
	testenv.Must(t, err)
	testenv.Must(t, storagetest.DropPast(t.Context(), log))
}

// certify puts a certificate and its key where PostgreSQL looks for them, and returns the file of a new authority for it.
func certify(t *testing.T, dataDir string) string {
	authority, err := pki.NewAuthority(time.Now())
	testenv.Must(t, err)
	serving, err := pki.NewServing(authority, []string{"127.0.0.1"}, time.Now)
	testenv.Must(t, err)
	certificate, err := serving.GetCertificate(nil)
	testenv.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	testenv.Must(t, err)
	folder, err := os.Stat(dataDir)
	testenv.Must(t, err)
	for name, content := range map[string][]byte{
		"server.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		"server.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"ca.crt":     authority.CertificatePEM(),
	} {
		testenv.Must(t, os.WriteFile(filepath.Join(dataDir, name), content, 0o600))
		testenv.Must(t, os.Chown(filepath.Join(dataDir, name), int(folder.Sys().(*syscall.Stat_t).Uid), -1))
	}
	return filepath.Join(dataDir, "ca.crt")
}
