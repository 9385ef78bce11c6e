package csr

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRequest(signer, usages string, asked x509.CertificateRequest) *request {
	der := must(x509.CreateCertificateRequest(rand.Reader, &asked, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	r := &request{Spec: v1.CertificateSigningRequestSpec{
		SignerName: signer, Request: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
	}}
	for usage := range strings.SplitSeq(usages, ",") {
		r.Spec.Usages = append(r.Spec.Usages, v1.KeyUsage(usage))
	}
	return r
}

func TestEachSignerKeepsToItsRules(t *testing.T) {
	const (
		client, kubelet, serving = v1.KubeAPIServerClientSignerName, v1.KubeAPIServerClientKubeletSignerName, v1.KubeletServingSignerName
		asClient, asServer       = "digital signature,client auth", "digital signature,server auth"
	)
	type asked = x509.CertificateRequest
	name := func(common string, groups ...string) pkix.Name {
		return pkix.Name{CommonName: common, Organization: groups}
	}
	node, hosts, uris := name("system:node:a", "system:nodes"), []string{"a"}, []*url.URL{{Scheme: "spiffe", Host: "a"}}
	for i, test := range []struct {
		signer, usages string
		asked          asked
		want           string
	}{
		{client, "client auth", asked{Subject: name("ann"), DNSNames: hosts, URIs: uris}, ""},
		{client, "digital signature", asked{}, `needs the usage "client auth"`},
		{client, "client auth,server auth", asked{}, `not allow the usage "server auth"`},
		{client, "client auth,cert sign", asked{}, `not allow the usage "cert sign"`},
		{kubelet, asClient + ",key encipherment", asked{Subject: node}, ""},
		{kubelet, "client auth", asked{Subject: node}, `needs the usage "digital signature"`},
		{kubelet, asClient, asked{Subject: node, DNSNames: hosts}, "no subject alternative name"},
		{kubelet, asClient, asked{Subject: name("admin", "system:nodes")}, "common name"},
		{kubelet, asClient, asked{Subject: name("system:node:", "system:nodes")}, "common name"},
		{kubelet, asClient, asked{Subject: name("system:node:a", "system:nodes", "system:masters")}, "only organization"},
		{serving, asServer, asked{Subject: node, IPAddresses: []net.IP{net.IPv6loopback}}, ""},
		{serving, asServer, asked{Subject: node}, "at least one"},
		{serving, asServer, asked{Subject: node, DNSNames: hosts, URIs: uris}, "DNS names or IP addresses"},
		{serving, asServer, asked{Subject: name("a"), DNSNames: hosts}, "common name"},
		{serving, asServer + ",client auth", asked{Subject: node, DNSNames: hosts}, `not allow the usage "client auth"`},
	} {
		_, err := rulesOf(test.signer).check(newRequest(test.signer, test.usages, test.asked))
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%d: got %v, want %q", i, err, test.want)
		}
	}
}

func TestACertificateHasTheAskedLifeAndUsagesAndNoExtension(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	authority := must(pki.NewAuthority(now))
	isAuthority := pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Value: must(asn1.Marshal(struct{ CA bool }{true}))}
	const year = 365 * 24 * time.Hour
	for seconds, want := range map[*int32]time.Duration{nil: year, new(int32(600)): 10 * time.Minute, new(int32(1 << 30)): year} {
		r := newRequest("", "client auth,key encipherment", x509.CertificateRequest{
			Subject: pkix.Name{CommonName: "ann"}, DNSNames: []string{"a"}, ExtraExtensions: []pkix.Extension{isAuthority},
		})
		r.Spec.ExpirationSeconds = seconds
		block, _ := pem.Decode(must(authority.Sign(template(must(parse(r)), &r.Spec, now))))
		c := must(x509.ParseCertificate(block.Bytes))
		if c.NotAfter.Sub(now) != want || now.Sub(c.NotBefore) != 5*time.Minute {
			t.Errorf("it lasts from %s to %s, want %s", c.NotBefore, c.NotAfter, want)
		}
		if c.IsCA || c.KeyUsage != x509.KeyUsageKeyEncipherment || !slices.Equal(c.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}) ||
			c.Subject.CommonName != "ann" || !slices.Equal(c.DNSNames, []string{"a"}) {
			t.Errorf("the certificate is %+v", c)
		}
	}
}

func TestARequestIsKeptAnHourWithAnAnswerAndADayWithout(t *testing.T) {
	created := time.Now().Truncate(time.Second)
	authority := must(pki.NewAuthority(created))
	lasting := func(life time.Duration) []byte {
		return must(authority.Sign(x509.Certificate{PublicKey: authority.TokenKeys()[0].Private.Public(), NotAfter: created.Add(life)}))
	}
	for _, test := range []struct {
		condition   v1.RequestConditionType
		certificate []byte
		want        time.Duration
	}{
		{"", nil, 24 * time.Hour},
		{v1.CertificateApproved, nil, 24*time.Hour + time.Minute},
		{v1.CertificateDenied, nil, time.Hour + time.Minute},
		{v1.CertificateFailed, nil, time.Hour + time.Minute},
		{v1.CertificateApproved, lasting(longestLife), time.Hour + time.Minute},
		{v1.CertificateApproved, lasting(10 * time.Minute), 10 * time.Minute},
	} {
		r := &request{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)}}
		if r.Status.Certificate = test.certificate; test.condition != "" {
			r.Status.Conditions = []v1.CertificateSigningRequestCondition{
				{Type: test.condition, LastUpdateTime: metav1.NewTime(created.Add(time.Minute))},
			}
		}
		if got := endOf(r).Sub(created); got != test.want {
			t.Errorf("%q is kept for %s, want %s", test.condition, got, test.want)
		}
	}
}
