// Package csr takes a CertificateSigningRequest through its life: it approves those of nodes, signs the
// approved ones, and deletes the old. Each of the three is a controller of its own.
package csr

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
)

type request = v1.CertificateSigningRequest

// step looks at a live request, and may write to it under its path. If it returns a wait, it is called
// again after that even if the request does not change.
type step func(ctx context.Context, path string, r *request) (wait time.Duration, err error)

// worker runs a step on every request that changes.
type worker struct{ *controller.Queue[string] }

func newWorker(env controller.Env, task string, do step) controller.Controller {
	w := &worker{}
	work := func(ctx context.Context, name string) error {
		path, r := requests().Path("", name), &request{}
		if err := env.Get(ctx, path, r); err != nil {
			return controller.IgnoreNotFound(err)
		}
		wait, err := do(ctx, path, r)
		if wait > 0 {
			w.AddAfter(name, wait)
		}
		return controller.IgnoreNotFound(err)
	}
	w.Queue = controller.NewQueue(env, controller.Work[string]{Task: task, Do: work, Workers: 4})
	return w
}

func requests() *controller.Resource {
	return &controller.Resource{
		GroupResource: schema.GroupResource{Group: v1.GroupName, Resource: "certificatesigningrequests"}, Version: "v1",
	}
}

func (w *worker) Watches(r *controller.Resource) bool {
	return r.GroupResource == requests().GroupResource
}

func (w *worker) Observe(e *controller.Event) {
	if e.Name != "" && e.Type != controller.Deleted {
		w.Add(e.Name)
	}
}

func has(r *request, types ...v1.RequestConditionType) bool {
	return slices.ContainsFunc(r.Status.Conditions, func(c v1.CertificateSigningRequestCondition) bool {
		return slices.Contains(types, c.Type)
	})
}

func addCondition(r *request, what v1.RequestConditionType, reason, message string) {
	r.Status.Conditions = append(r.Status.Conditions, v1.CertificateSigningRequestCondition{
		Type: what, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastUpdateTime: metav1.Now(),
	})
}

// parse returns what a request asks to have certified, once it has proved that its sender holds the key.
func parse(r *request) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(r.Spec.Request)
	if block == nil {
		return nil, errors.New("spec.request is not PEM")
	}
	asked, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	return asked, asked.CheckSignature()
}
