package service_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	services   = "/api/v1/namespaces/default/services"
	addresses  = "/apis/networking.k8s.io/v1/ipaddresses"
	cidrs      = "/apis/networking.k8s.io/v1/servicecidrs"
	mergePatch = "Content-Type: application/merge-patch+json"

	nodePort = `"type":"NodePort",`
)

func config(nodePorts string, ranges ...string) keelson.Config {
	c := keelson.Config{NodePorts: nodePorts, Controllers: []string{"none"}}
	for _, text := range ranges {
		c.ServiceRanges = append(c.ServiceRanges, netip.MustParsePrefix(text))
	}
	return c
}

// manifest is a Service with one port. fields are further ones of its spec, each with a comma after it.
func manifest(name, fields string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{%s"ports":[{"port":80}]}}`, name, fields)
}

func refused(t *testing.T, s *servertest.Server, body, text string) {
	t.Helper()
	message := s.Must(http.StatusUnprocessableEntity, "POST", services, body).At("message")
	if !strings.Contains(message, text) {
		t.Errorf("got the message %q, want one with %q", message, text)
	}
}

// audit requires that the IPAddresses are exactly those that Services have, each had by one, and returns
// the node ports in use, which must differ too.
func audit(t *testing.T, s *servertest.Server) (ports []int32) {
	t.Helper()
	var list corev1.ServiceList
	var records networkingv1.IPAddressList
	for path, into := range map[string]any{services: &list, addresses: &records} {
		if err := json.Unmarshal(s.Must(http.StatusOK, "GET", path, "").Body, into); err != nil {
			t.Fatal(err)
		}
	}
	var had, recorded []string
	for _, service := range list.Items {
		for _, address := range service.Spec.ClusterIPs {
			had = append(had, address+" "+service.Name)
		}
		if service.Spec.Type != corev1.ServiceTypeExternalName { // An alias may name a node port, and does not get it.
			ports = append(ports, service.Spec.HealthCheckNodePort, service.Spec.Ports[0].NodePort)
		}
	}
	for _, record := range records.Items {
		recorded = append(recorded, record.Name+" "+record.Spec.ParentRef.Name)
	}
	slices.Sort(had)
	if slices.Sort(recorded); !slices.Equal(had, recorded) {
		t.Fatalf("Services have %v, but the records say %v", had, recorded)
	}
	ports = slices.DeleteFunc(ports, func(port int32) bool { return port == 0 })
	if slices.Sort(ports); len(slices.Compact(slices.Clone(ports))) != len(ports) {
		t.Fatalf("a node port is used twice: %v", ports)
	}
	return ports
}

func replicas(t *testing.T, c keelson.Config) []*servertest.Server {
	c.Storage = sharedLog{memory.New()}
	return []*servertest.Server{servertest.Start(t, c), servertest.Start(t, c)}
}

func TestRacingReplicasHandOutEveryValueOnce(t *testing.T) {
	for name, c := range map[string]keelson.Config{
		"addresses":  config("", "10.0.0.0/27"), // Less the first, the last and the API's own.
		"node ports": config("30000-30028"),
	} {
		t.Run(name, func(t *testing.T) {
			const free, writers = 29, 40
			servers, codes := replicas(t, c), make([]int, writers)
			var group sync.WaitGroup
			for i := range writers {
				group.Go(func() { codes[i] = servers[i%2].Do("POST", services, manifest("s"+strconv.Itoa(i), nodePort)).Code })
			}
			group.Wait()
			want := append(slices.Repeat([]int{http.StatusCreated}, free), slices.Repeat([]int{422}, writers-free)...)
			if slices.Sort(codes); !slices.Equal(codes, want) {
				t.Errorf("got the codes %v, want %v", codes, want)
			}
			if ports := audit(t, servers[0]); len(ports) != free {
				t.Errorf("the node ports are %v, want %d", ports, free)
			}
		})
	}
}

func TestRandomWritesLeakNothing(t *testing.T) {
	const ports = 6
	servers := replicas(t, config("30000-30005", "10.0.0.0/28", "fd00::/126"))
	changes := []string{
		`"type":"ClusterIP"`, `"type":"NodePort"`, `"type":"LoadBalancer","externalTrafficPolicy":"Local"`,
		`"type":"ExternalName","externalName":"a"`, `"ipFamilyPolicy":"RequireDualStack"`, `"ipFamilyPolicy":"SingleStack"`,
		`"ports":[{"port":80,"nodePort":30001}]`, `"ports":[{"name":"new","port":80}]`, `"sessionAffinity":"Odd"`,
	}
	var group sync.WaitGroup
	for seed := range uint64(4) {
		group.Go(func() {
			s, random := servers[seed%2], rand.New(rand.NewPCG(seed, 0))
			for range 150 {
				name := "s" + strconv.Itoa(random.IntN(6))
				var reply servertest.Reply
				switch n := random.IntN(len(changes) + 4); {
				case n < len(changes):
					reply = s.Do("PATCH", services+"/"+name, `{"spec":{`+changes[n]+`}}`, mergePatch)
				case n == len(changes):
					reply = s.Do("DELETE", services+"/"+name, "")
				default:
					reply = s.Do("POST", services, manifest(name, nodePort))
				}
				if reply.Code >= http.StatusInternalServerError {
					t.Errorf("got %s", reply.Body)
				}
			}
		})
	}
	group.Wait()
	s := servers[0]
	audit(t, s)
	s.Must(http.StatusOK, "DELETE", services+"?fieldSelector=metadata.name!%3Dkubernetes", "")
	audit(t, s)
	for i := range ports {
		s.Must(http.StatusCreated, "POST", services, manifest("t"+strconv.Itoa(i), nodePort))
	}
}

func TestValuesAreHeldUntilTheServiceIsGone(t *testing.T) {
	s := servertest.Start(t, config("30000-30000", "10.0.0.0/30"))
	first := s.Must(http.StatusCreated, "POST", services, manifest("a", nodePort))
	again := s.Must(http.StatusOK, "PUT", services+"/a", manifest("a", nodePort))
	if first.At("spec") != again.At("spec") || first.At("spec.clusterIP") != "10.0.0.2" {
		t.Errorf("the spec was %s, and is %s after the same manifest", first.At("spec"), again.At("spec"))
	}
	s.Must(http.StatusForbidden, "DELETE", addresses+"/10.0.0.2", "")

	s.Must(http.StatusOK, "PATCH", services+"/a", `{"metadata":{"finalizers":["a.example/hold"]}}`, mergePatch)
	s.Must(http.StatusOK, "DELETE", services+"/a", "")
	refused(t, s, manifest("b", ""), "no IPv4 address is free")
	refused(t, s, manifest("b", `"clusterIP":"10.0.0.2",`), "already allocated")

	s.Must(http.StatusOK, "PATCH", services+"/a", `{"metadata":{"finalizers":null}}`, mergePatch)
	s.Must(http.StatusCreated, "POST", services, manifest("b", nodePort))
	audit(t, s)
}

func TestWritesThatStoreNothingTakeAndReleaseNothing(t *testing.T) {
	s := servertest.Start(t, config("30000-30000", "10.0.0.0/30"))
	s.Must(http.StatusCreated, "POST", services+"?dryRun=All", manifest("a", nodePort))
	s.Must(http.StatusConflict, "POST", services, manifest("kubernetes", nodePort))
	refused(t, s, manifest("a", nodePort+`"sessionAffinity":"Odd",`), "sessionAffinity")
	s.Must(http.StatusCreated, "POST", services, manifest("a", nodePort))

	s.Must(http.StatusOK, "DELETE", services+"/a?dryRun=All", "")
	s.Must(http.StatusOK, "PATCH", services+"/a?dryRun=All", `{"spec":{"type":"ClusterIP"}}`, mergePatch)
	audit(t, s)
	s.Must(http.StatusCreated, "POST", cidrs, `{"metadata":{"name":"more"},"spec":{"cidrs":["10.1.0.0/24"]}}`)
	refused(t, s, manifest("b", nodePort), "no node port")
}

func TestAddressesComeFromTheServiceCIDRsThatAreReady(t *testing.T) {
	s := servertest.Start(t, config("", "10.0.0.0/30"))
	s.Must(http.StatusCreated, "POST", addresses,
		`{"metadata":{"name":"10.0.0.2"},"spec":{"parentRef":{"resource":"a","name":"b"}}}`)
	s.Must(http.StatusCreated, "POST", cidrs, `{"metadata":{"name":"more"},"spec":{"cidrs":["10.1.0.0/24"]}}`)
	address := s.Must(http.StatusCreated, "POST", services, manifest("a", "")).At("spec.clusterIP")
	if !strings.HasPrefix(address, "10.1.0.") {
		t.Errorf("got the address %s, want one of the second range", address)
	}
	s.Must(http.StatusOK, "PATCH", cidrs+"/more/status",
		`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, mergePatch)
	refused(t, s, manifest("b", ""), "no IPv4 address is free")
	s.Must(http.StatusOK, "PUT", services+"/a", manifest("a", nodePort))

	s.Must(http.StatusOK, "DELETE", addresses+"/10.0.0.2", "")
	s.Must(http.StatusCreated, "POST", services, manifest("b", ""))
}

func TestDualStackGivesAndReleasesTheSecondAddress(t *testing.T) {
	s := servertest.Start(t, config("", "10.0.0.0/24", "fd00::/126"))
	s.Must(http.StatusCreated, "POST", services, manifest("two", `"clusterIP":"fd00::2",`))
	s.Must(http.StatusCreated, "POST", services, manifest("three", `"clusterIP":"fd00::3",`))
	const dual = `"ipFamilyPolicy":"RequireDualStack",`
	address := s.Must(http.StatusCreated, "POST", services, manifest("a", dual)).At("spec.clusterIPs.1")
	if address != "fd00::1" {
		t.Errorf("the second address is %q", address)
	}
	refused(t, s, manifest("b", dual), "no IPv6 address is free")
	audit(t, s)
	s.Must(http.StatusOK, "PATCH", services+"/a", `{"spec":{"ipFamilyPolicy":"SingleStack"}}`, mergePatch)
	s.Must(http.StatusCreated, "POST", services, manifest("b", `"ipFamilies":["IPv6"],`))
	audit(t, s)
}

// sharedLog tells a server that it has replicas. Otherwise it would answer reads without catching up.
type sharedLog struct{ storage.Log }

func (sharedLog) Shared() bool { return true }
