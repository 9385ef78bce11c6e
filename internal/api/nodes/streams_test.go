package nodes_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/agent/presence"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage/memory"
)

// talk sends messages over a WebSocket, and returns all that came back on each channel, divided by bars.
func (c *cluster) talk(path, protocol string, heard func(), messages ...string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, c.URL()+path, &websocket.DialOptions{HTTPClient: c.Client, Subprotocols: []string{protocol}}) //nolint:bodyclose // The library does.
	testenv.Must(c.t, err)
	defer func() { _ = conn.CloseNow() }()
	for _, message := range messages {
		testenv.Must(c.t, conn.Write(ctx, websocket.MessageBinary, []byte(message)))
	}
	for channels := make([]string, 4); ; {
		_, message, err := conn.Read(ctx)
		switch {
		case websocket.CloseStatus(err) == websocket.StatusNormalClosure:
			return strings.Join(channels, "|")
		case err != nil:
			c.t.Fatalf("after %q: %v", channels, err)
		case strings.Contains(protocol, "binary"):
			channels[0] += string(message)
		case strings.Contains(protocol, "base64"):
			data, _ := base64.StdEncoding.DecodeString(string(message[1:]))
			channels[message[0]-'0'] += string(data)
		default:
			channels[message[0]] += string(message[1:])
		}
		if heard != nil && len(message) > 1 {
			heard()
		}
	}
}

func TestStreamsReachANodeThroughAnotherReplica(t *testing.T) {
	t.Parallel()
	shared := keelson.Config{Storage: sharedLog{memory.New()}}
	holder, c := start(t, shared), start(t, shared)
	stop := holder.join("", c.authority(), presence.Options{}, "ahoy")
	c.await(web+"/log", "ahoy")

	const success = `{"metadata":{},"status":"Success"}`
	for _, test := range []struct{ path, protocol, send, want string }{
		{"/exec?command=cat&stdin=1&stdout=1", "v5.channel.k8s.io", "\x00in|\xff\x00", "|[cat]in||" + success},
		{"/exec?command=sh&stdout=1&stderr=1&tty=1", "v4.channel.k8s.io", "\x04" + `{"Width":80,"Height":24}`, "|[sh]{80 24}||" + success},
		{"/exec?command=a&command=b&stdout=1", "v4.base64.channel.k8s.io", "", `"causes":[{"reason":"ExitCode","message":"1"}]`},
		{"/exec?command=a&command=b&stdout=1", "channel.k8s.io", "", "|[a b]||command terminated with non-zero exit code: 1"},
		{"/attach?stdout=1", "v4.channel.k8s.io", "", "|[attached]||" + success},
		{"/portforward?ports=80,81", "v4.channel.k8s.io", "\x00GET /x HTTP/1.0\r\n\r\n", `GET /x "" |P` + "\x00|Q\x00|Q\x00error forwarding port 81"},
		{"/log", "binary.k8s.io", "", "ahoy|"},
	} {
		wantIn(t, c.talk(web+test.path, test.protocol, nil, strings.Split(test.send, "|")...), test.want)
	}

	wantIn(t, c.Must(200, "PUT", web+":http/proxy/a//b/?c=d", "body", "Authorization: Basic secret").Body, `PUT /a//b/?c=d "" body`)
	c.Must(200, "HEAD", web+"/proxy/", "")
	wantIn(t, c.Must(200, "GET", web+"/proxy", "").Body, `GET / `)
	wantIn(t, c.Must(200, "GET", web+"/proxy/moved", "").Body, `GET /new?a=b `)
	wantIn(t, c.Must(500, "GET", web+":81/proxy/", "").Body, "nothing listens on 81")
	wantIn(t, c.Must(400, "GET", web+"/log?previous=true", "").Body, "no earlier run")
	wantIn(t, c.Must(400, "GET", "/api/v1/nodes/edge:22/proxy/", "").Body, "only to itself and to its Pods")
	c.Must(405, "GET", "/api/v1/nodes/edge/proxy/exec/default/web/c?command=id&output=1", "")
	c.Must(403, "GET", "/keelson/v1/replica/reports?workspace=0", "")

	following, err := c.Open("GET", web+"/log?follow=true", "")
	testenv.Must(t, err)
	defer following.Body.Close()
	_, err = io.ReadFull(following.Body, make([]byte, len("ahoy")))
	testenv.Must(t, err)
	wantIn(t, c.talk(web+"/exec?command=hang&stdout=1", "v5.channel.k8s.io", stop), "was lost before the command had ended")
	wantIn(t, c.await(web+"/log", "has no tunnel open").Body, `"code":503`)
}

