package certificates

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

// holder has a key, and makes requests and certificates for it.
type holder struct {
	t   *testing.T
	key ed25519.PrivateKey
}

func newHolder(t *testing.T, seed string) holder {
	return holder{t, ed25519.NewKeyFromSeed([]byte(strings.Repeat(seed, ed25519.SeedSize)))}
}

func (h holder) request() []byte {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, h.key)
	if err != nil {
		h.t.Fatal(err)
	}
	return der
}

func (h holder) certificate(isCA bool, lifetime time.Duration) []byte {
	template := &x509.Certificate{NotBefore: kindtest.Now(), NotAfter: kindtest.Now().Add(lifetime), IsCA: isCA, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, h.key.Public(), h.key)
	if err != nil {
		h.t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

func encodeRequest(der []byte) string {
	return encode(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
}

func newRequest(t *testing.T) *kindtest.Subject {
	return kindtest.Create(t, Kinds(), "CertificateSigningRequest",
		"spec: {signerName: a.example/staff, usages: [client auth], request: "+encodeRequest(newHolder(t, "a").request())+"}")
}

func TestSigningRequest(t *testing.T) {
	forged := newHolder(t, "a").request()
	forged[len(forged)-1]++
	newRequest(t).Creates([]kindtest.Case{
		{"is in PEM form", "spec.request: AAAA", "Invalid spec.request"},
		{"is signed with its key", "spec.request: " + encodeRequest(forged), "Invalid spec.request"},
		{"names a signer in a domain", "spec.signerName: staff", "Invalid spec.signerName"},
		{"does not name the legacy signer", "spec.signerName: " + legacySigner, "Invalid spec.signerName"},
		{"asks for ten minutes at least", "spec.expirationSeconds: 599", "Invalid spec.expirationSeconds"},
		{"has known usages, once each", "spec.usages: [any, any, all]", "Duplicate spec.usages[1], NotSupported spec.usages[2]"},
	})
}

func TestARequestRecordsWhoAskedAndItsSpecStays(t *testing.T) {
	const claim = "spec.username: admin, spec.groups: ['system:masters'], spec.extra: {a: [b]}"
	const truth = "spec.username: tester, spec.groups: [testers], spec.extra: null"
	r := newRequest(t).With(claim).Has(truth)
	r.Update("", claim).Has(truth)
	r.Update("approval", claim).Has(truth)
	r.Shows("a.example/staff|tester|<none>|Pending")
}

func TestOnlyTheApproverDecidesAndOnlyOnce(t *testing.T) {
	const approved, denied = "{type: Approved, status: 'True', reason: Mine}", "{type: Denied, status: 'True'}"
	r := newRequest(t)
	r.Updates("status", []kindtest.Case{
		{"a signer cannot approve", "status.conditions: [" + approved + "]", "Forbidden status.conditions"},
		{"a signer may fail", "status.conditions: [{type: Failed, status: 'True'}]", ""},
	})
	r = r.Update("approval", "status: {certificate: AAAA, conditions: ["+approved+"]}")
	r.Has("status.certificate: null, status.conditions.0.lastTransitionTime: '2030-01-02T03:04:05Z'")
	r.Update("status", "status.conditions.0.reason: Theirs").Has("status.conditions.0.reason: Mine")
	r.Updates("approval", []kindtest.Case{
		{"is not overruled", "status.conditions: [" + denied + "]", "Forbidden status.conditions"},
		{"is not contradicted", "status.conditions: [" + approved + ", " + denied + "]", "Invalid status.conditions"},
		{"is not made false", "status.conditions.0.status: 'False'", "NotSupported status.conditions[0].status"},
	})
	r.Updates("status", []kindtest.Case{
		{"a signer cannot overrule", "status.conditions: [" + denied + "]", "Forbidden status.conditions"},
		{"a certificate is in PEM form", "status.certificate: AAAA", "Invalid status.certificate"},
	})
	r = r.Update("status", "status.certificate: "+encode(newHolder(t, "a").certificate(false, time.Hour)))
	r.Shows("a.example/staff|tester|<none>|Approved,Issued")
	r.Updates("status", []kindtest.Case{{"a certificate stays", "status.certificate: null", "Forbidden status.certificate"}})
}

func TestTrustBundle(t *testing.T) {
	root, leaf := newHolder(t, "a").certificate(true, time.Hour), newHolder(t, "b").certificate(false, time.Hour)
	b := kindtest.Create(t, Kinds(), "ClusterTrustBundle", fmt.Sprintf("spec.trustBundle: %q", root))
	b.With("metadata.name: 'a.example:staff:v1', spec.signerName: a.example/staff").Shows("a.example/staff")
	b.Creates([]kindtest.Case{
		{"is named for its signer", "spec.signerName: a.example/staff", "Invalid metadata.name"},
		{"is named for no other", "metadata.name: 'a.example:staff:v1'", "Invalid metadata.name"},
		{"is not empty", "spec.trustBundle: ''", "Invalid spec.trustBundle"},
		{"holds only authorities", fmt.Sprintf("spec.trustBundle: %q", leaf), "Invalid spec.trustBundle"},
		{"holds each once", fmt.Sprintf("spec.trustBundle: %q", string(root)+string(root)), "Invalid spec.trustBundle"},
	})
}

func newPodRequest(t *testing.T) *kindtest.Subject {
	return kindtest.Create(t, Kinds(), "PodCertificateRequest", `spec: {signerName: a.example/pods, podName: p, podUID: u,
		serviceAccountName: s, serviceAccountUID: u, nodeName: w, nodeUID: u, stubPKCS10Request: `+encode(newHolder(t, "a").request())+"}")
}

func TestPodRequest(t *testing.T) {
	r := newPodRequest(t).Has("spec.maxExpirationSeconds: 86400")
	r.Shows("p|s|w|a.example/pods|Pending")
	r.Creates([]kindtest.Case{
		{"may ask for 91 days", "spec.maxExpirationSeconds: 7862400", ""},
		{
			"but not of Kubernetes", "spec.maxExpirationSeconds: 86401, spec.signerName: kubernetes.io/a",
			"Invalid spec.maxExpirationSeconds",
		},
		{"proves its key", "spec.stubPKCS10Request: AAAA", "Invalid spec.stubPKCS10Request"},
		{"has domains in its annotations", "spec.unverifiedUserAnnotations: {a: b}", "Invalid spec.unverifiedUserAnnotations"},
	})
	r.Updates("", []kindtest.Case{{"keeps its spec", "spec.podName: q", "Invalid spec"}})
}

func TestAPodsCertificateMustFitItsRequest(t *testing.T) {
	issued := func(seed string, lifetime time.Duration) string {
		return fmt.Sprintf(`status: {certificateChain: %q, notBefore: %[2]q, beginRefreshAt: %[2]q, notAfter: %[3]q,
			conditions: [{type: Issued, status: 'True', reason: R, lastTransitionTime: %[2]q}]}`,
			newHolder(t, seed).certificate(false, lifetime), kindtest.Now().Format(time.RFC3339), kindtest.Now().Add(lifetime).Format(time.RFC3339))
	}
	r := newPodRequest(t)
	r.Updates("status", []kindtest.Case{
		{"is for its key", issued("b", time.Hour), "Invalid status.certificateChain"},
		{"lasts an hour", issued("a", time.Minute), "Invalid status.certificateChain"},
		{"lasts no longer than asked", issued("a", 25*time.Hour), "Invalid status.certificateChain"},
		{
			"has its own times", strings.Replace(issued("a", time.Hour), `notAfter: "2030`, `notAfter: "2031`, 1),
			"Invalid status.notAfter",
		},
		{"comes with Issued", strings.Replace(issued("a", time.Hour), "Issued", "Denied", 1), "Invalid status"},
	})
	r = r.Update("status", issued("a", time.Hour))
	r.Shows("p|s|w|a.example/pods|Issued")
	r.Updates("status", []kindtest.Case{{"is final", issued("a", 2*time.Hour), "Invalid status"}})
}

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "Approved", "Denied", "Issued", "True")
}
