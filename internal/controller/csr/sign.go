package csr

import (
	"context"
	"crypto/x509"
	"time"

	v1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/controller"
)

const (
	// longestLife is also that of a certificate whose request names none.
	longestLife = 365 * 24 * time.Hour
	// skew is how far a verifier's clock may be behind.
	skew = 5 * time.Minute
	// headStart is how long after its approval a request is left to a running kube-controller-manager.
	headStart    = 5 * time.Second
	managerLease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager"
)

// Signer returns the controller that answers approved requests to the standard signers. The function
// certifies the PublicKey of a template, and returns PEM.
func Signer(env controller.Env, sign func(template x509.Certificate) ([]byte, error)) controller.Controller {
	return newWorker(env, "sign a certificate", func(ctx context.Context, path string, r *request) (time.Duration, error) {
		signer := rulesOf(r.Spec.SignerName)
		if signer == nil || !has(r, v1.CertificateApproved) || has(r, v1.CertificateFailed) || len(r.Status.Certificate) > 0 {
			return 0, nil
		}
		if wait := leftToManager(ctx, env, r, time.Now()); wait > 0 {
			return wait, nil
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

// leftToManager returns how long a request is still the manager's. An operator who has given that a key wants it
// to sign, not the winner of a race. Nothing shows whether it has one, so the wait is short.
func leftToManager(ctx context.Context, env controller.Env, r *request, now time.Time) time.Duration {
	var wait time.Duration
	for _, c := range r.Status.Conditions {
		if c.Type == v1.CertificateApproved {
			wait = c.LastTransitionTime.Add(headStart).Sub(now)
		}
	}
	var lease coordinationv1.Lease
	// The approver may set the time, so one that lies well ahead holds nothing up.
	if wait <= 0 || wait > 2*headStart || env.Get(ctx, managerLease, &lease) != nil {
		return 0
	}
	term := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Add(term).Before(now) {
		return 0
	}
	return wait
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
