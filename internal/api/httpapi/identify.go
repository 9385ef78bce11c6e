package httpapi

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/kind"
)

// verdict is how far a request has got with the guards. What it has not reached is nil.
type verdict struct {
	// caller has signed in, and acting is whom the request acts as.
	caller, acting user.Info
	// issuer is the id of the workspace whose credential the caller has.
	issuer int64
	// answer is the last that the authorizer gave, and asked is set if there is one.
	answer authz.Answer
	asked  bool
	// until, if set, is when the credential or an answer lapses.
	until time.Time
}

// identify returns the user that the request acts as, provided that they may make it.
func (h *Handler) identify(x *exchange) (user.Info, error) {
	v, err := h.judge(x, x.cluster)
	x.until = v.until
	if h.audit != nil {
		h.beginAudit(x, v)
	}
	return v.acting, err
}

// judge authenticates and authorizes a request. A watch is judged again whenever the outcome may have changed.
func (h *Handler) judge(x *exchange, cluster kind.Reader) (v verdict, err error) {
	identity, err := h.authenticator.Authenticate(x.r, cluster)
	if err != nil {
		h.logger.Debug("refused credentials", "from", x.r.RemoteAddr, "error", err)
		return v, apierrors.NewUnauthorized("Unauthorized")
	}
	v.caller, v.issuer, v.until = identity.User, identity.Workspace, identity.Until
	if v.issuer != x.workspace {
		visitor, until, err := h.service.Authorizer.Visitor(x.r.Context(), cluster.(authn.Nested).Root(), v.caller, x.workspaceName)
		if err != nil {
			return v, err
		}
		v.caller, v.until = visitor, authz.Sooner(v.until, until)
	}
	check := func(a authorizer.Attributes) error {
		v.answer, v.asked = h.service.Authorizer.Authorize(x.r.Context(), cluster, a), true
		v.until = authz.Sooner(v.until, v.answer.Until)
		return v.answer.Refusal(a)
	}
	if v.acting, err = authn.Impersonate(x.r, v.caller, check); err != nil {
		return v, err
	}
	x.User = v.acting
	if err = h.admit(x); err != nil {
		return v, err
	}
	if h.service.Authorizer.Remote() {
		err = x.aside(func() error { return x.authorize(check) })
	} else {
		err = x.authorize(check)
	}
	return v, err
}

// GetLabelSelector parses only on demand, since no built-in authorizer asks.
func (rt *route) GetLabelSelector() (labels.Requirements, error) {
	if rt.Verb != "list" && rt.Verb != "watch" && rt.Verb != "deletecollection" {
		return nil, nil
	}
	return labels.ParseToRequirements(rt.query.Get("labelSelector"))
}
