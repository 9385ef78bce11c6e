package api_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	rbacAPI             = "/apis/rbac.authorization.k8s.io/v1/"
	rbacDefault         = rbacAPI + "namespaces/default/"
	serviceAccountsPath = "/api/v1/namespaces/default/serviceaccounts"
	watchSecret         = secrets + "?watch=1&fieldSelector=metadata.name=s"
)

// replicated lets several servers use one memory store.
type replicated struct{ storage.Log }

func (replicated) Shared() bool { return true }

// secretWatch is a guest's watch on the Secret "s", which an administrator changes.
type secretWatch struct {
	t            *testing.T
	admin, guest *servertest.Server
	next         func() servertest.Reply
	changes      int
}

func newSecretWatch(t *testing.T, config keelson.Config) *secretWatch {
	admin, guest := startGuarded(t, config)
	admin.Must(201, "POST", secrets, named("s"))
	admin.Must(201, "POST", rbacDefault+"roles",
		`{"metadata":{"name":"r"},"rules":[{"verbs":["watch"],"apiGroups":[""],"resources":["secrets"]}]}`)
	return &secretWatch{t: t, admin: admin, guest: guest}
}

func (w *secretWatch) bind(name, user string) {
	w.admin.Must(201, "POST", rbacDefault+"rolebindings",
		fmt.Sprintf(`{"metadata":{"name":%q},"roleRef":{"kind":"Role","name":"r"},"subjects":[{"kind":"User","name":%q}]}`, name, user))
}

