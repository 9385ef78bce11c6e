package nodes_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/agent/presence"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	report  = "/api/v1/nodes/edge/report"
	metrics = "/apis/metrics.k8s.io/v1beta1"
)

func TestAnyReplicaHasTheFiguresAndTheLogHasNone(t *testing.T) {
	t.Parallel()
	shared := keelson.Config{Storage: sharedLog{memory.New()}}
	holder, c := start(t, shared), start(t, shared)
	began, err := c.log.Head(t.Context())
	testenv.Must(t, err)
	stop := holder.join("", c.authority(), presence.Options{}, "ahoy")
	c.Must(201, "POST", pods, `{"metadata":{"name":"foreign"},"spec":{"nodeName":"other","containers":[{"name":"c","image":"x"}]}}`)

	figure := fmt.Sprint(workingSet)
	wantIn(t, c.await(metrics+"/nodes/edge", figure).Body, `"kind":"NodeMetrics"`)
	if got := c.Must(200, "GET", metrics+"/pods", ""); got.At("items.0.containers.0.usage.memory") != figure || got.At("items.1") != "" {
		t.Errorf("the Pods' figures are %s", got.Body)
	}
	wantIn(t, c.Must(200, "GET", metrics+"/namespaces/default/pods?labelSelector=app!=web", "").Body, `"items":[]`)
	wantIn(t, c.Must(200, "GET", "/apis", "").Body, "metrics.k8s.io/v1beta1")
	wantIn(t, c.Must(200, "GET", "/api/v1/nodes/-/report", "").Body, `"mode":"push"`, `"replica":"`+strings.TrimPrefix(holder.URL(), "https://"))
	wantIn(t, c.Must(200, "GET", report+"?maxAge=0s", "").Body, `"age":"0s"`, figure)
	c.Must(400, "GET", report+"?maxAge=soon", "")
	c.Must(200, "GET", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/edge", "")

	stop()
	c.await(report+"?maxAge=0s", "has no tunnel open")
	time.Sleep(2 * time.Millisecond)
	if age, err := time.ParseDuration(holder.Must(200, "GET", report+"?maxAge=1h", "").At("age")); err != nil || age <= 0 {
		t.Errorf("the cached report has the age %v: %v", age, err)
	}
	var changes []storage.Change
	changes, err = c.log.Follow(t.Context(), began)
	testenv.Must(t, err)
	var all []byte
	for _, change := range changes {
		all = append(all, change.Body...)
	}
	if wantIn(t, all, "AgentReady"); bytes.Contains(all, []byte(figure)) {
		t.Error("a figure is in the log")
	}

	c.Must(201, "POST", "/apis/apiregistration.k8s.io/v1/apiservices", `{"metadata":{"name":"v1beta1.metrics.k8s.io"},"spec":{"group":"metrics.k8s.io",
		"version":"v1beta1","groupPriorityMinimum":100,"versionPriority":100,"service":{"namespace":"default","name":"none"}}}`)
	c.Must(503, "GET", metrics+"/nodes", "")
}

func TestAPolledNodeServesOnlyThoseWhomTheClusterAllows(t *testing.T) {
	t.Parallel()
	c := start(t, keelson.Config{})
	authority := c.authority()
	c.join("", authority, presence.Options{Status: "poll", Listen: "127.0.0.1:0", NoTunnel: true}, "ahoy")
	// The announcement has no figures, so only the server's own polls can bring them.
	wantIn(t, c.await(report, `"usage"`).Body, `"mode":"poll"`)
	wantIn(t, c.Must(200, "GET", web+"/proxy/x", "").Body, "GET /x")

	c.grant("ann", "get", "nodes/metrics")
	c.grant("system:serviceaccount:default:s", "get", "nodes/stats")
	c.Must(201, "POST", "/api/v1/namespaces/default/serviceaccounts", `{"metadata":{"name":"s"}}`)
	token := c.Must(201, "POST", "/api/v1/namespaces/default/serviceaccounts/s/token", "{}").At("status.token")
	address := "https://127.0.0.1:" + c.Must(200, "GET", "/api/v1/nodes/edge", "").At("status.daemonEndpoints.kubeletEndpoint.Port")
	ann, none := issue(t, authority, "ann"), &tls.Certificate{}
	for i, test := range []struct {
		as          *tls.Certificate
		token, path string
		want        int
	}{
		{ann, "", "/metrics", 200}, {ann, "", "/report", 403}, {ann, "", "/metrics/../containerLogs/default/web/c", 403},
		{none, token, "/report", 200}, {none, token, "/metrics", 403},
		{none, "", "/metrics", 401}, {none, "made-up", "/metrics", 401}, {issue(t, authority.For(77), "ann"), "", "/metrics", 401},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address+test.path, nil)
		testenv.Must(t, err)
		request.Header.Set("Authorization", "Bearer "+test.token)
		config := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{*test.as}} //nolint:gosec // It is the caller who is tested.
		response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
		testenv.Must(t, err)
		if _ = response.Body.Close(); response.StatusCode != test.want {
			t.Errorf("scraper %d got %d for %s, want %d", i, response.StatusCode, test.path, test.want)
		}
	}
}

func TestAReportGetsAdviceAndIsHeldToLimits(t *testing.T) {
	t.Parallel()
	c := start(t, keelson.Config{})
	c.Must(201, "POST", "/api/v1/nodes", `{"metadata":{"name":"edge"}}`)
	c.Must(400, "GET", report, "")
	node := c.clientWith("", issue(t, c.authority(), "system:node:edge", "system:nodes"))
	var receipt struct {
		Resend bool `json:"resend"`
	}
	header, err := node.Do(t.Context(), client.Request{Method: "POST", Path: report, Body: []byte(`{"edition":"unknown"}`)}, &receipt)
	if wantIn(t, header.Get(pace.Header), "heartbeat=", "return="); err != nil || !receipt.Resend {
		t.Errorf("the heartbeat of an unknown edition got %v and %v", receipt, err)
	}
	if level := c.Must(200, "GET", "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/node-high", ""); header.Get(
		"X-Kubernetes-Pf-Prioritylevel-Uid") != level.At("metadata.uid") {
		t.Errorf("a heartbeat is not at the level of a kubelet's: %v", header)
	}
	if err := node.Post(t.Context(), report, bytes.Repeat([]byte(" "), 257<<10), nil); !apierrors.IsRequestEntityTooLargeError(err) {
		t.Errorf("a huge report got %v", err)
	}
	if err := node.Post(t.Context(), "/api/v1/nodes/edge/tunnel", []byte("{}"), nil); err == nil || !strings.Contains(err.Error(), "keelson.tunnel.v1") {
		t.Errorf("a tunnel of another format got %v", err)
	}
}
