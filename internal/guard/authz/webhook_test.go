package authz

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

const webhookFile = `clusters:
- name: c
  cluster:
    server: https://127.0.0.1
    certificate-authority: ca.crt
users:
- name: u
  user:
    token: hunter2
contexts:
- name: x
  context: {cluster: c, user: u}
current-context: x
`

// oracle is a webhook with a clock. It answers with the status that is in the name of the user.
type oracle struct {
	*httptest.Server
	clock time.Time
	calls atomic.Int32
	last  atomic.Pointer[authorizationv1.SubjectAccessReviewSpec]
}

func newOracle(t *testing.T) *oracle {
	o := &oracle{clock: time.Now()}
	o.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authorizationv1.SubjectAccessReview
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &review) != nil || review.Kind != "SubjectAccessReview" ||
			r.Header.Get("Authorization") != "Bearer hunter2" {
			t.Errorf("the webhook got %v with %s", r.Header, body)
		}
		o.calls.Add(1)
		o.last.Store(&review.Spec)
		switch status := review.Spec.User; status {
		case "slow":
			<-r.Context().Done()
		case "failing":
			http.Error(w, `{"status":{"allowed":true}}`, http.StatusInternalServerError)
		case "moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case "endless":
			fmt.Fprint(w, `{"status":{"allowed":true}}`, strings.Repeat(" ", maxAnswerBytes))
		default:
			fmt.Fprintf(w, `{"status":%s}`, status)
		}
	}))
	t.Cleanup(o.Close)
	return o
}

