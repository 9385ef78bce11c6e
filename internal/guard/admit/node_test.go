package admit_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const (
	nodes      = "/api/v1/nodes"
	nodeLeases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	storageAPI = "/apis/storage.k8s.io/v1/"
	inNodes    = "Impersonate-Group: system:nodes"
	asNodeA    = "Impersonate-User: system:node:a"
	mirrored   = "annotations: {kubernetes.io/config.mirror: x}"
)

// startNodes has the nodes a and b, with the pods "mine" and "theirs". The first uses all whose name begins with "used".
func startNodes(t *testing.T, disabled ...string) cluster {
	c := start(t, disabled...)
	c.create(nodes, "metadata: {name: a, labels: {node-role.kubernetes.io/worker: ''}}").passes()
	c.create(nodes, named("b", "")).passes()
	c.pod("theirs", "nodeName: b, volumes: [{name: v, secret: {secretName: other}}]").passes()
	c.pod("unbound", "volumes: [{name: v, secret: {secretName: other}}]").passes()
	c.pod("mine", `nodeName: a, imagePullSecrets: [{name: used-pull}], resourceClaims: [{name: r, resourceClaimName: used}],
		containers: [{name: c, image: i, envFrom: [{configMapRef: {name: used-env}}]}],
		initContainers: [{name: i, image: i, env: [{name: E, valueFrom: {secretKeyRef: {name: used-env, key: k}}}]}],
		volumes: [{name: a, secret: {secretName: used}}, {name: b, persistentVolumeClaim: {claimName: used}},
			{name: c, persistentVolumeClaim: {claimName: used-greedy}},
			{name: d, csi: {driver: d, nodePublishSecretRef: {name: used-csi}}},
			{name: e, projected: {sources: [{serviceAccountToken: {path: t, audience: vault}}]}}]`).passes()
	for _, name := range []string{"used", "other"} {
		c.claim(name, "1Gi", "volumeName: "+name).passes()
		c.create("/api/v1/persistentvolumes", named(name, fmt.Sprintf(
			`spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi},
			claimRef: {namespace: default, name: %s}, csi: {driver: pv, volumeHandle: h,
			nodeStageSecretRef: {namespace: kube-system, name: %[1]s},
			controllerPublishSecretRef: {namespace: kube-system, name: controller}}}`, name))).passes()
	}
	c.claim("used-greedy", "1Gi", "volumeName: other").passes()
	return c
}

// attempt is a request of node a, as "METHOD PATH", and the code that it must get. 404 shows that it was let in.
type attempt struct {
	code          int
	request, body string
}

func (c cluster) try(attempts []attempt) {
	c.t.Helper()
	for _, a := range attempts {
		method, path, _ := strings.Cut(a.request, " ")
		headers := []string{asNodeA, inNodes}
		if method == http.MethodPatch {
			headers = append(headers, "Content-Type: application/merge-patch+json")
		}
		if got := c.send(method, path, "{"+a.body+"}", headers...); got.Code != a.code {
			c.t.Errorf("%s %s: got %d, want %d: %s", a.request, a.body, got.Code, a.code, got.At("message"))
		}
	}
}

