package client

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"

	v1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const signingRequests = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

// Certify makes a key, files a request for its certificate, and waits until that has its answer. It returns the
// certificate and the key as one PEM text, which ParseKeyPair reads.
func Certify(ctx context.Context, c *Client, signer string, asked *x509.CertificateRequest, usage v1.KeyUsage) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	askedDER, err := x509.CreateCertificateRequest(rand.Reader, asked, key)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, err
	}
	request := &v1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "node-"},
		Spec: v1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: askedDER}),
			SignerName: signer, Usages: []v1.KeyUsage{v1.UsageDigitalSignature, usage},
		},
	}
	if err := c.Post(ctx, signingRequests, request, request); err != nil {
		return nil, err
	}
	name := request.Name
	for len(request.Status.Certificate) == 0 {
		var ended error
		err := Watch(ctx, c, signingRequests, url.Values{"fieldSelector": {"metadata.name=" + name}},
			func(what watch.EventType, r *v1.CertificateSigningRequest) bool {
				request, ended = r, hopeless(what, r)
				return ended == nil && len(r.Status.Certificate) == 0
			})
		if err := errors.Join(err, ended); err != nil {
			return nil, fmt.Errorf("wait for the CertificateSigningRequest %s: %w", name, err)
		}
	}
	return append(request.Status.Certificate, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})...), nil
}

// ErrDenied matches the error of a request that an approver or a signer has turned down.
var ErrDenied = errors.New("it was turned down")

func hopeless(what watch.EventType, r *v1.CertificateSigningRequest) error {
	for _, c := range r.Status.Conditions {
		if c.Type == v1.CertificateDenied || c.Type == v1.CertificateFailed {
			return fmt.Errorf("%w: %s: %s", ErrDenied, c.Reason, c.Message)
		}
	}
	if what == watch.Deleted {
		return errors.New("it was deleted")
	}
	return nil
}

// ParseKeyPair reads what Certify returned.
func ParseKeyPair(text []byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(text, text)
	return &pair, err
}
