package keelson_test

import (
	"cmp"
	cryptorand "crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/storagequota"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/smalldisk"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

const (
	storageQuotas = "/apis/keelson.dev/v1/storagequotas"
	asMerge       = "Content-Type: application/merge-patch+json"
)

// limited is a workspace of a server, or with no prefix its root.
type limited struct {
	*servertest.Server
	t      *testing.T
	prefix string
}

func startLimited(t *testing.T, config keelson.Config) limited {
	if config.Controllers == nil {
		config.Controllers = []string{"none"}
	}
	return limited{Server: servertest.Start(t, config), t: t}
}

func (l limited) workspace(name string) limited {
	l.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", named(name))
	l.prefix = "/clusters/" + name
	return l
}

func (l limited) quota(name, spec string) {
	l.t.Helper()
	l.Must(201, "POST", l.prefix+storageQuotas, fmt.Sprintf(`{"metadata":{"name":%q},"spec":%s}`, name, spec))
}

func (l limited) maps(namespace string) string {
	return l.prefix + "/api/v1/namespaces/" + namespace + "/configmaps"
}

// noise does not compress to less than three quarters.
func noise(bytes int) string {
	data := make([]byte, bytes)
	_, _ = cryptorand.Read(data) // It never fails.
	return base64.RawURLEncoding.EncodeToString(data)[:bytes]
}

func sizedMap(name string, bytes int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"data":{"k":"%s"}}`, name, noise(bytes))
}

// fill creates objects until one is refused, and returns how many it has made and the refusal.
func (l limited) fill(prefix string, bytes int) (int, servertest.Reply) {
	for i := range 10_000 {
		if reply := l.Do("POST", l.maps("default"), sizedMap(fmt.Sprint(prefix, i), bytes)); reply.Code != 201 {
			return i, reply
		}
	}
	l.t.Fatal("nothing is refused")
	return 0, servertest.Reply{}
}

func (l limited) report() (report storagequota.Report) {
	l.t.Helper()
	if err := json.Unmarshal(l.Must(200, "GET", l.prefix+"/keelson/v1/usage/storage", "").Body, &report); err != nil {
		l.t.Fatal(err)
	}
	return report
}

// used sums the usage of a namespace, and with a resource only of that.
func (l limited) used(namespace, resource string) (sum v1.StorageUsage) {
	for _, row := range l.report().Resources {
		if row.Namespace == namespace && row.Resource == cmp.Or(resource, row.Resource) {
			sum.Objects, sum.LiveBytes, sum.HistoryBytes = sum.Objects+row.Objects, sum.LiveBytes+row.LiveBytes, sum.HistoryBytes+row.HistoryBytes
		}
	}
	return sum
}

func (l limited) until(what string, holds func() bool) {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.t.Fatalf("still waiting until %s", what)
		}
	}
}

func wantRefusal(t *testing.T, reply servertest.Reply, code int, words ...string) {
	t.Helper()
	for _, word := range words {
		if reply.Code != code || !strings.Contains(reply.At("message"), word) {
			t.Errorf("want %d with %q, got %d: %.400s", code, word, reply.Code, reply.Body)
		}
	}
}

func TestAQuotaIsExactUnderConcurrentWritesAndAfterARestart(t *testing.T) {
	t.Parallel()
	config := keelson.Config{Storage: memory.New(), StorageFor: map[string]storage.Log{"leases.coordination.k8s.io": memory.New()}}
	s := startLimited(t, config)
	s.quota("count", `{"namespace":"default","resource":"configmaps","hard":{"objects":37}}`)
	s.quota("size", `{"namespace":"kube-public","hard":{"bytes":"100Ki"}}`)
	var counted atomic.Int64
	var writers sync.WaitGroup
	for i := range 100 {
		writers.Go(func() {
			if s.Do("POST", s.maps("default"), named(fmt.Sprint("m", i))).Code == 201 {
				counted.Add(1)
			}
			// The two stores have a committer each.
			s.Do("POST", s.maps("kube-public"), sizedMap(fmt.Sprint("m", i), 2000))
			s.Do("POST", "/apis/coordination.k8s.io/v1/namespaces/kube-public/leases",
				fmt.Sprintf(`{"metadata":{"name":"l%d"},"spec":{"holderIdentity":%q}}`, i, noise(2000)))
		})
	}
	writers.Wait()
	live := s.used("kube-public", "").LiveBytes
	if counted.Load() != 37 || live > 100<<10 || live < 100<<10-2500 {
		t.Errorf("%d objects were created, and %d bytes", counted.Load(), live)
	}

	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	s = startLimited(t, config)
	wantRefusal(t, s.Do("POST", s.maps("default"), named("more")), 403, `StorageQuota "count"`, "to 37 objects", "used: 37")
	wantRefusal(t, s.Do("POST", s.maps("kube-public")+"?dryRun=All", sizedMap("more", 3000)), 403,
		`StorageQuota "size"`, "102400 bytes", fmt.Sprint(live, " bytes"))
	s.Must(201, "POST", s.maps("kube-system"), sizedMap("elsewhere", 3000))
}

// Whatever is written, a write is refused just if it would take its namespace's live objects above a limit.
func TestRandomWritesAreRefusedJustAboveTheLimits(t *testing.T) {
	t.Parallel()
	const mostObjects, mostBytes = 6, 20_000
	s, random := startLimited(t, keelson.Config{}), rand.New(rand.NewPCG(1, 2))
	s.quota("each", fmt.Sprintf(`{"namespace":"*","resource":"configmaps","hard":{"objects":%d,"bytes":%d}}`, mostObjects, mostBytes))
	s.Must(201, "POST", s.maps("default"), sizedMap("m0", 0))
	overhead := int(s.used("default", "configmaps").LiveBytes)
	s.Must(200, "DELETE", s.maps("default")+"/m0", "")
	s.Must(201, "POST", "/api/v1/namespaces", named("another")) // as long as "default"

	model, refusals := map[string]map[string]int{"default": {}, "another": {}}, 0
	for step := range 300 {
		namespace, name, bytes := []string{"default", "another"}[random.IntN(2)], fmt.Sprint("m", random.IntN(9)), random.IntN(6000)
		sizes, total := model[namespace], 0
		for _, size := range sizes {
			total += size
		}
		old, exists := sizes[name]
		method, path, want := "POST", s.maps(namespace), 201
		if exists {
			method, path, want = "PUT", path+"/"+name, 200
		}
		if exists && random.IntN(3) == 0 {
			s.Must(200, "DELETE", path, "")
			delete(sizes, name)
			continue
		}
		if !exists && len(sizes) == mostObjects || total-old+overhead+bytes > mostBytes {
			want, refusals = 403, refusals+1
		} else {
			sizes[name] = overhead + bytes
		}
		if reply := s.Do(method, path, sizedMap(name, bytes)); reply.Code != want {
			t.Fatalf("step %d: %s of %d bytes with %d in %v: got %d: %.300s", step, method, bytes, total, sizes, reply.Code, reply.Body)
		}
	}
	if refusals < 10 {
		t.Errorf("only %d writes were refused", refusals)
	}
}

func TestATenantCannotRaiseRemoveOrDodgeAQuotaFromAbove(t *testing.T) {
	t.Parallel()
	root := startLimited(t, keelson.Config{})
	root.quota("every", `{"workspace":"*","hard":{"bytes":"50Ki"}}`)
	full, other := root.workspace("full"), root.workspace("other")
	full.Must(404, "DELETE", full.prefix+storageQuotas+"/every", "")
	full.Must(422, "POST", full.prefix+storageQuotas, `{"metadata":{"name":"x"},"spec":{"workspace":"other","hard":{"objects":0}}}`)
	full.quota("every", `{"hard":{"bytes":"1Gi"}}`)
	full.fill("large", 5000)
	_, refusal := full.fill("small", 0)
	wantRefusal(t, refusal, 403, `the root's StorageQuota "every"`, "51200 bytes")

	ballast := fmt.Sprintf(`"annotations":{"k":%q}`, noise(5000))
	for _, dodge := range [][3]string{
		{"POST", "/api/v1/namespaces", `{"metadata":{"name":"new",` + ballast + `}}`},
		{"PATCH", storageQuotas + "/every", `{"metadata":{` + ballast + `}}`},
		{"PATCH", storageQuotas + "/every/status", `{"metadata":{` + ballast + `}}`},
		{"PATCH", "/apis/rbac.authorization.k8s.io/v1/clusterroles/view", `{"metadata":{` + ballast + `}}`},
	} {
		for _, as := range []string{"system:apiserver", "system:keelson-controller"} {
			contentType := map[string]string{"POST": "Content-Type: application/json", "PATCH": asMerge}[dodge[0]]
			reply := full.Do(dodge[0], full.prefix+dodge[1], dodge[2], contentType, "Impersonate-User: "+as, "Impersonate-Group: system:masters")
			wantRefusal(t, reply, 403, "exceeded quota")
		}
	}
	other.Must(201, "POST", other.maps("default"), sizedMap("fine", 5000))
	root.Must(201, "POST", root.maps("default"), sizedMap("fine", 100_000))

	root.quota("copy", `{"workspace":"copy","hard":{"bytes":"10Ki"}}`)
	root.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", `{"metadata":{"name":"copy"},"spec":{"from":{"name":"full"}}}`)
	root.until("a copy that does not fit has failed", func() bool {
		return strings.Contains(root.Must(200, "GET", "/apis/keelson.dev/v1/workspaces/copy", "").At("status.message"), `StorageQuota "copy"`)
	})

	root.until("the status shows the fullest workspace", func() bool {
		status := root.Must(200, "GET", storageQuotas+"/every", "")
		live, _ := strconv.Atoi(status.At("status.used.liveBytes"))
		return status.At("status.workspace") == "full" && live > 50_000
	})
	if report := other.report(); report.Server != nil || len(report.Workspaces) > 0 || report.Quotas[0].Status.Workspace != "other" {
		t.Errorf("a tenant sees %+v", report)
	}
	root.Must(200, "PATCH", storageQuotas+"/every", `{"spec":{"hard":{"bytes":"60Ki"}}}`, asMerge)
	full.Must(201, "POST", full.maps("default"), sizedMap("fine", 5000))
}

