package pki_test

import (
	"bytes"
	"crypto/x509"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

func TestAFrontProxyCountsOnEveryReplicaButOnlyInItsWorkspace(t *testing.T) {
	now := time.Now()
	check := func(a *pki.Authority, err error) *pki.Authority {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return a
	}
	one := check(pki.NewAuthority(now))
	renewed := check(check(pki.ParseAuthority(one.Marshal())).Renewed(true, now))
	if !bytes.Equal(one.For(7).FrontProxy().CertificatePEM(), renewed.For(7).FrontProxy().CertificatePEM()) {
		t.Error("two replicas would publish different authorities")
	}
	client, err := one.For(7).ProxyClient(now)
	if err != nil {
		t.Fatal(err)
	}
	for name, trusted := range map[string]*pki.Authority{
		"its workspace": renewed.For(7).FrontProxy(), "the root": one.FrontProxy(), "its users": one.For(7),
		"a group": one.For(7).GroupServers("example.com"), "another server": check(pki.NewAuthority(now)).For(7).FrontProxy(),
	} {
		_, err := client.Leaf.Verify(x509.VerifyOptions{Roots: trusted.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		if (err == nil) != (name == "its workspace") {
			t.Errorf("checked against the authority of %s: %v", name, err)
		}
	}
	if client.Due(one, now.AddDate(0, 7, 0)) || !client.Due(one, now.AddDate(0, 9, 0)) || !client.Due(renewed, now) {
		t.Error("the certificate is to be replaced after two thirds of a year, and when the authority asks")
	}
}
