package history

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/history"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

func TestBadQuestionsAreRefusedWithTheirCause(t *testing.T) {
	s := start(t, keelson.Config{})
	for _, c := range []struct {
		code                int
		method, path, words string
	}{
		{405, "POST", "/at/now" + configMaps, "read-only"},
		{405, "DELETE", "/at/now" + namespaces + "/default", "read-only"},
		{405, "POST", "/at/now" + change.PurgePath, "read-only"},
		{405, "GET", "/at/now" + namespaces + "/default/pods/p/log", "only objects"},
		{404, "GET", "/at/now/keelson/v1/backup", "could not find"},
		{404, "GET", "/at/now/clusters/*/api/v1/secrets?watch=true", "could not find"},
		{400, "GET", "/at/yesterday/api", "RFC 3339"},
		{400, "GET", "/at/0/api", "RFC 3339"},
		{400, "GET", "/at/now/valid/12/api", "RFC 3339"},
		{400, "GET", "/at/9000000000000000000/api", "the latest is"},
		{400, "GET", at(time.Now().Add(time.Hour)) + configMaps, "the server's time is"},
		{410, "GET", "/at/2001-01-01T00:00:00+02:00" + configMaps, "before the horizon"},
		{410, "GET", "/at/5/apis", "before the horizon"},
		{400, "GET", change.HistoryPath + "?name=a", "needs a resource"},
		{400, "GET", change.HistoryPath + "?resource=secrets&name=a", "in namespaces"},
		{400, "GET", change.HistoryPath + "?namspace=a", "namspace"},
		{400, "GET", change.HistoryPath + "?limit=0", "from 1 to"},
		{400, "GET", change.HistoryPath + "?continue=x", "continue token"},
		{400, "GET", change.HistoryPath + "?follow=true&until=now", "no end"},
		{404, "GET", change.HistoryPath + "?resource=deployments", "PLURAL.GROUP"},
		{400, "POST", change.PurgePath + "?resource=secrets&namespace=default", "one object"},
	} {
		wantWords(t, s.Must(c.code, c.method, c.path, "").At("message"), c.words)
	}

	earlier := s.Must(201, "POST", namespaces, `{"metadata":{"name":"first"}}`).At("metadata.resourceVersion")
	s.Must(201, "POST", namespaces, `{"metadata":{"name":"second"}}`)
	token := s.Must(200, "GET", namespaces+"?limit=1", "").At("metadata.continue")
	wantWords(t, s.Must(400, "GET", "/at/"+earlier+namespaces+"?continue="+token, "").At("message"), "a later moment")
}

func TestATableCountsAgesFromItsMoment(t *testing.T) {
	log := &slowClock{Log: memory.New()}
	log.behind.Store(int64(5 * time.Hour))
	s := start(t, keelson.Config{Storage: log})
	const events, table = namespaces + "/default/events", "Accept: application/json;as=Table;v=v1;g=meta.k8s.io"
	seen := time.Now().Add(-15*time.Hour - 30*time.Minute).Format(time.RFC3339)
	then := s.Must(201, "POST", events, `{"metadata":{"name":"e"},"involvedObject":{"namespace":"default"},"lastTimestamp":"`+seen+`"}`)
	wantWords(t, s.Must(200, "GET", events, "", table).At("rows.0.cells.0"), "15h")
	wantWords(t, s.Must(200, "GET", "/at/"+then.At("metadata.resourceVersion")+events, "", table).At("rows.0.cells.0"), "10h")
}

func TestRecordedTimeNeverRunsBackwards(t *testing.T) {
	log := &slowClock{Log: memory.New()}
	s := start(t, keelson.Config{Storage: log})
	var moments []string
	for i, behind := range []time.Duration{-time.Hour, time.Hour} {
		log.behind.Store(int64(behind))
		s.Must(201, "POST", configMaps, fmt.Sprintf(`{"metadata":{"name":"c%d"}}`, i))
		moments = append(moments, stamp(s.changes(fmt.Sprint("resource=configmaps&namespace=default&name=c", i)).Items[0].Recorded))
	}
	first, second := must(time.Parse(time.RFC3339, moments[0])), must(time.Parse(time.RFC3339, moments[1]))
	if second.Before(first) {
		t.Errorf("the changes were recorded at %v", moments)
	}
	// That time is ahead of this server's clock, and yet in its past.
	s.Must(200, "GET", at(second)+configMaps+"/c1", "")
}

func TestAnObjectsHistoryBeginsWithItsEarliestVersionThatIsKept(t *testing.T) {
	log := memory.New()
	s := start(t, keelson.Config{Storage: log})
	old := s.leak()
	shelf := storage.Shelf{Scope: storage.Scope{Resource: "secrets"}, Namespace: "default"}
	must(0, log.Compact(t.Context(), map[storage.Shelf]storage.Retention{shelf: {Since: tick(), Bytes: math.MaxInt64}}))
	s.Must(200, "DELETE", secrets+"/key", "")
	list := s.changes(ofTheSecret[1:] + "&limit=1&objects=true")
	if c := list.Items; len(c) != 2 || c[0].Type != change.Earliest || c[0].After == nil || c[1].Type != change.Deleted ||
		list.Horizon == nil || list.Horizon.Revision != c[0].Revision {
		t.Errorf("got %+v", list)
	}
	for _, early := range []string{"&since=2001-01-01T00:00:00Z", "&since=" + old, "&until=" + old} {
		wantWords(t, s.Must(410, "GET", change.HistoryPath+ofTheSecret+early, "").Body, "horizon")
	}
}

