package hooks

import (
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// Mutating returns the rule that calls mutating webhooks, one after the other.
func (c Caller) Mutating() match.Admission {
	configurations := match.Derive("mutatingwebhookconfigurations."+v1.GroupName, mutatingHooks)
	return match.Admission{Name: "MutatingAdmissionWebhook", Mutate: step(configurations, c.mutate)}
}

func mutatingHooks(configuration *v1.MutatingWebhookConfiguration) []*hook {
	hooks := make([]*hook, len(configuration.Webhooks))
	for i, w := range configuration.Webhooks {
		hooks[i] = newHook(configuration.Name, v1.ValidatingWebhook{
			Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
			NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, MatchConditions: w.MatchConditions,
			TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions,
		})
		hooks[i].mutating, hooks[i].reinvoked = true, ptr.Deref(w.ReinvocationPolicy, "") == v1.IfNeededReinvocationPolicy
	}
	return hooks
}

func (c Caller) mutate(r *match.Request, configurations [][]*hook) error {
	index := 0
	for _, hooks := range configurations {
		for _, h := range hooks {
			if err := c.mutateBy(r, h, index); err != nil {
				return err
			}
			index++
		}
	}
	return nil
}

// mutateBy gives one webhook its turn. Its index among all names it in the audit log.
func (c Caller) mutateBy(r *match.Request, h *hook, index int) error {
	// By name, since the configuration may be replaced between the passes.
	id := [2]string{h.configuration, h.name}
	if !r.Due(id) {
		return nil
	}
	s, err := h.Subject(r)
	if s == nil {
		return err
	}
	q, err := h.question(s)
	if err != nil {
		return err
	}
	r.Host.Yield()
	answer, err := c.ask(r.Context, r.Call, q)
	if err == nil {
		err = h.heed(r, answer)
	}
	var changed bool
	if err == nil {
		changed, err = h.apply(s, answer)
	}

	round := 0
	if r.Host.Round().Second {
		round = 1
	}
	key := fmt.Sprintf("mutation.webhook.admission.k8s.io/round_%d_index_%d", round, index)
	r.Annotate(key, fmt.Sprintf(`{"configuration":%q,"webhook":%q,"mutated":%t}`, h.configuration, h.name, changed))
	if h.reinvoked {
		r.Reinvoke(id)
	}
	return c.settle(r, h, "failed-open."+key, err)
}

// apply patches the write's object as an answer says.
func (h *hook) apply(s *match.Subject, answer *admissionv1.AdmissionResponse) (changed bool, err error) {
	if len(answer.Patch) == 0 {
		return false, nil
	}
	operations, err := jsonpatch.DecodePatch(answer.Patch)
	switch {
	case err != nil:
		return false, failed("received undecodable patch in webhook response: %w", err)
	case len(operations) == 0:
		return false, nil
	case s.Object == nil:
		return false, apierrors.NewInternalError(
			fmt.Errorf("admission webhook %q attempted to modify the object, which is not supported for this operation", h.name))
	case *answer.PatchType != admissionv1.PatchTypeJSONPatch:
		return false, failed("unsupported patch type %q", *answer.PatchType)
	}
	data, _, err := s.JSON()
	if err == nil {
		data, err = s.Host.Patch(data, answer.Patch)
	}
	var obj kind.Object
	if err == nil {
		obj, _, err = s.Host.Decode(s.Body, data)
	}
	if err != nil {
		return false, apierrors.NewInternalError(err)
	}
	return s.Replace(obj)
}
