// Package review defines the kinds through which a client asks who someone is and what they may do, and
// gets a token. They are actions: nothing is stored.
package review

import (
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of authentication.k8s.io and authorization.k8s.io. TokenReview needs tokens,
// and is left out if that is nil.
func Kinds(tokens *authn.Authenticator) []*kind.Kind {
	who, what := authenticationv1.SchemeGroupVersion, authorizationv1.SchemeGroupVersion
	local := names(what, "LocalSubjectAccessReview")
	local.Namespaced = true
	kinds := []*kind.Kind{
		kind.Acting(names(what, "SubjectAccessReview"), reviewAccess),
		kind.Acting(local, reviewLocalAccess),
		kind.Acting(names(what, "SelfSubjectAccessReview"), reviewOwnAccess),
		kind.Acting(names(what, "SelfSubjectRulesReview"), reviewOwnRules),
		kind.Acting(names(who, "SelfSubjectReview"), reviewSelf),
	}
	if tokens != nil {
		kinds = append(kinds, kind.Acting(names(who, "TokenReview"), tokenActions{tokens}.review))
	}
	return kinds
}

func names(version schema.GroupVersion, kindName string) kind.Names {
	return kind.Names{GroupVersion: version, Kind: kindName, Plural: strings.ToLower(kindName) + "s"}
}

func reviewSelf(c *kind.Call, in *authenticationv1.SelfSubjectReview) (runtime.Object, error) {
	in.ObjectMeta = metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(c.Now)}
	in.Status.UserInfo = describe(c.User)
	return in, nil
}

func describe(who user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{
		Username: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{},
	}
	for key, values := range who.GetExtra() {
		info.Extra[key] = values
	}
	return info
}