func TestEachWorkspaceHasAPastOfItsOwn(t *testing.T) {
	s := start(t, keelson.Config{})
	s.leak()
	before := at(tick())
	s.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", `{"apiVersion":"keelson.dev/v1","kind":"Workspace","metadata":{"name":"team"}}`)
	const team, role = "/clusters/team", "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:heapster"
	s.Must(201, "POST", team+configMaps, `{"metadata":{"name":"own"}}`)
	then := at(tick())
	s.Must(200, "DELETE", team+configMaps+"/own", "")
	s.Must(200, "DELETE", team+role, "")

	s.Must(200, "GET", team+then+configMaps+"/own", "")
	s.Must(200, "GET", team+then+role, "")
	s.Must(404, "GET", team+"/at/now"+role, "")
	s.Must(404, "GET", then+configMaps+"/own", "")
	s.Must(404, "GET", team+then+secrets+"/key", "")
	s.Must(410, "GET", team+before+configMaps, "")
	wantWords(t, s.Must(200, "GET", team+change.HistoryPath+"?since=2001-01-01T00:00:00Z", "").Body,
		`"type":"Deleted","resource":"clusterroles`, `"own"`, "!password")

	plan := must(history.NewPlan(t.Context(), s.api.Under(team), history.Selection{Namespace: "default"}, history.Moment(then[len("/at/"):])))
	must(0, plan.Apply(t.Context(), func(*history.Step) {}))
	s.Must(200, "GET", team+configMaps+"/own", "")
}

func TestAFollowedFeedGoesOnUntilItsRightIsTaken(t *testing.T) {
	s := start(t, keelson.Config{})
	s.bind("ClusterRole", "view")
	s.grant("history", "configmaps")
	config := s.RESTConfig()
	config.Impersonate.UserName = "ann"
	names, ended := make(chan string, 100), make(chan error)
	go func() {
		query := history.Query{Selection: history.Selection{Namespace: "default"}, Follow: true}
		ended <- history.Changes(t.Context(), must(client.Connect(config)), query, func(page *change.List) error {
			for _, c := range page.Items {
				names <- c.Name
			}
			return nil
		})
	}()
	for _, name := range []string{"first", "second"} {
		s.Must(201, "POST", configMaps, `{"metadata":{"name":"`+name+`"}}`)
		s.await(name+" is shown", func() bool { return len(names) > 0 && <-names == name })
	}
	s.Must(200, "DELETE", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/view", "")
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"third"}}`)
	wantWords(t, <-ended, "forbidden")
	for len(names) > 0 {
		wantWords(t, <-names, "!third")
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestInformersResumeAcrossARestartWithoutAList(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	open := reopening(t, func() storage.Log { return must(sqlite.OpenUnsynced(t.Context(), path)) })
	s := start(t, keelson.Config{Storage: open()})
	s.bind("ClusterRole", "view")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()

	// The informers have only the role view. They are held back while they miss some changes.
	var lists atomic.Int32
	var held atomic.Bool
	config := s.RESTConfig()
	config.Impersonate.UserName = "ann"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if query := r.URL.Query(); !query.Has("watch") || query.Has("sendInitialEvents") {
				lists.Add(1)
			}
			for held.Load() {
				time.Sleep(5 * time.Millisecond)
			}
			return next.RoundTrip(r)
		})
	})
	var informers []cache.SharedInformer
	for range 10 {
		source := cache.NewListWatchFromClient(must(corev1client.NewForConfig(config)).RESTClient(), "configmaps", "default", fields.Everything())
		informer := cache.NewSharedInformer(source, &corev1.ConfigMap{}, 0)
		informers = append(informers, informer)
		go informer.RunWithContext(ctx)
	}
	allHave := func(name string) {
		for _, informer := range informers {
			s.await("an informer has "+name, func() bool {
				_, found, _ := informer.GetStore().GetByKey("default/" + name)
				return found
			})
		}
	}
	create := func(name string) { s.Must(201, "POST", configMaps, fmt.Sprintf(`{"metadata":{"name":%q}}`, name)) }
	for _, name := range []string{"listed", "watched"} {
		create(name)
		allHave(name)
	}

	listed := lists.Swap(0)
	held.Store(true)
	for _, name := range []string{"missed", "later"} {
		must(0, s.Stop())
		s = start(t, keelson.Config{Storage: open(), Listen: strings.TrimPrefix(s.URL(), "https://")})
		create(name)
	}
	held.Store(false)
	allHave("missed")
	allHave("later")
	if listed == 0 || lists.Load() != 0 {
		t.Errorf("%d lists at first, and %d after the restart", listed, lists.Load())
	}
}
