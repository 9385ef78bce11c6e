package history

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/state/seal"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

const (
	ofTheSecret = "?resource=secrets&namespace=default&name=key"
	leaked      = "bGVha2Vk"
)

// leak writes a Secret and replaces its value, and returns the first version's revision.
func (s *server) leak() string {
	s.t.Helper()
	revision := s.Must(201, "POST", secrets, `{"metadata":{"name":"key"},"data":{"password":"`+leaked+`"}}`).At("metadata.resourceVersion")
	s.Must(200, "PATCH", secrets+"/key", `{"data":{"password":"bmV3"}}`, mergePatch)
	return revision
}

func TestThePastNeedsTodaysRightToReadAndTheVerbHistory(t *testing.T) {
	s := start(t, keelson.Config{})
	then := "/at/" + s.leak()
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"plain"}}`)
	reads := []string{
		then + secrets, then + secrets + "/key", then + secrets + "?watch=true&timeoutSeconds=-1",
		change.HistoryPath + ofTheSecret + "&objects=true", change.HistoryPath + "?namespace=default&objects=true",
	}
	review := func(verb string) string {
		return s.Must(201, "POST", then+"/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
			`{"spec":{"resourceAttributes":{"resource":"secrets","namespace":"default","verb":"`+verb+`"}}}`, asAnn).At("status.allowed")
	}

	for _, role := range []string{"view", "edit"} {
		s.bind("ClusterRole", role)
	}
	for _, path := range reads {
		wantWords(t, s.Must(403, "GET", path, "", asAnn).Body, "cannot history", "!"+leaked)
	}
	s.Must(403, "POST", change.PurgePath+ofTheSecret, "", asAnn)
	wantWords(t, review("list"), "false")

	s.grant("history", "configmaps")
	feed := s.changes("namespace=default&objects=true", asAnn)
	if wantWords(t, fmt.Sprint(feed.Items), "plain", "!secrets", "!password"); !feed.Restricted {
		t.Error("the feed does not say that it leaves something out")
	}
	s.Must(403, "GET", change.HistoryPath, "", asAnn)

	s.grant("history", "secrets")
	for _, path := range reads {
		wantWords(t, s.Must(200, "GET", path, "", asAnn).Body, leaked)
	}
	wantWords(t, review("list")+review("delete"), "truefalse")
	s.Must(403, "GET", then+"/api/v1/secrets", "", asAnn)

	s.Must(200, "DELETE", "/apis/rbac.authorization.k8s.io/v1/namespaces/default/rolebindings/edit", "")
	for _, path := range reads[:4] {
		s.Must(403, "GET", path, "", asAnn)
	}
}

func TestTheServersOwnRecordsHaveNoHistoryForAnyone(t *testing.T) {
	s := start(t, keelson.Config{})
	s.Must(404, "GET", change.HistoryPath+"?resource=authorities.keelson.dev&objects=true", "")
	s.Must(404, "POST", change.PurgePath+"?resource=authorities.keelson.dev&name=root", "")
	wantWords(t, s.Must(200, "GET", change.HistoryPath+"?limit=5000", "").Body, "kube-system", "!authorities")
}

func TestARemovedKindIsDiscoveredOnlyByThoseWhoMayReadItsPast(t *testing.T) {
	s := start(t, keelson.Config{})
	s.defineWidgets()
	s.Must(201, "POST", widgets, `{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"cog"}}`)
	then := at(tick())
	s.Must(200, "DELETE", definitions+"/widgets.example.com", "")
	s.awaitCode(404, widgets)
	for _, path := range []string{"/apis", "/openapi/v3"} {
		wantWords(t, s.Must(200, "GET", then+path, "", asAnn).Body, "apps", "!example.com")
	}
	s.grant("get history", "widgets")
	wantWords(t, s.Must(200, "GET", then+"/apis/example.com/v1", "", asAnn).Body, "widgets")
	wantWords(t, s.Must(200, "GET", then+"/openapi/v3/apis/example.com/v1", "", asAnn).Body, "replicas")
	wantWords(t, s.Must(200, "GET", then+widgets+"/cog", "", asAnn).Body, `"kind":"Widget"`)
	wantWords(t, s.changes("resource=widgets.example.com&namespace=default&name=cog&objects=true", asAnn).Items[1].Before, `"kind":"Widget"`)
	wantWords(t, s.Must(200, "GET", "/apis", "").Body, "!example.com")
}

func TestAnOldResourceVersionIsNoWayAroundTheVerb(t *testing.T) {
	log := &slowClock{Log: memory.New()}
	log.behind.Store(int64(2 * time.Hour))
	s := start(t, keelson.Config{Storage: log, Controllers: []string{"none"}})
	s.bind("ClusterRole", "edit")
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"idle"}}`)
	old := s.leak()
	idle := s.Must(200, "PATCH", configMaps+"/idle", `{"data":{"a":"1"}}`, mergePatch).At("metadata.resourceVersion")
	s.Must(201, "POST", namespaces+"/kube-public/configmaps", `{"metadata":{"name":"elsewhere"}}`)
	log.behind.Store(0)
	s.Must(200, "PATCH", configMaps+"/idle", `{"data":{"a":"2"}}`, mergePatch)

	token := base64.RawURLEncoding.EncodeToString([]byte(`{"rev":` + old + `,"from":{"ns":"default","name":"a"}}`))
	ways := []string{
		"?resourceVersionMatch=Exact&resourceVersion=" + old, "?limit=1&resourceVersion=" + old, "?continue=" + token,
		"?watch=true&timeoutSeconds=-1&resourceVersion=" + old,
	}
	for _, way := range ways {
		wantWords(t, s.Do("GET", secrets+way, "", asAnn).Body, `"code":410`, "!password")
	}
	wantWords(t, s.Must(410, "DELETE", secrets+ways[0]+"&dryRun=All", "", asAnn).Body, "!password")
	// What held until a moment ago is no secret, however old its revision.
	wantWords(t, s.Must(200, "GET", configMaps+"?watch=true&timeoutSeconds=-1&resourceVersion="+idle, "", asAnn).Body, `"a":"2"`, `!"code":410`)

	s.grant("history", "secrets")
	for _, way := range ways {
		wantWords(t, s.Must(200, "GET", secrets+way, "", asAnn).Body, "password")
	}
}