// mustStillEnd checks that all that leads to less still works where nothing may grow.
func mustStillEnd(t *testing.T, start func() limited, squeeze func(limited) limited, code int) {
	s := start()
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	s.Must(201, "POST", definitions, `{"metadata":{"name":"lamps.example.com"},"spec":{"group":"example.com","scope":"Cluster",
		"names":{"plural":"lamps","kind":"Lamp"},"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`)
	awaitCode(t, s.Server, 200, "/apis/example.com/v1/lamps")
	s.Must(201, "POST", "/apis/example.com/v1/lamps", `{"apiVersion":"example.com/v1","kind":"Lamp","metadata":{"name":"a"}}`)
	s.Must(201, "POST", "/api/v1/namespaces", named("doomed"))
	s.Must(201, "POST", s.maps("doomed"), named("content"))
	s.Must(201, "POST", s.maps("default"), sizedMap("large", 200_000))
	s.Must(201, "POST", s.maps("default"), `{"metadata":{"name":"held","finalizers":["a.example/x","a.example/y","a.example/z"]}}`)
	s = squeeze(s)

	held := s.maps("default") + "/held"
	s.Must(code, "POST", s.maps("default"), named("new"))
	s.Must(code, "PATCH", held, `{"data":{"a":"b"}}`, asMerge)
	s.Must(200, "PUT", s.maps("default")+"/large", sizedMap("large", 200_000))
	s.Must(200, "PUT", s.maps("default")+"/large", sizedMap("large", 199_000))
	s.Must(200, "DELETE", held, "")
	s.Must(code, "PATCH", held, fmt.Sprintf(`{"metadata":{"finalizers":["a.example/x","a.example/y"]},"data":{"a":%q}}`, noise(2000)), asMerge)
	s.Must(200, "PATCH", held, `{"metadata":{"finalizers":["a.example/x"],"annotations":{"cleaned-up-by":"another manager"}}}`,
		asMerge, "User-Agent: another")
	s.Must(200, "PATCH", held, `{"metadata":{"finalizers":null}}`, asMerge)
	s.Must(404, "GET", held, "")
	for _, path := range []string{"/api/v1/namespaces/doomed", definitions + "/lamps.example.com"} {
		s.Must(200, "DELETE", path, "")
		awaitCode(t, s.Server, 404, path)
	}
	s.quota("another", `{"hard":{"objects":1000}}`)
	s.Must(200, "DELETE", s.maps("default"), "")
}