func (w *secretWatch) pod(name string) {
	w.admin.Must(201, "POST", pods, fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"nodeName":"a","serviceAccountName":"robot",
		"containers":[{"name":"c","image":"i"}],"volumes":[{"name":"v","secret":{"secretName":"s"}}]}}`, name))
}

func (w *secretWatch) removePod(name string) {
	w.admin.Must(200, "DELETE", pods+"/"+name+"?gracePeriodSeconds=0", "")
}

// bootstrapToken returns the header of a token that may watch.
func (w *secretWatch) bootstrapToken(expiry time.Time) string {
	w.bind("b", "system:bootstrap:abcdef")
	w.admin.Must(201, "POST", "/api/v1/namespaces/kube-system/secrets", fmt.Sprintf(`{"metadata":{"name":"bootstrap-token-abcdef"},
		"type":"bootstrap.kubernetes.io/token","stringData":{"token-id":"abcdef","token-secret":"0123456789abcdef",
		"usage-bootstrap-authentication":"true","expiration":%q}}`, expiry.Format(time.RFC3339Nano)))
	return "Authorization: Bearer abcdef.0123456789abcdef"
}

func (w *secretWatch) begin(headers ...string) {
	w.next = open(w.t, w.guest, watchSecret+"&timeoutSeconds=50", headers...)
	expect(w.t, w.next(), "type", "ADDED")
	w.goesOn()
}

func (w *secretWatch) change() string {
	w.changes++
	return version(w.admin.Must(200, "PATCH", secrets+"/s", fmt.Sprintf(`{"stringData":{"n":"%d"}}`, w.changes), mergePatch))
}

func (w *secretWatch) goesOn() {
	w.t.Helper()
	revision := w.change()
	expect(w.t, w.next(), "type", "MODIFIED", "object.metadata.resourceVersion", revision)
}

func (w *secretWatch) ends(code string) {
	w.t.Helper()
	expect(w.t, w.next(), "type", "ERROR", "object.code", code)
	expect(w.t, w.next(), "type", "")
}

func TestANodeListsItsPodsInPagesOfOneRevision(t *testing.T) {
	w := newSecretWatch(t, keelson.Config{})
	const own = pods + "?fieldSelector=spec.nodeName=a&limit=1"
	w.pod("p")
	w.admin.Must(201, "POST", pods, `{"metadata":{"name":"q"},"spec":{"nodeName":"b","containers":[{"name":"c","image":"i"}]}}`)
	w.pod("r")
	first := w.guest.Must(200, "GET", own, "", asNodeA)
	expect(t, first, "items.0.metadata.name", "p")
	second := own + "&continue=" + first.At("metadata.continue")
	expect(t, w.guest.Must(200, "GET", second, "", asNodeA), "items.0.metadata.name", "r", "metadata.continue", "")
	w.removePod("r")
	expect(t, w.guest.Must(200, "GET", second, "", asNodeA), "items.0.metadata.name", "r")
	expect(t, w.guest.Must(200, "GET", own, "", asNodeA), "items.0.metadata.name", "p", "metadata.continue", "")
}

func TestARevokedRightEndsItsWatchBeforeTheNextEvent(t *testing.T) {
	const bootstrapSecret = "/api/v1/namespaces/kube-system/secrets/bootstrap-token-abcdef"
	for name, revoke := range map[string]func(w *secretWatch) (code string){
		"the last of two bindings": func(w *secretWatch) string {
			w.bind("a", "ann")
			w.begin(asAnn)
			w.bind("b", "ann")
			w.admin.Must(200, "DELETE", rbacDefault+"rolebindings/a", "")
			w.goesOn()
			w.admin.Must(200, "PATCH", rbacDefault+"rolebindings/b", `{"subjects":null}`, mergePatch)
			return "403"
		},
		"a role's rule": func(w *secretWatch) string {
			w.bind("a", "ann")
			w.begin(asAnn)
			w.admin.Must(200, "PATCH", rbacDefault+"roles/r", `[{"op":"replace","path":"/rules/0/verbs/0","value":"get"}]`, jsonPatch)
			return "403"
		},
		"the right to impersonate": func(w *secretWatch) string {
			w.bind("a", "bob")
			w.admin.Must(201, "POST", rbacAPI+"clusterrolebindings",
				`{"metadata":{"name":"c"},"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},
				"subjects":[{"kind":"User","name":"ann"}]}`)
			w.begin(asAnn, "Impersonate-User: bob")
			w.admin.Must(200, "DELETE", rbacAPI+"clusterrolebindings/c", "")
			return "403"
		},
		"the last of a node's two pods": func(w *secretWatch) string {
			w.pod("p")
			w.pod("q")
			w.begin(asNodeA)
			w.removePod("p")
			w.goesOn()
			w.removePod("q")
			return "403"
		},
		"the pod that a token is bound to": func(w *secretWatch) string {
			w.bind("a", "system:serviceaccount:default:robot")
			w.admin.Must(201, "POST", serviceAccountsPath, named("robot"))
			w.pod("p")
			issued := w.admin.Must(201, "POST", serviceAccountsPath+"/robot/token",
				`{"spec":{"boundObjectRef":{"apiVersion":"v1","kind":"Pod","name":"p"}}}`)
			w.begin("Authorization: Bearer " + issued.At("status.token"))
			w.removePod("p")
			return "401"
		},
		"a bootstrap token": func(w *secretWatch) string {
			w.begin(w.bootstrapToken(time.Now().Add(time.Hour)))
			w.admin.Must(200, "DELETE", bootstrapSecret, "")
			return "401"
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSecretWatch(t, keelson.Config{})
			code := revoke(w)
			w.change()
			w.ends(code)
		})
	}

	t.Run("a watch on a store of its own", func(t *testing.T) {
		w := newSecretWatch(t, keelson.Config{StorageFor: map[string]storage.Log{"events": memory.New()}})
		const events = "/api/v1/namespaces/default/events"
		record := func(name string) {
			w.admin.Must(201, "POST", events, `{"metadata":{"name":"`+name+`"},"involvedObject":{"namespace":"default"}}`)
		}
		w.admin.Must(200, "PATCH", rbacDefault+"roles/r", `[{"op":"add","path":"/rules/0/resources/-","value":"events"}]`, jsonPatch)
		w.bind("a", "ann")
		w.next = open(t, w.guest, events+"?watch=1&timeoutSeconds=50", asAnn)
		record("before")
		expect(t, w.next(), "object.metadata.name", "before")
		w.admin.Must(200, "DELETE", rbacDefault+"rolebindings/a", "")
		record("after")
		w.ends("403")
	})
	t.Run("a watch on another replica", func(t *testing.T) {
		config := keelson.Config{Storage: replicated{memory.New()}, Controllers: []string{"none"}}
		w := newSecretWatch(t, config)
		w.admin = servertest.Start(t, config)
		w.bind("a", "ann")
		w.begin(asAnn)
		w.admin.Must(200, "DELETE", rbacDefault+"rolebindings/a", "")
		w.change()
		w.ends("403")
	})
	t.Run("an idle watch, by a credential's expiry", func(t *testing.T) {
		w := newSecretWatch(t, keelson.Config{})
		w.begin(w.bootstrapToken(time.Now().Add(time.Hour)))
		soon := time.Now().Add(300 * time.Millisecond).Format(time.RFC3339Nano)
		w.admin.Must(200, "PATCH", bootstrapSecret, `{"stringData":{"expiration":"`+soon+`"}}`, mergePatch)
		w.ends("401")
	})
}

func TestNoEventOvertakesARevocationAmidWrites(t *testing.T) {
	w := newSecretWatch(t, keelson.Config{})
	number := func(text string) int { return must(strconv.Atoi(text)) }
	var done atomic.Bool
	writing := make(chan struct{})
	go func() {
		defer close(writing)
		for i := 0; !done.Load(); i++ {
			w.admin.Do("PATCH", secrets+"/s", fmt.Sprintf(`{"stringData":{"n":"%d"}}`, i), mergePatch)
		}
	}()
	defer func() {
		done.Store(true)
		<-writing
	}()
	for i := range 30 {
		binding := strconv.Itoa(i)
		w.bind(binding, "ann")
		next := open(t, w.guest, watchSecret, asAnn)
		revoked := version(w.admin.Must(200, "PATCH", rbacDefault+"rolebindings/"+binding, `{"subjects":null}`, mergePatch))
		for event := next(); event.At("type") != "ERROR"; event = next() {
			if at := event.At("object.metadata.resourceVersion"); number(at) > number(revoked) {
				t.Fatalf("an event of revision %s came after the revocation at %s", at, revoked)
			}
		}
	}
}

// authorizationWebhook answers every question with what allows says.
func authorizationWebhook(t *testing.T, allows func() bool) keelson.AuthorizationWebhook {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		allowed := allows()
		fmt.Fprintf(w, `{"status":{"allowed":%t,"denied":%t,"reason":"so it is"}}`, allowed, !allowed)
	}))
	t.Cleanup(server.Close)
	return keelson.AuthorizationWebhook{Timeout: time.Minute, AuthorizedTTL: -1, UnauthorizedTTL: -1, ConfigFile: tempFile(t, fmt.Sprintf(
		"{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: x, context: {cluster: c}}], current-context: x}", server.URL))}
}

func TestAWatchAsksTheWebhookByTheClockAndNotForEachEvent(t *testing.T) {
	var denies atomic.Bool
	var calls atomic.Int64
	w := newSecretWatch(t, keelson.Config{AuthorizationWebhook: authorizationWebhook(t, func() bool {
		calls.Add(1)
		return !denies.Load()
	})})
	w.begin(asAnn)
	began, before := time.Now(), calls.Load()
	for i := range 30 {
		w.bind(strconv.Itoa(i), "bob")
		w.goesOn()
	}
	if asked, seconds := calls.Load()-before, int64(time.Since(began).Seconds()); asked > seconds+1 {
		t.Errorf("%d calls in %d whole seconds", asked, seconds)
	}
	denies.Store(true)
	w.ends("403")
}

func TestTheWebhookHasItsSayWhereverARightIsChecked(t *testing.T) {
	var allows atomic.Bool
	admin, guest := startGuarded(t, keelson.Config{AuthorizationWebhook: authorizationWebhook(t, allows.Load)})
	const reviews = "/apis/authorization.k8s.io/v1/"
	review := func() servertest.Reply {
		return guest.Must(201, "POST", reviews+"selfsubjectaccessreviews", `{"spec":{"nonResourceAttributes":{"path":"/x"}}}`, asAnn)
	}
	const role = `{"metadata":{"name":"r"},"rules":[{"verbs":["*"],"apiGroups":["*"],"resources":["*"]}]}`

	const policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
	admin.Must(201, "POST", policies+"ies", `{metadata: {name: p}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]},
		validations: [{expression: "authorizer.serviceAccount('n', 'a').path('/x').check('get').allowed()"}]}}`, asYAML)
	admin.Must(201, "POST", policies+"ybindings", `{metadata: {name: p}, spec: {policyName: p, validationActions: [Deny]}}`, asYAML)

	admin.Must(422, "POST", secrets, named("s"))
	expect(t, review(), "status.allowed", "false", "status.denied", "true", "status.reason", "so it is")
	expect(t, guest.Must(201, "POST", reviews+"selfsubjectrulesreviews", `{"spec":{"namespace":"n"}}`, asAnn), "status.incomplete", "true")
	message := guest.Must(403, "GET", "/api", "", asAnn, "Impersonate-User: bob").At("message")
	if !strings.HasSuffix(message, ": so it is") {
		t.Error(message)
	}
	allows.Store(true)
	admin.Must(201, "POST", secrets, named("s"))
	expect(t, review(), "status.allowed", "true")
	guest.Must(200, "GET", "/api", "", asAnn, "Impersonate-User: bob")
	guest.Must(201, "POST", rbacDefault+"roles", role, asAnn) // This takes the verb "escalate" too.
}

func TestATokenReviewSeesEveryKindOfToken(t *testing.T) {
	// This server only lends its certificate to the provider.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	provider := must(mockoidc.NewServer(nil))
	must(0, provider.Start(tls.NewListener(must(net.Listen("tcp", "127.0.0.1:0")), lender.TLS), lender.TLS))
	defer provider.Server.Close()
	session := mockoidc.Session{User: &mockoidc.MockUser{Subject: "bob"}}
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})

	w := newSecretWatch(t, keelson.Config{AuthenticationConfigFile: tempFile(t, fmt.Sprintf(`{
		apiVersion: apiserver.config.k8s.io/v1, kind: AuthenticationConfiguration,
		jwt: [{issuer: {url: %q, audiences: [%q], certificateAuthority: %q}, claimMappings: {username: {claim: sub, prefix: "sso:"}}}]}`,
		provider.Issuer(), provider.ClientID, authority))})
	w.admin.Must(201, "POST", serviceAccountsPath, named("robot"))
	for want, token := range map[string]string{
		"":                        "guess",
		"ann":                     "token-of-ann",
		"sso:bob":                 must(session.IDToken(provider.Config(), provider.Keypair, time.Now())),
		"system:bootstrap:abcdef": strings.Fields(w.bootstrapToken(time.Now().Add(time.Hour)))[2],

		"system:serviceaccount:default:robot": w.admin.Must(201, "POST", serviceAccountsPath+"/robot/token", "{}").At("status.token"),
	} {
		body := fmt.Sprintf(`{"spec":{"token":%q}}`, token)
		expect(t, w.admin.Must(201, "POST", "/apis/authentication.k8s.io/v1/tokenreviews", body), "status.user.username", want)
	}
}

func TestWhereAllIsAllowedNoOneIsAnonymous(t *testing.T) {
	_, guest := startGuarded(t, keelson.Config{AuthorizationModes: []string{"AlwaysAllow"}})
	guest.Must(200, "GET", secrets, "", asAnn)
	guest.Must(401, "GET", secrets, "")
}
