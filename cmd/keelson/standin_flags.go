package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-io/keelson/internal/guard/admit"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/kind"
)

// apiserver is a command line of kube-apiserver in Keelson's terms.
type apiserver struct {
	// args are for "keelson serve".
	args []string
	// given has the flags that the stand-in acts on itself, with their defaults.
	given       map[string]string
	etcdServers []string
	// notices mostly name what is not honoured. A suite may well pass without it, so the server starts all the same.
	notices []string
}

// flagsWithoutEffect tune or log parts that Keelson does not have, so a test cannot miss them.
func flagsWithoutEffect() []string {
	return strings.Fields(`insecure-bind-address logtostderr alsologtostderr stderrthreshold vmodule log-flush-frequency
		watch-cache watch-cache-sizes default-watch-cache-size delete-collection-workers storage-backend storage-media-type
		etcd-count-metric-poll-period etcd-db-metric-poll-interval etcd-healthcheck-timeout etcd-readycheck-timeout
		lease-reuse-duration-seconds apiserver-count endpoint-reconciler-type profiling contention-profiling
		shutdown-send-retry-after shutdown-watch-termination-grace-period`)
}

// gatesThatAreOn are feature gates that suites turn on, for behaviour that Keelson always has.
func gatesThatAreOn() []string {
	return strings.Fields(`AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint CRDValidationRatcheting ClusterTrustBundle
		ClusterTrustBundleProjection ContainerRestartRules CustomResourceFieldSelectors CustomResourceValidationExpressions
		DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints DRAExtendedResource DRAPartitionableDevices
		DeploymentReplicaSetTerminatingReplicas DynamicResourceAllocation EnvFiles EphemeralContainers HPAConfigurableTolerance
		HostnameOverride ImageVolume InPlacePodVerticalScaling MaxUnavailableStatefulSet MultiCIDRServiceAllocator
		MutableCSINodeAllocatableCount MutatingAdmissionPolicy PodCertificateRequest ResourceHealthStatus ServerSideApply
		ServerSideFieldValidation SidecarContainers ValidatingAdmissionPolicy VolumeAttributesClass WatchList`)
}

// translate sorts kube-apiserver's flags. Those that serve has too, by serveHas, are passed on as they are.
func translate(settings []setting, controllers string, serveHas func(name string) bool) (*apiserver, error) {
	a := &apiserver{given: map[string]string{
		"bind-address": "127.0.0.1", "secure-port": "6443", "etcd-prefix": "/registry",
		"cert-dir": "", "tls-cert-file": "", "tls-private-key-file": "", "etcd-cafile": "", "etcd-certfile": "", "etcd-keyfile": "",
	}}
	var enabled, disabled []string
	var keyFiles []setting
	for _, s := range settings {
		if _, own := a.given[s.name]; own {
			a.given[s.name] = s.value
			continue
		}
		switch s.name {
		case "etcd-servers":
			a.etcdServers = append(a.etcdServers, s.items()...)
		case "controllers":
			controllers = s.value
		case "enable-admission-plugins", "admission-control":
			enabled = append(enabled, s.items()...)
		case "disable-admission-plugins":
			disabled = append(disabled, s.items()...)
		case "service-account-key-file", "service-account-signing-key-file":
			keyFiles = append(keyFiles, s)
		case "storage", "data-dir", "listen":
			a.ignore(s.name, "here --etcd-servers, --bind-address and --secure-port say that")
		case "insecure-port":
			if s.value != "0" {
				return nil, errors.New("--insecure-port asks for a port without TLS, which Kubernetes dropped in 1.20; " +
					"use controller-runtime 0.9 or later, and leave APIServer.URL and InsecureServing unset")
			}
		default:
			a.passOrIgnore(s, serveHas)
		}
	}
	a.pass("listen", net.JoinHostPort(a.given["bind-address"], a.given["secure-port"]))
	a.pass("controllers", cmp.Or(controllers, "none"))
	a.chooseAdmission(enabled, disabled)
	for _, s := range keyFiles {
		// Envtest makes a key only because kube-apiserver insists on one. A suite that brings its own means to use it.
		if dir, file := filepath.Split(s.value); filepath.Clean(dir) != filepath.Clean(a.given["cert-dir"]) ||
			!strings.HasPrefix(file, "sa-signer.") {
			a.ignore(s.name, "Keelson signs and checks tokens with its own key, which it publishes at /openid/v1/jwks")
		}
	}
	return a, nil
}