func TestDeletingAndShrinkingWorkFarAboveAQuota(t *testing.T) {
	t.Parallel()
	config := keelson.Config{Controllers: []string{"namespace"}}
	mustStillEnd(t, func() limited { return startLimited(t, config) }, func(s limited) limited {
		s.quota("tiny", `{"hard":{"bytes":1,"objects":0}}`)
		return s
	}, 403)
}

func TestDeletingAndShrinkingWorkFarAboveTheServersLimit(t *testing.T) {
	t.Parallel()
	config := keelson.Config{Storage: memory.New(), Controllers: []string{"namespace"}}
	mustStillEnd(t, func() limited { return startLimited(t, config) }, func(s limited) limited {
		if err := s.Stop(); err != nil {
			t.Fatal(err)
		}
		config.StorageLimit = 1000
		return startLimited(t, config)
	}, 507)
}

func TestHistoryGivesWayOldestFirstAndOnlyTheTenantsOwn(t *testing.T) {
	t.Parallel()
	const limit, bytes = 200 << 10, 10_000
	s := startLimited(t, keelson.Config{})
	s.quota("size", fmt.Sprintf(`{"namespace":"default","hard":{"bytes":%d}}`, limit))
	rewrite := func(collection string, times int, body func() string) {
		s.Must(201, "POST", collection, body())
		for range times {
			s.Must(200, "PUT", collection+"/x", body())
		}
	}
	aMap := func() string { return sizedMap("x", bytes) }
	rewrite(s.maps("kube-public"), 5, aMap)
	neighbour := s.used("kube-public", "")
	rewrite("/api/v1/namespaces/default/secrets", 5, func() string {
		return fmt.Sprintf(`{"metadata":{"name":"x"},"stringData":{"k":%q}}`, noise(bytes*3/4))
	})
	rewrite(s.maps("default"), 14, aMap)
	fits := func() bool { used := s.used("default", ""); return used.LiveBytes+used.HistoryBytes <= limit }
	s.until("the history fits", fits)
	older, newer := s.used("default", "secrets").HistoryBytes, s.used("default", "configmaps").HistoryBytes
	if older >= 5*bytes || older == 0 || newer < 14*bytes {
		t.Errorf("%d bytes are left of the older history, and %d of the newer", older, newer)
	}

	for range 100 {
		s.Must(200, "PUT", s.maps("default")+"/x", aMap())
		if used := s.used("default", ""); used.LiveBytes+used.HistoryBytes > limit+limit/8+3*bytes {
			t.Fatalf("the usage has reached %+v", used)
		}
	}
	s.fill("m", bytes)
	s.until("the history has given way", fits)
	if used := s.used("default", ""); used.LiveBytes < limit-bytes-1000 || s.used("kube-public", "") != neighbour {
		t.Errorf("after the first refusal the usage is %+v, and the neighbour's %+v", used, s.used("kube-public", ""))
	}
}

