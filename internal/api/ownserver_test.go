package api_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/kindserver"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

type tally struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Count  int    `json:"count"`
	Secret string `json:"secret,omitempty"`
	Status noted  `json:"status,omitzero"`
}

type noted struct {
	Note string `json:"note,omitempty"`
}

func (t *tally) DeepCopyObject() runtime.Object { return kind.Copy(t) }

type dozens struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Dozens int   `json:"dozens"`
	Status noted `json:"status,omitzero"`
}

func (d *dozens) DeepCopyObject() runtime.Object { return kind.Copy(d) }

func tallyKinds() []*kind.Kind {
	names := kind.Names{
		GroupVersion: schema.GroupVersion{Group: "own.example", Version: "v1"}, Kind: "Tally", Plural: "tallies", Namespaced: true,
	}
	v1 := kind.Stored(names, kind.Rules[*tally]{
		Validate: func(obj, _ *tally) (errs field.ErrorList) {
			if obj.Count < 0 {
				errs = append(errs, field.Invalid(field.NewPath("count"), obj.Count, "must not be negative"))
			}
			return errs
		},
		Columns: []kind.Column[*tally]{{Name: "Twice", Type: "integer", Cell: func(obj *tally, _ time.Time) any { return 2 * obj.Count }}},
		Parts:   []kind.Part[*tally]{{Name: "status"}},
		Scale: &kind.Scale[*tally]{
			Path: "count", Set: func(obj *tally, replicas int32) { obj.Count = int(replicas) },
			Get: func(obj *tally) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
				return autoscalingv1.ScaleSpec{Replicas: int32(obj.Count)}, autoscalingv1.ScaleStatus{}
			},
		},
		References: []kind.Reference{{Field: "secret", To: []string{"secrets"}, MustExist: true}},
	})
	names.Version = "v1alpha1"
	return []*kind.Kind{v1, kind.Converted(names, kind.Rules[*dozens]{}, v1,
		func(d *dozens) *tally { return &tally{Count: 12 * d.Dozens, Status: d.Status} },
		func(t *tally) *dozens { return &dozens{Dozens: t.Count / 12, Status: t.Status} })}
}

const (
	tallies    = "/apis/own.example/v1/namespaces/default/tallies"
	tallyStore = "/keelson/v1/servers/own.example/"
	asServer   = "Authorization: Bearer token-of-server"
)

func tallyOf(name string, count int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"count":%d}`, name, count)
}

// withOwnServer returns Keelson as an administrator and as a guest. Ann may do anything to the group's resources, and
// the server no more than it must.
func withOwnServer(t *testing.T) (admin, guest *servertest.Server, stop func()) {
	t.Parallel()
	admin = servertest.Start(t, keelson.Config{TokenFile: tempFile(t, "token-of-ann,ann,1\ntoken-of-server,server,2\n")})
	guest = new(*admin)
	guest.Client = must(rest.HTTPClientFor(rest.AnonymousClientConfig(admin.RESTConfig())))
	for user, rules := range map[string]string{
		"ann": `{"apiGroups":["own.example"],"resources":["*"],"verbs":["*"]},{"nonResourceURLs":["*"],"verbs":["get"]}`,
		"server": `{"nonResourceURLs":["` + tallyStore + `*"],"verbs":["post"]},` +
			`{"apiGroups":["authorization.k8s.io"],"resources":["subjectaccessreviews"],"verbs":["create"]}`,
	} {
		admin.Must(201, "POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles",
			fmt.Sprintf(`{"metadata":{"name":%q},"rules":[%s]}`, user, rules))
		admin.Must(201, "POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(
			`{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":%[1]q},"subjects":[{"kind":"User","name":%[1]q}]}`, user))
	}
	config := rest.AnonymousClientConfig(admin.RESTConfig())
	config.BearerToken = "token-of-server"
	return admin, guest, runOwnServer(t, admin, "", config)
}

