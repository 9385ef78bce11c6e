package keelson_test

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	inDefault = "/api/v1/namespaces/default"
	tokenKeys = "/keelson/v1/token-keys"
)

// sharedLog lets several servers use one memory store.
type sharedLog struct{ storage.Log }

func (sharedLog) Shared() bool { return true }

func tokenOfRobot(c *controllertest.Cluster, spec string) string {
	return c.Create(inDefault+"/serviceaccounts/robot/token", "{spec: {"+spec+"}}").At("status.token")
}

func signsIn(c *controllertest.Cluster, token string) bool {
	review := c.Create("/apis/authentication.k8s.io/v1/tokenreviews", fmt.Sprintf("{spec: {token: %q}}", token))
	return review.At("status.authenticated") == "true"
}

func clientWithToken(t *testing.T, c *controllertest.Cluster, token string) *http.Client {
	config := rest.AnonymousClientConfig(c.RESTConfig())
	config.BearerToken = token
	return ok(rest.HTTPClientFor(config))(t)
}

func TestATokenKeyRotatesAndRetiresOnEveryReplica(t *testing.T) {
	config := keelson.Config{Storage: sharedLog{memory.New()}, Controllers: []string{"none"}, EncryptionKeyFile: newKeyFile(t)}
	a, b := controllertest.StartWith(t, config), controllertest.StartWith(t, config)
	a.Create(inDefault+"/serviceaccounts", "{metadata: {name: robot}}")
	old := tokenOfRobot(a, "")
	report := a.Must(http.StatusOK, http.MethodPost, tokenKeys, "")
	fresh := tokenOfRobot(b, "")
	if !signsIn(b, old) || !signsIn(a, fresh) {
		t.Fatal("after a rotation, the old token or the new one is refused")
	}
	a.Create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		"{metadata: {name: robot}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: Group, name: 'system:serviceaccounts'}]}")
	//nolint:bodyclose // The linter cannot see through the helper.
	watch := ok(clientWithToken(t, b, old).Get(b.URL() + inDefault + "/serviceaccounts?watch=true&timeoutSeconds=45"))(t)
	defer watch.Body.Close()
	events := bufio.NewScanner(watch.Body)
	if !events.Scan() || !strings.Contains(events.Text(), "ADDED") {
		t.Fatalf("a watch begins with %s", events.Text())
	}
	a.Must(http.StatusConflict, http.MethodDelete, tokenKeys+"/"+report.At("tokenKeys.0.id"), "")
	a.Must(http.StatusNotFound, http.MethodDelete, tokenKeys+"/other", "")
	a.Must(http.StatusOK, http.MethodDelete, tokenKeys+"/"+report.At("tokenKeys.1.id"), "")
	if signsIn(b, old) || !signsIn(b, fresh) {
		t.Error("after the old key was retired, its token is good or the new one is not")
	}
	if !events.Scan() || !strings.Contains(events.Text(), "Unauthorized") {
		t.Errorf("a watch with the old token goes on with %q", events.Text())
	}
}