func TestANodeReadsOnlyWhatItsPodsUse(t *testing.T) {
	c := startNodes(t)
	for _, node := range []string{"a", "b"} {
		c.create(storageAPI+"volumeattachments",
			named(node, "spec: {attacher: d, nodeName: "+node+", source: {persistentVolumeName: used}}")).passes()
	}
	const system, resourceClaims = namespaces + "/kube-system/", "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims/"
	for code, paths := range map[int][]string{
		http.StatusOK: {
			nodes + "/a", nodes + "?fieldSelector=metadata.name=a", pods + "/mine", "/api/v1/pods?fieldSelector=spec.nodeName==a",
			core + "secrets?fieldSelector=metadata.name=used", claims + "/used", "/api/v1/persistentvolumes/used",
			pods + "?fieldSelector=metadata.name=mine",
			core + "serviceaccounts/default", storageAPI + "volumeattachments/a", storageAPI + "csidrivers", "/api/v1/services",
		},
		http.StatusNotFound: {
			core + "secrets/used", core + "secrets/used-pull", core + "secrets/used-env", core + "secrets/used-csi",
			core + "configmaps/used-env", core + "configmaps/kube-root-ca.crt", system + "secrets/used", resourceClaims + "used",
			nodeLeases + "/a", storageAPI + "csinodes/a",
		},
		http.StatusForbidden: {
			nodes, nodes + "/b", nodes + "?watch=1", pods, pods + "/theirs", pods + "/unbound", pods + "/mine/log",
			pods + "?watch=1&fieldSelector=spec.nodeName=b", pods + "?fieldSelector=spec.nodeName!=a",
			pods + "?fieldSelector=spec.nodeName=", pods + "?fieldSelector=&fieldSelector=spec.nodeName=a",
			pods + "?fieldSelector=metadata.name=theirs", "/api/v1/pods?fieldSelector=metadata.name=mine", claims + "/used/status",
			core + "secrets", core + "secrets/other", core + "configmaps/used",
			"/api/v1/secrets?fieldSelector=metadata.name=used",
			system + "secrets/used-env", system + "secrets/other", system + "secrets/controller",
			system + "serviceaccounts/default", claims, claims + "/other",
			"/api/v1/persistentvolumes/other", resourceClaims + "other",
			storageAPI + "volumeattachments/b", nodeLeases + "/b", storageAPI + "csinodes/b", namespaces, "/metrics",
		},
	} {
		for _, path := range paths {
			c.try([]attempt{{code, "GET " + path, ""}})
		}
	}
	c.delete(pods + "/mine?gracePeriodSeconds=0").passes()
	c.try([]attempt{{403, "GET " + core + "secrets/used", ""}, {403, "GET " + system + "secrets/used", ""}})
}

func TestANodeNeedsBothItsNameAndItsGroup(t *testing.T) {
	c := startNodes(t)
	for _, headers := range [][]string{{asNodeA}, {"Impersonate-User: a", inNodes}, {"Impersonate-User: system:node:", inNodes}} {
		for _, path := range []string{pods + "/mine", pods + "/unbound", "/api/v1/services"} {
			c.Must(http.StatusForbidden, http.MethodGet, path, "", headers...)
		}
	}
}

func TestAReviewKnowsTheRightsOfANode(t *testing.T) {
	c := startNodes(t)
	const listPods = "verb: list, resource: pods, "
	const onNodes = listPods + "fieldSelector: {requirements: [{key: spec.nodeName, operator: In, values: "
	for question, want := range map[string]string{
		"verb: get, resource: secrets, namespace: default, name: used": "true",
		listPods: "false",
		listPods + "fieldSelector: {rawSelector: spec.nodeName=a}": "true",
		onNodes + "[a]}]}":    "true",
		onNodes + "[a, b]}]}": "false",
	} {
		c.create("/apis/authorization.k8s.io/v1/subjectaccessreviews",
			"spec: {user: 'system:node:a', groups: ['system:nodes'], resourceAttributes: {"+question+"}}").
			passes("status.allowed", want)
	}
}

