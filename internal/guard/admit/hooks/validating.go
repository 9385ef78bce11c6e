package hooks

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
)

// Validating returns the rule that calls validating webhooks, all at once.
func (c Caller) Validating() match.Admission {
	configurations := match.Derive("validatingwebhookconfigurations."+v1.GroupName, validatingHooks)
	return match.Admission{
		Name: "ValidatingAdmissionWebhook", Mutate: step(configurations, foresee), Validate: step(configurations, c.validate),
	}
}

func validatingHooks(configuration *v1.ValidatingWebhookConfiguration) []*hook {
	hooks := make([]*hook, len(configuration.Webhooks))
	for i, w := range configuration.Webhooks {
		hooks[i] = newHook(configuration.Name, w)
	}
	return hooks
}

// foresee says, while the object is still being mutated, that a webhook may be called. A later attempt then has
// the same object, with the same random names in it, and the verdict can stand.
func foresee(r *match.Request, configurations [][]*hook) error {
	for _, hooks := range configurations {
		if slices.ContainsFunc(hooks, func(h *hook) bool { return h.Covers(r) != nil }) {
			r.Host.Round().Slow = true
		}
	}
	return nil
}

// validate reports the first refusal in the order of the webhooks, not of their answers, so that it is always the same.
func (c Caller) validate(r *match.Request, configurations [][]*hook) error {
	questions, err := questionsFor(r, configurations)
	if len(questions) == 0 {
		return err
	}
	r.Host.Yield()
	answers, errs := make([]*admissionv1.AdmissionResponse, len(questions)), make([]error, len(questions))
	var calls sync.WaitGroup
	for i, q := range questions {
		calls.Go(func() { answers[i], errs[i] = c.ask(r.Context, r.Call, q) })
	}
	calls.Wait()
	for i, q := range questions {
		if errs[i] == nil {
			errs[i] = q.heed(r, answers[i])
		}
		errs[i] = c.settle(r, q.hook, fmt.Sprintf("failed-open.validating.webhook.admission.k8s.io/round_0_index_%d", i), errs[i])
	}
	return cmp.Or(errs...)
}

func questionsFor(r *match.Request, configurations [][]*hook) (questions []question, err error) {
	for _, hooks := range configurations {
		for _, h := range hooks {
			s, err := h.Subject(r)
			if err != nil {
				return nil, err
			}
			if s == nil {
				continue
			}
			q, err := h.question(s)
			if err != nil {
				return nil, err
			}
			questions = append(questions, q)
		}
	}
	return questions, nil
}
