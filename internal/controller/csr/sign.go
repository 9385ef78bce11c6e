package csr

import (
	"context"
	"crypto/x509"
	"time"

	v1 "k8s.io/api/certificates/v1"

	"github.com/keelson-io/keelson/internal/controller"
)

const (
	// longestLife is also that of a certificate whose request names none.
	longestLife = 365 * 24 * time.Hour
	// skew is how far a verifier's clock may be behind.
	skew = 5 * time.Minute
)

// Signer returns the controller that answers approved requests to the standard signers. The function
// certifies the PublicKey of a template, and returns PEM.
func Signer(env controller.Env, sign func(template x509.Certificate) ([]byte, error)) controller.Controller {
	return newWorker(env, "sign a certificate", func(ctx context.Context, path string, r *request) (time.Duration, error) {
		signer := rulesOf(r.Spec.SignerName)
		if signer == nil || !has(r, v1.CertificateApproved) || has(r, v1.CertificateFailed) || len(r.Status.Certificate) > 0 {
			return 0, nil
		}
		asked, err := signer.check(r)
		if err == nil {
			// Signing takes no I/O, so a failure is the request's and would come again.
			r.Status.Certificate, err = sign(template(asked, &r.Spec, time.Now()))
		}
		if err != nil {
			addCondition(r, v1.CertificateFailed, "SignerValidationFailure", err.Error())
		}
		return 0, env.Update(ctx, path+"/status", r)
	})
}

// template takes from a request only what the rules have seen: no extension, and the subject as it was parsed.
func template(asked *x509.CertificateRequest, spec *v1.CertificateSigningRequestSpec, now time.Time) x509.Certificate {
	life := longestLife
	if spec.ExpirationSeconds != nil {
		life = min(life, time.Duration(*spec.ExpirationSeconds)*time.Second)
	}
	t := x509.Certificate{
		PublicKey: asked.PublicKey, Subject: asked.Subject, NotBefore: now.Add(-skew), NotAfter: now.Add(life),
		DNSNames: asked.DNSNames, IPAddresses: asked.IPAddresses, EmailAddresses: asked.EmailAddresses, URIs: asked.URIs,
	}
	for _, usage := range spec.Usages {
		switch usage {
		case v1.UsageDigitalSignature:
			t.KeyUsage |= x509.KeyUsageDigitalSignature
		case v1.UsageKeyEncipherment:
			t.KeyUsage |= x509.KeyUsageKeyEncipherment
		case v1.UsageClientAuth:
			t.ExtKeyUsage = append(t.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		case v1.UsageServerAuth:
			t.ExtKeyUsage = append(t.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		}
	}
	return t
}
