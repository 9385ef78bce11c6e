package agent_test

import (
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/cert"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/agent"
	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/engine/simulated"
	"github.com/keelson-io/keelson/internal/agent/join"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/testenv"
)

const (
	bearer = "abcdef.0123456789abcdef"
	pods   = "/api/v1/namespaces/default/pods"
)

// cluster is a server, or a workspace of it, that nodes can join.
type cluster struct {
	*servertest.Server
	t         *testing.T
	prefix    string
	authority *x509.Certificate
}

func newCluster(t *testing.T, workspace string) *cluster {
	t.Parallel()
	c := &cluster{t: t, Server: servertest.Start(t, keelson.Config{Controllers: []string{"*"}, DisabledAdmission: []string{"ServiceAccount"}})}
	authorities, err := cert.ParseCertsPEM(c.RESTConfig().CAData)
	testenv.Must(t, err)
	if c.authority = authorities[0]; workspace != "" {
		c.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", `{"metadata": {"name": "`+workspace+`"}}`)
		c.prefix = "/clusters/" + workspace
	}
	c.Must(201, "POST", c.prefix+"/api/v1/namespaces/kube-system/secrets", `{"metadata": {"name": "bootstrap-token-abcdef"},
		"type": "bootstrap.kubernetes.io/token",
		"stringData": {"token-id": "abcdef", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"}}`)
	const approvals = "system:certificates.k8s.io:certificatesigningrequests:"
	for role, group := range map[string]string{
		"system:node-bootstrapper": "system:bootstrappers", approvals + "nodeclient": "system:bootstrappers", approvals + "selfnodeclient": "system:nodes",
	} {
		c.Must(201, "POST", c.prefix+"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(`{"metadata": {"name": "test:%s"},
			"roleRef": {"kind": "ClusterRole", "name": %[1]q}, "subjects": [{"kind": "Group", "name": %q}]}`, role, group))
	}
	return c
}

// config is that of a node with a data directory, whose runtime outlives its agents.
func (c *cluster) config() agent.Config {
	servers, err := client.ParseServers([]string{c.URL() + c.prefix})
	testenv.Must(c.t, err)
	runtime := simulated.New(0)
	return agent.Config{
		Name: "edge", DataDir: c.t.TempDir(), Servers: servers, Token: join.Token{Bearer: bearer, Pin: pki.Pin(c.authority)},
		Runtime: "test", Connect: func(string) (engine.Runtime, error) { return runtime, nil },
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)),
	}
}

func (c *cluster) run(config agent.Config) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := agent.Run(ctx, config); err != nil {
			c.t.Errorf("the agent ended: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-ended
	}
	c.t.Cleanup(stop)
	return stop
}

func (c *cluster) await(path string, parts ...string) servertest.Reply {
	c.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		reply, found := c.Do("GET", c.prefix+path, ""), 0
		for _, part := range parts {
			found += min(strings.Count(string(reply.Body), part), 1)
		}
		if found == len(parts) {
			return reply
		} else if time.Since(began) > time.Minute || c.t.Failed() {
			c.t.Fatalf("%s does not show %q: %s", path, parts, reply.Body)
		}
	}
}

func (c *cluster) createPod(name, node string) {
	c.Must(201, "POST", c.prefix+pods, fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"nodeName": %q,
		"containers": [{"name": "c", "image": "any"}], "readinessGates": [{"conditionType": "example.com/open"}]}}`, name, node))
}

