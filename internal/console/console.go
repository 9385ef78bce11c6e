// Package console serves a page on loopback that shows a server's objects, their past and their references. It is a
// client: it reads the public API with its user's credentials, which the browser never gets, and writes nothing.
package console

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/client"
)

//go:embed page
var files embed.FS

// policy lets the page load and call nothing but its own origin, and makes the browser refuse any text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
	"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Console is an http.Handler for one port of loopback.
//
// Its link has a token that the first browser trades for the session's key. The page keeps that in its origin's
// storage and sends it as a header: a cookie would also go to every other port of the machine.
type Console struct {
	hosts      []string
	token, key string
	tokenSpent atomic.Bool

	api    *client.Client
	server *url.URL
	routes *http.ServeMux
}

// New returns the console of a server, for a listener on 127.0.0.1.
func New(config *rest.Config, port int) (_ *Console, err error) {
	c := &Console{token: rand.Text(), key: rand.Text(), routes: http.NewServeMux()}
	c.hosts = []string{"127.0.0.1:" + strconv.Itoa(port), "localhost:" + strconv.Itoa(port)}
	if c.api, err = client.Connect(config); err != nil {
		return nil, err
	}
	if c.server, err = url.Parse(c.api.URL()); err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	page, _ := fs.Sub(files, "page") // The name is valid.
	c.routes.Handle("GET /", http.FileServerFS(page))
	c.routes.HandleFunc("POST /session", c.openSession)
	c.routes.Handle("GET /server/", c.withKey(http.StripPrefix("/server", c.reader(transport))))
	c.routes.Handle("GET /graph", c.withKey(answering(c.graph)))
	c.routes.Handle("GET /diff", c.withKey(answering(c.diff)))
	return c, nil
}

// Link opens the console, once. A fragment reaches no log and no Referer.
func (c *Console) Link() string { return "http://" + c.hosts[0] + "/#token=" + c.token }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
	} {
		w.Header().Set(name, value)
	}
	// Another site can give its own name the address of loopback, but cannot hide that name.
	switch origin := r.Header.Get("Origin"); {
	case !slices.Contains(c.hosts, r.Host):
		refuse(w, http.StatusForbidden, "the console answers only at http://"+c.hosts[0])
	case origin != "" && origin != "http://"+r.Host:
		refuse(w, http.StatusForbidden, "the console answers only its own page")
	default:
		c.routes.ServeHTTP(w, r)
	}
}

func same(given, wanted string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(wanted)) == 1
}

func (c *Console) openSession(w http.ResponseWriter, r *http.Request) {
	if !same(r.Header.Get("Authorization"), "Bearer "+c.token) || c.tokenSpent.Swap(true) {
		refuse(w, http.StatusUnauthorized, "this link has been used, or is another console's; run keelson console again")
		return
	}
	_, _ = io.WriteString(w, c.key)
}

func (c *Console) withKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !same(r.Header.Get("Authorization"), "Bearer "+c.key) {
			refuse(w, http.StatusUnauthorized, "this browser is not signed in; open the link that keelson console has printed")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// refuse answers as the server would, so that the page knows one kind of error.
func refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{Status: metav1.StatusFailure, Code: int32(code), Message: message})
}
