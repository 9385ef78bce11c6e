package postgres

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/drivertest"
)

const password = launch.PostgresPassword

func wantRefusal(t *testing.T, url string, words ...string) {
	t.Helper()
	_, err := Open(t.Context(), url, Options{})
	drivertest.WantRefusal(t, err, password, words...)
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for options, want := range map[string]string{
		"sslmode=sometimes":                         "sslmode",
		"connect_timeout=x&sslpassword=" + password: "connect_timeout",
		"schema=a%22b":                              "lower-case",
		"search_path=a":                             "schema=NAME",
	} {
		wantRefusal(t, "postgres://user:"+password+"@127.0.0.1:1/db?"+options, want)
	}
}

func TestThePasswordComesFromTheEnvironmentOrAFile(t *testing.T) {
	url := strings.Replace(newStore(t), ":"+password, "", 1)
	wantRefusal(t, url, "PGPASSWORD", "password_file")
	wantRefusal(t, url+"&password=not-"+password, "authentication failed")
	file := filepath.Join(t.TempDir(), "password")
	testenv.Must(t, os.WriteFile(file, []byte(password+"\r\n"), 0o600))
	open(t, url+"&password_file="+file)
	t.Setenv("PGPASSWORD", password)
	open(t, url)
}

func TestWhatIsNoUsableStoreIsRefused(t *testing.T) {
	t.Parallel()
	url := newStore(t)
	wantRefusal(t, strings.Replace(url, "/db1?", "/absent?", 1), "absent", "create it")
	wantRefusal(t, strings.Replace(url, "/db1?", "/postgres?", 1), "permission denied", "owner")
	wantRefusal(t, url+"&no_such_setting=1", "no_such_setting")

	l := open(t, url)
	sql(t, l, `UPDATE store.keelson_format SET format = 3`)
	wantRefusal(t, url, "format 3", "format 2")

	sql(t, l, `CREATE TABLE public.kine (id integer)`)
	wantRefusal(t, shared.url, "not a Keelson store", "kine", "schema=NAME")
	if got := sql(t, l, `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`); got != "kine" {
		t.Errorf("the refused schema now has %q", got)
	}
}

func TestAServerThatIsAwayIsUnavailable(t *testing.T) {
	proxy, err := launch.NewProxy("")
	testenv.Must(t, err)
	defer proxy.Close()
	_, err = Open(t.Context(), "postgres://user:"+password+"@"+proxy.Address+"/db", Options{})
	if !errors.Is(err, storage.ErrUnavailable) || strings.Contains(err.Error(), password) {
		t.Errorf("got %v", err)
	}
}