func TestAPurgedVersionIsGoneFromEveryAnswer(t *testing.T) {
	s := start(t, keelson.Config{})
	before := s.Must(201, "POST", secrets, `{"metadata":{"name":"other"}}`).At("metadata.resourceVersion")
	s.Must(201, "POST", secrets, `{"metadata":{"name":"another"}}`)
	old := s.leak()
	token := s.Must(200, "GET", "/at/"+old+secrets+"?limit=1", "").At("metadata.continue")
	s.grant("purge", "secrets")
	wantWords(t, s.Must(200, "POST", change.PurgePath+ofTheSecret+"&dryRun=All", "", asAnn).Body, `"exists":true`)
	s.Must(200, "GET", "/at/"+old+secrets+"/key", "")
	s.Must(200, "POST", change.PurgePath+ofTheSecret, "", asAnn)

	for _, path := range []string{
		"/at/" + old + secrets + "/key", "/at/" + old + secrets, "/at/" + old + secrets + "?continue=" + token,
		secrets + "?resourceVersionMatch=Exact&resourceVersion=" + old, secrets + "?watch=true&timeoutSeconds=-1&resourceVersion=" + before,
	} {
		wantWords(t, s.Do("GET", path, "").Body, `"code":410`, "!"+leaked)
	}
	wantWords(t, s.Must(200, "GET", change.HistoryPath+ofTheSecret+"&objects=true", "").Body, `"purged":true`, "!"+leaked)
	wantWords(t, s.Must(200, "GET", "/at/"+old+secrets+"?fieldSelector=metadata.name!=key", "").Body, "another")
	s.Must(200, "GET", secrets+"/key", "")
}

