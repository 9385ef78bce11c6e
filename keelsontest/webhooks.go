package keelsontest

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

// Webhooks is an Option for a webhook server that the test runs itself. Start picks its address and makes its
// certificate. Each webhook that names a Service, in Paths or for the conversion of a definition, is pointed at
// that address and keeps its path. Start fills the value in, so each server needs its own.
//
// With controller-runtime, pass the last three fields to webhook.NewServer.
type Webhooks struct {
	// Paths are files and folders, as for CRDs, with Mutating- and ValidatingWebhookConfigurations.
	Paths []string
	// Conversions names further definitions, such as "widgets.example.com", to be converted at the path /convert.
	// It is for files that leave their conversion to a kustomize patch.
	Conversions []string

	// Host and Port are where to listen, and CertDir holds tls.crt and tls.key. Start sets them.
	Host    string
	Port    int
	CertDir string
}

func (w *Webhooks) addTo(p *plan) { p.webhooks = append(p.webhooks, w) }

// prepare fills w in, points the definitions' conversions at it, and returns its webhook configurations.
func (w *Webhooks) prepare(t testing.TB, crds []manifest) ([]manifest, error) {
	if w.Host != "" || w.Port != 0 || w.CertDir != "" {
		return nil, errors.New("the Webhooks have a Host, Port or CertDir already; Start sets them, so give each server new Webhooks")
	}
	configurations, err := readManifests(w.Paths, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
	if err != nil {
		return nil, err
	}
	w.Host, w.CertDir = "127.0.0.1", t.TempDir()
	if w.Port, err = reservePort(t, w.Host); err != nil {
		return nil, fmt.Errorf("find a port for the webhook server: %w", err)
	}
	authority, err := w.writeCertificate()
	if err != nil {
		return nil, fmt.Errorf("make the webhook server's certificate: %w", err)
	}
	for _, name := range w.Conversions {
		i := slices.IndexFunc(crds, func(m manifest) bool { return m.GetName() == name })
		if i < 0 {
			return nil, fmt.Errorf("%q, in Webhooks.Conversions, is not among the CRDs; give PLURAL.GROUP of one", name)
		}
		conversion := map[string]any{"strategy": "Webhook", "webhook": map[string]any{
			"conversionReviewVersions": []any{"v1"},
			"clientConfig":             w.clientConfig("/convert", authority),
		}}
		if err := unstructured.SetNestedField(crds[i].Object, conversion, "spec", "conversion"); err != nil {
			return nil, crds[i].failed(err)
		}
	}
	for _, m := range crds {
		value, _, _ := unstructured.NestedFieldNoCopy(m.Object, "spec", "conversion", "webhook")
		hook, _ := value.(map[string]any)
		w.redirect(hook, authority)
	}
	for _, m := range configurations {
		for _, hook := range mappings(m.Object, "webhooks") {
			w.redirect(hook, authority)
		}
	}
	return configurations, nil
}

// redirect points a webhook at w if it names a Service.
func (w *Webhooks) redirect(hook map[string]any, authority []byte) {
	if service, _, _ := unstructured.NestedMap(hook, "clientConfig", "service"); service != nil {
		path, _ := service["path"].(string)
		hook["clientConfig"] = w.clientConfig(path, authority)
	}
}

func (w *Webhooks) clientConfig(path string, authority []byte) map[string]any {
	return map[string]any{
		"url":      "https://" + net.JoinHostPort(w.Host, strconv.Itoa(w.Port)) + "/" + strings.TrimPrefix(path, "/"),
		"caBundle": base64.StdEncoding.EncodeToString(authority),
	}
}

// writeCertificate fills CertDir, and returns the certificate of the issuer in PEM.
func (w *Webhooks) writeCertificate() ([]byte, error) {
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		return nil, err
	}
	serving, err := pki.NewServing(authority, []string{w.Host, "localhost"}, time.Now)
	if err != nil {
		return nil, err
	}
	certificate, err := serving.GetCertificate(nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		return nil, err
	}
	write := func(name, label string, der []byte) error {
		return os.WriteFile(filepath.Join(w.CertDir, name), pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}), 0o600)
	}
	return authority.CertificatePEM(),
		errors.Join(write("tls.crt", "CERTIFICATE", certificate.Certificate[0]), write("tls.key", "PRIVATE KEY", key))
}

// reservePort returns a port on which the test can listen later. A port that was merely found free could go to a
// parallel test meanwhile. So a connection stays open on it: the system then hands it to no one who asks for any
// port, and still lets someone who names it listen there.
func reservePort(t testing.TB, host string) (int, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	t.Cleanup(func() { _ = near.Close() })
	far, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	t.Cleanup(func() { _ = far.Close() })
	return listener.Addr().(*net.TCPAddr).Port, nil
}