func TestAStatusShowsUsageAndThenRests(t *testing.T) {
	t.Parallel()
	root := startLimited(t, keelson.Config{})
	tenant := root.workspace("tenant")
	root.quota("own", `{"hard":{"bytes":"1Gi"}}`)
	root.quota("above", `{"workspace":"tenant","hard":{"bytes":"1Gi"}}`)
	tenant.quota("own", `{"namespace":"default","resource":"configmaps","hard":{"objects":5}}`)
	tenant.Must(201, "POST", tenant.maps("default"), sizedMap("x", 1000))
	tenant.Must(200, "PUT", tenant.maps("default")+"/x", sizedMap("x", 3000))
	want, _ := json.Marshal(tenant.used("default", "configmaps"))
	root.until("the status is "+string(want), func() bool {
		var q v1.StorageQuota
		_ = json.Unmarshal(root.Must(200, "GET", tenant.prefix+storageQuotas+"/own", "").Body, &q)
		got, _ := json.Marshal(q.Status.Used)
		return string(got) == string(want)
	})
	// Statuses are written once a second, so statuses that fed on each other would never leave such a gap.
	revision, since := "", time.Now()
	root.until("nothing is written any more", func() bool {
		if now := root.Must(200, "GET", storageQuotas, "").At("metadata.resourceVersion"); now != revision {
			revision, since = now, time.Now()
		}
		time.Sleep(100 * time.Millisecond)
		return time.Since(since) > 1500*time.Millisecond
	})
	metrics := string(root.Must(200, "GET", "/metrics", "").Body)
	if !strings.Contains(metrics, `keelson_storage_quota_limit_bytes{quota="above"} 1.07`) {
		t.Error("the metrics lack the quota")
	}
}

