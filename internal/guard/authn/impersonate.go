package authn

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// Impersonate returns the user that a request asks to act as, or who if it does not ask. who needs the
// verb "impersonate" for every part of the new identity, and check refuses what is not allowed. Errors are API statuses.
func Impersonate(r *http.Request, who user.Info, check func(authorizer.Attributes) error) (user.Info, error) {
	name := r.Header.Get(authenticationv1.ImpersonateUserHeader)
	uid := r.Header.Get(authenticationv1.ImpersonateUIDHeader)
	groups := r.Header[authenticationv1.ImpersonateGroupHeader]
	extra := requestedExtra(r.Header)
	if name == "" {
		if uid != "" || len(groups) > 0 || len(extra) > 0 {
			return nil, apierrors.NewBadRequest("a group, uid or extra can only be impersonated together with a user; " +
				"add the header " + authenticationv1.ImpersonateUserHeader)
		}
		return who, nil
	}

	as := &user.DefaultInfo{Name: name, UID: uid, Groups: groups, Extra: extra}
	for _, need := range partsOf(as) {
		need.User, need.Verb, need.APIVersion, need.ResourceRequest = who, "impersonate", "v1", true
		if err := check(need); err != nil {
			return nil, err
		}
	}
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil && len(groups) == 0 {
		as.Groups = serviceaccount.MakeGroupNames(namespace)
	}
	as.Groups = withStanding(name, as.Groups)
	return as, nil
}

func requestedExtra(header http.Header) map[string][]string {
	var extra map[string][]string
	for name, values := range header {
		key, found := strings.CutPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix)
		if !found {
			continue
		}
		key = strings.ToLower(key)
		// Clients escape what a header's name cannot hold. A key that is not such an escape stands as it is.
		if unescaped, err := url.PathUnescape(key); err == nil {
			key = unescaped
		}
		if extra == nil {
			extra = map[string][]string{}
		}
		extra[key] = append(extra[key], values...)
	}
	return extra
}

// partsOf names each part of an identity as the resource that a role would grant.
func partsOf(as *user.DefaultInfo) []authorizer.AttributesRecord {
	parts := []authorizer.AttributesRecord{{Resource: "users", Name: as.Name}}
	if namespace, name, err := serviceaccount.SplitUsername(as.Name); err == nil {
		parts[0] = authorizer.AttributesRecord{Resource: "serviceaccounts", Namespace: namespace, Name: name}
	}
	for _, group := range as.Groups {
		parts = append(parts, authorizer.AttributesRecord{Resource: "groups", Name: group})
	}
	for _, key := range slices.Sorted(maps.Keys(as.Extra)) {
		for _, value := range as.Extra[key] {
			parts = append(parts, authorizer.AttributesRecord{
				APIGroup: authenticationv1.GroupName, Resource: "userextras", Subresource: key, Name: value,
			})
		}
	}
	if as.UID != "" {
		parts = append(parts, authorizer.AttributesRecord{APIGroup: authenticationv1.GroupName, Resource: "uids", Name: as.UID})
	}
	return parts
}