func (a *apiserver) pass(name, value string) { a.args = append(a.args, "--"+name+"="+value) }

func (a *apiserver) ignore(what, why string) {
	if notice := fmt.Sprintf("--%s is ignored: %s", what, why); !slices.Contains(a.notices, notice) {
		a.notices = append(a.notices, notice)
	}
}

func (a *apiserver) passOrIgnore(s setting, serveHas func(name string) bool) {
	on, notBool := strconv.ParseBool(s.value)
	if s.name == "anonymous-auth" && notBool == nil && !on || s.name == "authorization-mode" && slices.Contains(s.items(), "AlwaysAllow") {
		a.notices = append(a.notices, fmt.Sprintf("--%s=%s is honoured: as in kube-apiserver it turns anonymous requests away, "+
			"so envtest's health check will time out; leave it out", s.name, s.value))
	}
	switch {
	case serveHas(s.name):
		a.pass(s.name, s.value)
	case s.name == "v":
		if level, _ := strconv.Atoi(s.value); level > 0 {
			a.pass("verbose", "true")
		}
	case s.name == "feature-gates":
		for _, item := range s.items() {
			if gate, on := readSwitch(item); !on || !slices.Contains(gatesThatAreOn(), gate) {
				a.ignore(s.name+"="+item, "Keelson has no feature gates; it follows the defaults of its Kubernetes version")
			}
		}
	case s.name == "runtime-config":
		a.checkRuntimeConfig(s)
	case s.name == "allow-privileged", s.name == "enable-priority-and-fairness":
		if notBool != nil || !on {
			a.ignore(s.name+"="+s.value, "in Keelson it is always true")
		}
	case s == setting{"audit-log-format", "json"}:
		// That is how Keelson works.
	case !slices.Contains(flagsWithoutEffect(), s.name):
		a.ignore(s.name, "Keelson has no such setting") // The value is left out, because it might be a secret.
	}
}

// readSwitch reads NAME=BOOL, or NAME alone for true.
func readSwitch(item string) (name string, on bool) {
	name, value, given := strings.Cut(item, "=")
	on, _ = strconv.ParseBool(strings.TrimSpace(value))
	return strings.TrimSpace(name), on || !given
}

// checkRuntimeConfig names each item that would change what is served.
func (a *apiserver) checkRuntimeConfig(s setting) {
	all := kinds.All(kinds.Options{})
	for _, item := range s.items() {
		name, on := readSwitch(item)
		if name == "api/all" {
			a.ignore(s.name+"="+item, "Keelson serves all stable APIs, and no alpha or beta ones")
			continue
		}
		served := name == "api/ga" || slices.ContainsFunc(all, func(k *kind.Kind) bool {
			return slices.Contains([]string{k.APIVersion(), k.APIVersion() + "/" + k.Plural}, strings.TrimPrefix(name, "api/"))
		})
		switch {
		case on && !served:
			a.ignore(s.name+"="+item, "Keelson serves only stable APIs; use the kind's v1 if it has one")
		case !on && served:
			a.ignore(s.name+"="+item, "Keelson always serves it")
		}
	}
}

// chooseAdmission starts from kube-apiserver's default set, which lacks NodeRestriction.
func (a *apiserver) chooseAdmission(enabled, disabled []string) {
	known := admit.Names()
	for _, name := range enabled {
		if !slices.Contains(known, name) {
			a.ignore("enable-admission-plugins="+name, "Keelson has no such plugin")
		}
	}
	for _, name := range known {
		if !slices.Contains(enabled, name) && (slices.Contains(disabled, name) || name == "NodeRestriction") {
			a.pass("disable-admission-plugins", name)
		}
	}
}
