package authn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/guard/internal/snapshot"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

const (
	robot     = "system:serviceaccount:n:robot system:serviceaccounts system:serviceaccounts:n system:authenticated"
	ann       = "ann staff system:authenticated"
	anonymous = "system:anonymous system:unauthenticated"
	refused   = "401"
)

// site is one installation with its own clock, and the account n/robot.
type site struct {
	*Authenticator
	authority *pki.Authority
	clock     time.Time
	cluster   *snapshot.Cluster
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite() *site {
	s := &site{clock: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.authority = must(pki.NewAuthority(s.clock))
	s.Authenticator = New(s.authority, func() time.Time { return s.clock })
	s.cluster = new(snapshot.Cluster).
		With("serviceaccounts", &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "robot", UID: "1"}})
	return s
}

func (s *site) certificate() *x509.Certificate {
	client := must(s.authority.Client("ann", []string{"staff"}, s.clock))
	return must(tls.X509KeyPair(client.Certificate, client.Key)).Leaf
}

func (s *site) token(bound Subject, audiences ...string) string {
	bound.Namespace, bound.Account = "n", Reference{Name: "robot", UID: "1"}
	return must(s.Issue(bound, audiences, s.clock.Add(time.Hour)))
}

// caller returns the name and the groups of a request's user.
func (s *site) caller(r *http.Request) string {
	who, err := s.Authenticate(r, s.cluster)
	if err != nil {
		return refused
	}
	return who.User.GetName() + " " + strings.Join(who.User.GetGroups(), " ")
}