func (o *oracle) webhook(t *testing.T, text string, timeout time.Duration) (*Webhook, error) {
	folder := t.TempDir()
	for name, content := range map[string][]byte{
		"file":   []byte(strings.Replace(text, "https://127.0.0.1", o.URL, 1)),
		"ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.Certificate().Raw}),
	} {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	options := WebhookOptions{ConfigFile: filepath.Join(folder, "file"), Timeout: timeout, AllowedFor: time.Hour, RefusedFor: time.Minute}
	return NewWebhook(t.Context(), options, func() time.Time { return o.clock }, slog.New(slog.DiscardHandler))
}

func (o *oracle) chain(t *testing.T, timeout time.Duration, modes ...string) *Chain {
	webhook, err := o.webhook(t, webhookFile, timeout)
	if err != nil {
		t.Fatal(err)
	}
	chain, err := NewChain(modes, webhook)
	if err != nil {
		t.Fatal(err)
	}
	return chain
}

// getting asks for a path, of which RBAC allows /version.
func getting(name, path string) authorizer.AttributesRecord {
	who := &user.DefaultInfo{Name: name, Groups: []string{user.AllAuthenticated}}
	return authorizer.AttributesRecord{User: who, Verb: "get", Path: path}
}

const (
	allowing = `{"allowed":true}`
	denying  = `{"denied":true,"reason":"never"}`
)

func TestAuthorizersAreAskedInOrderUntilOneDecidesOrFails(t *testing.T) {
	o, cluster := newOracle(t), standardCluster()
	for _, test := range []struct{ modes, status, path, refusal string }{
		{"", allowing, "/x", ""},
		{"", denying, "/version", ""},
		{"", "failing", "/version", ""},
		{"", denying, "/x", `cannot get path "/x": never`},
		{"", `{"reason":"unsure"}`, "/x", `cannot get path "/x": unsure`},
		{"Webhook RBAC", "{}", "/version", ""},
		{"Webhook RBAC", denying, "/version", "never"},
		{"Webhook RBAC", "failing", "/version", "gave no answer"},
		{"Node Webhook AlwaysDeny", "{}", "/version", "cannot get"},
		{"Webhook AlwaysAllow", "{}", "/x", ""},
	} {
		a := getting(test.status, test.path)
		err := o.chain(t, time.Minute, strings.Fields(test.modes)...).Authorize(t.Context(), cluster, a).Refusal(a)
		if (err == nil) != (test.refusal == "") || !strings.Contains(fmt.Sprint(err), test.refusal) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
	for _, modes := range [][]string{{"rbac"}, {"RBAC", "RBAC"}, {"Webhook"}} {
		if _, err := NewChain(modes, nil); err == nil {
			t.Errorf("%v was taken", modes)
		}
	}
}

func TestAWebhookThatFailsAllowsNothingAndIsAskedAgain(t *testing.T) {
	o, cluster := newOracle(t), standardCluster()
	chain := o.chain(t, time.Minute)
	for _, status := range []string{"failing", "moved", "endless", "null", "nonsense", `{"allowed":true,"denied":true}`} {
		o.calls.Store(0)
		for range 2 {
			answer := chain.Authorize(t.Context(), cluster, getting(status, "/x"))
			if answer.Allowed() || !apierrors.IsInternalError(answer.Err) {
				t.Errorf("%s: got %+v", status, answer)
			}
		}
		if calls := o.calls.Load(); calls != 2 {
			t.Errorf("%s: %d calls for two requests", status, calls)
		}
	}
	answer := o.chain(t, 50*time.Millisecond).Authorize(t.Context(), cluster, getting("slow", "/x"))
	if answer.Allowed() || answer.Err == nil {
		t.Errorf("slow: got %+v", answer)
	}
}

func TestAnAnswerIsCachedForItsOwnTimeAndQuestion(t *testing.T) {
	o, cluster := newOracle(t), standardCluster()
	chain, began := o.chain(t, time.Minute), o.clock
	for i, step := range []struct {
		at, until    time.Duration
		status, path string
		calls        int32
	}{
		{0, time.Hour, allowing, "/x", 1},
		{0, time.Hour, allowing, "/y", 1},
		{0, time.Minute, denying, "/x", 1},
		{time.Minute - 1, time.Minute, denying, "/x", 0},
		{time.Minute, 2 * time.Minute, denying, "/x", 1},
		{time.Hour - 1, time.Hour, allowing, "/x", 0},
		{time.Hour, 2 * time.Hour, allowing, "/x", 1},
	} {
		o.clock = began.Add(step.at)
		until := chain.Authorize(t.Context(), cluster, getting(step.status, step.path)).Until.Sub(began)
		if calls := o.calls.Swap(0); calls != step.calls || until != step.until {
			t.Errorf("step %d: %d calls, and an answer until %s", i, calls, until)
		}
	}
}

func TestTheWebhookHearsTheWholeQuestion(t *testing.T) {
	o := newOracle(t)
	byLabel, _ := labels.ParseToRequirements("a!=b,!c,d>1")
	o.chain(t, time.Minute).Authorize(t.Context(), standardCluster(), authorizer.AttributesRecord{
		User: &user.DefaultInfo{Name: "{}", UID: "1", Groups: []string{"g"}, Extra: map[string][]string{"k": {"v"}}},
		Verb: "list", ResourceRequest: true, APIGroup: "apps", APIVersion: "v1", Resource: "r", Subresource: "s",
		Namespace: "n", Name: "x",
		FieldSelectorRequirements: fields.OneTermEqualSelector("f", "1").Requirements(), LabelSelectorRequirements: byLabel,
	})
	const want = `{"resourceAttributes":{"namespace":"n","verb":"list","group":"apps","version":"v1","resource":"r","subresource":"s",` +
		`"name":"x","fieldSelector":{"requirements":[{"key":"f","operator":"In","values":["1"]}]},"labelSelector":{"requirements":` +
		`[{"key":"a","operator":"NotIn","values":["b"]},{"key":"c","operator":"DoesNotExist"}]}},` +
		`"user":"{}","groups":["g"],"extra":{"k":["v"]},"uid":"1"}`
	if got, _ := json.Marshal(o.last.Load()); string(got) != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestABadWebhookFileIsRefusedWithItsLine(t *testing.T) {
	o := newOracle(t)
	for want, change := range map[string][2]string{
		":13: current-context: must be":            {"current-context: x", "current-context: y"},
		":12: contexts[0].context.cluster: must":   {"cluster: c", "cluster: d"},
		":12: contexts[0].context.user: must":      {"user: u", "user: v"},
		":4: clusters[0].cluster.server: must be":  {"https://127.0.0.1", "http://hook.invalid"},
		":3: clusters[0].cluster: ":                {"ca.crt", "absent.crt"},
		":8: users[0].user: ":                      {"token: hunter2", "token: hunter2\n    client-certificate: absent.crt"},
		`:9: users[0].user: unknown field "tokne"`: {"token", "tokne"},
		":10: users[1].name: an earlier one":       {"contexts:", "- {name: u, user: {token: hunter2}}\ncontexts:"},
	} {
		_, err := o.webhook(t, strings.Replace(webhookFile, change[0], change[1], 1), time.Minute)
		if err == nil || !strings.Contains(err.Error(), "file"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
