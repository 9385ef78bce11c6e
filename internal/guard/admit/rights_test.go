package admit_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

const (
	rbac         = "/apis/rbac.authorization.k8s.io/v1/"
	roles        = rbac + "namespaces/default/roles"
	roleBindings = rbac + "namespaces/default/rolebindings"
	certificates = "/apis/certificates.k8s.io/v1/"

	notHeld = "attempting to grant RBAC permissions not currently held"
)

func rules(verbs, group, resources, names string) string {
	return fmt.Sprintf("rules: [{verbs: [%s], apiGroups: [%q], resources: [%s], resourceNames: [%s]}]", verbs, group,
		resources, names)
}

func toAnn(kind, role string) string {
	return fmt.Sprintf("subjects: [{kind: User, name: ann}], roleRef: {kind: %s, name: %s}", kind, role)
}

// grant gives ann rights in the whole cluster.
func (c cluster) grant(rules string) {
	c.t.Helper()
	role := c.create(rbac+"clusterroles", "{metadata: {generateName: r}, "+rules+"}").passes().At("metadata.name")
	c.create(rbac+"clusterrolebindings", named(role, toAnn("ClusterRole", role))).passes()
}

func TestARoleHoldsOnlyWhatItsAuthorMayDo(t *testing.T) {
	c := start(t)
	c.create(roleBindings, named("admin", toAnn("ClusterRole", "admin"))).passes()
	c.create(roles, named("r", rules("get", "", "pods", "")), asAnn).passes()
	c.patch(roles+"/r", rules("get", "", "pods, nodes", "one"), asAnn).forbidden(notHeld + ": get nodes one")
	c.create(roles, named("all", rules("'*'", "", "pods", "")), asAnn).forbidden(notHeld)

	c.grant(rules("create", "rbac.authorization.k8s.io", "clusterroles", ""))
	c.create(rbac+"clusterroles", named("wide", rules("get", "", "pods", "")), asAnn).forbidden(notHeld)
	const gathering = "aggregationRule: {clusterRoleSelectors: [{}]}"
	c.create(rbac+"clusterroles", named("wide", gathering), asAnn).forbidden("aggregated role")

	c.grant(rules("escalate", "rbac.authorization.k8s.io", "roles, clusterroles", "r, wide"))
	c.patch(roles+"/r", rules("get", "", "nodes", ""), asAnn).passes()
	c.create(rbac+"clusterroles", named("wide", gathering), asAnn).passes()
	c.create(roles, named("other", rules("get", "", "nodes", "")), asAnn).forbidden(notHeld)
}

func TestABindingGrantsOnlyWhatItsAuthorMayDo(t *testing.T) {
	c := start(t)
	c.create(roleBindings, named("admin", toAnn("ClusterRole", "admin"))).passes()
	c.create(roleBindings, named("a", toAnn("ClusterRole", "view")), asAnn).passes()
	c.create(roleBindings, named("b", toAnn("ClusterRole", "cluster-admin")), asAnn).forbidden(notHeld)
	c.create(roleBindings, named("b", toAnn("Role", "later")), asAnn).fails(404, `Role "later" not found`)

	c.grant(rules("create", "rbac.authorization.k8s.io", "clusterrolebindings", ""))
	c.create(rbac+"clusterrolebindings", named("b", toAnn("ClusterRole", "view")), asAnn).forbidden(notHeld)
	c.grant(rules("bind", "rbac.authorization.k8s.io", "roles", "later, cluster-admin"))
	c.create(roleBindings, named("b", toAnn("Role", "later")), asAnn).passes()
	c.create(roleBindings, named("c", toAnn("ClusterRole", "cluster-admin")), asAnn).forbidden(notHeld)
}

func TestCollectingARoleTakesNoneOfItsRights(t *testing.T) {
	c := start(t)
	c.grant(rules("patch", "rbac.authorization.k8s.io", "roles", ""))
	c.create(roles, "{metadata: {name: r, finalizers: [a.example/hold]}, "+rules("get", "", "pods", "")+"}").passes()
	c.patch(roles+"/r", "metadata: {labels: {a: b}}", asAnn).forbidden(notHeld)
	c.patch(roles+"/r", "metadata: {finalizers: null}", asAnn).passes()
}

func TestARoleTooLargeToCompareIsRefused(t *testing.T) {
	c := start(t)
	c.grant(rules("create", "rbac.authorization.k8s.io", "roles", ""))
	many := strings.Repeat("a, ", 1000)
	c.create(roles, named("r", rules(many, "", many, many)), asAnn).forbidden("too many to compare")
}

func (c cluster) requestCertificate(name, signer, group string) outcome {
	c.t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.CertificateRequest{Subject: pkix.Name{Organization: []string{group}}}
	der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
	if err != nil {
		c.t.Fatal(err)
	}
	request := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	return c.create(certificates+"certificatesigningrequests",
		named(name, fmt.Sprintf("spec: {request: %s, signerName: %s, usages: [client auth]}", request, signer)))
}

func TestNoOneCanRequestALoginAsAMaster(t *testing.T) {
	c := start(t)
	c.requestCertificate("a", "kubernetes.io/kube-apiserver-client", "system:masters").forbidden("system:masters")
	c.requestCertificate("a", "kubernetes.io/kube-apiserver-client", "staff").passes()
	c.requestCertificate("b", "a.example/other", "system:masters").passes()
}

func TestActingForASignerTakesARightOnIt(t *testing.T) {
	c := start(t)
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	const request = certificates + "certificatesigningrequests/r"
	c.grant(rules("create, patch", "certificates.k8s.io", "'*'", ""))
	c.requestCertificate("r", "a.example/s", "staff").passes()
	for _, step := range []struct {
		verb, signer string
		act          func() outcome
	}{
		{"approve", "a.example/s", func() outcome {
			return c.patch(request+"/approval", `status: {conditions: [{type: Approved, status: "True"}]}`, asAnn)
		}},
		{"sign", "a.example/*", func() outcome {
			return c.patch(request+"/status",
				"status: {certificate: "+base64.StdEncoding.EncodeToString(authority.CertificatePEM())+"}", asAnn)
		}},
		{"attest", "a.example/s", func() outcome {
			spec := fmt.Sprintf("spec: {signerName: a.example/s, trustBundle: %q}", authority.CertificatePEM())
			return c.create(certificates+"clustertrustbundles", named("'a.example:s:one'", spec), asAnn)
		}},
	} {
		c.grant(rules(step.verb, "certificates.k8s.io", "signers", "a.example/other, b.example/*"))
		step.act().forbidden(fmt.Sprintf("lacks the verb %q", step.verb))
		c.grant(rules(step.verb, "certificates.k8s.io", "signers", step.signer))
		step.act().passes()
	}
}
