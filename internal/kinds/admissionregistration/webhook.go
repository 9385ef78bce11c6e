package admissionregistration

import (
	"cmp"
	"net/url"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type (
	mutatingHooks   = v1.MutatingWebhookConfiguration
	validatingHooks = v1.ValidatingWebhookConfiguration
)

const maxTimeoutSeconds = 30

func validatingWebhooks() *kind.Kind {
	spec := func(c *validatingHooks) any { return c.Webhooks }
	return define("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", spec, kind.Rules[*validatingHooks]{
		Default: func(c *validatingHooks) {
			for i := range c.Webhooks {
				defaultHook(&c.Webhooks[i])
			}
		},
		Validate: check.With(func(at check.At, c, _ *validatingHooks) {
			seen := check.Unique[string]{}
			check.Each(at.Field("webhooks"), c.Webhooks, func(at check.At, hook v1.ValidatingWebhook) {
				checkHook(at, hook, seen)
			})
		}),
		Columns: []kind.Column[*validatingHooks]{
			countColumn("Webhooks", "How many webhooks there are.", func(c *validatingHooks) int { return len(c.Webhooks) }),
		},
	})
}

func mutatingWebhooks() *kind.Kind {
	spec := func(c *mutatingHooks) any { return c.Webhooks }
	return define("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", spec, kind.Rules[*mutatingHooks]{
		Default: func(c *mutatingHooks) {
			for i := range c.Webhooks {
				defaultMutatingHook(&c.Webhooks[i])
			}
		},
		Validate: check.With(func(at check.At, c, _ *mutatingHooks) {
			seen := check.Unique[string]{}
			check.Each(at.Field("webhooks"), c.Webhooks, func(at check.At, hook v1.MutatingWebhook) {
				checkHook(at, shared(hook), seen)
				checkReinvocation(at, ptr.Deref(hook.ReinvocationPolicy, ""))
			})
		}),
		Columns: []kind.Column[*mutatingHooks]{
			countColumn("Webhooks", "How many webhooks there are.", func(c *mutatingHooks) int { return len(c.Webhooks) }),
		},
	})
}

// shared returns the fields that a mutating webhook has in common with a validating one: all but one.
func shared(h v1.MutatingWebhook) v1.ValidatingWebhook {
	return v1.ValidatingWebhook{
		Name: h.Name, ClientConfig: h.ClientConfig, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
		NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, SideEffects: h.SideEffects,
		TimeoutSeconds: h.TimeoutSeconds, AdmissionReviewVersions: h.AdmissionReviewVersions, MatchConditions: h.MatchConditions,
	}
}

func matchOf(h v1.ValidatingWebhook) *v1.MatchResources {
	return &v1.MatchResources{
		MatchPolicy: h.MatchPolicy, NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector,
	}
}

// DefaultMatching fills in the fields that say which writes a webhook is for, and its failure policy.
func DefaultMatching(h *v1.ValidatingWebhook) {
	match := matchOf(*h)
	defaultMatch(match)
	h.MatchPolicy, h.NamespaceSelector, h.ObjectSelector = match.MatchPolicy, match.NamespaceSelector, match.ObjectSelector
	h.FailurePolicy = cmp.Or(h.FailurePolicy, new(v1.Fail))
	for i := range h.Rules {
		defaultRule(&h.Rules[i].Rule)
	}
}

// CheckMatching checks the fields that DefaultMatching fills in.
func CheckMatching(at check.At, h v1.ValidatingWebhook) {
	checkMatch(at, matchOf(h))
	check.Each(at.Field("rules"), h.Rules, checkRule)
	checkMatchConditions(at.Field("matchConditions"), h.MatchConditions, false)
	checkFailurePolicy(at, h.FailurePolicy)
}

func defaultHook(h *v1.ValidatingWebhook) {
	DefaultMatching(h)
	h.TimeoutSeconds = cmp.Or(h.TimeoutSeconds, new(int32(10)))
	if service := h.ClientConfig.Service; service != nil {
		service.Port = cmp.Or(service.Port, new(int32(443)))
	}
}

func defaultMutatingHook(h *v1.MutatingWebhook) {
	d := shared(*h)
	defaultHook(&d) // the rules and the service are h's own, and change in place
	h.MatchPolicy, h.NamespaceSelector, h.ObjectSelector = d.MatchPolicy, d.NamespaceSelector, d.ObjectSelector
	h.FailurePolicy, h.TimeoutSeconds = d.FailurePolicy, d.TimeoutSeconds
	h.ReinvocationPolicy = cmp.Or(h.ReinvocationPolicy, new(v1.NeverReinvocationPolicy))
}

func checkHook(at check.At, h v1.ValidatingWebhook, names check.Unique[string]) {
	at.Add(validation.IsFullyQualifiedName(at.Field("name").Path(), h.Name)...)
	if h.Name != "" {
		names.Check(at.Field("name"), h.Name)
	}
	checkClient(at.Field("clientConfig"), h.ClientConfig)
	CheckMatching(at, h)
	if at.Field("sideEffects").Present(h.SideEffects != nil) {
		check.Enum(at.Field("sideEffects"), *h.SideEffects, v1.SideEffectClassNone, v1.SideEffectClassNoneOnDryRun)
	}
	check.Between(at.Field("timeoutSeconds"), ptr.Deref(h.TimeoutSeconds, 0), 1, maxTimeoutSeconds)
	checkReviewVersions(at.Field("admissionReviewVersions"), h.AdmissionReviewVersions)
}

func checkClient(at check.At, client v1.WebhookClientConfig) {
	switch {
	case check.Count(client.URL != nil, client.Service != nil) != 1:
		at.Required("needs exactly one of url and service")
	case client.URL != nil:
		checkURL(at.Field("url"), *client.URL)
	default:
		checkService(at.Field("service"), client.Service)
	}
}

func checkURL(at check.At, text string) {
	const form = "a URL of the form https://host[:port][/path]"
	if u, err := url.Parse(text); err != nil {
		at.Required(form)
	} else if u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		at.Invalid(u.Redacted(), "must be "+form+", with no user, query or fragment")
	}
}

func checkService(at check.At, s *v1.ServiceReference) {
	// Kubernetes reports each of these two at the other's path, so the message names both.
	const both = "a service needs a namespace and a name"
	if s.Namespace == "" {
		at.Field("name").Required(both)
	}
	if s.Name == "" {
		at.Field("namespace").Required(both)
	}
	at.Field("port").PortNumber(ptr.Deref(s.Port, 0))
	at.Field("path").Optional(ptr.Deref(s.Path, ""), isServicePath)
}

func isServicePath(path string) []string {
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	if segments[0] != "" {
		return []string{"must start with a slash"}
	}
	for _, segment := range segments[1:] {
		if problems := validation.IsDNS1123Subdomain(segment); len(problems) > 0 {
			return []string{"in each segment, " + problems[0]}
		}
	}
	return nil
}

func checkReviewVersions(at check.At, versions []string) {
	if !at.Present(len(versions) > 0) {
		return
	}
	seen := map[string]bool{}
	check.Each(at, versions, func(at check.At, version string) {
		at.Is(version, validation.IsDNS1035Label)
		if seen[version] {
			at.Invalid(version, "is listed twice")
		}
		seen[version] = true
	})
	if !seen["v1"] && !seen["v1beta1"] {
		at.Invalid(versions, "must include v1 or v1beta1")
	}
}
