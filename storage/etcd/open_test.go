package etcd

import (
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage/internal/drivertest"
)

func wantRefusal(t *testing.T, url string, words ...string) {
	t.Helper()
	_, err := Open(t.Context(), url, Options{})
	drivertest.WantRefusal(t, err, "secret", words...)
}

// raw does what another user of the same etcd would.
func raw(t *testing.T, l *Log, op clientv3.Op) clientv3.OpResponse {
	t.Helper()
	response, err := client(t, l).Do(t.Context(), op)
	testenv.Must(t, err)
	return response
}

func client(t *testing.T, l *Log) *clientv3.Client {
	t.Helper()
	c, err := l.cluster.members[0].connect(t.Context())
	testenv.Must(t, err)
	return c
}

func TestAURLHasDefaults(t *testing.T) {
	s, err := parseURL("etcd://user@a,[::1],b:1/?tls=true", "from the environment")
	if err != nil || !slices.Equal(s.config.Endpoints, []string{"a:2379", "[::1]:2379", "b:1"}) || s.prefix != "/keelson" ||
		s.config.Password != "from the environment" || s.config.TLS == nil || s.historyAge != defaultHistoryAge {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for rest, want := range map[string]string{
		"/prefix":                         "no member",
		"a:1,etcd://b:2":                  "HOST[:PORT]",
		"a:1/x,b:2":                       "commas",
		"a:1?ca=x":                        "cacert",
		"a:1?cacert=absent.pem":           "absent.pem",
		"a:1?cacert=open_test.go":         "PEM",
		"a:1?cert=x":                      "both",
		"a:1?cert=absent.pem&key=x":       "absent.pem",
		"a:1?tls=false&cacert=ca.pem":     "tls",
		"a:1?compaction=often":            "5m",
		"a:1/" + strings.Repeat("x", 300): "200 bytes",
	} {
		wantRefusal(t, "etcd://user:secret@"+rest, want)
	}
	wantRefusal(t, "etcd://user@a:1", "ETCDCTL_PASSWORD")
	wantRefusal(t, "etcd://:secret@a:1", "no user")
}

func TestWhatIsNoUsableStoreIsRefused(t *testing.T) {
	url := newStore(t)
	l := open(t, url)
	wantRefusal(t, "etcd://"+shared.server.Members[0].Address+"?tls=true", "x509", "cacert=")

	raw(t, l, clientv3.OpPut(l.keys.format(), "3"))
	wantRefusal(t, url, "format 3", "format 2", "newer")
	raw(t, l, clientv3.OpPut(l.keys.format(), "1"))
	wantRefusal(t, url, "format 1", "keelson restore")

	raw(t, l, clientv3.OpPut("/registry/pods/a", "another's"))
	wantRefusal(t, shared.server.URL("registry"), "not a Keelson store", "/registry/")
	if kvs := raw(t, l, clientv3.OpGet("/registry", clientv3.WithPrefix())).Get().Kvs; len(kvs) != 1 {
		t.Errorf("the refused prefix now has %v", kvs)
	}
	open(t, shared.server.URL("reg")) // A prefix ends at a slash.
}
