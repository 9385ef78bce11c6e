package keelson_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/storage/memory"
)

func TestOtherServersLearnEveryClientCAAndNoKey(t *testing.T) {
	const trust = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
	given := ok(ok(pki.NewAuthority(time.Now()))(t).Client("ann", nil, time.Now()))(t)
	file := filepath.Join(t.TempDir(), "ca.pem")
	ok(0, os.WriteFile(file, slices.Concat(given.Authority, given.Key), 0o600))(t)

	config := keelson.Config{Storage: sharedLog{memory.New()}, Controllers: []string{"none"}}
	first := controllertest.StartWith(t, config)
	first.Must(http.StatusOK, http.MethodPatch, trust, `{"data":{"added":"x"}}`, "Content-Type: application/merge-patch+json")
	ok(0, first.Stop())(t)

	config.ClientCAFile = file
	c := controllertest.StartWith(t, config)
	own := string(c.RESTConfig().CAData)
	published := func() string { return c.Get(trust).At("data.client-ca-file") }
	controllertest.Until(t, "the bundle", own+string(given.Authority), published)

	c.Must(http.StatusOK, http.MethodPost, "/keelson/v1/certificates/renewal?authority=true", "")
	renewed := string(c.RESTConfig().CAData)
	controllertest.Until(t, "the renewed bundle", renewed+string(given.Authority), published)
	if renewed == own || c.Get(trust).At("data.added") != "x" {
		t.Error("the authority is the same, or a key that a user added is gone")
	}
}

func TestDiscoveryNamesTheGivenKeySet(t *testing.T) {
	const keySet = "https://keys.example/jwks"
	c := controllertest.StartWith(t, keelson.Config{Controllers: []string{"none"}, ServiceAccountJWKSURI: keySet})
	if got := c.Get("/.well-known/openid-configuration").At("jwks_uri"); got != keySet {
		t.Errorf("got %q", got)
	}
}
