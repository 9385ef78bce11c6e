package pki_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

const day = 24 * time.Hour

func start() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func verify(a *pki.Authority, certificate *x509.Certificate, usage x509.ExtKeyUsage, name string, now time.Time) error {
	_, err := certificate.Verify(x509.VerifyOptions{
		Roots: a.Pool(), DNSName: name, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage},
	})
	return err
}

func TestAStoredAuthorityIssuesWhatTheOriginalTrusts(t *testing.T) {
	original := must(pki.NewAuthority(start()))
	stored := must(pki.ParseAuthority(original.Marshal()))
	if !bytes.Equal(stored.CertificatePEM(), original.CertificatePEM()) || !bytes.Equal(stored.Marshal(), original.Marshal()) {
		t.Error("the certificate or the token key changed")
	}
	leaf := must(must(pki.NewServing(stored, []string{"localhost"}, start)).GetCertificate(nil)).Leaf
	if err := verify(original, leaf, x509.ExtKeyUsageServerAuth, "localhost", start()); err != nil {
		t.Error(err)
	}
}

func TestAnUnreadableAuthorityIsRefusedWithTheWayOut(t *testing.T) {
	record := func() (fields map[string]any) {
		if err := json.Unmarshal(must(pki.NewAuthority(start())).Marshal(), &fields); err != nil {
			t.Fatal(err)
		}
		return fields
	}
	with := func(field string, value any) string {
		fields := record()
		fields[field] = value
		return string(must(json.Marshal(fields)))
	}
	for data, want := range map[string]string{
		"":                           "restore the store",
		"{}":                         "no format 0",
		`{"format":2,"key":{"a":1}}`: "has format 2",
		with("key", record()["key"]): "does not belong",
		with("tokenKeys", nil):       "restore the store",
		with("certificate", nil):     "restore the store",
	} {
		if _, err := pki.ParseAuthority([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzParseAuthority(f *testing.F) {
	f.Add(must(pki.NewAuthority(start())).Marshal())
	f.Fuzz(func(t *testing.T, data []byte) {
		if authority, err := pki.ParseAuthority(data); err == nil {
			if _, err := pki.ParseAuthority(authority.Marshal()); err != nil {
				t.Errorf("what was read cannot be stored again: %v", err)
			}
		}
	})
}

func TestAServingCertificateHoldsItsNamesAndNoOthers(t *testing.T) {
	authority := must(pki.NewAuthority(start()))
	serving := must(pki.NewServing(authority, []string{"API.example.com", "*.apps.example.com", "127.0.0.1", "::1"}, start))
	leaf := must(serving.GetCertificate(nil)).Leaf
	for name, want := range map[string]bool{
		"api.example.com": true, "a.apps.example.com": true, "127.0.0.1": true, "::1": true, "example.com": false,
		"127.0.0.2": false,
	} {
		if err := verify(authority, leaf, x509.ExtKeyUsageServerAuth, name, start()); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
	if verify(authority, leaf, x509.ExtKeyUsageClientAuth, "", start()) == nil {
		t.Error("the serving certificate can sign in as a client")
	}
}

func TestABadServingNameIsRefused(t *testing.T) {
	authority := must(pki.NewAuthority(start()))
	bad := [][]string{nil, {""}, {"https://a.example"}, {"a.example:443"}, {"ok", "a b"}, {"*"}, {"bücher.example"}}
	for _, names := range bad {
		if _, err := pki.NewServing(authority, names, start); err == nil || !strings.Contains(err.Error(), "DNS name") {
			t.Errorf("%q: got %v", names, err)
		}
	}
}

func TestAServingCertificateRenewsItself(t *testing.T) {
	now := start()
	authority := must(pki.NewAuthority(now))
	serving := must(pki.NewServing(authority, []string{"localhost"}, func() time.Time { return now }))
	last := must(serving.GetCertificate(nil))
	for _, step := range []struct {
		at      time.Duration
		renewed bool
	}{{243 * day, false}, {244 * day, true}, {245 * day, false}, {90 * 365 * day, true}, {-3000 * day, true}} {
		now = start().Add(step.at)
		current := must(serving.GetCertificate(nil))
		if renewed := current != last; renewed != step.renewed {
			t.Errorf("at %s renewed is %t", now, renewed)
		}
		slowClock := now.Add(-23 * time.Hour)
		if err := verify(authority, current.Leaf, x509.ExtKeyUsageServerAuth, "localhost", slowClock); err != nil {
			t.Errorf("at %s: %v", now, err)
		}
		last = current
	}
}

func TestClientGoReadsAKubeconfig(t *testing.T) {
	const user, server = `ann: "é" #1`, "https://[::1]:6443"
	authority := must(pki.NewAuthority(start()))
	client := must(authority.Client(user, []string{"a", "b"}, start()))
	data, renewAt := client.Kubeconfig(server), start().Add(244*day)
	config := must(clientcmd.RESTConfigFromKubeConfig(data))
	if config.Host != server || !bytes.Equal(config.CAData, authority.CertificatePEM()) {
		t.Errorf("the kubeconfig is for %s, or trusts another authority", config.Host)
	}
	leaf := must(tls.X509KeyPair(config.CertData, config.KeyData)).Leaf
	if leaf.Subject.CommonName != user || !slices.Equal(leaf.Subject.Organization, []string{"a", "b"}) {
		t.Errorf("the certificate is for %s", leaf.Subject)
	}
	err := verify(authority, leaf, x509.ExtKeyUsageClientAuth, "", renewAt.Add(100*day))
	if err != nil || !client.Due(authority, renewAt) || client.Due(authority, start()) {
		t.Errorf("renewal at %s leaves no margin: %v", renewAt, err)
	}
	if _, err := authority.Client("", nil, start()); err == nil {
		t.Error("a kubeconfig was issued to no one")
	}
}

// changing is a Source.
type changing struct{ *pki.Authority }

func TestAfterARenewalOldAndNewCertificatesVouchForEachOther(t *testing.T) {
	old, later := must(pki.NewAuthority(start())), start().Add(day)
	source := &changing{old}
	serving := must(pki.NewServing(source, []string{"localhost"}, start))
	before, client := must(serving.GetCertificate(nil)).Leaf, must(old.Client("ann", nil, start()))

	source.Authority = must(pki.ParseAuthority(must(old.Renewed(true, later)).Marshal()))
	after := must(serving.GetCertificate(nil)).Leaf
	if after.Equal(before) || !client.Due(source.Authority, later) {
		t.Error("the serving certificate or the client's is not renewed")
	}
	expires := source.Report(must(serving.Report()), client).Certificates[0].Expires
	if !expires.Equal(later.AddDate(100, 0, 0)) {
		t.Errorf("the authority expires at %s", expires)
	}
	for authority, leaf := range map[*pki.Authority]*x509.Certificate{old: after, source.Authority: before} {
		if err := verify(authority, leaf, x509.ExtKeyUsageServerAuth, "localhost", later); err != nil {
			t.Error(err)
		}
	}
	if !bytes.Equal(must(old.Renewed(false, later)).CertificatePEM(), old.CertificatePEM()) {
		t.Error("the authority's certificate was renewed unasked")
	}
}

func TestTokenKeysAreBoundedAndTheSigningOneStays(t *testing.T) {
	authority := must(pki.NewAuthority(start()))
	for range 15 {
		authority = must(authority.WithNewTokenKey(start()))
	}
	if _, err := authority.WithNewTokenKey(start()); err == nil || !strings.Contains(err.Error(), "retire one") {
		t.Errorf("a 17th key gives %v", err)
	}
	for id, want := range map[string]string{authority.TokenKeys()[0].ID: "rotate first", "other": "no such"} {
		if _, err := authority.WithoutTokenKey(id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkFirstStart(b *testing.B) {
	for b.Loop() {
		authority := must(pki.NewAuthority(start()))
		must(pki.NewServing(authority, []string{"localhost"}, start))
		if _, err := authority.Client("admin", nil, start()); err != nil {
			b.Fatal(err)
		}
	}
}