func TestANodeWritesOnlyWhatIsItsOwn(t *testing.T) {
	const slices = "/apis/resource.k8s.io/v1/resourceslices"
	label := func(pair string) string { return "metadata: {labels: {" + pair + "}}" }
	startNodes(t).try([]attempt{
		{403, "POST " + nodes, "metadata: {name: c}"},
		{409, "POST " + nodes, "metadata: {name: a}, spec: {taints: [{key: k, effect: NoSchedule}]}"},
		{403, "POST " + nodes, "metadata: {name: a, labels: {k8s.io/x: v}}"},
		{200, "PATCH " + nodes + "/a", label("kubernetes.io/os: linux, x.node.kubernetes.io/x: v, notk8s.io/x: v, k8s.io: v")},
		{403, "PATCH " + nodes + "/a", label("node-restriction.kubernetes.io/x: v")},
		{403, "PATCH " + nodes + "/a/status", label("node-role.kubernetes.io/worker: null")},
		{403, "PATCH " + nodes + "/a", "spec: {taints: null}"},
		{403, "PATCH " + nodes + "/a", "metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: b, uid: u}]}"},
		{200, "PATCH " + nodes + "/a/status", "status: {capacity: {cpu: 1}}"},
		{403, "PATCH " + nodes + "/b/status", "status: {capacity: {cpu: 1}}"},
		{403, "DELETE " + nodes + "/a", ""},

		{201, "POST " + nodeLeases, "metadata: {name: a}"},
		{403, "POST " + nodeLeases, "metadata: {name: b}"},
		{403, "POST /apis/coordination.k8s.io/v1/namespaces/default/leases", "metadata: {name: a}"},
		{201, "POST " + storageAPI + "csinodes", "metadata: {name: a}"},
		{403, "POST " + storageAPI + "csinodes", "metadata: {name: b}"},
		{201, "POST " + slices, "metadata: {name: a}, spec: {driver: d, nodeName: a, pool: {name: p, resourceSliceCount: 1}}"},
		{403, "POST " + slices, "metadata: {name: b}, spec: {driver: d, nodeName: b, pool: {name: p, resourceSliceCount: 1}}"},
		{200, "PATCH " + slices + "/a", label("x: v")},
		{403, "GET " + slices, ""},
		{200, "DELETE " + slices + "?fieldSelector=spec.nodeName=a", ""},
		{403, "DELETE " + slices, ""},
		{201, "POST " + core + "events", "metadata: {name: e}, involvedObject: {kind: Node, name: a}"},
		{403, "POST " + core + "secrets", "metadata: {name: used}"},

		{200, "PATCH " + claims + "/used/status", "status: {capacity: {storage: 2Gi}}"},
		{403, "PATCH " + claims + "/used/status", "status: {phase: Lost}"},
		{403, "PATCH " + claims + "/other/status", "status: {capacity: {storage: 2Gi}}"},

		{200, "PATCH " + pods + "/mine/status", "status: {phase: Running}"},
		{403, "PATCH " + pods + "/mine/status", label("app: web")},
		{403, "PATCH " + pods + "/mine/status", "status: {resourceClaimStatuses: [{name: r, resourceClaimName: other}]}"},
		{403, "PATCH " + pods + "/mine", "spec: {activeDeadlineSeconds: 1}"},
		{403, "PATCH " + pods + "/theirs/status", "status: {phase: Running}"},
		{403, "POST " + pods + "/unbound/binding", "metadata: {name: unbound}, target: {name: a}"},
		{403, "POST " + pods + "/theirs/eviction", "metadata: {name: theirs}"},
		{403, "DELETE " + pods + "/theirs", ""},
		{403, "DELETE " + pods + "?fieldSelector=spec.nodeName=a", ""},
		{404, "DELETE " + pods + "/gone", ""},
		{201, "POST " + pods + "/mine/eviction", "metadata: {name: mine}"},
		{200, "DELETE " + pods + "/mine", ""},
	})
}

func TestARoleDoesNotLiftTheRestrictionOfANode(t *testing.T) {
	c := startNodes(t)
	c.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", named("wide",
		"roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: 'system:nodes'}]")).passes()
	c.try([]attempt{
		{200, "GET " + pods + "/theirs", ""},
		{403, "PATCH " + pods + "/theirs/status", "status: {phase: Running}"},
		{403, "PATCH " + pods + "/mine", "spec: {activeDeadlineSeconds: 1}"},
		{403, "POST " + pods + "/theirs/eviction", "metadata: {name: theirs}"},
		{403, "POST " + pods + "/unbound/binding", "metadata: {name: unbound}, target: {name: a}"},
		{403, "DELETE " + pods + "/theirs", ""},
		{403, "PATCH " + nodes + "/b", "spec: {unschedulable: true}"},
		{403, "DELETE " + nodes + "/a", ""},
		{403, "DELETE " + claims + "/used", ""},
	})
}

func TestANodeCreatesOnlyMirrorPodsThatItOwns(t *testing.T) {
	c := startNodes(t)
	owned := "ownerReferences: [{apiVersion: v1, kind: Node, name: a, controller: true, uid: " +
		c.get(nodes+"/a").At("metadata.uid") + "}]"
	pod := func(code int, meta, spec string) attempt {
		return attempt{code, "POST " + pods, "metadata: {name: m, " + meta + "}, spec: {" + oneContainer + ", " + spec + "}"}
	}
	c.try([]attempt{
		pod(403, owned, "nodeName: a"),
		pod(403, mirrored, "nodeName: a"),
		pod(403, mirrored+", "+strings.Replace(owned, "uid: ", "uid: x", 1), "nodeName: a"),
		pod(403, mirrored+", "+owned, "nodeName: b"),
		pod(403, mirrored+", "+owned, "nodeName: a, volumes: [{name: v, configMap: {name: other}}]"),
		pod(403, mirrored+", "+owned, "nodeName: a, resourceClaims: [{name: r, resourceClaimTemplateName: t}]"),
		pod(403, mirrored+", "+owned, "nodeName: a, volumes: [{name: v, csi: {driver: d}}]"),
		pod(201, mirrored+", "+owned, "nodeName: a"),
	})
}

