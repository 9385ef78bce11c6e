package keelson_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

const signingRequests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

func TestOnlyANodesOwnOrBootstrapRequestIsApprovedAndOnlyApprovedOnesAreSigned(t *testing.T) {
	c := controllertest.Start(t, "csrapproving", "csrsigning", "csrcleaner")
	bind := func(role, group string) {
		c.Create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(
			`{metadata: {generateName: a-}, roleRef: {kind: ClusterRole, name: %q}, subjects: [{kind: Group, name: %q}]}`, role, group))
	}
	bind("system:node-bootstrapper", "system:authenticated")
	bind("system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", "system:nodes")
	key := ok(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	// ask requests a certificate for the node "a", and returns the request's path.
	ask := func(user, group, signer, usage string, hosts ...string) string {
		subject := pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}}
		der := ok(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject, DNSNames: hosts}, key))(t)
		request := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
		body := fmt.Sprintf(`{"metadata":{"generateName":"a-"},
			"spec":{"request":%q,"signerName":"kubernetes.io/%s","usages":["digital signature",%q]}}`, request, signer, usage)
		return signingRequests + "/" + c.Must(http.StatusCreated, http.MethodPost, signingRequests, body,
			"Impersonate-User: "+user, "Impersonate-Group: "+group).At("metadata.name")
	}
	certificateOf := func(path string) []byte {
		controllertest.Until(t, "whether there is a certificate", true, func() bool { return c.Get(path).At("status.certificate") != "" })
		return ok(base64.StdEncoding.DecodeString(c.Get(path).At("status.certificate")))(t)
	}
	approve := func(path string) {
		c.Patch(path+"/approval", `{"status":{"conditions":[{"type":"Approved","status":"True"}]}}`)
	}

	const client = "kube-apiserver-client-kubelet"
	serving := ask("admin", "system:masters", "kubelet-serving", "server auth", "a.example")
	named := ask("admin", "system:masters", client, "client auth", "a.example")
	pending := []string{
		serving, named, ask("bob", "system:nodes", client, "client auth"), ask("ann", "staff", client, "client auth"),
		ask("admin", "system:masters", "kube-apiserver-client", "client auth"),
	}
	early := ask("system:bootstrap:abcdef", "joining", client, "client auth")

	config := rest.AnonymousClientConfig(c.RESTConfig())
	config.CertData = certificateOf(ask("system:node:a", "system:nodes", client, "client auth"))
	config.KeyData = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: ok(x509.MarshalECPrivateKey(key))(t)})
	//nolint:bodyclose // The linter cannot see through the helper.
	response := ok(ok(rest.HTTPClientFor(config))(t).Get(c.URL() + "/api/v1/nodes/a"))(t)
	if response.Body.Close(); response.StatusCode != http.StatusNotFound {
		t.Errorf("the node asks for itself and gets %s", response.Status)
	}
	bind("system:certificates.k8s.io:certificatesigningrequests:nodeclient", "joining")
	certificateOf(early)
	for _, path := range pending {
		if status := c.Get(path).At("status"); status != "{}" {
			t.Errorf("%s has the status %s", c.Get(path).At("spec.username"), status)
		}
	}

	approve(serving)
	certificateOf(serving)
	approve(named)
	c.Await(named, "status.conditions.1.reason", "SignerValidationFailure")

	// A request goes with its certificate.
	expired := ask("admin", "system:masters", "other", "client auth")
	approve(expired)
	template := &x509.Certificate{NotAfter: time.Now().Add(-time.Second)}
	der := ok(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)
	c.Patch(expired+"/status", fmt.Sprintf(`{"status":{"certificate":%q}}`,
		base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))))
	c.AwaitGone(expired)
}

func TestARunningControllerManagerGetsToSignFirst(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, "csrsigning")
	c.Create("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", fmt.Sprintf(
		`{metadata: {name: kube-controller-manager}, spec: {holderIdentity: m, leaseDurationSeconds: 3600, renewTime: %q}}`,
		time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")))
	key := ok(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	der := ok(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "ann"}}, key))(t)
	c.Create(signingRequests, fmt.Sprintf(
		`{metadata: {name: a}, spec: {request: %q, signerName: kubernetes.io/kube-apiserver-client, usages: [client auth]}}`,
		base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))))
	path := signingRequests + "/a"
	c.Patch(path+"/approval", `{"status":{"conditions":[{"type":"Approved","status":"True"}]}}`)

	// This manager has no key, so the request is signed after all. A certificate is dated five minutes back.
	controllertest.Until(t, "whether there is a certificate", true, func() bool { return c.Get(path).At("status.certificate") != "" })
	block, _ := pem.Decode(ok(base64.StdEncoding.DecodeString(c.Get(path).At("status.certificate")))(t))
	signed := ok(x509.ParseCertificate(block.Bytes))(t).NotBefore.Add(5 * time.Minute)
	approved := ok(time.Parse(time.RFC3339, c.Get(path).At("status.conditions.0.lastTransitionTime")))(t)
	if signed.Sub(approved) < 5*time.Second {
		t.Errorf("it was approved at %v, and signed at %v", approved, signed)
	}
}
