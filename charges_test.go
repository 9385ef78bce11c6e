package keelson_test

import (
	"fmt"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// These tests are about what a writer pays for its events.

func largeMap(number int) string {
	return fmt.Sprintf(`{"metadata":{"name":"m%d"},"data":{"k":"%s"}}`, number, strings.Repeat("x", 900_000))
}

// watchMaps opens so many watches that a write of a largeMap holds back its flow for 3 seconds.
func (l limited) watchMaps() {
	for range 400 * runtime.GOMAXPROCS(0) {
		watch, err := l.Open("GET", l.maps("default")+"?watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan", "",
			"Accept: application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
		if err != nil || watch.StatusCode != http.StatusOK {
			l.t.Fatal(watch, err)
		}
		l.t.Cleanup(func() { _ = watch.Body.Close() })
	}
	l.Settled()
}

// stallAtMia stops the log at the first flush that has a write of hers, until goOn is called or the test ends.
func (l *distantLog) stallAtMia(t *testing.T) (begun <-chan struct{}, goOn func()) {
	reached, stalled := make(chan struct{}), make(chan struct{})
	flushing, goOn := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(stalled) })
	t.Cleanup(goOn)
	l.appending.Store(new(func(batch []storage.Txn) {
		if slices.ContainsFunc(batch, func(txn storage.Txn) bool { return txn.Changes[0].User == "mia" }) {
			flushing()
			<-stalled
		}
	}))
	return reached, goOn
}

// flowAtRest returns a user's flow once it has so many requests, and no more of them begin.
func (l limited) flowAtRest(user string, requests int) (last flow.Flow) {
	unchanged := 0
	l.until("the requests have come to rest", func() bool {
		now := l.flowOf(user, false)
		if unchanged++; now.UnderWay != last.UnderWay || now.UnderWay+now.Waiting < requests {
			unchanged = 0
		}
		last = now
		return unchanged == 5
	})
	return last
}

// heldBack reports whether a user's next request has to wait out a debt.
func (l limited) heldBack(as string) bool {
	l.Must(200, "GET", "/api/v1/namespaces/default", "", as)
	waits := regexp.MustCompile(`request_wait_duration_seconds_sum\{execute="true",flow_schema="global-default".* (.*)`)
	seconds, err := strconv.ParseFloat(string(waits.FindSubmatch(l.Must(200, "GET", "/metrics", "").Body)[1]), 64)
	if err != nil {
		l.t.Fatal(err)
	}
	return seconds > 1
}

func TestWritersOfLargeWatchedObjectsDoNotAllGetInWhileTheLogIsSlow(t *testing.T) {
	t.Parallel()
	writers := 32 + 2*runtime.GOMAXPROCS(0)
	for method, c := range map[string]struct {
		objects int
		request func(writer int) (path, body string)
		header  string
	}{
		"PATCH":  {1, func(i int) (string, string) { return "/m0", fmt.Sprintf(`{"data":{"n":"%d"}}`, i) }, asMerge},
		"POST":   {0, func(i int) (string, string) { return "", largeMap(i) }, "Content-Type: application/json"},
		"DELETE": {writers, func(i int) (string, string) { return fmt.Sprint("/m", i), "" }, "Content-Type: application/json"},
	} {
		t.Run(method, func(t *testing.T) {
			log := &distantLog{Log: memory.New()}
			s := startLimited(t, keelson.Config{Storage: unshared{log}}).letEveryoneIn()
			for i := range c.objects {
				s.Must(201, "POST", s.maps("default"), largeMap(i))
			}
			s.watchMaps()
			begun, _ := log.stallAtMia(t)
			for i := range writers {
				go func() {
					path, body := c.request(i)
					if answer, err := s.Open(method, s.maps("default")+path, body, c.header, asMia); err == nil {
						_ = answer.Body.Close()
					}
				}()
				if i == 0 {
					<-begun
				}
			}
			if s.flowAtRest("mia", writers).Waiting == 0 {
				t.Errorf("all %d are under way, and nothing can hold back their events", writers)
			}
		})
	}
}

func TestWritersThatGatherAtAWebhookGoOnInTurns(t *testing.T) {
	t.Parallel()
	const writers = 12
	log := &distantLog{Log: memory.New()}
	s := startLimited(t, keelson.Config{Storage: unshared{log}}).letEveryoneIn()
	s.watchMaps()
	calls, open := s.holdCreates("configmaps")
	begun, goOn := log.stallAtMia(t)
	count := int64(writers + 2*runtime.GOMAXPROCS(0))
	for i := range count {
		go func() {
			if answer, err := s.Open("POST", s.maps("default"), largeMap(int(i)), asMia); err == nil {
				_ = answer.Body.Close()
			}
		}()
	}
	s.until("all are at the webhook", func() bool { return calls.Load() == count })
	open()
	<-begun
	s.until("none computes", func() bool { return !s.computing() })
	goOn()
	s.Must(201, "POST", "/api/v1/namespaces/default/secrets", named("behind-them"))
	if stored := s.used("default", "configmaps").Objects; stored > count-writers/2 {
		t.Errorf("%d of %d were stored at once", stored, count)
	}
}

func TestAWriteThatIsNotStoredPaysForNoEvents(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*testing.T, limited, *distantLog){
		"over a quota": func(_ *testing.T, s limited, _ *distantLog) {
			s.quota("count", `{"namespace":"default","resource":"configmaps","hard":{"objects":1}}`)
			s.Must(403, "POST", s.maps("default"), largeMap(1), asNed)
		},
		"a dry run": func(_ *testing.T, s limited, _ *distantLog) {
			s.Must(200, "DELETE", s.maps("default")+"?dryRun=All", "", asNed, "Accept: application/json;as=Table;g=meta.k8s.io;v=v1")
		},
		"the loser of a race": func(t *testing.T, s limited, log *distantLog) {
			version := s.Must(200, "GET", s.maps("default")+"/m0", "").At("metadata.resourceVersion")
			patch := fmt.Sprintf(`{"metadata":{"resourceVersion":%q},"data":{"n":"1"}}`, version)
			begun, goOn := log.stallAtMia(t)
			var writers sync.WaitGroup
			writers.Go(func() { s.Do("PATCH", s.maps("default")+"/m0", patch, asMerge, asMia) })
			<-begun
			writers.Go(func() {
				if reply := s.Do("PATCH", s.maps("default")+"/m0", patch, asMerge, asNed); reply.Code != http.StatusConflict {
					t.Errorf("the loser got %d", reply.Code)
				}
			})
			s.flowAtRest("ned", 1)
			s.until("he waits for the key", func() bool { return !s.computing() })
			goOn()
			writers.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			log := &distantLog{Log: memory.New()}
			s := startLimited(t, keelson.Config{Storage: unshared{log}}).letEveryoneIn()
			s.Must(201, "POST", s.maps("default"), largeMap(0))
			s.watchMaps()
			if write(t, s, log); s.heldBack(asNed) {
				t.Error("the writer is held back")
			}
		})
	}
}
