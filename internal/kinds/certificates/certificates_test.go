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

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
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
	now := ruletest.Now()
	template := &x509.Certificate{NotBefore: now, NotAfter: now.Add(lifetime), IsCA: isCA, BasicConstraintsValid: true}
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

// playRequests runs scenarios on a signing request that "tester" makes.
func playRequests(t *testing.T, scenarios []ruletest.Scenario) {
	k := signingRequests()
	prepare := k.Prepare
	k.Prepare = func(c *kind.Call, obj, old kind.Object) error {
		c.User = &user.DefaultInfo{Name: "tester", Groups: []string{"testers"}}
		return prepare(c, obj, old)
	}
	request := encodeRequest(newHolder(t, "a").request())
	ruletest.Play(t, k, "spec: {signerName: a.example/staff, usages: [client auth], request: "+request+"}", scenarios)
}

func TestSigningRequest(t *testing.T) {
	const claim = "spec: {username: admin, groups: ['system:masters'], extra: {a: [b]}}"
	const truth = "spec: {username: tester, groups: [testers], extra: null}"
	forged := newHolder(t, "a").request()
	forged[len(forged)-1]++
	playRequests(t, []ruletest.Scenario{
		{Name: "is pending at first", Row: `["x","<unknown>","a.example/staff","tester","<none>","Pending"]`},
		{Name: "records who asked", New: claim, Want: truth},
		{Name: "which an update cannot change", Old: truth, New: claim, Want: truth},
		{Name: "nor an approval", Old: truth, Part: "approval", New: claim, Want: truth},
		{Name: "is in PEM form", New: "spec: {request: AAAA}", Refused: "Invalid spec.request"},
		{
			Name: "is signed with its key", New: "spec: {request: " + encodeRequest(forged) + "}",
			Refused: "Invalid spec.request",
		},
		{Name: "names a signer in a domain", New: "spec: {signerName: staff}", Refused: "Invalid spec.signerName"},
		{
			Name: "does not name the legacy signer", New: "spec: {signerName: " + legacySigner + "}",
			Refused: "Invalid spec.signerName",
		},
		{
			Name: "asks for ten minutes at least", New: "spec: {expirationSeconds: 599}",
			Refused: "Invalid spec.expirationSeconds",
		},
		{
			Name: "has known usages, once each", New: "spec: {usages: [any, any, all]}",
			Refused: "Duplicate spec.usages[1], NotSupported spec.usages[2]",
		},
	})
}

func TestOnlyTheApproverDecidesAndOnlyOnce(t *testing.T) {
	const yes, no = "{type: Approved, status: 'True', reason: Mine}", "{type: Denied, status: 'True'}"
	conditions := func(list string) string { return "status: {conditions: [" + list + "]}" }
	pending, approved, denied := conditions(""), conditions(yes), conditions(no)
	dated := conditions("{lastUpdateTime: '2020-01-01T00:00:00Z', lastTransitionTime: '2020-01-01T00:00:00Z', " + yes[1:])
	issued := "status: {certificate: " + encode(newHolder(t, "a").certificate(false, time.Hour)) + "}"
	playRequests(t, []ruletest.Scenario{
		{
			Name: "an approval gets its time, and no certificate", Old: pending, Part: "approval",
			New: "status: {certificate: AAAA, conditions: [" + yes + "]}",
			Want: `status: {certificate: null, conditions: [{type: Approved, status: 'True', reason: Mine,
				lastUpdateTime: '2030-01-01T12:00:00Z', lastTransitionTime: '2030-01-01T12:00:00Z'}]}`,
		},
		{Name: "it is not overruled", Old: approved, Part: "approval", New: denied, Refused: "Forbidden status.conditions"},
		{
			Name: "it is not contradicted", Old: approved, Part: "approval", New: conditions(yes + ", " + no),
			Refused: "Invalid status.conditions",
		},
		{
			Name: "it is not made false", Old: approved, Part: "approval",
			New:     strings.Replace(approved, "True", "False", 1),
			Refused: "NotSupported status.conditions[0].status",
		},
		{Name: "a signer cannot approve", Old: pending, Part: "status", New: approved, Refused: "Forbidden status.conditions"},
		{Name: "a signer cannot overrule", Old: approved, Part: "status", New: denied, Refused: "Forbidden status.conditions"},
		{
			Name: "a signer cannot change the approver's words", Old: dated, Part: "status",
			New:  strings.Replace(dated, "Mine", "Theirs", 1),
			Want: dated,
		},
		{Name: "a signer may fail", Old: pending, Part: "status", New: conditions("{type: Failed, status: 'True'}")},
		{
			Name: "a signer issues", Old: approved, Part: "status", New: issued,
			Row: `["x","<unknown>","a.example/staff","tester","<none>","Approved,Issued"]`,
		},
		{
			Name: "a certificate is in PEM form", Old: approved, Part: "status", New: "status: {certificate: AAAA}",
			Refused: "Invalid status.certificate",
		},
		{
			Name: "a certificate stays", Old: issued, Part: "status", New: "status: {certificate: null}",
			Refused: "Forbidden status.certificate",
		},
	})
}

