package hooks

import (
	"context"
	"errors"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	webhookerrors "k8s.io/apiserver/pkg/admission/plugin/webhook/errors"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

// question is an AdmissionReview that is ready to be sent. Both of its versions have the same fields.
type question struct {
	*hook
	uid  types.UID
	body []byte
	// confidential is set if the body has secrets, which the text of a failed answer might repeat.
	confidential bool
}

func (h *hook) reviewKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: admissionv1.GroupName, Version: h.version, Kind: "AdmissionReview"}
}

func (h *hook) question(s *match.Subject) (q question, err error) {
	review := &admissionv1.AdmissionReview{Request: s.Review()}
	review.SetGroupVersionKind(h.reviewKind())
	q = question{hook: h, uid: uuid.NewUUID(), confidential: s.Body.Kind == "Secret" || s.Body.Kind == "TokenReview"}
	review.Request.UID = q.uid
	if review.Request.Object.Raw, review.Request.OldObject.Raw, err = s.JSON(); err == nil {
		q.body, err = s.Host.Encode(review)
	}
	if err != nil {
		return q, apierrors.NewBadRequest("the object cannot be shown to a webhook: " + err.Error())
	}
	return q, nil
}

// ask returns a well-formed answer, or a callError. It is safe to call concurrently.
func (c Caller) ask(ctx context.Context, cluster kind.Reader, q question) (*admissionv1.AdmissionResponse, error) {
	began := time.Now()
	answer, err := c.post(ctx, cluster, q)
	if c.Observe != nil {
		rejected := err == nil && !answer.Allowed || err != nil && !q.FailsOpen
		c.Observe(cluster.WorkspaceID(), q.name, q.mutating, rejected, err != nil, time.Since(began))
	}
	return answer, err
}

func (c Caller) post(ctx context.Context, cluster kind.Reader, q question) (*admissionv1.AdmissionResponse, error) {
	data, err := c.Client.Post(ctx, cluster, q.target, q.limits, q.body)
	var failure *webhook.Failure
	switch {
	case errors.Is(err, webhook.ErrBundle):
		return nil, failed("could not get REST client: %w", webhook.ErrBundle)
	case errors.As(err, &failure) && q.confidential:
		return nil, failed("failed to call webhook: it answered with status %d", failure.Code)
	case err != nil:
		return nil, failed("failed to call webhook: %w", err)
	}
	var review admissionv1.AdmissionReview
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &review); err != nil {
		return nil, failed("failed to call webhook: its answer is no AdmissionReview in JSON: %w", err)
	}
	return review.Response, q.check(&review)
}

func (q question) check(review *admissionv1.AdmissionReview) error {
	answer := review.Response
	switch {
	case answer == nil:
		return invalidAnswer("webhook response was absent")
	case q.version == "v1beta1":
		// Nothing more was ever asked of this version's answers, and JSON patches were the only kind.
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
		return nil
	case answer.UID != q.uid:
		return invalidAnswer("expected response.uid=%q, got %q", q.uid, answer.UID)
	case review.GroupVersionKind() != q.reviewKind():
		return invalidAnswer("expected webhook response of %v, got %v", q.reviewKind(), review.GroupVersionKind())
	}
	switch hasPatch, hasType := len(answer.Patch) > 0, answer.PatchType != nil; {
	case hasPatch && !q.mutating:
		return invalidAnswer("validating webhook may not return response.patch")
	case hasType && !q.mutating:
		return invalidAnswer("validating webhook may not return response.patchType")
	case hasPatch && !hasType:
		return invalidAnswer("webhook returned response.patch but not response.patchType")
	case hasType && !hasPatch:
		return invalidAnswer("webhook returned response.patchType but not response.patch")
	}
	return nil
}

// heed passes on an answer's warnings and annotations, and returns its refusal, if it is one.
func (h *hook) heed(r *match.Request, answer *admissionv1.AdmissionResponse) error {
	for key, value := range answer.AuditAnnotations {
		if key = h.name + "/" + key; len(content.IsLabelKey(key)) == 0 {
			r.Note(key, value)
		}
	}
	for _, warning := range answer.Warnings {
		r.Warn(warning)
	}
	if answer.Allowed {
		return nil
	}
	refusal := webhookerrors.ToStatusErr(h.name, answer.Result)
	if refusal.ErrStatus.Code > 599 {
		refusal.ErrStatus.Code = http.StatusInternalServerError // HTTP has no such code.
	}
	return refusal
}