func TestAWriteRateCountsTheObjectNotThePatch(t *testing.T) {
	t.Parallel()
	s := startLimited(t, keelson.Config{})
	s.Must(201, "POST", s.maps("default"), sizedMap("large", 500_000))
	s.quota("slow", `{"namespace":"default","hard":{"writeRate":"1Ki"}}`)
	large := s.maps("default") + "/large"
	s.Must(200, "PATCH", large, `{"data":{"n":"1"}}`, asMerge)
	reply := s.Do("PATCH", large, `{"data":{"n":"2"}}`, asMerge)
	if wantRefusal(t, reply, 429, `StorageQuota "slow"`, "1024 bytes (1Ki) a second"); reply.Header.Get("Retry-After") != "60" {
		t.Errorf("Retry-After is %q", reply.Header.Get("Retry-After"))
	}
	s.Must(201, "POST", s.maps("kube-public"), named("elsewhere"))
	s.Must(200, "PATCH", large, `{"data":{"k":null}}`, asMerge)
	s.Must(200, "PATCH", storageQuotas+"/slow", `{"spec":{"hard":{"writeRate":"10Mi"}}}`, asMerge)
	s.until("a higher rate pays off the debt sooner", func() bool { return s.Do("PATCH", large, `{"data":{"n":"3"}}`, asMerge).Code == 200 })
}

func TestAQuotaCountsTheWritesOfOtherReplicas(t *testing.T) {
	t.Parallel()
	log := memory.New()
	replicas := []limited{
		startLimited(t, keelson.Config{Storage: &distantLog{Log: log}}),
		startLimited(t, keelson.Config{Storage: &distantLog{Log: log, lag: 5 * time.Millisecond}}),
	}
	replicas[0].quota("count", `{"namespace":"default","resource":"configmaps","hard":{"objects":5}}`)
	for i := range 8 {
		replicas[i%2].Must(map[bool]int{true: 201, false: 403}[i < 5], "POST", defaultMaps, named(fmt.Sprint("m", i)))
	}
	replicas[0].Must(200, "DELETE", defaultMaps+"/m0", "")
	replicas[1].Must(201, "POST", defaultMaps, named("m0"))
}

func TestAWorkspaceWithNoQuotaLeavesRoomForTheOthers(t *testing.T) {
	t.Parallel()
	root := startLimited(t, keelson.Config{StorageLimit: 4 << 20})
	large, small := root.workspace("large"), root.workspace("small")
	small.Must(201, "POST", small.maps("default"), sizedMap("x", 1000))
	small.Must(200, "PUT", small.maps("default")+"/x", sizedMap("x", 2000))
	large.Must(201, "POST", large.maps("default"), sizedMap("x", 100_000))
	for range 60 {
		large.Must(200, "PUT", large.maps("default")+"/x", sizedMap("x", 100_000))
	}
	_, refusal := large.fill("m", 100_000)
	wantRefusal(t, refusal, 507, "close to its storage limit of 4194304 bytes")
	small.Must(201, "POST", small.maps("default"), sizedMap("more", 100_000))
	if kept := small.used("default", "configmaps").HistoryBytes; kept < 1000 {
		t.Errorf("the small workspace has %d bytes of history left", kept)
	}
	_, refusal = root.fill("m", 100_000)
	wantRefusal(t, refusal, 507, "storage limit is 4194304 bytes", "--storage-limit")
}

func TestGrowthIsRefusedBeforeTheDiskIsFull(t *testing.T) {
	disk := smalldisk.Mount(t, 32<<20)
	log, err := sqlite.Open(t.Context(), filepath.Join(disk.Dir, "keelson.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	s := startLimited(t, keelson.Config{Storage: log})
	const bytes = 200_000
	made, refusal := s.fill("m", bytes)
	if wantRefusal(t, refusal, 507, "all that its store has room for"); made*bytes < 10<<20 {
		t.Errorf("only %d objects fit", made)
	}
	for range made {
		s.Must(200, "PUT", s.maps("default")+"/m0", sizedMap("m0", bytes))
	}
	s.Must(200, "DELETE", s.maps("default"), "")
	if again, refusal := s.fill("m", bytes); again < made*3/4 {
		t.Errorf("%d objects fit at first, and %d after all were deleted: %s", made, again, refusal.Body)
	}
}

func TestATenantCannotPileUpQuotas(t *testing.T) {
	t.Parallel()
	tenant := startLimited(t, keelson.Config{}).workspace("a")
	for i := range 4 {
		tenant.quota(fmt.Sprint("q", i), `{"hard":{"objects":100}}`)
	}
	tenant.Must(403, "POST", tenant.prefix+storageQuotas, `{"metadata":{"name":"q4"},"spec":{"hard":{"objects":100}}}`)
	tenant.Must(200, "PATCH", tenant.prefix+storageQuotas+"/q0", `{"spec":{"hard":{"objects":99}}}`, "Content-Type: application/merge-patch+json")
	tenant.quota("q4", `{"resource":"secrets","hard":{"objects":100}}`)
}
