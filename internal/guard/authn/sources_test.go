package authn

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func overwrite(path, text string) string {
	return must(path, os.WriteFile(path, []byte(text), 0o600))
}

func saved(t *testing.T, text string) string {
	return overwrite(filepath.Join(t.TempDir(), "file"), text)
}

func (s *site) trust(t *testing.T, options Options) error {
	sources, err := Load(t.Context(), options, func() time.Time { return s.clock }, slog.New(slog.DiscardHandler))
	s.Trust(sources)
	return err
}

func trusting(t *testing.T, options Options) *site {
	s := newSite()
	return must(s, s.trust(t, options))
}

func (s *site) expect(t *testing.T, what string, r *http.Request, want string) {
	t.Helper()
	if got := s.caller(r); got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// holder is a certificate with its key.
type holder struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// issue makes a certificate under a parent, or under itself. A subject without a name is an authority.
func issue(parent *holder, subject pkix.Name, until time.Time) *holder {
	template := &x509.Certificate{Subject: subject, NotAfter: until, BasicConstraintsValid: true, IsCA: subject.CommonName == ""}
	made := &holder{template, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	if parent == nil {
		parent = made
	}
	made.Certificate = must(x509.ParseCertificate(must(
		x509.CreateCertificate(rand.Reader, template, parent.Certificate, made.key.Public(), parent.key))))
	return made
}

func pemOf(certificate *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
}

func TestAGivenAuthorityIsTrustedForAsLongAsItIsInTheFile(t *testing.T) {
	s := newSite()
	year, day := s.clock.AddDate(1, 0, 0), s.clock.AddDate(0, 0, 1)
	authority := func(name string) pkix.Name { return pkix.Name{Organization: []string{name}} }
	first, second := issue(nil, authority("first"), year), issue(nil, authority("second"), year)
	between := issue(second, authority("between"), day)
	subject := pkix.Name{CommonName: "ann", Organization: []string{"staff"}, ExtraNames: []pkix.AttributeTypeAndValue{
		{Type: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57683, 2}, Value: "7"},
	}}
	direct, chained := request(issue(first, subject, year).Certificate), request(issue(between, subject, year).Certificate)
	path := saved(t, "\ufeff# ours\r\n"+strings.ReplaceAll(pemOf(first.Certificate), "\n", "\r\n")+pemOf(second.Certificate))
	must(0, s.trust(t, Options{ClientCAFile: path}))

	s.expect(t, "the server's own", request(s.certificate()), ann)
	s.expect(t, "another server's", request(newSite().certificate()), refused)
	s.expect(t, "direct", direct, ann)
	s.expect(t, "without its intermediate", chained, refused)
	chained.TLS.PeerCertificates = append(chained.TLS.PeerCertificates, between.Certificate)
	if got := must(s.Authenticate(chained, s.cluster)); !got.Until.Equal(day) || got.User.GetUID() != "7" {
		t.Errorf("got %v until %s", got.User, got.Until)
	}

	overwrite(path, pemOf(second.Certificate))
	s.clock = s.clock.Add(time.Second)
	s.expect(t, "an open connection, after its authority was dropped", direct, refused)
	s.expect(t, "one whose authority was kept", chained, ann)
	s.clock = day.Add(time.Second)
	s.expect(t, "after the intermediate has expired", chained, refused)
}

func TestATokenFileNamesItsUsersAndIsFollowed(t *testing.T) {
	path := saved(t, "\ufeff# staff\r\nt1, ann, 1, \"staff\"\r\n\r\n,,,\r\n  # gone\r\nt2,bob,,\"a, b\",\r\nt3,cy,3")
	s := trusting(t, Options{TokenFile: path})
	for token, want := range map[string]string{
		"t1": ann, "t2": "bob a b system:authenticated", "t3": "cy system:authenticated", "t": refused, "T1": refused, "# staff": refused,
	} {
		s.expect(t, token, bearer(token), want)
	}
	if _, err := s.Review(t.Context(), "t1", []string{"vault"}, s.cluster); err == nil {
		t.Error("the token passes for another audience")
	}
	overwrite(path, "# from a Mac\rt4,ann,1,staff\r")
	s.clock = s.clock.Add(time.Second)
	s.expect(t, "removed", bearer("t1"), refused)
	s.expect(t, "added", bearer("t4"), ann)
}

func TestABadFileIsRefusedWithItsLineAndNoToken(t *testing.T) {
	good := pemOf(newSite().certificate())
	tokens := func(line string) Options { return Options{TokenFile: saved(t, "t,ann,1\n"+line)} }
	config := func(text string) Options { return Options{ConfigFile: saved(t, configHead+text)} }
	const issuer = "jwt:\n- issuer:\n    url: https://127.0.0.1\n    audiences: [a]\n"
	const mapping = "  claimMappings:\n    username: {expression: claims.sub}\n"
	for want, options := range map[string]Options{
		":1: there is no certificate":            {ClientCAFile: saved(t, "hunter2")},
		":2: this certificate is cut off":        {ClientCAFile: saved(t, "\n"+good[:100]+"\n"+good)},
		":1: this certificate is damaged":        {ClientCAFile: saved(t, strings.Replace(good, "MII", "AAA", 1))},
		":2: there are fewer than three columns": tokens("hunter2;bob;2;a,b,c"),
		":2: there are more than four columns":   tokens("hunter2,bob,2,a,b"),
		":2: the token or the user is empty":     tokens("hunter2,,2"),
		":2: the token has a space":              tokens("hunter2 x,bob,2"),
		":2: this is a heading":                  tokens("Token,User,UID"),
		":2: extraneous or missing \"":           tokens("hunter2,bob,2,\"a\nu,cy,3"),
		":3: line 2 has the same token":          tokens("hunter2,bob,2\nhunter2,cy,3"),

		":1: kind must be AuthenticationConfiguration":  {ConfigFile: saved(t, "kind: Policy")},
		":5: jwt[0].issuer.url: URL scheme must be":     config(strings.Replace(issuer, "https", "http", 1) + mapping),
		":4: jwt[0].claimMappings.username: Required":   config(issuer),
		":8: jwt[0].claimMappings.username.expression:": config(issuer + strings.Replace(mapping, "claims.sub", "nothing", 1)),
		`:6: jwt[0].issuer: unknown field "audience"`:   config(strings.Replace(issuer, "audiences", "audience", 1)),
		":7: jwt[0].issuer.egressSelectorType: there":   config(issuer + "    egressSelectorType: cluster\n" + mapping),
		":3: anonymous.enabled: the server's options":   {ConfigFile: config("anonymous: {enabled: true}").ConfigFile, NoAnonymous: true},
	} {
		err := newSite().trust(t, options)
		if err == nil || !strings.Contains(err.Error(), "file"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnonymousRequestsGetInOnlyWhereTheyAreWanted(t *testing.T) {
	config := func(text string) Options { return Options{ConfigFile: saved(t, configHead+text)} }
	for name, test := range map[string]struct {
		options       Options
		livez, others string
	}{
		"not mentioned": {config("jwt: []"), anonymous, anonymous},
		"option":        {Options{NoAnonymous: true}, refused, refused},
		"disabled":      {config("anonymous: {enabled: false}"), refused, refused},
		"one path":      {config("anonymous: {enabled: true, conditions: [{path: /livez}]}"), anonymous, refused},
	} {
		s, r := trusting(t, test.options), request(nil)
		s.expect(t, name, r, test.others)
		r.URL.Path = "/livez"
		s.expect(t, name+" /livez", r, test.livez)
	}
}

func TestABootstrapTokenNeedsASoundSecret(t *testing.T) {
	const token, joiner = "abcdef.0123456789abcdef", "system:bootstrap:abcdef system:bootstrappers "
	set := func(key, value string) func(*corev1.Secret) {
		return func(s *corev1.Secret) { s.Data[key] = []byte(value) }
	}
	for name, test := range map[string]struct {
		change func(*corev1.Secret)
		want   string
	}{
		"plain":           {func(*corev1.Secret) {}, joiner + "system:authenticated"},
		"not yet expired": {set("expiration", "2030-01-01T00:00:01Z"), joiner + "system:authenticated"},
		"extra group": {set("auth-extra-groups", "system:bootstrappers:a:b"),
			joiner + "system:bootstrappers:a:b system:authenticated"},
		"foreign group":     {set("auth-extra-groups", "system:bootstrappers:a,system:masters"), refused},
		"expired":           {set("expiration", "2030-01-01T00:00:00Z"), refused},
		"unreadable expiry": {set("expiration", "tomorrow"), refused},
		"another secret":    {set("token-secret", "0123456789abcdee"), refused},
		"another id":        {set("token-id", "abcdeg"), refused},
		"not for sign-in":   {set("usage-bootstrap-authentication", "false"), refused},
		"another type":      {func(s *corev1.Secret) { s.Type = corev1.SecretTypeOpaque }, refused},
		"another namespace": {func(s *corev1.Secret) { s.Namespace = "default" }, refused},
		"being deleted":     {func(s *corev1.Secret) { s.DeletionTimestamp = &metav1.Time{} }, refused},
	} {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "bootstrap-token-abcdef"}, Type: corev1.SecretTypeBootstrapToken,
			Data: map[string][]byte{"token-id": []byte(token[:6]), "token-secret": []byte(token[7:]),
				"usage-bootstrap-authentication": []byte("true")},
		}
		test.change(secret)
		s := newSite()
		s.cluster = s.cluster.With("secrets", secret)
		s.expect(t, name, bearer(token), test.want)
		must(0, s.trust(t, Options{NoBootstrapTokens: true}))
		s.expect(t, name+", switched off", bearer(token), refused)
	}
}

func FuzzAFileGivesNamedUsersOrALine(f *testing.F) {
	f.Add("t,ann,1,\"a,b\"\n")
	f.Add("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, tokenErr := parseTokenFile("f", []byte(text))
		_, authorityErr := parseClientCAs("f", []byte(text))
		for _, err := range []error{tokenErr, authorityErr} {
			if err != nil && !strings.HasPrefix(err.Error(), "f:") {
				t.Error(err)
			}
		}
		if tokenErr != nil {
			return
		}
		for _, who := range file.users {
			if who.GetName() == "" {
				t.Error("a user has no name")
			}
		}
	})
}
