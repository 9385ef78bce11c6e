package join

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

func chainOf(t *testing.T) (chain []*x509.Certificate) {
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	serving, err := pki.NewServing(authority, []string{"api.example.com"}, time.Now)
	if err != nil {
		t.Fatal(err)
	}
	if plain, _ := serving.GetCertificate(&tls.ClientHelloInfo{}); len(plain.Certificate) != 1 {
		t.Error("a client that has not asked gets the authority's certificate")
	}
	whole, _ := serving.GetCertificate(&tls.ClientHelloInfo{SupportedProtos: []string{pki.AuthorityProtocol}})
	for _, raw := range whole.Certificate {
		certificate, _ := x509.ParseCertificate(raw)
		chain = append(chain, certificate)
	}
	return chain
}

func TestOnlyAServerThatThePinnedAuthorityCertifiesIsTrusted(t *testing.T) {
	genuine, other := chainOf(t), chainOf(t)
	pin := pki.Pin(genuine[1])
	if authority, err := verify(genuine, "api.example.com", pin); err != nil || authority != genuine[1] {
		t.Errorf("the right server gave %v", err)
	}
	if _, err := verify(genuine, "other.example.com", pin); !errors.Is(err, ErrWrongServer) || !strings.Contains(err.Error(), "--tls-san") {
		t.Errorf("another name gave %v", err)
	}
	for _, chain := range [][]*x509.Certificate{other, {other[0], genuine[1]}, {other[0], other[1], genuine[1]}} {
		if _, err := verify(chain, "api.example.com", pin); !errors.Is(err, ErrWrongServer) {
			t.Errorf("another server's chain of %d gave %v", len(chain), err)
		}
	}
}

func FuzzATokenIsTakenWholeOrNotAtAll(f *testing.F) {
	f.Add("abcdef.0123456789abcdef." + strings.Repeat("a", 64) + "\r\n")
	f.Add("abcdef.0123456789abcdef")
	f.Add("abcdef.0123456789abcdef.abc")
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil && strings.TrimSuffix(token.Bearer+"."+token.Pin, ".") != strings.TrimSpace(text) {
			t.Errorf("%q was read as %+v", text, token)
		}
	})
}