func TestOnlyANodeItselfOpensItsTunnelOrReports(t *testing.T) {
	t.Parallel()
	c := start(t, keelson.Config{})
	root := c.authority()
	c.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", `{"metadata":{"name":"shop"}}`)
	c.Must(201, "POST", "/clusters/shop/api/v1/nodes", `{"metadata":{"name":"edge"}}`)
	var shop *pki.Authority
	for id := range c.view().View().Workspaces("nodes") {
		shop = root.For(id)
	}
	c.join("", root, presence.Options{}, "of the root")
	c.join("/clusters/shop", shop, presence.Options{}, "of the shop")

	for i, attempt := range []struct {
		prefix string
		as     *tls.Certificate
	}{
		{"", issue(t, root, "system:node:other", "system:nodes", "system:masters")},
		{"", issue(t, root, "system:node:edge", "system:masters")},
		{"", issue(t, shop, "system:node:edge", "system:nodes")},
		{"/clusters/shop", issue(t, root, "system:node:edge", "system:nodes")},
	} {
		for _, subresource := range []string{"tunnel", "report"} {
			err := c.clientWith(attempt.prefix, attempt.as).Post(t.Context(), "/api/v1/nodes/edge/"+subresource, []byte(`{"edition":"x"}`), nil)
			if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
				t.Errorf("attempt %d at the %s got %v", i, subresource, err)
			}
		}
	}
	wantIn(t, c.Must(200, "GET", web+"/log", "").Body, "of the root")
	wantIn(t, c.Must(200, "GET", "/clusters/shop"+web+"/proxy/moved", "").Body, "GET /new")

	c.Must(200, "DELETE", "/api/v1/nodes/edge", "")
	c.await(web+"/log", "of the root")
}

