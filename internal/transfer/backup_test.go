package transfer_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/transfer"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/storagetest"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

func restore(t *testing.T, file []byte, into backup.Stores) error {
	quiet := func(int64, int64) {}
	return must(backup.Open(t.Context(), bytes.NewReader(file), quiet)).Restore(t.Context(), into, backup.Options{Progress: quiet})
}

// restored returns a server on a new store with the content of a backup.
func restored(t *testing.T, file []byte, config keelson.Config) *servertest.Server {
	config.Storage = memory.New()
	must(0, restore(t, file, backup.Stores{backup.Main: config.Storage}))
	return servertest.Start(t, config)
}

func TestClientsOfTheOldServerAreToldToListAgain(t *testing.T) {
	t.Parallel()
	old := servertest.Start(t, keelson.Config{StorageFor: map[string]storage.Log{"events": memory.New()}})
	old.Must(201, "POST", "/api/v1/namespaces/default/events", `{"metadata":{"name":"e"},"involvedObject":{"namespace":"default"}}`)
	a := old.Must(201, "POST", configMaps, `{"metadata":{"name":"a"}}`)
	old.Must(201, "POST", configMaps, `{"metadata":{"name":"b"}}`)
	file := old.Must(200, "GET", "/keelson/v1/backup", "").Body
	old.Must(201, "POST", configMaps, `{"metadata":{"name":"after-the-backup"}}`)
	page := old.Must(200, "GET", configMaps+"?limit=1", "")

	s := restored(t, file, keelson.Config{})
	s.Client = old.Client // Its credentials still count.
	wantFields(t, s, configMaps+"/a", "metadata.uid", a.At("metadata.uid"))
	s.Must(200, "GET", "/api/v1/namespaces/default/events/e", "")
	s.Must(404, "GET", configMaps+"/after-the-backup", "")
	for _, version := range []string{a.At("metadata.resourceVersion"), page.At("metadata.resourceVersion")} {
		s.Must(410, "GET", configMaps+"?resourceVersionMatch=Exact&resourceVersion="+version, "")
		for _, path := range []string{configMaps, "/apis/batch/v1/jobs"} {
			wantFields(t, s, path+"?watch=1&resourceVersion="+version, "type", "ERROR", "object.code", "410")
		}
	}
	s.Must(410, "GET", configMaps+"?limit=1&continue="+page.At("metadata.continue"), "")
	s.Must(409, "PUT", configMaps+"/a", string(a.Body))
}

func TestAStalledDownloadStopsNoWriterAndLosesNothingToCompaction(t *testing.T) {
	t.Parallel()
	log := memory.New()
	old := servertest.Start(t, keelson.Config{Storage: log})
	// Random bytes do not compress, and these are more than a connection's buffers take.
	const objects = 14
	noise := make([]byte, 700<<10)
	for i := range objects {
		must(rand.Read(noise))
		old.Must(201, "POST", configMaps,
			fmt.Sprintf(`{"metadata":{"name":"c%d"},"binaryData":{"a":%q}}`, i, base64.StdEncoding.EncodeToString(noise)))
	}
	client := must(transfer.Connect(old.RESTConfig()))
	first, second := must(client.Backup(t.Context())), must(client.Backup(t.Context()))
	defer first.Close()
	old.Must(429, "GET", "/keelson/v1/backup", "")
	must(0, second.Close())

	old.Must(200, "DELETE", configMaps, "")
	must(0, storagetest.DropPast(t.Context(), log))
	s := restored(t, must(io.ReadAll(first)), keelson.Config{})
	wantFields(t, s, fmt.Sprint(configMaps, "/c", objects-1), "binaryData.a", base64.StdEncoding.EncodeToString(noise))
}

func TestOnlyAdministratorsBackUpAndImport(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	s.Must(201, "POST", rbac+"clusterroles", `{"metadata":{"name":"monitor"},"rules":[
		{"nonResourceURLs":["*"],"verbs":["*"]},{"apiGroups":["*"],"resources":["*"],"verbs":["get","list","create"]}]}`)
	for user, code := range map[string]int{"nobody": 403, "monitor": 403, "cluster-admin": 200} {
		s.Must(201, "POST", rbac+"clusterrolebindings", fmt.Sprintf(
			`{"metadata":{"name":"is-%s"},"roleRef":{"kind":"ClusterRole","name":%[1]q},"subjects":[{"kind":"User","name":%[1]q}]}`, user))
		s.Must(code, "GET", "/keelson/v1/backup", "", "Impersonate-User: "+user)
		for _, method := range []string{"POST", "PATCH"} {
			s.Must(code, method, "/keelson/v1/import",
				`{"apiVersion":"v1","kind":"Node","metadata":{"name":"a","uid":"a"}}`, "Impersonate-User: "+user)
		}
	}
}

// The sample was written by the first release. It is never made again: every later one must restore it.
func TestTheSampleOfFormat1Restores(t *testing.T) {
	t.Parallel()
	file := must(os.ReadFile("testdata/format-1.backup"))
	stores := backup.Stores{backup.Main: memory.New(), "events": memory.New()}
	must(0, restore(t, file, stores))
	scope := storage.Scope{Resource: "configmaps"}
	query := storage.Query{Scope: scope, After: must(storagetest.Horizons(t.Context(), stores[backup.Main]))[scope], Through: math.MaxInt64, Limit: 9}
	var past []string
	for _, v := range must(stores[backup.Main].Versions(t.Context(), query)) {
		past = append(past, fmt.Sprint(v.User, " ", v.Verb, " ", v.Name, " ", v.Recorded.Year()))
	}
	if got, want := strings.Join(past, ", "), "admin patch greeting 2026, admin delete passing 2026"; got != want {
		t.Errorf("got the past %q, want %q", got, want)
	}
	s := servertest.Start(t, keelson.Config{Storage: stores[backup.Main], StorageFor: map[string]storage.Log{"events": stores["events"]}})
	wantFields(t, s, configMaps+"/greeting", "data.text", "third")
	wantFields(t, s, widget, "metadata.uid", "uid-part", "status.ready", "true")
	wantFields(t, s, "/api/v1/pods?fieldSelector=spec.nodeName=node-1", "items.0.metadata.name", "web")
}
