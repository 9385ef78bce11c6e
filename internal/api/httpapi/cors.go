package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/rest"
)

// Origins are the sites whose pages may call the API from a browser. They must send a token: the server never lets a
// page's requests use the certificate that a browser may hold.
type Origins []string

// ParseOrigins returns origins in the form in which browsers send them.
func ParseOrigins(given []string) (origins Origins, _ error) {
	for _, text := range given {
		u, err := url.Parse(strings.ToLower(strings.TrimSuffix(strings.TrimSpace(text), "/")))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(text, "*") ||
			*u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
			return nil, fmt.Errorf("the CORS origin %q is none; give SCHEME://HOST[:PORT], such as https://app.example.com, with no wildcard", text)
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		origins = append(origins, strings.TrimSuffix(u.String(), usualPort))
	}
	return origins, nil
}

// AllowOrigins is for a Handler that is not yet serving.
func (h *Handler) AllowOrigins(origins Origins) { h.origins = origins }

// permit lets an allowed page read the answer. It reports whether the request was a browser's preflight, which has no
// credentials, and has been answered.
func (o Origins) permit(w http.ResponseWriter, r *http.Request) (answered bool) {
	header, origin := w.Header(), r.Header.Get("Origin")
	if header.Add("Vary", "Origin"); !slices.Contains(o, origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" {
		header.Set("Access-Control-Expose-Headers", "Warning, Retry-After, Audit-Id")
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Accept, Keelson-Valid-Time, Traceparent")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// refuseForgery keeps a page of another site from writing with a certificate that the browser holds. A POST with no
// Content-Type needs no preflight. Origin cannot tell: "kubectl proxy" passes on that of the pages it serves itself.
func refuseForgery(r *http.Request) error {
	if r.Method != http.MethodPost || r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return nil
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "cross-site" && site != "same-site" {
		return nil
	}
	return rest.Failure(http.StatusForbidden, metav1.StatusReasonForbidden,
		"a page of another origin cannot write with a client certificate; use a token")
}