func TestAStreamIsAuthorizedAdmittedAndAudited(t *testing.T) {
	t.Parallel()
	audit := keelson.Audit{PolicyFile: filepath.Join(t.TempDir(), "policy"), Path: filepath.Join(t.TempDir(), "log")}
	testenv.Must(t, os.WriteFile(audit.PolicyFile, []byte(`{"apiVersion":"audit.k8s.io/v1","kind":"Policy","omitStages":["RequestReceived"],
		"rules":[{"level":"Metadata","resources":[{"resources":["pods/exec"]}]}]}`), 0o600))
	c := start(t, keelson.Config{Audit: audit})
	c.join("", c.authority(), presence.Options{}, "ahoy")

	c.grant("ann", "get", "pods/exec")
	wantIn(t, c.Must(403, "GET", web+"/exec?command=id", "", "Impersonate-User: ann").Body, `cannot create resource \"pods/exec\"`)
	c.Must(403, "GET", web+"/log", "", "Impersonate-User: ann")

	const admission = "/apis/admissionregistration.k8s.io/v1/"
	rules := `"matchConstraints":{"resourceRules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CONNECT"],"resources":["pods/exec"]}]}`
	c.Must(201, "POST", admission+"validatingadmissionpolicies", `{"metadata":{"name":"p"},"spec":{`+rules+`,"validations":[
		{"expression":"object.command[0] != 'rm'","messageExpression":"request.operation + ' ' + object.kind + ' ' + request.name"}]}}`)
	c.Must(201, "POST", admission+"validatingadmissionpolicybindings", `{"metadata":{"name":"p"},"spec":{"policyName":"p","validationActions":["Deny"]}}`)
	wantIn(t, c.Must(422, "POST", web+"/exec?command=rm", "").Body, "CONNECT PodExecOptions web")

	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		review, _ := io.ReadAll(r.Body)
		wantIn(t, review, `"operation":"CONNECT"`, `"subResource":"exec"`, `"command":["id"]`)
		_, rest, _ := strings.Cut(string(review), `"uid":`)
		uid, _, _ := strings.Cut(rest, ",")
		patch := base64.StdEncoding.EncodeToString([]byte(`[{"op":"replace","path":"/command/0","value":"whoami"}]`))
		_, _ = fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",
			"response":{"uid":%s,"allowed":true,"patchType":"JSONPatch","patch":%q}}`, uid, patch)
	}))
	defer hook.Close()
	c.Must(201, "POST", admission+"mutatingwebhookconfigurations", fmt.Sprintf(`{"metadata":{"name":"h"},"webhooks":[{"name":"h.example.com",
		"sideEffects":"None","admissionReviewVersions":["v1"],"timeoutSeconds":30,"clientConfig":{"url":%q,"caBundle":%q},
		"rules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CONNECT"],"resources":["pods/exec"]}]}]}`,
		hook.URL, base64.StdEncoding.EncodeToString(bundleOf(hook))))
	wantIn(t, c.talk(web+"/exec?command=id&stdout=1", "v5.channel.k8s.io", nil), "[whoami]")

	testenv.Must(t, c.Stop())
	text, err := os.ReadFile(audit.Path)
	testenv.Must(t, err)
	if wantIn(t, text, `"stage":"ResponseStarted"`, "command=rm"); strings.Count(string(text), `"code":101`) != 2 {
		t.Errorf("the upgrade should be there at its start and its end:\n%s", text)
	}
}

func bundleOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func TestAKubeletIsVerifiedUnlessSomeoneSaysOtherwise(t *testing.T) {
	t.Parallel()
	kubelet := func(certificate *tls.Certificate) *httptest.Server {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject, " ", r.RequestURI)
		}))
		server.Config.ErrorLog, server.TLS = log.New(io.Discard, "", 0), &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		if certificate != nil {
			server.TLS.Certificates = []tls.Certificate{*certificate}
		}
		server.StartTLS()
		t.Cleanup(server.Close)
		return server
	}
	logOf := func(c *cluster, prefix string, at *httptest.Server, query string) []byte {
		c.Do("DELETE", prefix+"/api/v1/nodes/k", "")
		c.Must(201, "POST", prefix+"/api/v1/nodes", fmt.Sprintf(`{"metadata":{"name":"k"},"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}},
			"addresses":[{"type":"InternalIP","address":"127.0.0.1"}]}}`, at.Listener.Addr().(*net.TCPAddr).Port))
		c.Do("POST", prefix+pods, `{"metadata":{"name":"web"},"spec":{"nodeName":"k","containers":[{"name":"c","image":"x"}]}}`)
		return c.Do("GET", prefix+web+"/log?tailLines=5"+query, "").Body
	}
	const reached, skip = "CN=system:keelson:node-client /containerLogs/default/web/c?tailLines=5", "&insecureSkipTLSVerifyBackend=true"
	c, stranger := start(t, keelson.Config{WorkspaceEgress: []string{"127.0.0.1"}}), kubelet(nil)
	own := kubelet(issue(t, c.authority(), "system:node:k"))
	wantIn(t, logOf(c, "", own, ""), reached)
	wantIn(t, logOf(c, "", kubelet(issue(t, c.authority(), "system:node:other")), ""), `is that of \"system:node:other\"`)
	wantIn(t, logOf(c, "", stranger, ""), "--kubelet-certificate-authority")
	wantIn(t, logOf(c, "", stranger, skip), reached)
	c.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", `{"metadata":{"name":"shop"}}`)
	wantIn(t, logOf(c, "/clusters/shop", own, skip), "unknown authority")

	file := filepath.Join(t.TempDir(), "ca.crt")
	testenv.Must(t, os.WriteFile(file, bundleOf(stranger), 0o600))
	for _, nodes := range []keelson.Nodes{{KubeletCAFile: file}, {TrustAnyKubelet: true}} {
		wantIn(t, logOf(start(t, keelson.Config{Nodes: nodes}), "", stranger, ""), reached)
	}
}

