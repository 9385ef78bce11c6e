//go:build scenario

package faults

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/testenv"
)

func TestReplicasActAsOne(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"postgres", "etcd"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startStore(t, name, 1)
			program := built.Path(t)
			var flags [][]string
			for i := range 3 {
				// The advertised addresses are only ever data.
				flags = append(flags, []string{"--advertise-address", fmt.Sprint("192.0.2.", i+1),
					"--service-cluster-ip-range", "10.0.0.0/27", "--service-node-port-range", "30000-30019"})
			}
			c := startCluster(t, s, program, flags...)
			t.Run("a write is seen by the next request to any other", c.seeEachOthersWrites)
			t.Run("no address or port is handed out twice", c.shareAddresses)
			t.Run("a quota is exact", c.shareAQuota)
			t.Run("credentials count everywhere until they are revoked", c.shareCredentials)
			t.Run("a list and a watch go on at another", c.resumeElsewhere)
			t.Run("one runs the controllers and hands them over", c.handOver)
		})
	}
}

func (c *cluster) at(i int) *replica { return c.replicas[i%len(c.replicas)] }

func named(name string) string { return fmt.Sprintf(`{"metadata":{"name":%q}}`, name) }

// createAtOnce sends many creates, spread over the replicas, and returns the answers by their codes.
func (c *cluster) createAtOnce(count int, path, body string) map[int][]servertest.Reply {
	replies := make([]servertest.Reply, count)
	var creating sync.WaitGroup
	for i := range replies {
		creating.Go(func() { replies[i] = c.at(i).do("POST", path, body) })
	}
	creating.Wait()
	byCode := map[int][]servertest.Reply{}
	for _, reply := range replies {
		byCode[reply.Code] = append(byCode[reply.Code], reply)
	}
	return byCode
}

func (c *cluster) seeEachOthersWrites(t *testing.T) {
	for i := range 20 {
		namespace := fmt.Sprint("fresh-", i)
		maps := "/api/v1/namespaces/" + namespace + "/configmaps"
		c.at(i).must(t, 201, "POST", "/api/v1/namespaces", named(namespace))
		created := c.at(i+1).must(t, 201, "POST", maps, `{"metadata":{"name":"a"},"data":{"k":"old"}}`)
		c.at(i+2).must(t, 200, "PUT", maps+"/a", strings.Replace(string(created.Body), `"old"`, `"new"`, 1))
		if got := c.at(i).must(t, 200, "GET", maps+"/a", "").At("data.k"); got != "new" {
			t.Fatalf("the next read got %q", got)
		}
		c.at(i+1).must(t, 200, "DELETE", maps+"/a", "")
		c.at(i+2).must(t, 201, "POST", maps, named("a"))
	}
	if replies := c.createAtOnce(12, configMaps, named("contested")); len(replies[201]) != 1 || len(replies[409]) != 11 {
		t.Errorf("of 12 creates of one name %d succeeded and %d conflicted", len(replies[201]), len(replies[409]))
	}
}

func (c *cluster) shareAddresses(t *testing.T) {
	const services = "/api/v1/namespaces/default/services"
	// There are 20 ports, and 30 addresses of which the API's own Service has one.
	withPorts := c.createAtOnce(30, services, `{"metadata":{"generateName":"s"},"spec":{"type":"NodePort","ports":[{"port":80}]}}`)[201]
	without := c.createAtOnce(15, services, `{"metadata":{"generateName":"s"},"spec":{"ports":[{"port":80}]}}`)[201]
	addresses, ports := map[string]bool{"10.0.0.1": true}, map[string]bool{}
	for _, service := range slices.Concat(withPorts, without) {
		addresses[netip.MustParseAddr(service.At("spec.clusterIP")).String()] = true
	}
	for _, service := range withPorts {
		ports[service.At("spec.ports.0.nodePort")] = true
	}
	if len(withPorts) != 20 || len(ports) != 20 || len(without) != 9 || len(addresses) != 30 {
		t.Errorf("%d and %d Services were created, with %d ports and %d addresses", len(withPorts), len(without), len(ports), len(addresses))
	}
}

func (c *cluster) shareAQuota(t *testing.T) {
	const namespace = "/api/v1/namespaces/limited"
	c.at(0).must(t, 201, "POST", "/api/v1/namespaces", named("limited"))
	c.at(1).must(t, 201, "POST", namespace+"/resourcequotas", `{"metadata":{"name":"q"},"spec":{"hard":{"secrets":"10"}}}`)
	replies := c.createAtOnce(45, namespace+"/secrets", `{"metadata":{"generateName":"s"}}`)
	used := c.at(2).must(t, 200, "GET", namespace+"/resourcequotas/q", "").At("status.used.secrets")
	if len(replies[201]) != 10 || len(replies[403]) != 35 || used != "10" {
		t.Errorf("a quota of 10 let %d in, refused %d, and shows %s", len(replies[201]), len(replies[403]), used)
	}
}

// as returns a way to a replica with other credentials, which trusts the authority that those name.
func as(t *testing.T, r *replica, credentials *rest.Config) *replica {
	config, err := rest.TLSConfigFor(credentials)
	testenv.Must(t, err)
	other := &replica{}
	other.reach.Store(&reach{r.reach.Load().url, httpClient(config)})
	return other
}

