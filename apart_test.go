package keelson_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

type stores = map[string]storage.Log

const (
	defaultEvents = "/api/v1/namespaces/default/events"
	gizmos        = "gizmos.example.com"
	gizmosPath    = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + gizmos
)

func event(name string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"involvedObject":{"namespace":"default"}}`, name)
}

func gizmosIn(namespace string) string {
	return "/apis/example.com/v1/namespaces/" + namespace + "/gizmos"
}

func gizmo(metadata string) string {
	return `{"apiVersion":"example.com/v1","kind":"Gizmo","metadata":{` + metadata + `}}`
}

func defineGizmos(t *testing.T, s *servertest.Server) {
	s.Must(201, "POST", strings.TrimSuffix(gizmosPath, "/"+gizmos), `{"metadata":{"name":"gizmos.example.com"},"spec":{
		"group":"example.com","scope":"Namespaced","names":{"plural":"gizmos","kind":"Gizmo"},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`)
	awaitCode(t, s, 200, gizmosIn("default"))
}

func liveIn(t *testing.T, log storage.Log, resource string) (names []string) {
	if _, err := log.Snapshot(t.Context(), func(c storage.Change) error {
		if c.Resource == resource {
			names = append(names, c.Name)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return names
}

func expectRefusal(t *testing.T, config keelson.Config, want string) {
	t.Helper()
	s, err := keelson.Start(t.Context(), config)
	if err == nil {
		_ = s.Stop()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("want an error with %q, got %v", want, err)
	}
}

func TestWhatCannotHaveAStoreOfItsOwnIsRefusedWithTheReason(t *testing.T) {
	main, one := memory.New(), memory.New()
	for want, apart := range map[string]stores{
		`stored as "events"`:                     {"events.events.k8s.io": one},
		`stored as "deployments.apps"`:           {"Deployment": one},
		`stored as "leases.coordination.k8s.io"`: {"leases": one},
		"no such resource":                       {"evnets": one},
		"there is no such":                       {"authorities.keelson.dev": one},
		"an eviction changes":                    {"pods": one},
		"to judge other requests":                {"roles.rbac.authorization.k8s.io": one},
		"that is the main store":                 {"events": main},
		"also the store for events":              {"events": one, gizmos: one},
		"is nil":                                 {"events": nil},
		"also holds":                             {"events": &distantLog{Log: main}},
		"that of another resource":               {"events": one, gizmos: &distantLog{Log: one}},
	} {
		expectRefusal(t, keelson.Config{Storage: main, StorageFor: apart, Logger: slog.New(slog.DiscardHandler)}, want)
	}
	shared := &distantLog{Log: main}
	expectRefusal(t, keelson.Config{Storage: shared, StorageFor: stores{"events": one}}, "each would have objects of its own")
	leases := stores{"leases.coordination.k8s.io": &distantLog{Log: one}}
	expectRefusal(t, keelson.Config{Storage: shared, StorageFor: leases}, "which replica")
}

func TestNoObjectsAreLeftBehindUnnoticed(t *testing.T) {
	main, own, none := &distantLog{Log: memory.New()}, &distantLog{Log: memory.New()}, []string{"none"}
	plain := keelson.Config{Storage: main, Controllers: none}
	apart := keelson.Config{Storage: main, Controllers: none, StorageFor: stores{"events": own}}

	old := servertest.Start(t, plain)
	version := old.Must(201, "POST", defaultEvents, event("a")).At("metadata.resourceVersion")
	expectRefusal(t, apart, "the main store holds 1 events")
	old.Must(200, "DELETE", defaultEvents+"/a", "")

	s := servertest.Start(t, apart)
	s.Must(201, "POST", defaultEvents, event("b"))
	s.Must(200, "GET", "/apis/events.k8s.io/v1/namespaces/default/events/b", "")
	s.Must(410, "GET", defaultEvents+"?resourceVersionMatch=Exact&resourceVersion="+version, "")
	old.Must(503, "GET", defaultEvents+"?resourceVersion=0", "")
	if inMain, inOwn := liveIn(t, main, "events"), liveIn(t, own, "events"); len(inMain) != 0 || len(inOwn) != 1 {
		t.Errorf("the main store has the events %q, and their own %q", inMain, inOwn)
	}

	expectRefusal(t, plain, "--abandon-storage-for events")
	expectRefusal(t, keelson.Config{Storage: main, StorageFor: stores{"events": &distantLog{Log: memory.New()}}}, "is not the one")
	plain.AbandonStorageFor = []string{"events"}
	servertest.Start(t, plain).Must(404, "GET", defaultEvents+"/b", "")
	servertest.Start(t, apart).Must(200, "GET", defaultEvents+"/b", "")
}

func TestAMisspeltCustomResourceIsWarnedOfAndForgotten(t *testing.T) {
	var log bytes.Buffer
	main := memory.New()
	s := servertest.Start(t, keelson.Config{
		Storage: main, StorageFor: stores{"gizmo.example.com": &distantLog{Log: memory.New()}}, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	if err := s.Stop(); err != nil || !strings.Contains(log.String(), "check the spelling") {
		t.Errorf("got %v, and the log %q", err, &log)
	}
	servertest.Start(t, keelson.Config{Storage: main})
}

func TestOnlyItsResourceSuffersFromAStoreThatIsDown(t *testing.T) {
	own := &distantLog{Log: memory.New()}
	own.down.Store(true)
	s := servertest.Start(t, keelson.Config{StorageFor: stores{"events": own}})
	othersWork := func(name string) {
		s.Must(503, "POST", defaultEvents, event(name))
		s.Must(503, "GET", defaultEvents, "")
		s.Must(200, "GET", "/readyz", "")
		s.Must(201, "POST", "/api/v1/namespaces", named(name))
		awaitCode(t, s, 200, "/api/v1/namespaces/"+name+"/serviceaccounts/default")
		uid := s.Must(201, "POST", defaultMaps, named(name)).At("metadata.uid")
		s.Must(201, "POST", defaultMaps, fmt.Sprintf(`{"metadata":{"name":"dependent","ownerReferences":[
			{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q,"blockOwnerDeletion":true}]}}`, name, uid))
		s.Must(200, "DELETE", defaultMaps+"/"+name+"?propagationPolicy=Foreground", "")
		awaitCode(t, s, 404, defaultMaps+"/"+name)
	}
	othersWork("at-start")
	s.Must(503, "GET", defaultEvents+"?resourceVersion=0", "")

	own.down.Store(false)
	awaitCode(t, s, 200, defaultEvents)
	s.Must(201, "POST", defaultEvents, event("a"))
	own.down.Store(true)
	othersWork("later")

	const doomed = "/api/v1/namespaces/later"
	s.Must(200, "DELETE", doomed, "")
	awaitCode(t, s, 404, doomed+"/serviceaccounts/default")
	s.Must(200, "GET", doomed, "")
	own.down.Store(false)
	awaitCode(t, s, 404, doomed)
}

func TestQuotaAndGarbageCollectionReachAcrossStores(t *testing.T) {
	main, own := memory.New(), memory.New()
	var replicas [2]*servertest.Server
	for i := range replicas {
		replicas[i] = servertest.Start(t, keelson.Config{Storage: &distantLog{Log: main}, StorageFor: stores{gizmos: &distantLog{Log: own}}})
	}
	s := replicas[0]
	defineGizmos(t, s)
	const quotas = "/api/v1/namespaces/default/resourcequotas"
	s.Must(201, "POST", quotas, `{"metadata":{"name":"q"},"spec":{"hard":{"count/gizmos.example.com":"5"}}}`)
	owned := fmt.Sprintf(`"generateName":"g","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":%q}]`,
		s.Must(201, "POST", defaultMaps, named("owner")).At("metadata.uid"))
	var creating sync.WaitGroup
	var refused atomic.Int64
	for i := range 20 {
		creating.Go(func() {
			if replicas[i%2].Do("POST", gizmosIn("default"), gizmo(owned)).Code == 403 {
				refused.Add(1)
			}
		})
	}
	creating.Wait()
	names := liveIn(t, own, gizmos)
	if len(names) != 5 || refused.Load() != 15 {
		t.Fatalf("a quota of 5 let %d in and refused %d", len(names), refused.Load())
	}
	for deadline := time.Now().Add(time.Minute); s.Do("GET", quotas+"/q", "").At("status.used") != `{"count/gizmos.example.com":"5"}`; {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the quota does not show what is used")
		}
	}

	s.Must(201, "POST", defaultMaps, fmt.Sprintf(`{"metadata":{"name":"last","ownerReferences":[
		{"apiVersion":"example.com/v1","kind":"Gizmo","name":%q,"uid":%q}]}}`,
		names[0], s.Must(200, "GET", gizmosIn("default")+"/"+names[0], "").At("metadata.uid")))
	s.Must(200, "DELETE", defaultMaps+"/owner", "")
	awaitCode(t, s, 404, defaultMaps+"/last")
	s.Must(201, "POST", gizmosIn("default"), gizmo(`"name":"room"`))
}

func TestNoCreateLandsAfterTheSweepOfAnotherStore(t *testing.T) {
	for _, container := range []string{"/api/v1/namespaces/doomed", gizmosPath} {
		main, own := memory.New(), memory.New()
		sweeper := servertest.Start(t, keelson.Config{Storage: &distantLog{Log: main}, StorageFor: stores{gizmos: &distantLog{Log: own}}})
		awaitCode(t, sweeper, 200, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/keelson-controllers")
		slow := &distantLog{Log: own}
		creator := servertest.Start(t, keelson.Config{Storage: &distantLog{Log: main}, StorageFor: stores{gizmos: slow}})
		defineGizmos(t, sweeper)
		sweeper.Must(201, "POST", "/api/v1/namespaces", named("doomed"))
		creator.Must(201, "POST", gizmosIn("doomed"), gizmo(`"name":"early"`))

		admitted, swept, code := make(chan struct{}), make(chan struct{}), make(chan int)
		slow.appending.Store(new(func([]storage.Txn) {
			slow.appending.Store(nil)
			close(admitted)
			<-swept
		}))
		go func() { code <- creator.Do("POST", gizmosIn("doomed"), gizmo(`"name":"late"`)).Code }()
		<-admitted
		sweeper.Must(200, "DELETE", container, "")
		awaitCode(t, sweeper, 404, container)
		close(swept)
		// On a very busy machine the create has run out of time.
		if got := <-code; !slices.Contains([]int{404, 503}, got) || len(liveIn(t, own, gizmos)) != 0 {
			t.Errorf("after the deletion of %s the create got %d, and %q are left", container, got, liveIn(t, own, gizmos))
		}
	}
}
