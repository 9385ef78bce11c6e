package authz

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/utils/lru"
	kjson "sigs.k8s.io/json"
)

const (
	cachedAnswers  = 8192
	maxAnswerBytes = 4 << 20 // An answer may repeat its question, whose parts a caller chooses.
	maxReasonBytes = 1024
	// leastValidity keeps a watch from asking all the time when answers are not cached.
	leastValidity = time.Second
)

// WebhookOptions say how to reach an authorization webhook, and how long its answers count.
type WebhookOptions struct {
	// ConfigFile is in the format of a kubeconfig.
	ConfigFile string
	Timeout    time.Duration
	// AllowedFor and RefusedFor are how long an answer is cached. It is not if that is zero or less.
	AllowedFor, RefusedFor time.Duration
}

// Webhook asks another server with a SubjectAccessReview. A request that it cannot ask about is refused.
type Webhook struct {
	options  WebhookOptions
	url      string
	client   *http.Client
	lifetime context.Context
	now      func() time.Time
	logger   *slog.Logger

	// answers maps the SHA-256 of a question to its Answer.
	answers *lru.Cache
	asking  singleflight.Group
	failing atomic.Bool
}

// NewWebhook reads the config file, and refuses a bad one. It makes no call yet. Calls and connections end with ctx.
func NewWebhook(ctx context.Context, options WebhookOptions, now func() time.Time, logger *slog.Logger) (*Webhook, error) {
	url, client, err := readWebhookFile(options.ConfigFile)
	if err != nil {
		return nil, fmt.Errorf("read the authorization webhook's config: %w", err)
	}
	return WebhookAt(ctx, url, client, options, now, logger), nil
}

// WebhookAt is NewWebhook for one who has a client already.
func WebhookAt(
	ctx context.Context, url string, client *http.Client, options WebhookOptions, now func() time.Time, logger *slog.Logger,
) *Webhook {
	context.AfterFunc(ctx, func() { utilnet.CloseIdleConnectionsFor(client.Transport) })
	return &Webhook{
		options: options, url: url, client: client, lifetime: ctx, now: now, logger: logger, answers: lru.New(cachedAnswers),
	}
}

func (w *Webhook) ask(ctx context.Context, a authorizer.Attributes) Answer {
	question, err := json.Marshal(reviewOf(a))
	if err != nil {
		return unanswered()
	}
	key := sha256.Sum256(question)
	if cached, ok := w.answers.Get(key); ok && w.now().Before(cached.(Answer).Until) {
		return cached.(Answer)
	}
	// Those who ask the same share one call, which therefore must not end with the first of them.
	select {
	case outcome := <-w.asking.DoChan(string(key[:]), func() (any, error) { return w.renew(key, question), nil }):
		return outcome.Val.(Answer)
	case <-ctx.Done():
		return unanswered()
	}
}

// unanswered tells the caller, who may be anyone, nothing about the webhook.
func unanswered() Answer {
	return Answer{
		Decision: authorizer.DecisionNoOpinion, Reason: "the authorization webhook gave no answer",
		Err: apierrors.NewInternalError(errors.New("the authorization webhook gave no answer; the server's log has the cause")),
	}
}

func (w *Webhook) renew(key [sha256.Size]byte, question []byte) Answer {
	status, err := w.call(question)
	if wasFailing := w.failing.Swap(err != nil); err != nil {
		if !wasFailing && w.lifetime.Err() == nil {
			w.logger.Error("the authorization webhook fails, so requests that need it are refused", "error", err)
		}
		return unanswered()
	} else if wasFailing {
		w.logger.Info("the authorization webhook answers again")
	}
	reason := string(bytes.ToValidUTF8([]byte(status.Reason[:min(len(status.Reason), maxReasonBytes)]), nil))
	answer, keep := Answer{Decision: authorizer.DecisionNoOpinion, Reason: reason, told: reason}, w.options.RefusedFor
	if status.Allowed {
		answer.Decision, keep = authorizer.DecisionAllow, w.options.AllowedFor
	} else if status.Denied {
		answer.Decision = authorizer.DecisionDeny
	}
	now := w.now()
	if answer.Until = now.Add(keep); keep > 0 {
		w.answers.Add(key, answer)
	}
	answer.Until = now.Add(max(keep, leastValidity))
	return answer
}

func (w *Webhook) call(question []byte) (*authorizationv1.SubjectAccessReviewStatus, error) {
	ctx, cancel := context.WithTimeout(w.lifetime, w.options.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	// The key without a value lets net/http send the question again if a kept connection turns out to be closed.
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "Idempotency-Key": nil}
	response, err := w.client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	var review struct {
		Status *authorizationv1.SubjectAccessReviewStatus `json:"status"`
	}
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answers %s", response.Status)
	case len(body) > maxAnswerBytes:
		return nil, fmt.Errorf("its answer has more than %d bytes", maxAnswerBytes)
	case kjson.UnmarshalCaseSensitivePreserveInts(body, &review) != nil || review.Status == nil:
		return nil, errors.New("its answer is no SubjectAccessReview with a status")
	case review.Status.Allowed && review.Status.Denied:
		return nil, errors.New("its answer both allows and denies")
	}
	return review.Status, nil
}

func reviewOf(a authorizer.Attributes) *authorizationv1.SubjectAccessReview {
	who := a.GetUser()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: map[string]authorizationv1.ExtraValue{},
	}}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"))
	for key, values := range who.GetExtra() {
		review.Spec.Extra[key] = values
	}
	if !a.IsResourceRequest() {
		review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: a.GetVerb(), Path: a.GetPath()}
		return review
	}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: a.GetVerb(), Group: a.GetAPIGroup(), Version: a.GetAPIVersion(), Resource: a.GetResource(), Subresource: a.GetSubresource(),
		Namespace: a.GetNamespace(), Name: a.GetName(), FieldSelector: fieldSelectorOf(a), LabelSelector: labelSelectorOf(a),
	}
	return review
}

// operatorName returns a review's word for an operator, or "" if it has none. To leave a requirement out only widens the question.
func operatorName(operator selection.Operator) string {
	switch operator {
	case selection.Equals, selection.DoubleEquals, selection.In:
		return "In"
	case selection.NotEquals, selection.NotIn:
		return "NotIn"
	case selection.Exists:
		return "Exists"
	case selection.DoesNotExist:
		return "DoesNotExist"
	}
	return ""
}

func fieldSelectorOf(a authorizer.Attributes) *authorizationv1.FieldSelectorAttributes {
	required, err := a.GetFieldSelector()
	if err != nil || len(required) == 0 {
		return nil
	}
	var all []metav1.FieldSelectorRequirement
	for _, r := range required {
		operator := metav1.FieldSelectorOperator(operatorName(r.Operator))
		all = append(all, metav1.FieldSelectorRequirement{Key: r.Field, Operator: operator, Values: []string{r.Value}})
	}
	return &authorizationv1.FieldSelectorAttributes{Requirements: all}
}

func labelSelectorOf(a authorizer.Attributes) *authorizationv1.LabelSelectorAttributes {
	required, err := a.GetLabelSelector()
	var all []metav1.LabelSelectorRequirement
	for _, r := range required {
		if operator := metav1.LabelSelectorOperator(operatorName(r.Operator())); operator != "" {
			all = append(all, metav1.LabelSelectorRequirement{Key: r.Key(), Operator: operator, Values: r.Values().List()})
		}
	}
	if err != nil || len(all) == 0 {
		return nil
	}
	return &authorizationv1.LabelSelectorAttributes{Requirements: all}
}
