package nodeapi

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
)

const (
	// The server's answers are remembered, so that scrapers cost it little. A right outlives its revocation by so long.
	yesLasts, noLasts = time.Minute, 10 * time.Second
	maxRemembered     = 4096
	// A stranger with made-up tokens must not become the server's load.
	reviewsPerSecond, reviewBurst = 20, 100
)

// Guard lets a caller pass who has a client certificate or a token, and whom the cluster allows.
type Guard struct {
	Node string
	// Post sends a review to the API.
	Post func(ctx context.Context, path string, body, into any) error
	// Authorities returns those whose client certificates count.
	Authorities func() *x509.CertPool
	Next        http.Handler

	once       sync.Once
	remembered *cache.LRUExpireCache
	// Certificates and tokens have a limit each, so that made-up tokens do not keep the server out.
	tokenReviews, accessReviews flowcontrol.RateLimiter
	asking                      singleflight.Group
}

func (g *Guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.once.Do(func() {
		g.remembered = cache.NewLRUExpireCache(maxRemembered)
		g.tokenReviews = flowcontrol.NewTokenBucketRateLimiter(reviewsPerSecond, reviewBurst)
		g.accessReviews = flowcontrol.NewTokenBucketRateLimiter(reviewsPerSecond, reviewBurst)
	})
	who, err := g.identify(r)
	if err == nil {
		err = g.authorize(r, who)
	}
	if err != nil {
		refuse(w, err)
		return
	}
	g.Next.ServeHTTP(w, r)
}

func (g *Guard) identify(r *http.Request) (who authenticationv1.UserInfo, err error) {
	if offered := r.TLS.PeerCertificates; len(offered) > 0 {
		options := x509.VerifyOptions{
			Roots: g.Authorities(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}
		for _, intermediate := range offered[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		subject := offered[0].Subject
		if _, err := offered[0].Verify(options); err == nil && subject.CommonName != "" {
			groups := append([]string{"system:authenticated"}, subject.Organization...)
			return authenticationv1.UserInfo{Username: subject.CommonName, Groups: groups}, nil
		}
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") && token != "" {
		asked := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		answer, err := g.review(r.Context(), "/apis/authentication.k8s.io/v1/tokenreviews", asked, g.tokenReviews)
		if err != nil || answer.Authenticated {
			return answer.User, err
		}
	}
	return who, apierrors.NewUnauthorized("Unauthorized")
}

// authorize asks for the rights that a kubelet asks for. That of "proxy" covers every path.
func (g *Guard) authorize(r *http.Request, who authenticationv1.UserInfo) error {
	subresources := []string{"proxy"}
	switch first, _, _ := strings.Cut(strings.TrimPrefix(path.Clean(r.URL.Path), "/"), "/"); first {
	case "metrics", "healthz", "pods":
		subresources = []string{first, "proxy"}
	case "report":
		subresources = []string{"stats", "proxy"}
	}
	verb := "create"
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		verb = "get"
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: who.Username, UID: who.UID, Groups: who.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range who.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	for _, subresource := range subresources {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: verb, Version: "v1", Resource: "nodes", Subresource: subresource, Name: g.Node,
		}
		asked := authorizationv1.SubjectAccessReview{Spec: spec}
		answer, err := g.review(r.Context(), "/apis/authorization.k8s.io/v1/subjectaccessreviews", asked, g.accessReviews)
		if err != nil || answer.Allowed {
			return err
		}
	}
	return apierrors.NewForbidden(corev1.Resource("nodes"), g.Node, fmt.Errorf("user %q cannot %s nodes/%s", who.Username, verb, subresources[0]))
}

// verdict is the status of either kind of review.
type verdict struct {
	Authenticated bool                      `json:"authenticated"`
	User          authenticationv1.UserInfo `json:"user"`
	Allowed       bool                      `json:"allowed"`
}

func (g *Guard) review(ctx context.Context, path string, asked any, limit flowcontrol.RateLimiter) (verdict, error) {
	body, err := json.Marshal(asked)
	if err != nil {
		return verdict{}, err
	}
	digest := sha256.Sum256(body)
	answer, known := g.remembered.Get(digest)
	if !known {
		answer, err, _ = g.asking.Do(string(digest[:]), func() (any, error) {
			if !limit.TryAccept() {
				return verdict{}, apierrors.NewTooManyRequests("too many callers are new to this node; try again", 1)
			}
			var review struct {
				Status verdict `json:"status"`
			}
			if err := g.Post(context.WithoutCancel(ctx), path, body, &review); err != nil {
				return verdict{}, apierrors.NewServiceUnavailable("the node cannot ask its server about the caller")
			}
			lasts := noLasts
			if review.Status.Authenticated || review.Status.Allowed {
				lasts = yesLasts
			}
			g.remembered.Add(digest, review.Status, lasts)
			return review.Status, nil
		})
	}
	return answer.(verdict), err
}
