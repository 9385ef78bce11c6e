package keelson

import (
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

// issuerPaths are the routes by which others verify service account tokens.
func issuerPaths(tokens *authn.Authenticator) []httpapi.Path {
	publish := func(w http.ResponseWriter, contentType string, document any) error {
		// A new key signs at once, so a cache must not hide it for long.
		w.Header().Set("Cache-Control", "public, max-age=60")
		return answer(w, contentType, document)
	}
	return []httpapi.Path{
		{Pattern: authn.DiscoveryPath, Serve: func(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
			document, err := tokens.Discovery(r.Host, c.Prefix())
			if err != nil {
				return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, err.Error())
			}
			return publish(w, "application/json", document)
		}},
		{Pattern: authn.KeySetPath, Serve: func(w http.ResponseWriter, _ *http.Request, c httpapi.Caller) error {
			return publish(w, "application/jwk-set+json", tokens.KeySet(c.Workspace))
		}},
	}
}

func answer(w http.ResponseWriter, contentType string, document any) error {
	w.Header().Set("Content-Type", contentType)
	return json.NewEncoder(w).Encode(document)
}

// keyRoutes serves what "keelson certs" asks for. Every answer is a pki.Report.
type keyRoutes struct {
	server    *Server
	authority *bootstrap.Authority
	serving   *pki.Serving
}

func (k *keyRoutes) paths() []httpapi.Path {
	return []httpapi.Path{
		{Pattern: pki.ReportPath, Serve: k.report, RootOnly: true},
		k.changing(http.MethodPost, pki.RenewalPath, func(r *http.Request, a *pki.Authority, now time.Time) (*pki.Authority, error) {
			return a.Renewed(r.URL.Query().Get("authority") == "true", now)
		}),
		k.changing(http.MethodPost, pki.TokenKeysPath, func(_ *http.Request, a *pki.Authority, now time.Time) (*pki.Authority, error) {
			return a.WithNewTokenKey(now)
		}),
		k.changing(http.MethodDelete, pki.TokenKeysPath+"/", func(r *http.Request, a *pki.Authority, _ time.Time) (*pki.Authority, error) {
			return a.WithoutTokenKey(path.Base(r.URL.Path))
		}),
	}
}

// changing returns a route that changes the authority.
func (k *keyRoutes) changing(
	method, pattern string, change func(*http.Request, *pki.Authority, time.Time) (*pki.Authority, error),
) httpapi.Path {
	serve := func(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
		err := k.authority.Change(r.Context(), c.User.GetName(), func(a *pki.Authority, now time.Time) (*pki.Authority, error) {
			next, err := change(r, a, now)
			if errors.Is(err, pki.ErrNoSuchKey) {
				return nil, rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, err.Error())
			} else if err != nil {
				return nil, rest.Failure(http.StatusConflict, metav1.StatusReasonConflict, err.Error())
			}
			return next, nil
		})
		if err == nil {
			err = k.server.issueAdmin(k.authority)
		}
		if err != nil {
			return err
		}
		return k.report(w, r, c)
	}
	return httpapi.Path{Pattern: pattern, Methods: []string{method}, Serve: serve, RootOnly: true}
}

func (k *keyRoutes) report(w http.ResponseWriter, _ *http.Request, _ httpapi.Caller) error {
	serving, err := k.serving.Report()
	if given := k.server.presented; given != nil {
		serving, err = pki.GivenReport(given)
	}
	if err != nil {
		return err
	}
	return answer(w, "application/json", k.authority.Current().Report(serving, k.server.admin.Load()))
}