func TestNoDefinitionServesTheServersKeys(t *testing.T) {
	c := controllertest.Start(t, "none")
	for _, plural := range []string{"authorities", "keyrings"} {
		c.Must(http.StatusUnprocessableEntity, http.MethodPost, controllertest.Definitions, fmt.Sprintf(`{metadata: {name: %s.keelson.dev},
  spec: {group: keelson.dev, scope: Cluster, names: {plural: %[1]s, kind: Key},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, plural),
			"Content-Type: application/yaml")
	}
}

// elsewhere sends every request to one host, as DNS would do for the issuer's name.
type elsewhere struct {
	http.RoundTripper
	host string
}

func (e elsewhere) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host, r.Host = e.host, e.host
	return e.RoundTripper.RoundTrip(r)
}

func TestAnOpenIDClientVerifiesTokensAcrossARotation(t *testing.T) {
	const issuer = "https://cluster.example"
	c := controllertest.StartWith(t, keelson.Config{Controllers: []string{"none"}, ServiceAccountIssuers: []string{issuer}})
	c.Create(inDefault+"/serviceaccounts", "{metadata: {name: robot}}")
	// The standard role lets every service account discover the issuer.
	client := &http.Client{Transport: elsewhere{clientWithToken(t, c, tokenOfRobot(c, "")).Transport, strings.TrimPrefix(c.URL(), "https://")}}
	verify := func(token string) (*oidc.IDToken, error) {
		ctx := oidc.ClientContext(context.WithoutCancel(t.Context()), client)
		return ok(oidc.NewProvider(ctx, issuer))(t).Verifier(&oidc.Config{ClientID: "vault"}).Verify(ctx, token)
	}
	old := tokenOfRobot(c, "audiences: [vault]")
	c.Must(http.StatusOK, http.MethodPost, tokenKeys, "")
	for _, token := range []string{old, tokenOfRobot(c, "audiences: [vault]")} {
		if subject := ok(verify(token))(t).Subject; subject != "system:serviceaccount:default:robot" {
			t.Errorf("the subject is %q", subject)
		}
	}
	if _, err := verify(tokenOfRobot(c, "")); err == nil {
		t.Error("a token for the server is good for another audience")
	}
}

func TestEarlierIssuersAndOtherAudiencesAreGoodOnlyIfNamed(t *testing.T) {
	log := memory.New()
	start := func(issuers, audiences []string) *controllertest.Cluster {
		return controllertest.StartWith(t, keelson.Config{
			Storage: sharedLog{log}, Controllers: []string{"none"}, ServiceAccountIssuers: issuers, APIAudiences: audiences,
		})
	}
	first := start([]string{"old"}, nil)
	first.Create(inDefault+"/serviceaccounts", "{metadata: {name: robot}}")
	first.Must(http.StatusNotFound, http.MethodGet, "/.well-known/openid-configuration", "")
	old, forAPI := tokenOfRobot(first, ""), tokenOfRobot(first, "audiences: [api]")
	if both := start([]string{"new", "old"}, nil); !signsIn(both, old) || signsIn(both, forAPI) {
		t.Error("with both issuers, the earlier token is refused, or one for another audience is good")
	}
	if other := start([]string{"new"}, []string{"api"}); signsIn(other, forAPI) || !signsIn(other, tokenOfRobot(other, "audiences: [api]")) {
		t.Error("a token of an unnamed issuer is good, or one for the audience is not")
	}
}

func TestABoundTokenDiesWithItsObject(t *testing.T) {
	c := controllertest.Start(t, "none")
	c.Create(inDefault+"/serviceaccounts", "{metadata: {name: robot}}")
	for kind, object := range map[string]struct{ path, spec string }{
		"Pod":    {inDefault + "/pods", "spec: {serviceAccountName: robot, containers: [{name: a, image: a}]}"},
		"Secret": {inDefault + "/secrets", ""},
		"Node":   {"/api/v1/nodes", ""},
	} {
		c.Create(object.path, "{metadata: {name: a}, "+object.spec+"}")
		client := clientWithToken(t, c, tokenOfRobot(c, "boundObjectRef: {apiVersion: v1, name: a, kind: "+kind+"}"))
		expect := func(state string, code int) {
			//nolint:bodyclose // The linter cannot see through the helper.
			response := ok(client.Get(c.URL() + "/api"))(t)
			if response.Body.Close(); response.StatusCode != code {
				t.Errorf("with the %s %s, the token gets %d", kind, state, response.StatusCode)
			}
		}
		expect("there", http.StatusOK)
		c.Delete(object.path + "/a")
		expect("deleted", http.StatusUnauthorized)
		c.Create(object.path, "{metadata: {name: a}, "+object.spec+"}")
		expect("made anew", http.StatusUnauthorized)
	}
}

func TestTheSecretOfAnAccountHoldsAWorkingTokenUntilEitherGoes(t *testing.T) {
	c := controllertest.Start(t, "serviceaccount-token")
	create := func(name, data string) string {
		c.Create(inDefault+"/secrets", fmt.Sprintf(`{type: kubernetes.io/service-account-token, stringData: {%s},
  metadata: {name: %s, annotations: {kubernetes.io/service-account.name: robot}}}`, data, name))
		return inDefault + "/secrets/" + name
	}
	value := func(path, key string) string {
		return string(ok(base64.StdEncoding.DecodeString(c.Get(path).At("data." + key)))(t))
	}
	filled, own := create("filled", ""), create("own", "token: mine")
	c.Create(inDefault+"/serviceaccounts", "{metadata: {name: robot}}")
	controllertest.Until(t, "the namespaces", "default default", func() string {
		return value(filled, "namespace") + " " + value(own, "namespace")
	})
	first := value(filled, "token")
	if !signsIn(c, first) || !strings.Contains(string(c.Get(filled).Body), base64.StdEncoding.EncodeToString(c.RESTConfig().CAData)) {
		t.Errorf("the Secret's token does not work, or it lacks the authority")
	}

	c.Must(http.StatusOK, http.MethodDelete, tokenKeys+"/"+c.Must(http.StatusOK, http.MethodPost, tokenKeys, "").At("tokenKeys.1.id"), "")
	controllertest.Until(t, "whether the token was replaced", true, func() bool { return value(filled, "token") != first })
	second := value(filled, "token")
	if !signsIn(c, second) || value(own, "token") != "mine" {
		t.Error("the new token does not work, or a user's own was replaced")
	}
	// An ordinary token that is bound to the Secret does not depend on what that holds.
	ordinary := tokenOfRobot(c, "boundObjectRef: {apiVersion: v1, kind: Secret, name: filled}")
	c.Must(http.StatusOK, http.MethodPatch, filled, `{"data":{"token":null}}`, "Content-Type: application/merge-patch+json")
	if signsIn(c, second) || !signsIn(c, ordinary) {
		t.Error("a token that was taken out of its Secret works, or an ordinary one does not")
	}
	controllertest.Until(t, "whether the Secret has a working token again", true, func() bool {
		return value(filled, "token") != "" && signsIn(c, value(filled, "token"))
	})
	third := value(filled, "token")
	if c.Delete(filled); signsIn(c, third) {
		t.Error("the token outlives its Secret")
	}
	c.Delete(inDefault + "/serviceaccounts/robot")
	c.AwaitGone(own)
}

func TestTheSecretOfAnAccountThatIsGoneIsDeleted(t *testing.T) {
	c := controllertest.Start(t, "serviceaccount-token")
	c.Create(inDefault+"/secrets", `{type: kubernetes.io/service-account-token, metadata: {name: orphan,
  annotations: {kubernetes.io/service-account.name: robot, kubernetes.io/service-account.uid: gone}}}`)
	c.AwaitGone(inDefault + "/secrets/orphan")
}

func TestABootstrapTokenIsDeletedWhenItExpires(t *testing.T) {
	const secrets = "/api/v1/namespaces/kube-system/secrets"
	c := controllertest.Start(t, "tokencleaner")
	soon := time.Now().Add(time.Second).Format(time.RFC3339)
	for _, token := range [][2]string{{"lasting", ""}, {"later", "2200-01-01T00:00:00Z"}, {"soon", soon}} {
		c.Create(secrets, fmt.Sprintf("{metadata: {name: %s}, type: bootstrap.kubernetes.io/token, stringData: {expiration: %q}}",
			token[0], token[1]))
	}
	c.AwaitGone(secrets + "/soon")
	c.Get(secrets + "/lasting")
	c.Get(secrets + "/later")
}

func TestARenewalReachesEveryReplicaAndBreaksNoClient(t *testing.T) {
	config := keelson.Config{Storage: sharedLog{memory.New()}, Controllers: []string{"root-ca-cert-publisher"}}
	a, b := controllertest.StartWith(t, config), controllertest.StartWith(t, config)
	before := b.RESTConfig()
	// served makes a request on a new connection, and returns the server's certificate.
	served := func(config *rest.Config) *x509.Certificate {
		transport := &http.Transport{TLSClientConfig: ok(rest.TLSConfigFor(config))(t), DisableKeepAlives: true}
		//nolint:bodyclose // The linter cannot see through the helper.
		response := ok((&http.Client{Transport: transport}).Get(b.URL() + "/api/v1/nodes"))(t)
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("the client gets %s", response.Status)
		}
		return response.TLS.PeerCertificates[0]
	}
	first := served(before)

	a.Must(http.StatusOK, http.MethodPost, "/keelson/v1/certificates/renewal?authority=true", "")
	controllertest.Until(t, "whether the other's kubeconfig has a new authority", true, func() bool {
		return string(b.RESTConfig().CAData) != string(before.CAData)
	})
	after := b.RESTConfig()
	if served(before).Equal(first) || served(after).Equal(first) || string(after.CertData) == string(before.CertData) {
		t.Error("the serving certificate or the administrator's is the same")
	}
	controllertest.Until(t, "whether Pods get the new authority", true, func() bool {
		published := a.Do(http.MethodGet, inDefault+"/configmaps/kube-root-ca.crt", "").Body
		return strings.Contains(string(published), strings.ReplaceAll(string(after.CAData), "\n", `\n`))
	})
}