// The answers are those of kube-apiserver 1.34.
func TestStreamsAreListedAndRefusedAsOnTheReference(t *testing.T) {
	t.Parallel()
	c := start(t, keelson.Config{})
	c.Must(201, "POST", pods, `{"metadata":{"name":"free"},"spec":{"containers":[{"name":"a","image":"x"}]}}`)
	c.Must(201, "POST", pods, `{"metadata":{"name":"two"},"spec":{"nodeName":"n","initContainers":[{"name":"i","image":"x"}],
		"containers":[{"name":"a","image":"x"},{"name":"b","image":"x"}]}}`)
	c.Must(201, "POST", "/api/v1/namespaces/default/services", `{"metadata":{"name":"s"},"spec":{"ports":[{"port":80}]}}`)
	c.Must(201, "POST", "/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"s"},"subsets":[{"addresses":[{"ip":"192.0.2.1"}],"ports":[{"port":80}]}]}`)
	for path, want := range map[string]string{
		"pods/free/log":                 "204 ",
		"pods/none/log":                 `404 pods "none" not found`,
		"pods/two/log":                  "400 a container name must be specified for pod two, choose one of: [i a b]",
		"pods/two/attach?container=z":   "400 container z is not valid for pod two",
		"pods/free/log?tailLines=-1":    `422 PodLogOptions "free" is invalid: tailLines: Invalid value: -1: must be greater than or equal to 0`,
		"pods/free/log?tailLines=x":     `400 strconv.ParseInt: parsing "x": invalid syntax`,
		"pods/free/log/x":               "404 the server could not find the requested resource",
		"pods/free/exec":                "400 pod free does not have a host assigned",
		"pods/free/portforward?ports=x": `400 cannot convert to []int32: strconv.ParseUint: parsing "x": invalid syntax`,
		"pods/free/proxy/":              "400 address not allowed",
		"pods/a:b:c:d/proxy/":           `400 invalid pod request "a:b:c:d"`,
		"services/s:81/proxy/":          `503 no service port 81 found for service "s"`,
		"services/s/proxy/":             `503 no endpoints available for service "s"`,
	} {
		if reply := c.Do("GET", "/api/v1/namespaces/default/"+path, ""); fmt.Sprint(reply.Code, " ", reply.At("message")) != want {
			t.Errorf("%s: got %d %s, want %s", path, reply.Code, reply.Body, want)
		}
	}
	listed := string(c.Must(200, "GET", "/api/v1", "").Body)
	wantIn(t, listed, `{"name":"pods/exec","singularName":"","namespaced":true,"kind":"PodExecOptions","verbs":["create","get"]}`,
		`{"name":"pods/log","singularName":"","namespaced":true,"kind":"Pod","verbs":["get"]}`,
		`"name":"nodes/proxy","singularName":"","namespaced":false,"kind":"NodeProxyOptions","verbs":["create","delete","get","patch","update"]`)
	wantIn(t, c.Must(200, "GET", "/openapi/v3/api/v1", "").Body, "readCoreV1NamespacedPodLog", "connectCoreV1PutNamespacedPodProxyWithPath")
	if all := listed + string(c.Must(200, "GET", "/apis", "").Body); strings.Contains(all, "nodes/tunnel") || strings.Contains(all, "metrics") {
		t.Errorf("a server with no agent lists more than the reference: %s", all)
	}
}