func TestTrustBundle(t *testing.T) {
	root, leaf := newHolder(t, "a").certificate(true, time.Hour), newHolder(t, "b").certificate(false, time.Hour)
	holding := func(text []byte) string { return fmt.Sprintf("spec: {trustBundle: %q}", text) }
	ruletest.Play(t, trustBundles(), holding(root), []ruletest.Scenario{
		{
			Name: "may have a signer", New: "metadata: {name: 'a.example:staff:v1'}, spec: {signerName: a.example/staff}",
			Row: `["a.example:staff:v1","a.example/staff"]`,
		},
		{Name: "is named for its signer", New: "spec: {signerName: a.example/staff}", Refused: "Invalid metadata.name"},
		{Name: "is named for no other", New: "metadata: {name: 'a.example:staff:v1'}", Refused: "Invalid metadata.name"},
		{Name: "is not empty", New: holding(nil), Refused: "Invalid spec.trustBundle"},
		{Name: "holds only authorities", New: holding(leaf), Refused: "Invalid spec.trustBundle"},
		{Name: "holds each once", New: holding(append(root, root...)), Refused: "Invalid spec.trustBundle"},
	})
}

func podSeed(t *testing.T) string {
	return `spec: {signerName: a.example/pods, podName: p, podUID: u, serviceAccountName: s, serviceAccountUID: u,
		nodeName: w, nodeUID: u, stubPKCS10Request: ` + encode(newHolder(t, "a").request()) + "}"
}

func TestPodRequest(t *testing.T) {
	ruletest.Play(t, podRequests(), podSeed(t), []ruletest.Scenario{
		{
			Name: "asks for a day",
			Want: "spec: {maxExpirationSeconds: 86400}",
			Row:  `["x","p","s","w","a.example/pods","Pending"]`,
		},
		{Name: "may ask for 91 days", New: "spec: {maxExpirationSeconds: 7862400}"},
		{
			Name: "but not of Kubernetes", New: "spec: {maxExpirationSeconds: 86401, signerName: kubernetes.io/a}",
			Refused: "Invalid spec.maxExpirationSeconds",
		},
		{Name: "proves its key", New: "spec: {stubPKCS10Request: AAAA}", Refused: "Invalid spec.stubPKCS10Request"},
		{
			Name: "has domains in its annotations", New: "spec: {unverifiedUserAnnotations: {a: b}}",
			Refused: "Invalid spec.unverifiedUserAnnotations",
		},
		{Name: "keeps its spec", Old: "spec: {podName: p}", New: "spec: {podName: q}", Refused: "Invalid spec"},
	})
}

func TestAPodsCertificateMustFitItsRequest(t *testing.T) {
	issued := func(seed string, lifetime time.Duration) string {
		begin, end := ruletest.Now().Format(time.RFC3339), ruletest.Now().Add(lifetime).Format(time.RFC3339)
		return fmt.Sprintf(`status: {certificateChain: %q, notBefore: %[2]q, beginRefreshAt: %[2]q, notAfter: %[3]q,
			conditions: [{type: Issued, status: 'True', reason: R, lastTransitionTime: %[2]q}]}`,
			newHolder(t, seed).certificate(false, lifetime), begin, end)
	}
	pending, good := "status: {}", issued("a", time.Hour)
	ruletest.Play(t, podRequests(), podSeed(t), []ruletest.Scenario{
		{Name: "is issued", Old: pending, Part: "status", New: good, Row: `["x","p","s","w","a.example/pods","Issued"]`},
		{
			Name: "is for its key", Old: pending, Part: "status", New: issued("b", time.Hour),
			Refused: "Invalid status.certificateChain",
		},
		{
			Name: "lasts an hour", Old: pending, Part: "status", New: issued("a", time.Minute),
			Refused: "Invalid status.certificateChain",
		},
		{
			Name: "lasts no longer than asked", Old: pending, Part: "status", New: issued("a", 25*time.Hour),
			Refused: "Invalid status.certificateChain",
		},
		{
			Name: "has its own times", Old: pending, Part: "status",
			New:     strings.Replace(good, `notAfter: "2030`, `notAfter: "2031`, 1),
			Refused: "Invalid status.notAfter",
		},
		{
			Name: "comes with Issued", Old: pending, Part: "status",
			New:     strings.Replace(good, "type: Issued", "type: Denied", 1),
			Refused: "Invalid status",
		},
		{Name: "is final", Old: good, Part: "status", New: issued("a", 2*time.Hour), Refused: "Invalid status"},
	})
}
