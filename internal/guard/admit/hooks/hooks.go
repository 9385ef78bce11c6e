// Package hooks is the two admission rules that call the webhooks of MutatingWebhookConfigurations and
// ValidatingWebhookConfigurations.
package hooks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

const (
	// maxAnswerBytes has room for a patch, in base64, that replaces the largest object whole.
	maxAnswerBytes = 12 << 20
	// logSeconds is how often the log tells of one webhook's ignored failures.
	logSeconds = 60
)

// Caller is what both rules need to reach webhooks.
type Caller struct {
	Client *webhook.Client
	// Logger is told of the root's webhooks, and TenantLogger of all others.
	Logger, TenantLogger *slog.Logger
	// Observe, if set, is told of each call.
	Observe func(workspace int64, name string, mutating, rejected, failed bool, took time.Duration)
}

// hook is one webhook of a configuration.
type hook struct {
	configuration, name string
	match.Trigger

	target webhook.Target
	limits webhook.Limits
	// version is that of AdmissionReview.
	version string

	mutating, reinvoked bool
	// lastLogged is in Unix seconds.
	lastLogged atomic.Int64
}

// newHook takes the fields that both kinds of webhook have.
func newHook(configuration string, spec v1.ValidatingWebhook) *hook {
	h := &hook{
		configuration: configuration, name: spec.Name, Trigger: match.NewTrigger(spec),
		target: webhook.Target{URL: ptr.Deref(spec.ClientConfig.URL, ""), CABundle: spec.ClientConfig.CABundle},
		limits: webhook.Limits{Timeout: time.Duration(ptr.Deref(spec.TimeoutSeconds, 10)) * time.Second, AnswerBytes: maxAnswerBytes},
	}
	if s := spec.ClientConfig.Service; s != nil {
		h.target.Service = &webhook.Service{Namespace: s.Namespace, Name: s.Name, Port: ptr.Deref(s.Port, 443), Path: ptr.Deref(s.Path, "")}
	}
	for _, version := range slices.Backward(spec.AdmissionReviewVersions) {
		if version == "v1" || version == "v1beta1" {
			h.version = version
		}
	}
	return h
}

// step returns a rule's function, which calls run if there is any configuration that may see the write.
func step[S kind.Object](
	configurations *match.Derived[S, []*hook], run func(r *match.Request, hooks [][]*hook) error,
) func(c *kind.Call, obj, old kind.Object) error {
	return func(c *kind.Call, obj, old kind.Object) error {
		hooks, err := configurations.All(c)
		// No webhook sees the objects that configure admission, so a broken one can always be removed.
		if len(hooks) == 0 || c.Kind.Group == v1.GroupName {
			return err
		}
		if r := match.NewRequest(c, obj, old); r != nil {
			return run(r, hooks)
		}
		return nil
	}
}

// callError is a call that gave no usable answer. A failure policy is about these errors alone.
type callError struct{ error }

func failed(format string, args ...any) error { return &callError{fmt.Errorf(format, args...)} }

func invalidAnswer(format string, args ...any) error {
	return failed("received invalid webhook response: "+format, args...)
}

// settle returns what the client is told of a webhook's error, if anything. An ignored one is noted under key.
func (c Caller) settle(r *match.Request, h *hook, key string, err error) error {
	switch {
	case !errors.As(err, new(*callError)):
		return err
	case errors.Is(r.Context.Err(), context.Canceled):
		return apierrors.NewTimeoutError("the request was cancelled", 0)
	case !h.FailsOpen:
		return apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", h.name, err))
	}
	r.Annotate(key, h.name)
	now, last := time.Now().Unix(), h.lastLogged.Load()
	if now-last >= logSeconds && h.lastLogged.CompareAndSwap(last, now) {
		logger := c.Logger
		if id := r.WorkspaceID(); id != 0 {
			logger = c.TenantLogger.With("workspaceID", id)
		}
		logger.Warn("a webhook failed, and is ignored", "configuration", h.configuration, "webhook", h.name, "error", err)
	}
	return nil
}
