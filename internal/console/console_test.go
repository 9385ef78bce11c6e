package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyItsOwnPageGetsInAndOnlyReads(t *testing.T) {
	// The stand-in shows what would reach a server.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = w.Write([]byte(r.URL.RequestURI() + " " + r.Header.Get("Authorization") + r.Header.Get("Impersonate-User") + r.Header.Get("Upgrade")))
	}))
	defer server.Close()
	c, err := New(&rest.Config{Host: server.URL + "/clusters/own", BearerToken: "user"}, 8000)
	if err != nil {
		t.Fatal(err)
	}
	token, key := "Authorization: Bearer "+c.token, "Authorization: Bearer "+c.key
	for _, step := range []struct {
		request string
		headers []string
		code    int
		body    string
	}{
		{"GET /", nil, 200, "<title>Keelson"},
		{"GET /", []string{"Host: rebound.example:8000"}, 403, "only at http://127.0.0.1:8000"},
		{"GET /server/api", nil, 401, "not signed in"},
		{"GET /graph", []string{token}, 401, "not signed in"},
		{"GET /diff", nil, 401, "not signed in"},
		{"POST /session", []string{key}, 401, "another console's"},
		{"POST /session", []string{token, "Origin: http://127.0.0.1:8001"}, 403, "only its own page"},
		{"POST /session", []string{token, "Origin: http://127.0.0.1:8000"}, 200, c.key},
		{"POST /session", []string{token}, 401, "has been used"},
		{"GET /server/at/7/api/v1/namespaces/a/pods/b?x=1", []string{key, "Impersonate-User: root", "Connection: Upgrade", "Upgrade: websocket"},
			200, "/clusters/own/at/7/api/v1/namespaces/a/pods/b?x=1 Bearer user"},
		{"DELETE /server/api/v1/namespaces/a", []string{key}, 405, ""},
		{"GET /server/api/v1/namespaces/a/pods/b/exec?command=true", []string{key}, 403, "reads only"},
		{"GET /server/api/v1/namespaces/a/pods/b%2Fexec", []string{key}, 403, "reads only"},
		{"GET /server/api/v1/nodes/a/proxy", []string{key}, 403, "reads only"},
		{"GET /server/keelson/v1/backup", []string{key}, 403, "reads only"},
	} {
		method, target, _ := strings.Cut(step.request, " ")
		r, w := httptest.NewRequest(method, "http://127.0.0.1:8000"+target, nil), httptest.NewRecorder()
		for _, header := range step.headers {
			name, value, _ := strings.Cut(header, ": ")
			if r.Header.Set(name, value); name == "Host" {
				r.Host = value
			}
		}
		c.ServeHTTP(w, r)
		passedOn := strings.HasPrefix(target, "/server") && w.Code == http.StatusOK
		if w.Code != step.code || !strings.Contains(w.Body.String(), step.body) || w.Header().Get("Content-Security-Policy") != policy ||
			passedOn && (w.Body.String() != step.body || !strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain")) {
			t.Errorf("%s with %q: got %d %.200s", step.request, step.headers, w.Code, w.Body)
		}
	}
}