func (c *cluster) setCondition(pod, name, status string) {
	c.Must(200, "PATCH", c.prefix+pods+"/"+pod+"/status", fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "status": %q}]}}`, name, status),
		"Content-Type: application/strategic-merge-patch+json")
}

func (c *cluster) awaitReady(pod string) {
	c.t.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		reply := c.Do("GET", c.prefix+pods+"/"+pod, "")
		for i := range 8 {
			if at := fmt.Sprint("status.conditions.", i); reply.At(at+".type")+reply.At(at+".status")+reply.At(at+".reason") == "ReadyTrue" {
				return
			}
		}
		if time.Since(began) > time.Minute {
			c.t.Fatalf("%s is not Ready: %s", pod, reply.Body)
		}
	}
}

func TestSimulatedNodesRunPodsInAWorkspaceAndKeepTheirStatusTrue(t *testing.T) {
	c := newCluster(t, "team")
	config, fail := c.config(), make(chan os.Signal)
	config.Simulate, config.Fail = 3, fail
	c.run(config)
	c.await("/api/v1/nodes", "edge-0000", "edge-0001", "edge-0002")
	if root := c.Must(200, "GET", "/api/v1/nodes", ""); root.At("items.0") != "" {
		t.Errorf("the root has nodes: %s", root.Body)
	}
	c.createPod("web", "edge-0002")
	c.await(pods+"/web", `"phase":"Running"`, `"podIP":"10.0.2.2"`, "ReadinessGatesNotReady")
	c.setCondition("web", "example.com/open", "True")
	c.awaitReady("web")
	// As the node controller does to the Pods of a silent node.
	c.setCondition("web", "Ready", "False")
	c.awaitReady("web")

	fail <- os.Interrupt
	c.await(pods+"/web", `"restartCount":1`, `"exitCode":1`, "example.com/open")
	c.Must(200, "DELETE", c.prefix+pods+"/web", "")
	c.await(pods+"/web", "NotFound")
}

func TestARestartedAgentNeedsNoTokenAndLearnsWhatItHasMissed(t *testing.T) {
	c := newCluster(t, "")
	config := c.config()
	stop := c.run(config)
	c.createPod("kept", "edge")
	c.createPod("replaced", "edge")
	kept := c.await(pods+"/kept", `"running"`).At("status.containerStatuses")
	old := c.await(pods+"/replaced", `"running"`).At("metadata.uid")
	stop()

	c.Must(200, "DELETE", pods+"/replaced?gracePeriodSeconds=0", "")
	c.createPod("replaced", "edge")
	c.Must(200, "DELETE", "/api/v1/nodes/edge", "")
	config.Token = join.Token{}
	stop = c.run(config)
	c.await("/api/v1/nodes/edge", `"kind":"Node"`)
	c.await(pods+"/replaced", `"running"`)
	if _, err := os.Stat(filepath.Join(config.DataDir, "pods", old)); err == nil {
		t.Error("a Pod runs beside an earlier one of its name")
	}
	if now := c.await(pods + "/kept").At("status.containerStatuses"); now != kept {
		t.Errorf("the restart changed %s to %s", kept, now)
	}
	c.wantRefusal(config, "in use by process")
	stop()

	for want, change := range map[string]func(*agent.Config){
		`that of the node "edge"`:  func(c *agent.Config) { c.Name = "other" },
		"Pods of the runtime test": func(c *agent.Config) { c.Runtime = "other" },
		"not server/clusters/team": func(c *agent.Config) { c.Servers.Prefix = "/clusters/team" },
		"of another cluster":       func(c *agent.Config) { c.Token = join.Token{Bearer: bearer, Pin: "00"} },
	} {
		changed := config
		change(&changed)
		c.wantRefusal(changed, want)
	}
	records, _ := filepath.Glob(filepath.Join(config.DataDir, "pods", "*", "pod.json"))
	for _, file := range []string{records[0], filepath.Join(config.DataDir, "agent.json")} {
		testenv.Must(t, os.WriteFile(file, []byte(`{"format": 2}`), 0o600))
		c.wantRefusal(config, "in format 2")
	}
}

func (c *cluster) wantRefusal(config agent.Config, cause string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	if err := agent.Run(ctx, config); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), bearer) {
		c.t.Errorf("got %v, want a refusal with %q", err, cause)
	}
}

func TestAJoinThatCannotWorkEndsWithItsCause(t *testing.T) {
	c := newCluster(t, "")
	for want, change := range map[string]func(*agent.Config){
		"does not match the token's pin": func(c *agent.Config) { c.Token.Pin = strings.Repeat("0", 64) },
		"does not accept the token":      func(c *agent.Config) { c.Token.Bearer = "abcdef.0000000000000000" },
		"has no pin":                     func(c *agent.Config) { c.Token.Pin = "" },
		"has not joined yet":             func(c *agent.Config) { c.Token = join.Token{} },
		"only an administrator may set":  func(c *agent.Config) { c.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""} },
		"other files than an agent's":    func(c *agent.Config) { _ = os.WriteFile(filepath.Join(c.DataDir, "thesis.txt"), nil, 0o600) },
	} {
		config := c.config()
		change(&config)
		c.wantRefusal(config, want)
	}
}

func TestACertificateIsRenewedByItselfAndAfterItsEndWithTheToken(t *testing.T) {
	c := newCluster(t, "")
	config := c.config()
	options := client.Options{Servers: config.Servers, Authority: x509.NewCertPool(), Token: bearer}
	options.Authority.AddCert(c.authority)
	bootstrap, err := client.New(options)
	testenv.Must(t, err)
	identity := join.Identity{Name: "edge", File: filepath.Join(config.DataDir, "node.pem"), Bootstrap: bootstrap, Logger: config.Logger}
	options.Token = ""
	options.Certificate, err = identity.First(t.Context())
	testenv.Must(t, err)
	node, err := client.New(options)
	testenv.Must(t, err)

	for _, step := range []struct {
		days      time.Duration
		requester string
	}{{340, "system:node:edge"}, {400, "system:bootstrap:abcdef"}} {
		c.Must(200, "DELETE", "/apis/certificates.k8s.io/v1/certificatesigningrequests", "")
		old := node.Certificate()
		ctx, cancel := context.WithCancel(t.Context())
		var renewing sync.WaitGroup
		renewing.Go(func() {
			identity.KeepRenewed(ctx, node, func() time.Time { return time.Now().Add(step.days * 24 * time.Hour) })
		})
		c.await("/apis/certificates.k8s.io/v1/certificatesigningrequests", `"username":"`+step.requester, `"certificate"`)
		for node.Certificate() == old {
			time.Sleep(10 * time.Millisecond)
		}
		cancel()
		renewing.Wait()
		text, _ := os.ReadFile(identity.File)
		stored, err := client.ParseKeyPair(text)
		testenv.Must(t, err)
		if !stored.Leaf.Equal(node.Certificate().Leaf) || pki.Pin(stored.Leaf) == pki.Pin(old.Leaf) {
			t.Error("the new certificate is not stored, or has the old key")
		}
	}
	if err := node.Get(t.Context(), "/api/v1/secrets", nil); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "system:node:edge") {
		t.Errorf("a node that lists Secrets gets %v", err)
	}
	response, err := node.HTTP().Get(node.URL("/api/v1/services"))
	testenv.Must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		t.Errorf("with the new certificate: %s", body)
	}
}
