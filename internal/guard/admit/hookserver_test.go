package admit_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/servertest"
)

const registration = "/apis/admissionregistration.k8s.io/v1/"

// hookServer serves any number of webhooks, each under its name. Its certificate is also for the Service default/hooks.
type hookServer struct {
	*httptest.Server
	bundle []byte

	mu      sync.Mutex
	answers map[string]func(review servertest.Reply) answer
	calls   []hookCall
}

type hookCall struct {
	name   string
	review servertest.Reply
}

// answer is what a webhook does. The zero value allows the request.
type answer struct {
	// Patch is sent as a JSON patch. Response and Review replace members of the answer, or with null remove them.
	Patch            any
	Response, Review map[string]any
	// Code, Type and Body are sent in place of a review.
	Code       int
	Type, Body string
	// Silent keeps the caller waiting.
	Silent bool
}

func startHooks(t *testing.T) *hookServer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		DNSNames: []string{"hooks.default.svc"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	s := &hookServer{
		bundle:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		answers: map[string]func(servertest.Reply) answer{},
	}
	s.Server = httptest.NewUnstartedServer(s)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func (s *hookServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	name, review := strings.TrimPrefix(r.URL.Path, "/"), servertest.Reply{Body: body}
	if name == "convert" {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(converted(review))
		return
	}
	s.mu.Lock()
	s.calls = append(s.calls, hookCall{name, review})
	answerTo := s.answers[name]
	s.mu.Unlock()

	switch a := answerTo(review); {
	case a.Silent:
		<-r.Context().Done()
	case a.Code != 0:
		w.Header().Set("Content-Type", a.Type)
		w.WriteHeader(a.Code)
		_, _ = io.WriteString(w, a.Body)
	default:
		response := map[string]any{"uid": review.At("request.uid"), "allowed": true}
		if a.Patch != nil {
			response["patchType"], response["patch"] = "JSONPatch", toJSON(a.Patch)
		}
		whole := map[string]any{"apiVersion": review.At("apiVersion"), "kind": "AdmissionReview", "response": with(response, a.Response)}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(toJSON(with(whole, a.Review)))
	}
}

// converted answers a ConversionReview for a kind whose "size" is "width" in v2. It fails for an object named "unconvertible".
func converted(review servertest.Reply) []byte {
	wanted, text, status := review.At("request.desiredAPIVersion"), review.At("request.objects"), "Success"
	from, to := `"width":`, `"size":`
	if strings.HasSuffix(wanted, "/v2") {
		from, to = to, from
	}
	var objects []map[string]any
	if json.Unmarshal([]byte(strings.ReplaceAll(text, from, to)), &objects) != nil || strings.Contains(text, `"unconvertible"`) {
		status = "Failure"
	}
	for _, obj := range objects {
		obj["apiVersion"] = wanted
	}
	return toJSON(map[string]any{"apiVersion": review.At("apiVersion"), "kind": "ConversionReview", "response": map[string]any{
		"uid": review.At("request.uid"), "convertedObjects": objects, "result": map[string]any{"status": status},
	}})
}

// taken returns the calls since it last did.
func (s *hookServer) taken() []hookCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = nil
	return calls
}

// configuration adds a webhook, and returns a configuration with it alone. Its fields may have "for", as in shortRules.
func (s *hookServer) configuration(name string, fields map[string]any, answerTo func(servertest.Reply) answer) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[name] = answerTo
	target, _ := fields["clientConfig"].(map[string]any)
	hook := with(map[string]any{
		"name": name + ".example.com", "sideEffects": "None", "admissionReviewVersions": []string{"v1"}, "timeoutSeconds": 30,
		"rules": shortRules(fields["for"]),
	}, fields)
	hook["clientConfig"] = with(map[string]any{"url": s.URL + "/" + name, "caBundle": s.bundle}, target)
	delete(hook, "for")
	return string(toJSON(map[string]any{"metadata": map[string]any{"name": name}, "webhooks": []any{hook}}))
}

// shortRules reads "OPERATIONS RESOURCES [GROUPS [VERSIONS]]", each a list with commas. The default is to create ConfigMaps.
func shortRules(short any) []any {
	text, given := short.(string)
	if !given {
		text = "CREATE configmaps"
	}
	words := append(strings.Fields(text), "*", "*")
	rule := map[string]any{}
	for i, name := range []string{"operations", "resources", "apiGroups", "apiVersions"} {
		rule[name] = strings.Split(strings.ReplaceAll(words[i], "core", ""), ",")
	}
	return []any{rule}
}

func with(fields, changes map[string]any) map[string]any {
	maps.Copy(fields, changes)
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	return fields
}

func toJSON(value any) []byte {
	data, _ := json.Marshal(value) // All values here came from JSON, or are strings.
	return data
}

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}
