package keelson_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/state/seal"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

func newKeyFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "keys")
	if _, err := seal.AddKey(path, time.Now()); err != nil {
		t.Fatal(err)
	}
	return path
}

// textsIn returns those of the texts that the files of a folder hold.
func textsIn(t *testing.T, dir string, texts ...string) (found []string) {
	var all []byte
	for _, entry := range ok(os.ReadDir(dir))(t) {
		all = append(all, ok(os.ReadFile(filepath.Join(dir, entry.Name())))(t)...)
	}
	for _, text := range texts {
		if bytes.Contains(all, []byte(text)) {
			found = append(found, text)
		}
	}
	return found
}

// ok returns the function that gives a value, or ends a test with an error.
func ok[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestNoCanaryIsLeftInTheFilesOfAnEncryptedStore(t *testing.T) {
	const secrets, configMaps = "/api/v1/namespaces/default/secrets", "/api/v1/namespaces/default/configmaps"
	dir := t.TempDir()
	run := func(config keelson.Config, work func(*servertest.Server)) {
		log := ok(sqlite.Open(t.Context(), filepath.Join(dir, "keelson.db")))(t)
		defer log.Close()
		config.Storage, config.Controllers = log, []string{"none"}
		s := servertest.Start(t, config)
		work(s)
		if err := s.Stop(); err != nil {
			t.Fatal(err)
		}
	}
	// A canary is valid base64, so it is stored as it is written. A long one needs overflow pages.
	secret := func(name, canary string) string {
		return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"l":"%sLabel"}},"data":{"a":%q}}`, name, canary, strings.Repeat(canary, 4000))
	}
	canaries := []string{"CanaryReplaced00", "CanaryDeleted000", "CanaryLive000000", "CanaryLive000000Label", "CanaryListed", `"tokenKeys"`}
	run(keelson.Config{}, func(s *servertest.Server) {
		s.Must(http.StatusCreated, http.MethodPost, secrets, secret("a", "CanaryReplaced00"))
		s.Must(http.StatusOK, http.MethodPut, secrets+"/a", secret("a", "CanaryLive000000"))
		s.Must(http.StatusCreated, http.MethodPost, secrets, secret("b", "CanaryDeleted000"))
		s.Must(http.StatusOK, http.MethodDelete, secrets+"/b", "")
		s.Must(http.StatusCreated, http.MethodPost, configMaps, `{"metadata":{"name":"a"},"data":{"a":"CanaryListed"}}`)
	})
	if found := textsIn(t, dir, canaries...); len(found) != len(canaries) {
		t.Fatalf("without encryption the files hold only %q", found)
	}

	canaries = append(canaries, "CanaryLater00000")
	config := keelson.Config{EncryptionKeyFile: newKeyFile(t), EncryptedResources: []string{"configmaps"}}
	run(config, func(s *servertest.Server) {
		s.Must(http.StatusCreated, http.MethodPost, secrets, secret("c", "CanaryLater00000"))
		if found := textsIn(t, dir, canaries...); len(found) > 0 {
			t.Errorf("the files of the running server hold %q", found)
		}
	})
	run(config, func(s *servertest.Server) {
		list := s.Must(http.StatusOK, http.MethodGet, secrets+"?labelSelector=l=CanaryLive000000Label", "")
		if list.At("items.0.data.a") != strings.Repeat("CanaryLive000000", 4000) || list.At("items.1") != "" {
			t.Errorf("a selector finds %.300s", list.Body)
		}
	})
	if found := textsIn(t, dir, canaries...); len(found) > 0 {
		t.Errorf("the files hold %q", found)
	}
}

func TestAResourceIsEncryptedInAStoreOfItsOwn(t *testing.T) {
	const templates = "/api/v1/namespaces/default/podtemplates"
	dir := t.TempDir()
	side := ok(sqlite.Open(t.Context(), filepath.Join(dir, "side.db")))(t)
	t.Cleanup(func() { side.Close() })
	config := keelson.Config{Storage: memory.New(), StorageFor: map[string]storage.Log{"podtemplates": side}, Controllers: []string{"none"}}
	s := servertest.Start(t, config)
	s.Must(http.StatusCreated, http.MethodPost, templates,
		`{"metadata":{"name":"a"},"template":{"spec":{"containers":[{"name":"a","image":"canary"}]}}}`)
	if err := s.Stop(); err != nil || textsIn(t, dir, "canary") == nil {
		t.Fatalf("the store has no canary to start with: %v", err)
	}

	config.EncryptionKeyFile, config.EncryptedResources = newKeyFile(t), []string{"podtemplates"}
	s = servertest.Start(t, config)
	controllertest.Until(t, "the count of canaries", 0, func() int { return len(textsIn(t, dir, "canary")) })
	if image := s.Must(http.StatusOK, http.MethodGet, templates+"/a", "").At("template.spec.containers.0.image"); image != "canary" {
		t.Errorf("the image is %q", image)
	}
}

func TestBadEncryptionSettingsStopTheStartWithTheWayOut(t *testing.T) {
	log, keys := memory.New(), newKeyFile(t)
	if err := servertest.Start(t, keelson.Config{Storage: log, EncryptionKeyFile: keys, Controllers: []string{"none"}}).Stop(); err != nil {
		t.Fatal(err)
	}
	for want, config := range map[string]keelson.Config{
		"the store is encrypted":      {},
		"put that key back":           {EncryptionKeyFile: newKeyFile(t)},
		"does not exist":              {EncryptionKeyFile: keys + ".missing"},
		"needs --encryption-key-file": {EncryptedResources: []string{"configmaps"}},
		`as "deployments.apps"`:       {EncryptionKeyFile: keys, EncryptedResources: []string{"deployments"}},
		"no such resource":            {EncryptionKeyFile: keys, EncryptedResources: []string{"keyrings.keelson.dev"}},
	} {
		config.Storage = log
		if _, err := keelson.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
