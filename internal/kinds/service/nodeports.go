package service

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const nodePortResource = "nodeports.keelson.dev"

// nodePortKind records that a node port is taken. A record is nothing but its name, the port's number.
func nodePortKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: schema.GroupVersion{Group: "keelson.dev", Version: "v1"}, Kind: "NodePort", Plural: "nodeports",
	}, kind.Rules[*metav1.PartialObjectMetadata]{Hidden: true})
}

func nodePortName(port int32) string { return strconv.Itoa(int(port)) }

// nodePortsOf returns the node ports that a Service's ports name.
func nodePortsOf(s *corev1.Service) sets.Set[int32] {
	ports := sets.New[int32]()
	for _, port := range s.Spec.Ports {
		if port.NodePort != 0 {
			ports.Insert(port.NodePort)
		}
	}
	return ports
}

// portClaims is the node ports that one write of a Service asks for.
type portClaims struct {
	view    kind.Reader
	allowed utilnet.PortRange
	claimed sets.Set[int32]
	dice    *rand.Rand
}

func (c *portClaims) free(port int32) bool {
	return !c.claimed.Has(port) && !c.view.Has(nodePortResource, "", nodePortName(port))
}

// claim takes a port that the Service names.
func (c *portClaims) claim(at check.At, port int32) {
	if !c.allowed.Contains(int(port)) {
		at.Invalid(port, fmt.Sprintf("is not in the valid range of node ports, %s", c.allowed))
	} else if !c.free(port) {
		at.Invalid(port, "port is already allocated")
	}
	c.claimed.Insert(port)
}

// pick takes any free port, or reports that there is none and returns 0.
func (c *portClaims) pick(at check.At) int32 {
	port := func(offset uint64) int32 { return int32(c.allowed.Base) + int32(offset) }
	offset, found := newPool(uint64(c.allowed.Size), 32, 128).pick(c.dice, func(offset uint64) bool { return c.free(port(offset)) })
	if !found {
		at.Invalid(0, fmt.Sprintf("no node port in %s is free; delete a Service, or widen the range", c.allowed))
		return 0
	}
	c.claimed.Insert(port(offset))
	return port(offset)
}

// assignNodePorts claims the node ports that a Service newly names, and then picks those that it lacks.
// Ports with the same number, as TCP and UDP on 53, share one.
func assignNodePorts(at check.At, r kind.Reader, s, old *corev1.Service, allowed utilnet.PortRange) {
	if !onNodes(s) {
		return
	}
	claims := portClaims{view: r, allowed: allowed, claimed: sets.New[int32](), dice: diceOf(s)}
	nodePort := func(i int) check.At { return at.Field("ports").Index(i).Field("nodePort") }
	owned := sets.New[int32]()
	if old != nil && onNodes(old) {
		owned = nodePortsOf(old)
	}
	shared := map[int32]int32{}
	for i, port := range s.Spec.Ports {
		if port.NodePort == 0 || shared[port.Port] == port.NodePort {
			continue
		}
		if !owned.Has(port.NodePort) {
			claims.claim(nodePort(i), port.NodePort)
		}
		if old != nil {
			// Only an update may give one node port to ports with different numbers, as on kube-apiserver.
			owned.Insert(port.NodePort)
		}
		shared[port.Port] = port.NodePort
	}

	health, newlyChecked := at.Field("healthCheckNodePort"), healthChecked(s) && (old == nil || !healthChecked(old))
	if newlyChecked && s.Spec.HealthCheckNodePort != 0 {
		claims.claim(health, s.Spec.HealthCheckNodePort)
	} else if newlyChecked {
		s.Spec.HealthCheckNodePort = claims.pick(health)
	}

	for i, port := range s.Spec.Ports {
		if port.NodePort != 0 || !wantsNodePorts(s) {
			continue
		}
		if shared[port.Port] == 0 {
			if shared[port.Port] = claims.pick(nodePort(i)); shared[port.Port] == 0 {
				return
			}
		}
		s.Spec.Ports[i].NodePort = shared[port.Port]
	}
}