func TestTheFilesHaveNothingOfASealedOrPurgedVersion(t *testing.T) {
	dir, keys := t.TempDir(), filepath.Join(t.TempDir(), "keys")
	must(seal.AddKey(keys, time.Now()))
	open := reopening(t, func() storage.Log { return must(sqlite.OpenUnsynced(t.Context(), filepath.Join(dir, "db"))) })
	s := start(t, keelson.Config{Storage: open(), EncryptionKeyFile: keys})
	files := func() (all []byte) {
		for _, entry := range must(os.ReadDir(dir)) {
			all = append(all, must(os.ReadFile(filepath.Join(dir, entry.Name())))...)
		}
		return all
	}
	wantWords(t, s.Must(200, "GET", "/at/"+s.leak()+secrets+"/key", "").Body, leaked)
	s.Must(201, "POST", configMaps, `{"metadata":{"name":"open"},"data":{"k":"in-plain-text"}}`)
	s.Must(200, "DELETE", configMaps+"/open", "")
	wantWords(t, files(), "in-plain-text", "!"+leaked)
	s.Must(200, "POST", change.PurgePath+"?resource=configmaps&namespace=default&name=open", "")
	wantWords(t, files(), "!in-plain-text")
}

func TestAnAuditRuleForAResourceCoversItsPast(t *testing.T) {
	dir := t.TempDir()
	audit := keelson.Audit{PolicyFile: filepath.Join(dir, "policy"), Path: filepath.Join(dir, "log")}
	must(0, os.WriteFile(audit.PolicyFile, []byte(`{"apiVersion":"audit.k8s.io/v1","kind":"Policy",
		"rules":[{"level":"Metadata","resources":[{"group":"","resources":["secrets"]}]}]}`), 0o600))
	s := start(t, keelson.Config{Audit: audit})
	then := "/at/" + s.leak() + "/valid/now" + secrets + "/key"
	s.Must(200, "GET", then, "")
	s.Must(200, "GET", change.HistoryPath+ofTheSecret+"&objects=true", "")
	s.Must(200, "POST", change.PurgePath+ofTheSecret, "")
	must(0, s.Stop())
	wantWords(t, must(os.ReadFile(audit.Path)), `"requestURI":"`+then+`"`, change.HistoryPath, `"verb":"purge"`, "!"+leaked)
}

func TestBackdatingNeedsItsVerbWhichANodeHasForItsOwnStatuses(t *testing.T) {
	s := start(t, keelson.Config{DisabledAdmission: []string{"ServiceAccount"}})
	const pods = namespaces + "/default/pods"
	earlier := validFrom(time.Now().Add(-time.Hour))
	for _, name := range []string{"mine", "theirs"} {
		s.Must(201, "POST", "/api/v1/nodes", `{"metadata":{"name":"`+name+`"}}`)
		s.Must(201, "POST", pods, fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"nodeName":%[1]q,"containers":[{"name":"c","image":"i"}]}}`, name))
	}
	for path, code := range map[string]int{
		"/api/v1/nodes/mine/status": 200, pods + "/mine/status": 200,
		"/api/v1/nodes/mine": 403, "/api/v1/nodes/theirs/status": 403, pods + "/theirs/status": 403,
	} {
		s.Must(code, "PATCH", path, `{"status":{"phase":"Running"}}`,
			mergePatch, earlier, "Impersonate-User: system:node:mine", "Impersonate-Group: system:nodes")
	}

	s.bind("ClusterRole", "edit")
	const late = `{"metadata":{"name":"late"}}`
	wantWords(t, s.Must(403, "POST", configMaps, late, asAnn, earlier).Body, "cannot backdate")
	s.grant("backdate", "configmaps")
	for _, bad := range []string{"", "yesterday", "0001-01-01T00:00:00Z", stamp(time.Now().Add(time.Hour))} {
		wantWords(t, s.Must(400, "POST", configMaps, late, asAnn, "Keelson-Valid-Time: "+bad).Body, "Keelson-Valid-Time")
	}
	s.Must(201, "POST", configMaps, late, asAnn, earlier)
	// Both times are before the server was started.
	s.Must(200, "GET", "/at/now/valid/"+stamp(time.Now().Add(-time.Minute))+configMaps+"/late", "")
	s.Must(404, "GET", "/at/now/valid/"+stamp(time.Now().Add(-2*time.Hour))+configMaps+"/late", "")
}