func TestWithoutTheRestrictionAMirrorPodStillGrantsNothing(t *testing.T) {
	startNodes(t, "NodeRestriction").try([]attempt{
		{201, "POST " + pods, "metadata: {name: m, " + mirrored + "}, " +
			"spec: {nodeName: a, volumes: [{name: v, configMap: {name: other}}], " + oneContainer + "}"},
		{403, "GET " + core + "configmaps/other", ""},
	})
}

func TestANodeGetsOnlyTheTokensThatItsPodsNeed(t *testing.T) {
	c := startNodes(t)
	c.create(storageAPI+"csidrivers", named("pv", "spec: {tokenRequests: [{audience: disks}]}")).passes()
	token := func(code int, pod, audiences string) attempt {
		return attempt{code, "POST " + core + "serviceaccounts/default/token", fmt.Sprintf(
			"spec: {audiences: [%s], boundObjectRef: {apiVersion: v1, kind: Pod, name: %s, uid: %s}}",
			audiences, pod, c.get(pods+"/"+pod).At("metadata.uid"))}
	}
	c.try([]attempt{
		token(201, "mine", ""), token(201, "mine", "vault"), token(201, "mine", "disks"),
		token(403, "mine", "vault, registry"), token(403, "theirs", ""),
		{403, "POST " + core + "serviceaccounts/default/token", ""},
	})
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	c.create(rbac+"clusterroles", named("pull",
		"rules: [{verbs: [request-serviceaccounts-token-audience], apiGroups: [''], resources: [registry]}]")).passes()
	c.create(rbac+"clusterrolebindings", named("pull",
		"roleRef: {kind: ClusterRole, name: pull}, subjects: [{kind: Group, name: 'system:nodes'}]")).passes()
	c.try([]attempt{token(201, "mine", "registry")})
}

func TestANodeAsksOnlyForItsOwnCertificates(t *testing.T) {
	c := startNodes(t)
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	signed := func(name string) []byte {
		template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: name}}
		der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
		if err != nil {
			t.Fatal(err)
		}
		return der
	}
	const api = "POST /apis/certificates.k8s.io/v1/"
	forNode := func(code int, node string) attempt {
		request := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: signed("system:node:" + node)})
		return attempt{code, api + "certificatesigningrequests", "metadata: {generateName: r}, spec: {usages: [client auth], " +
			"signerName: kubernetes.io/kube-apiserver-client-kubelet, request: " +
			base64.StdEncoding.EncodeToString(request) + "}"}
	}
	c.pod("signed", "nodeName: a, volumes: [{name: v, projected: {sources: "+
		"[{podCertificate: {signerName: example.com/s, keyType: ED25519, credentialBundlePath: p}}]}}]").passes()
	uid := func(path string) string { return c.get(path).At("metadata.uid") }
	forPod := func(code int, pod, node string) attempt {
		return attempt{code, api + "namespaces/default/podcertificaterequests", fmt.Sprintf(
			`metadata: {generateName: r}, spec: {signerName: example.com/s, podName: %s, podUID: %s, nodeName: %s, nodeUID: %s,
			serviceAccountName: default, serviceAccountUID: %s, stubPKCS10Request: %s}`,
			pod, uid(pods+"/"+pod), node, uid(nodes+"/"+node), uid(core+"serviceaccounts/default"),
			base64.StdEncoding.EncodeToString(signed("")))}
	}
	c.try([]attempt{
		forNode(201, "a"), forNode(403, "b"),
		forPod(201, "signed", "a"), forPod(403, "signed", "b"), forPod(403, "mine", "a"), forPod(403, "theirs", "a"),
	})
}
