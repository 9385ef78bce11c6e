package csr

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	v1 "k8s.io/api/certificates/v1"

	"github.com/keelson-io/keelson/internal/controller"
)

// How long a request is kept: once it has its answer, and while it has none.
const (
	answeredLife = time.Hour
	openLife     = 24 * time.Hour
)

// Cleaner returns the controller that deletes old requests, whoever their signer.
func Cleaner(env controller.Env) controller.Controller {
	return newWorker(env, "delete an old certificate request", func(ctx context.Context, path string, r *request) (time.Duration, error) {
		if wait := time.Until(endOf(r)); wait > 0 || r.DeletionTimestamp != nil {
			return wait, nil
		}
		return 0, env.Delete(ctx, path, &controller.Meta{UID: r.UID, ResourceVersion: r.ResourceVersion}, "")
	})
}

// endOf returns when a request is to be deleted.
func endOf(r *request) time.Time {
	last := r.CreationTimestamp.Time
	for _, c := range r.Status.Conditions {
		if c.LastUpdateTime.After(last) {
			last = c.LastUpdateTime.Time
		}
	}
	if len(r.Status.Certificate) == 0 && !has(r, v1.CertificateDenied, v1.CertificateFailed) {
		return last.Add(openLife)
	}
	ends := []time.Time{last.Add(answeredLife)}
	if block, _ := pem.Decode(r.Status.Certificate); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			ends = append(ends, certificate.NotAfter)
		}
	}
	return slices.MinFunc(ends, time.Time.Compare)
}
