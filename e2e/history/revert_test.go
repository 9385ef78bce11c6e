package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/history"
	"github.com/keelson-io/keelson/internal/servertest"
)

const (
	shop     = namespaces + "/shop"
	template = `"template":{"metadata":{"labels":{"a":"b"}},"spec":{"restartPolicy":"%s","containers":[{"name":"c","image":"i"}]}}`
)

func one(resource, name string) history.Selection {
	return history.Selection{Target: client.Target{Resource: resource, Name: name}, Namespace: "default"}
}

func (s *server) plan(what history.Selection, to time.Time) *history.Plan {
	s.t.Helper()
	plan, err := history.NewPlan(s.t.Context(), s.api, what, history.Moment(stamp(to)))
	if err != nil {
		s.t.Fatal(err)
	}
	return plan
}

// apply returns what the command would print.
func (s *server) apply(plan *history.Plan) string {
	var out strings.Builder
	printer := &history.Printer{To: &out}
	must(0, printer.Plan(plan, true))
	if err := plan.Apply(s.t.Context(), printer.Outcome); err != nil {
		fmt.Fprintln(&out, "error:", err)
	}
	return out.String()
}

func ownedBy(owners ...servertest.Reply) string {
	var refs []string
	for _, o := range owners {
		refs = append(refs, fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q,"controller":%t}`,
			o.At("apiVersion"), o.At("kind"), o.At("metadata.name"), o.At("metadata.uid"), len(refs) == 0))
	}
	return `"ownerReferences":[` + strings.Join(refs, ",") + "]"
}

// collected returns once the garbage collector has judged all that was written before.
func (s *server) collected() {
	name := s.Must(201, "POST", configMaps,
		`{"metadata":{"generateName":"x","ownerReferences":[{"apiVersion":"v1","kind":"Secret","name":"none","uid":"none"}]}}`).At("metadata.name")
	s.awaitCode(404, configMaps+"/"+name)
}

func TestADeletedNamespaceComesBackWithItsOwnersAndStays(t *testing.T) {
	s := start(t, keelson.Config{})
	s.defineWidgets()
	const apps, batch = "/apis/apps/v1/namespaces/shop/", "/apis/batch/v1/namespaces/shop/jobs"
	const shopWidgets = "/apis/example.com/v1/namespaces/shop/widgets"
	workload := `"spec":{"selector":{"matchLabels":{"a":"b"}},` + fmt.Sprintf(template, "Always") + "}}"
	s.Must(201, "POST", namespaces, `{"metadata":{"name":"shop","labels":{"team":"red"}}}`)
	s.awaitCode(200, shop+"/serviceaccounts/default")
	widget := s.Must(201, "POST", shopWidgets,
		`{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w"},"spec":{"n":9007199254740993}}`)
	deployment := s.Must(201, "POST", apps+"deployments", `{"metadata":{"name":"web",`+ownedBy(widget)+"},"+workload)
	set := s.Must(201, "POST", apps+"replicasets", `{"metadata":{"name":"web-1",`+ownedBy(deployment)+"},"+workload)
	s.Must(201, "POST", shop+"/pods", `{"metadata":{"name":"web-1-a",`+ownedBy(set)+`},"spec":{"containers":[{"name":"c","image":"i"}]}}`)
	hen := s.Must(201, "POST", shop+"/configmaps", `{"metadata":{"name":"hen"}}`)
	egg := s.Must(201, "POST", shop+"/configmaps", `{"metadata":{"name":"egg",`+ownedBy(hen, widget)+"}}")
	s.Must(200, "PATCH", shop+"/configmaps/hen", `{"metadata":{`+ownedBy(egg)+"}}", mergePatch)
	for _, name := range []string{"running", "done"} {
		s.Must(201, "POST", batch, `{"metadata":{"name":"`+name+`"},"spec":{`+fmt.Sprintf(template, "Never")+"}}")
	}
	s.Must(200, "PATCH", batch+"/done/status", `{"status":{"startTime":"2020-01-01T00:00:00Z","conditions":[
		{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True"}]}}`, mergePatch)
	service := `{"metadata":{"name":"%s"},"spec":{"clusterIP":"%s","ports":[{"port":80}]}}`
	s.Must(201, "POST", shop+"/services", fmt.Sprintf(service, "kept", "10.96.7.1"))
	s.Must(201, "POST", shop+"/services", fmt.Sprintf(service, "taken", "10.96.7.2"))
	s.Must(201, "POST", shop+"/resourcequotas", `{"metadata":{"name":"q"},"spec":{"hard":{"pods":"5"}}}`)
	then := tick()
	s.Must(200, "DELETE", shop, "")
	s.awaitCode(404, shop)
	s.Must(201, "POST", namespaces+"/default/services", fmt.Sprintf(service, "squatter", "10.96.7.2"))

	wantWords(t, s.apply(s.plan(one("ns", "shop"), then)),
		"create namespaces/shop", "would run again: jobs.batch/done", "with a new address", "!error", "!cannot")
	s.collected()
	for _, link := range [][2]string{
		{apps + "deployments/web", shopWidgets + "/w"}, {apps + "replicasets/web-1", apps + "deployments/web"},
		{shop + "/pods/web-1-a", apps + "replicasets/web-1"},
		{shop + "/configmaps/hen", shop + "/configmaps/egg"}, {shop + "/configmaps/egg", shop + "/configmaps/hen"},
	} {
		got := s.Must(200, "GET", link[0], "").At("metadata.ownerReferences.0.uid")
		if want := s.Must(200, "GET", link[1], "").At("metadata.uid"); got != want {
			t.Errorf("%s is owned by %q, want %s", link[0], got, want)
		}
	}
	wantWords(t, s.Must(200, "GET", shop, "").Body, `"team":"red"`)
	wantWords(t, s.Must(200, "GET", shopWidgets+"/w", "").Body, "9007199254740993")
	wantWords(t, s.Must(200, "GET", shop+"/services/kept", "").Body, "10.96.7.1")
	wantWords(t, s.apply(s.plan(history.Selection{Namespace: "shop"}, then)), "nothing to revert")
}

func TestANamespaceIsRevertedInPlaceAndPurgedObjectsAreLeftAlone(t *testing.T) {
	s := start(t, keelson.Config{})
	s.Must(201, "POST", secrets, `{"metadata":{"name":"key"},"data":{"password":"`+leaked+`"}}`)
	s.Must(201, "POST", secrets, `{"metadata":{"name":"other"},"data":{"password":"b2xk"}}`)
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"adopted"}}`)
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"lost"}}`)
	then := tick()
	s.defineWidgets()
	s.Must(201, "POST", widgets, `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"new"}}`)
	late := s.Must(201, "POST", configMaps, `{"metadata":{"name":"late"},"data":{"k":"\u001b[2J"}}`)
	s.Must(200, "PATCH", configMaps+"/adopted", `{"metadata":{`+ownedBy(late)+"}}", mergePatch)
	s.Must(200, "DELETE", configMaps+"/lost", "")
	for _, name := range []string{"key", "other"} {
		s.Must(200, "PATCH", secrets+"/"+name, `{"data":{"password":"bmV3"}}`, mergePatch)
	}
	s.Must(200, "POST", change.PurgePath+ofTheSecret, "")

	wantWords(t, s.apply(s.plan(history.Selection{Namespace: "default"}, then)), "delete configmaps/late", "create configmaps/lost",
		"update secrets/other in default: data.password", "(hidden, changed)", "purged: secrets/key", "!b2xk", "!bmV3", "!\x1b", "!error",
		"cannot tell whether it existed: widgets.example.com/new")
	s.collected()
	s.Must(200, "GET", configMaps+"/adopted", "")
	s.Must(200, "GET", configMaps+"/lost", "")
	s.Must(404, "GET", configMaps+"/late", "")
	wantWords(t, s.Must(200, "GET", secrets, "").Body, "bmV3", "b2xk")
}

func TestARevertOfOneObjectMindsOwnersManagersAndOtherWriters(t *testing.T) {
	s := start(t, keelson.Config{})
	apply := func(value string) {
		t.Helper()
		reply := s.Do("PATCH", configMaps+"/applied?fieldManager=helm", `{"apiVersion":"v1","kind":"ConfigMap","data":{"k":"`+value+`"},`+
			`"metadata":{"name":"applied"}}`, "Content-Type: application/apply-patch+yaml")
		wantWords(t, reply.Body, `"k":"`+value)
	}
	apply("good")
	gone, again := s.Must(201, "POST", secrets, `{"metadata":{"name":"gone"}}`), s.Must(201, "POST", secrets, `{"metadata":{"name":"again"}}`)
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"child",`+ownedBy(gone, again)+"}}")
	then := tick()

	apply("bad")
	stale := s.plan(one("cm", "applied"), then)
	apply("worse")
	wantWords(t, s.apply(stale), "changed since the plan", "error: 1 of 1")
	wantWords(t, s.apply(s.plan(one("cm", "applied"), then)), "-  k: worse", "+  k: good", "updated")
	apply("next")

	s.Must(200, "DELETE", secrets, "")
	s.awaitCode(404, configMaps+"/child")
	again = s.Must(201, "POST", secrets, `{"metadata":{"name":"again"}}`)
	wantWords(t, s.apply(s.plan(one("configmap", "child"), then)), "without its owner, Secret gone", "created")
	s.collected()
	wantWords(t, s.Must(200, "GET", configMaps+"/child", "").At("metadata.ownerReferences"), again.At("metadata.uid"), "!gone")
}

func TestARevertLeavesWhatOthersHaveWrittenSinceItsPlan(t *testing.T) {
	s := start(t, keelson.Config{})
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"lost"}}`)
	then := tick()
	s.Must(200, "DELETE", configMaps+"/lost", "")
	for _, name := range []string{"late", "later"} {
		s.Must(201, "POST", configMaps, `{"metadata":{"name":"`+name+`"}}`)
	}
	plan := s.plan(history.Selection{Namespace: "default"}, then)
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"lost"},"data":{"k":"theirs"}}`)
	s.Must(200, "PATCH", configMaps+"/late", `{"data":{"k":"theirs"}}`, mergePatch)
	wantWords(t, s.apply(plan), "error: 2 of 3", "configmaps/later in default deleted")
	for _, name := range []string{"lost", "late"} {
		wantWords(t, s.Must(200, "GET", configMaps+"/"+name, "").Body, "theirs")
	}
}

func TestARevertHasOnlyItsUsersRights(t *testing.T) {
	s := start(t, keelson.Config{})
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"lost"}}`)
	then := tick()
	s.Must(200, "DELETE", configMaps+"/lost", "")
	s.leak()
	s.grant("list history", "configmaps")
	config := s.RESTConfig()
	config.Impersonate.UserName = "ann"
	s.api = must(client.Connect(config))
	wantWords(t, s.apply(s.plan(history.Selection{Namespace: "default"}, then)), "you may not read", `"ann" cannot create`, "!secrets/key")
	s.grant("create", "configmaps")
	wantWords(t, s.apply(s.plan(history.Selection{Namespace: "default"}, then)), "configmaps/lost in default created")
}