// request comes on a connection of its own. The headers are names and values in turn.
func request(certificate *x509.Certificate, headers ...string) *http.Request {
	r := httptest.NewRequestWithContext(ConnContext(context.Background(), nil), http.MethodGet, "https://localhost/", nil)
	if certificate != nil {
		r.TLS.PeerCertificates = []*x509.Certificate{certificate}
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func bearer(token string) *http.Request { return request(nil, "Authorization", "Bearer "+token) }

func TestTheFirstGoodCredentialCounts(t *testing.T) {
	s, other := newSite(), newSite()
	token := s.token(Subject{}, Audience)
	parts := strings.Split(token, ".")
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	offer := "v5.channel.k8s.io, " + tokenProtocol + encode(token)
	serving := must(must(pki.NewServing(s.authority, []string{"localhost"}, s.now)).GetCertificate(nil)).Leaf
	for name, test := range map[string]struct {
		r    *http.Request
		want string
	}{
		"nothing":                       {request(nil), anonymous},
		"another scheme":                {request(nil, "Authorization", "Basic YTpi"), anonymous},
		"certificate":                   {request(s.certificate()), ann},
		"certificate and token":         {request(s.certificate(), "Authorization", "Bearer "+token), ann},
		"foreign certificate":           {request(other.certificate()), refused},
		"foreign certificate and token": {request(other.certificate(), "Authorization", "bearer "+token), robot},
		"serving certificate":           {request(serving), refused},
		"token":                         {bearer(token), robot},
		"foreign token":                 {bearer(other.token(Subject{}, Audience)), refused},
		"token for another audience":    {bearer(s.token(Subject{}, "vault")), refused},
		"unsigned token":                {bearer(encode(`{"alg":"none"}`) + "." + parts[1] + "."), refused},
		"edited token":                  {bearer(parts[0] + "." + encode(`{"exp":9999999999}`) + "." + parts[2]), refused},
		"subprotocol":                   {request(nil, "Upgrade", "websocket", "Sec-WebSocket-Protocol", offer), robot},
		"damaged subprotocol":           {request(nil, "Upgrade", "websocket", "Sec-WebSocket-Protocol", offer+"*"), refused},
		"subprotocol with no upgrade":   {request(nil, "Sec-WebSocket-Protocol", offer), anonymous},
	} {
		for range 2 {
			if got := s.caller(test.r); got != test.want {
				t.Errorf("%s: got %q, want %q", name, got, test.want)
			}
		}
	}
}

func TestACredentialThatWasAcceptedStillExpires(t *testing.T) {
	s := newSite()
	issued, connection, token := s.clock, request(s.certificate()), bearer(s.token(Subject{}, Audience))
	for _, step := range []struct {
		at                 time.Duration
		certificate, token string
	}{
		{-2 * time.Minute, ann, refused},
		{-30 * time.Second, ann, robot},
		{time.Hour - time.Second, ann, robot},
		{time.Hour, ann, refused},
		{366 * 24 * time.Hour, refused, refused},
	} {
		s.clock = issued.Add(step.at)
		if a, b := s.caller(connection), s.caller(token); a != step.certificate || b != step.token {
			t.Errorf("after %s the certificate gives %q and the token %q", step.at, a, b)
		}
	}
}

func TestATokenEndsWithTheObjectsThatItDependsOn(t *testing.T) {
	ref := Reference{Name: "robot", UID: "1"}
	for resource, subject := range map[string]Subject{
		"serviceaccounts": {}, "secrets": {Secret: ref}, "nodes": {Node: ref}, "pods": {Pod: ref, Node: Reference{Name: "gone"}},
	} {
		s := newSite()
		r := bearer(s.token(subject, Audience))
		meta := metav1.ObjectMeta{Namespace: "n", Name: ref.Name, UID: ref.UID}
		if resource == "nodes" {
			meta.Namespace = ""
		}
		expect := func(state, want string) {
			s.cluster = s.cluster.With(resource, &metav1.PartialObjectMetadata{ObjectMeta: meta})
			if got := s.caller(r); got != want {
				t.Errorf("%s, %s: got %q", resource, state, got)
			}
		}
		expect("there", robot)
		meta.DeletionTimestamp = &metav1.Time{Time: s.clock.Add(-time.Second)}
		expect("just deleted", robot)
		if until := must(s.Authenticate(r, s.cluster)).Until; !until.Equal(s.clock.Add(59 * time.Second)) {
			t.Errorf("%s: the token lapses at %s", resource, until)
		}
		meta.DeletionTimestamp = &metav1.Time{Time: s.clock.Add(-2 * time.Minute)}
		expect("held by a finalizer", refused)
		meta.DeletionTimestamp, meta.UID = nil, "2"
		expect("made anew", refused)
		if s.cluster = s.cluster.Without(resource, meta.Namespace, meta.Name); s.caller(r) != refused {
			t.Errorf("%s: the token outlives the object", resource)
		}
	}
}

func TestATokenTooLargeToBeAcceptedIsNotIssued(t *testing.T) {
	s := newSite()
	if _, err := s.Issue(Subject{}, []string{strings.Repeat("a", maxTokenBytes)}, s.clock); !apierrors.IsBadRequest(err) {
		t.Errorf("got %v", err)
	}
}

func TestAKnownConnectionCostsNoAllocation(t *testing.T) {
	s := newSite()
	r := request(s.certificate(), "Accept", "*/*")
	allocations := testing.AllocsPerRun(10, func() { must(Impersonate(r, must(s.Authenticate(r, s.cluster)).User, nil)) })
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzNoTokenIsMadeUp(f *testing.F) {
	s := newSite()
	f.Add("..")
	f.Add(newSite().token(Subject{}, Audience))
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range []*http.Request{bearer(text), request(nil, "Upgrade", "websocket", "Sec-WebSocket-Protocol", text)} {
			if got := s.caller(r); got != refused && got != anonymous {
				t.Errorf("signed in as %s", got)
			}
		}
	})
}

func BenchmarkAuthenticate(b *testing.B) {
	s := newSite()
	requests := map[string]*http.Request{"certificate": request(s.certificate()), "token": bearer(s.token(Subject{}, Audience))}
	for name, r := range requests {
		r.Header.Set("Accept", "*/*")
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(Impersonate(r, must(s.Authenticate(r, s.cluster)).User, nil))
			}
		})
	}
}