func runOwnServer(t *testing.T, admin *servertest.Server, prefix string, config *rest.Config) (stop func()) {
	config.Host += prefix
	stop = startOwnServer(t, kindserver.Config{Keelson: config})
	until(t, admin, prefix+"/keelson/v1/apis", healthyTallies)
	until(t, admin, prefix+definitions+"/tallies.own.example", "Established")
	return stop
}

const healthyTallies = `"resource":"tallies","versions":["v1","v1alpha1"],"rung":"own server","healthy":true`

func startOwnServer(t *testing.T, config kindserver.Config) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var running sync.WaitGroup
	config.Kinds, config.Logger = tallyKinds(), slog.New(slog.NewTextHandler(t.Output(), nil))
	running.Go(func() {
		if err := kindserver.Run(ctx, config); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestAnOwnServerHasItsRulesAndKeelsonsAdmission(t *testing.T) {
	admin, guest, _ := withOwnServer(t)
	guest.Must(403, "GET", tallies, "", asServer)
	guest.Must(422, "POST", tallies, tallyOf("a", -1), asAnn)
	guest.Must(404, "POST", strings.Replace(tallies, "default", "nowhere", 1), tallyOf("a", 1), asAnn)
	created := guest.Must(201, "POST", tallies, tallyOf("a", 24), asAnn)
	expect(t, guest.Must(200, "GET", tallies+"/a", "", asAnn, asTable), "rows.0.cells.1", "48")
	expect(t, guest.Must(200, "GET", strings.Replace(tallies, "v1", "v1alpha1", 1)+"/a", "", asAnn), "dozens", "2")
	expect(t, guest.Must(200, "PATCH", tallies+"/a", `{"count":24}`, asAnn, mergePatch), "metadata.resourceVersion", version(created))
	guest.Must(201, "PATCH", tallies+"/b?fieldManager=ann", `{"apiVersion":"own.example/v1","kind":"Tally","metadata":{"name":"b"},"count":1}`,
		asAnn, "Content-Type: application/apply-patch+yaml")
	admin.Must(422, "PATCH", tallies+"/a", `{"secret":"missing"}`, mergePatch)
	scaled := guest.Must(200, "PATCH", tallies+"/b/scale", `{"spec":{"replicas":5}}`, asAnn, mergePatch)
	expect(t, admin.Must(200, "GET", tallies+"/b", ""), "count", "5", "metadata.resourceVersion", version(scaled))
	until(t, admin, "/openapi/v3", `"/openapi/v3/apis/own.example/v1?hash=`)
	until(t, admin, "/openapi/v3/apis/own.example/v1", `"count":{`)
	until(t, admin, "/openapi/v2", `"dozens":{`)

	// The script asks for the other version, so Keelson has the server convert both ways.
	admin.Must(201, "POST", "/apis/keelson.dev/v1/scripts", `{"metadata":{"name":"more"},"spec":{"rules":[{"apiGroups":["own.example"],`+
		`"apiVersions":["v1alpha1"],"resources":["tallies"],"operations":["CREATE","DELETE"]}],"source":`+
		`"function mutate(r) { if (r.object) r.object.dozens++ }; `+
		`function validate(r) { if (!r.object && r.user.username == 'ann') deny('not ann') }"}}`)
	expect(t, guest.Must(201, "POST", tallies, tallyOf("c", 12), asAnn), "count", "24")
	expect(t, guest.Must(201, "POST", tallies+"?dryRun=All", tallyOf("d", 0), asAnn), "count", "12")
	admin.Must(404, "GET", tallies+"/d", "")
	if refused := guest.Do("DELETE", tallies+"/c", "", asAnn); !strings.Contains(refused.At("message"), "not ann") {
		t.Errorf("a delete got %s", refused.Body)
	}
	admin.Must(200, "DELETE", tallies+"/c", "")
}

func TestTheStoreOfAnOwnServerIsItsAlone(t *testing.T) {
	admin, guest, stop := withOwnServer(t)
	admin.Must(201, "POST", tallies, tallyOf("a", 1))
	guest.Must(403, "POST", tallyStore+"snapshot", `{"plurals":["tallies"]}`, asAnn)
	guest.Must(405, "GET", tallyStore+"snapshot", "", asAnn)
	guest.Must(403, "POST", "/keelson/v1/servers/other.example/snapshot", `{"plurals":["things"]}`, asServer)
	guest.Must(400, "POST", tallyStore+"snapshot", `{"plurals":["things.sub"]}`, asServer)
	for _, group := range []string{"keelson.dev", "rbac.authorization.k8s.io", "apps"} {
		admin.Must(400, "POST", "/keelson/v1/servers/"+group+"/snapshot", `{"plurals":["authorities"]}`)
	}
	for text, want := range map[string]string{
		`{"metadata":{"name":"x","namespace":"default","uid":"1"}}`:                       "",
		`{"metadata":{"name":"y","namespace":"default","uid":"1"}}`:                       "400",
		`{"metadata":{"name":"x","namespace":"default","uid":"1"}}` + "\n":                "400",
		`{"metadata":{"name":"x","namespace":"default","uid":"1"},"metadata":{}}`:         "400",
		`{"metadata":{"name":"x","namespace":"default","uid":"1"},"kind":"Secret"}`:       "400",
		`{"metadata":{"name":"x","namespace":"default","uid":"1","resourceVersion":"1"}}`: "400",
		`{"metadata":{"name":"x","namespace":"default","uid":"1"`:                         "400",
	} {
		const key = `"plural":"tallies","namespace":"default","name":"x"`
		expect(t, guest.Must(200, "POST", tallyStore+"append", fmt.Sprintf(
			`[{"conditions":[{%s}],"changes":[{%[1]s,"content":{"apiVersion":"own.example/v1","json":%q}}],"user":"ann","verb":"create"}]`,
			key, base64.StdEncoding.EncodeToString([]byte(text))), asServer), "0.refusal.code", want)
		admin.Do("DELETE", tallies+"/x", "")
	}

	stop()
	guest.Must(503, "POST", tallies, tallyOf("b", -1), asAnn)
	admin.Must(200, "DELETE", apiServices+"?labelSelector=keelson.dev/own-server", "")
	guest.Must(503, "POST", tallies, tallyOf("b", -1), asAnn)
	expect(t, guest.Must(200, "GET", tallies+"/a", "", asAnn), "count", "1")
	runOwnServer(t, admin, "", admin.RESTConfig())
	guest.Must(422, "POST", tallies, tallyOf("b", -1), asAnn)
}

func TestTheObjectsOfAnOwnServerAreCountedCollectedAndSwept(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{WorkspaceEgress: []string{"127.0.0.1"}})
	s.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", named("a"))
	for _, prefix := range []string{"", "/clusters/a"} {
		runOwnServer(t, s, prefix, s.RESTConfig())
		namespace, within := prefix+"/api/v1/namespaces/team", prefix+strings.Replace(tallies, "default", "team", 1)
		s.Must(201, "POST", prefix+"/api/v1/namespaces", named("team"))
		s.Must(201, "POST", namespace+"/resourcequotas", `{"metadata":{"name":"few"},"spec":{"hard":{"count/tallies.own.example":"3"}}}`)
		uid := s.Must(201, "POST", namespace+"/configmaps", named("owner")).At("metadata.uid")
		owned := `{"metadata":{"generateName":"t","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"` + uid + `"}]}}`
		var creates sync.WaitGroup
		var created atomic.Int32
		for range 10 {
			creates.Go(func() {
				if reply := s.Do("POST", within, owned); reply.Code == 201 {
					created.Add(1)
				} else if !strings.Contains(reply.At("message"), "exceeded quota: few") {
					t.Errorf("a create got %s", reply.Body)
				}
			})
		}
		if creates.Wait(); created.Load() != 3 {
			t.Errorf("a quota of 3 let in %d", created.Load())
		}
		s.Must(200, "DELETE", namespace+"/configmaps/owner", "")
		until(t, s, within, `"items":[]`)
		until(t, s, namespace+"/resourcequotas/few", `"used":{"count/tallies.own.example":"0"}`)

		s.Must(201, "POST", within, `{"metadata":{"name":"held","finalizers":["example.com/hold"]}}`)
		s.Must(200, "DELETE", namespace, "")
		until(t, s, namespace, "tallies.own.example has 1 resource instance")
		s.Must(403, "POST", within, tallyOf("late", 1))
		s.Must(200, "PATCH", within+"/held", `{"metadata":{"finalizers":null}}`, mergePatch)
		until(t, s, namespace, `"NotFound"`)
	}
}

func TestAnOwnServerLosesNoUpdateAndItsWatchesResume(t *testing.T) {
	s, _, stop := withOwnServer(t)
	s.Must(201, "POST", tallies, tallyOf("a", 0))
	// A client may hold any revision of Keelson's, also one that the group has had no part in.
	from := version(s.Must(201, "POST", "/api/v1/namespaces/default/configmaps", named("unrelated")))
	live := open(t, s, tallies+"?watch=1&resourceVersion="+from)
	const writers, each = 4, 5
	var writing sync.WaitGroup
	for range writers {
		writing.Go(func() {
			for done := 0; done < each && !t.Failed(); {
				seen, count := s.Do("GET", tallies+"/a", ""), 0
				_, _ = fmt.Sscan(seen.At("count"), &count)
				body := fmt.Sprintf(`{"metadata":{"name":"a","resourceVersion":%q},"count":%d}`, version(seen), count+1)
				if reply := s.Do("PUT", tallies+"/a", body); reply.Code == 200 {
					done++
				} else if reply.Code != 409 {
					t.Errorf("an update got %s", reply.Body)
				}
			}
		})
	}
	writing.Wait()
	replay := func(next func() servertest.Reply) {
		for i := range writers * each {
			expect(t, next(), "type", "MODIFIED", "object.count", fmt.Sprint(i+1))
		}
	}
	replay(live)
	stop()
	runOwnServer(t, s, "", s.RESTConfig())
	until(t, s, tallies+"/a", `"count":20`)
	replay(open(t, s, tallies+"?watch=1&resourceVersion="+from))
	expect(t, s.Must(200, "GET", tallies+"?resourceVersionMatch=Exact&resourceVersion="+from, ""), "items.0.count", "0")
}

func TestThePastOfAnOwnServersObjectsIsKeelsons(t *testing.T) {
	s, guest, stop := withOwnServer(t)
	const about = "?resource=tallies.own.example&namespace=default&name=a"
	first := version(guest.Must(201, "POST", tallies, tallyOf("a", 12), asAnn))
	s.Must(200, "PATCH", tallies+"/a", `{"count":24}`, mergePatch)
	valid := time.Now().Add(-time.Hour).UTC().Truncate(time.Second).Format(time.RFC3339)
	s.Must(200, "PATCH", tallies+"/a/status", `{"status":{"note":"late"}}`, mergePatch, "Keelson-Valid-Time: "+valid)
	history := s.Must(200, "GET", "/keelson/v1/history"+about, "")
	expect(t, history, "items.0.user", "ann", "items.0.verb", "create", "items.2.subresource", "status")
	if !strings.Contains(history.At("items.2"), strings.TrimSuffix(valid, "Z")) {
		t.Errorf("the last change is not valid from %s: %s", valid, history.Body)
	}
	expect(t, s.Must(200, "GET", "/at/"+first+strings.Replace(tallies, "v1", "v1alpha1", 1)+"/a", ""), "dozens", "1")

	s.Must(201, "POST", tallies, tallyOf("b", 1))
	then := tallies + "?resourceVersionMatch=Exact&resourceVersion=" + version(s.Must(200, "GET", tallies+"/b", ""))
	s.Must(200, "PATCH", tallies+"/a", `{"count":36}`, mergePatch)
	expect(t, s.Must(200, "GET", then, ""), "items.0.count", "24")
	s.Must(200, "POST", "/keelson/v1/purge"+about, "")
	s.Must(410, "GET", then, "")

	last := version(s.Must(200, "PATCH", tallies+"/b", `{"count":2}`, mergePatch))
	stop()
	expect(t, s.Must(200, "GET", "/at/"+last+tallies+"/b", ""), "count", "2")
}

func TestAStorageQuotaHoldsAnOwnServerButNotItsDeletes(t *testing.T) {
	s, _, _ := withOwnServer(t)
	s.Must(201, "POST", tallies, `{"metadata":{"name":"a","finalizers":["example.com/hold"]}}`)
	s.Must(201, "POST", "/apis/keelson.dev/v1/storagequotas",
		`{"metadata":{"name":"tiny"},"spec":{"resource":"tallies.own.example","hard":{"bytes":"1"}}}`)
	for _, refused := range []servertest.Reply{
		s.Do("POST", tallies, tallyOf("b", 1)), s.Do("PATCH", tallies+"/a", `{"count":1000}`, mergePatch),
	} {
		if refused.Code < 400 || !strings.Contains(refused.At("message"), "tiny") {
			t.Errorf("a write got %s", refused.Body)
		}
	}
	s.Must(200, "DELETE", tallies+"/a", "")
	s.Must(200, "PATCH", tallies+"/a", `{"metadata":{"finalizers":null}}`, mergePatch)
	s.Must(404, "GET", tallies+"/a", "")
}

func TestWhileAnOwnServerIsDownOnlyTheOwnersOfItsObjectsWait(t *testing.T) {
	s, _, stop := withOwnServer(t)
	const maps = "/api/v1/namespaces/default/configmaps"
	uid := s.Must(201, "POST", maps, named("owner")).At("metadata.uid")
	s.Must(201, "POST", maps, named("childless"))
	s.Must(201, "POST", tallies,
		`{"metadata":{"name":"a","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"`+uid+`"}]}}`)
	stop()
	until(t, s, apiServices+"/v1.own.example", "FailedDiscoveryCheck")
	until(t, s, "/keelson/v1/apis", `"rung":"own server","healthy":false`)
	for _, name := range []string{"owner", "childless"} {
		s.Must(200, "DELETE", maps+"/"+name+"?propagationPolicy=Orphan", "")
	}
	until(t, s, maps+"/childless", `"NotFound"`)
	s.Must(200, "GET", maps+"/owner", "")
	runOwnServer(t, s, "", s.RESTConfig())
	until(t, s, maps+"/owner", `"NotFound"`)
	expect(t, s.Must(200, "GET", tallies+"/a", ""), "metadata.ownerReferences", "")
}

func TestTheReplicasOfAnOwnServerReadEachOthersWrites(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", "/api/v1/namespaces/default/services", `{"metadata":{"name":"tallies"},"spec":{"ports":[{"port":443}]}}`)
	var stop func()
	for i := range 3 {
		free := must(net.Listen("tcp", "127.0.0.1:0"))
		free.Close()
		stop = startOwnServer(t, kindserver.Config{
			Keelson: s.RESTConfig(), Listen: free.Addr().String(), Service: types.NamespacedName{Namespace: "default", Name: "tallies"},
		})
		addEndpoint(s, "", "tallies", i, free.Addr())
	}
	until(t, s, "/keelson/v1/apis", healthyTallies)
	until(t, s, definitions+"/tallies.own.example", "Established")
	s.Must(201, "POST", tallies, tallyOf("a", 0))
	for i := range 40 {
		if i == 20 {
			stop()
		}
		for range 3 {
			expect(t, s.Must(200, "GET", tallies+"/a", ""), "count", fmt.Sprint(i))
		}
		s.Must(200, "PATCH", tallies+"/a", fmt.Sprintf(`{"count":%d}`, i+1), mergePatch)
	}
}

func TestAnOwnServerHidesNoCustomKindUnnoticed(t *testing.T) {
	s := start(t)
	const neighbour = `{"metadata":{"name":"notes.own.example"},"spec":{"group":"own.example","scope":"Cluster",` +
		`"names":{"kind":"Note","plural":"notes"},"versions":[{"name":"v1","served":true,"storage":true,` +
		`"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`
	s.Must(201, "POST", definitions, neighbour)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := kindserver.Run(ctx, kindserver.Config{Keelson: s.RESTConfig(), Kinds: tallyKinds()})
	if err == nil || !strings.Contains(err.Error(), "would hide the objects of the CustomResourceDefinition notes.own.example") {
		t.Fatalf("the server ended with %v", err)
	}
	s.Must(200, "GET", "/apis/own.example/v1/notes", "")

	s.Must(200, "PATCH", definitions+"/notes.own.example", `{"spec":{"versions":[{"name":"v1","storage":true,"served":false,`+
		`"schema":{"openAPIV3Schema":{"type":"object"}}}]}}`, mergePatch)
	runOwnServer(t, s, "", s.RESTConfig())
	s.Must(200, "PATCH", definitions+"/notes.own.example", neighbour, mergePatch)
	until(t, s, "/keelson/v1/apis", `"resource":"notes","versions":["v1"],"rung":"CRD","healthy":false,"problem":"the APIService v1.own.example`)
}

func TestAnOwnServerFollowsKeelsonBackToABackup(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	runOwnServer(t, s, "", s.RESTConfig())
	uid := s.Must(201, "POST", tallies, tallyOf("a", 1)).At("metadata.uid")
	unseen := func(_, _ int64) {}
	saved := must(backup.Open(t.Context(), bytes.NewReader(s.Must(200, "GET", "/keelson/v1/backup", "").Body), unseen))
	s.Must(201, "POST", tallies, tallyOf("later", 1))
	testenv.Must(t, s.Stop())

	store := memory.New()
	testenv.Must(t, saved.Restore(t.Context(), backup.Stores{backup.Main: store}, backup.Options{Scratch: t.TempDir(), Progress: unseen}))
	s = servertest.Start(t, keelson.Config{Storage: store, Listen: strings.TrimPrefix(s.URL(), "https://")})
	expect(t, until(t, s, tallies, "TallyList"), "items.0.metadata.uid", uid, "items.1", "")
	expect(t, until(t, s, tallies+"/a", uid), "count", "1")
}

// sharedLog makes several servers of one process replicas.
type sharedLog struct{ storage.Log }

func (sharedLog) Shared() bool { return true }

func TestEveryReplicaReachesAnOwnServerThatKnowsOnlyOne(t *testing.T) {
	t.Parallel()
	config := keelson.Config{Storage: sharedLog{memory.New()}}
	replicas := []*servertest.Server{servertest.Start(t, config), servertest.Start(t, config)}
	runOwnServer(t, replicas[0], "", replicas[0].RESTConfig())
	until(t, replicas[1], "/keelson/v1/apis", healthyTallies)
	next := open(t, replicas[1], tallies+"?watch=1&resourceVersion="+version(replicas[1].Must(201, "POST", tallies, tallyOf("a", 0))))
	for i := 1; i <= 10; i++ {
		replicas[i%2].Must(200, "PATCH", tallies+"/a", fmt.Sprintf(`{"count":%d}`, i), mergePatch)
		expect(t, replicas[1-i%2].Must(200, "GET", tallies+"/a", ""), "count", fmt.Sprint(i))
		expect(t, next(), "object.count", fmt.Sprint(i))
	}
}