func (c *cluster) shareCredentials(t *testing.T) {
	const (
		accounts = "/api/v1/namespaces/default/serviceaccounts"
		bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
	)
	for i := range 9 {
		admin := c.at(i).server().Config
		as(t, c.at(i+1), admin).must(t, 200, "GET", configMaps, "")

		c.at(i).must(t, 201, "POST", accounts, named("robot"))
		bearer := "Authorization: Bearer " + c.at(i+1).must(t, 201, "POST", accounts+"/robot/token", `{"spec":{}}`).At("status.token")
		robot := as(t, c.at(i+2), rest.AnonymousClientConfig(admin))
		robot.must(t, 403, "GET", configMaps, "", bearer)
		c.at(i).must(t, 201, "POST", bindings, `{"metadata":{"name":"robot"},"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},
			"subjects":[{"kind":"ServiceAccount","namespace":"default","name":"robot"}]}`)
		robot.must(t, 200, "GET", configMaps, "", bearer)
		c.at(i+1).must(t, 200, "DELETE", bindings+"/robot", "")
		robot.must(t, 403, "GET", configMaps, "", bearer)
		c.at(i).must(t, 200, "DELETE", accounts+"/robot", "")
		robot.must(t, 401, "GET", configMaps, "", bearer)
	}
}

func (c *cluster) resumeElsewhere(t *testing.T) {
	const secrets = "/api/v1/namespaces/default/secrets"
	for i, name := range []string{"a", "b", "c"} {
		c.at(i).must(t, 201, "POST", secrets, named(name))
	}
	page := c.at(0).must(t, 200, "GET", secrets+"?limit=1", "")
	version := page.At("metadata.resourceVersion")
	c.at(1).must(t, 200, "DELETE", secrets+"/b", "")
	c.at(2).must(t, 201, "POST", secrets, named("bb"))
	for i, want := range []string{"b", "c"} {
		page = c.at(i+1).must(t, 200, "GET", secrets+"?limit=1&continue="+page.At("metadata.continue"), "")
		if page.At("items.0.metadata.name") != want || page.At("metadata.resourceVersion") != version {
			t.Fatalf("want %s at revision %s, got %s", want, version, page.Body)
		}
	}
	for i, want := range []string{"DELETED b", "ADDED bb"} {
		response, err := c.at(i+2).reach.Load().open(t.Context(), "GET", secrets+"?watch=1&timeoutSeconds=60&resourceVersion="+version, nil)
		testenv.Must(t, err)
		var first json.RawMessage
		testenv.Must(t, json.NewDecoder(response.Body).Decode(&first))
		testenv.Must(t, response.Body.Close())
		event := servertest.Reply{Body: first}
		if version = event.At("object.metadata.resourceVersion"); event.At("type")+" "+event.At("object.metadata.name") != want {
			t.Fatalf("want %s, got %s", want, first)
		}
	}
}

// leader returns the one replica whose controllers delete a namespace. It fails if those of another have
// worked on any.
func (c *cluster) leader(t *testing.T, namespace string) *replica {
	c.at(0).must(t, 201, "POST", "/api/v1/namespaces", named(namespace))
	c.at(0).must(t, 200, "DELETE", "/api/v1/namespaces/"+namespace, "")
	await(t, "the namespace is gone", func() bool { return c.at(0).do("GET", "/api/v1/namespaces/"+namespace, "").Code == 404 })
	var working []*replica
	await(t, "the metrics show the controllers' work", func() bool {
		working = slices.DeleteFunc(slices.Clone(c.replicas), func(r *replica) bool {
			// Controllers call the replica that they run in, and no one else here writes a namespace's parts.
			metrics := string(r.must(t, 200, "GET", "/metrics", "").Body)
			return !strings.Contains(metrics, `resource="namespaces",scope="resource",subresource="status"`) &&
				!strings.Contains(metrics, `resource="namespaces",scope="resource",subresource="finalize"`)
		})
		return len(working) > 0
	})
	if len(working) != 1 {
		t.Fatalf("%d replicas run the controllers", len(working))
	}
	return working[0]
}

func (c *cluster) awaitEndpoints(t *testing.T) {
	var want []string
	for _, r := range c.replicas {
		want = append(want, r.flags[slices.Index(r.flags, "--advertise-address")+1])
	}
	await(t, fmt.Sprint("the endpoints are ", want), func() bool {
		endpoints := c.at(0).must(t, 200, "GET", "/api/v1/namespaces/default/endpoints/kubernetes", "").At("subsets")
		return strings.Count(endpoints, `"ip"`) == len(want) &&
			!slices.ContainsFunc(want, func(address string) bool { return !strings.Contains(endpoints, address) })
	})
}

// handOver stops the first leader in good order, and kills the second.
func (c *cluster) handOver(t *testing.T) {
	all := c.replicas
	defer func() { c.replicas = all }()
	without := func(gone *replica) {
		c.replicas = slices.DeleteFunc(slices.Clone(c.replicas), func(r *replica) bool { return r == gone })
	}
	c.awaitEndpoints(t)
	first := c.leader(t, "first")
	if status, err := first.server().Stop(); err != nil || status != 0 {
		t.Fatalf("the leader stopped with %d, %v", status, err)
	}
	without(first)
	c.awaitEndpoints(t)
	second := c.leader(t, "second")
	second.server().Kill()
	without(second)
	c.leader(t, "third")
}
