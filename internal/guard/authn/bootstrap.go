package authn

import (
	"crypto/subtle"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/kind"
)

const (
	bootstrappers = "system:bootstrappers"
	alphanumeric  = "abcdefghijklmnopqrstuvwxyz0123456789"
)

// splitBootstrapToken returns the public and the secret part of a token such as "07401b.f395accd246ae52d".
func splitBootstrapToken(token string) (id, secret string, ok bool) {
	const idLength, secretLength = 6, 16
	if len(token) != idLength+len(".")+secretLength || token[idLength] != '.' {
		return "", "", false
	}
	id, secret = token[:idLength], token[idLength+1:]
	return id, secret, strings.Trim(id, alphanumeric) == "" && strings.Trim(secret, alphanumeric) == ""
}

// bootstrapUser checks a token against its Secret. Only someone who has the whole token learns what is wrong with it.
func bootstrapUser(cluster kind.Reader, id, secret string, now time.Time) (Identity, error) {
	stored, err := kind.Get[*corev1.Secret](cluster, "secrets", metav1.NamespaceSystem, "bootstrap-token-"+id)
	if err != nil || subtle.ConstantTimeCompare(stored.Data["token-secret"], []byte(secret)) != 1 {
		return Identity{}, errNotOurs
	}
	refuse := func(cause string) (Identity, error) {
		return Identity{}, fmt.Errorf("the bootstrap token %s %s", id, cause)
	}
	switch {
	case stored.Type != corev1.SecretTypeBootstrapToken:
		return refuse("is in a Secret whose type is not " + string(corev1.SecretTypeBootstrapToken))
	case stored.DeletionTimestamp != nil:
		return refuse("has been deleted")
	case string(stored.Data["token-id"]) != id:
		return refuse("is in a Secret with another token-id")
	case string(stored.Data["usage-bootstrap-authentication"]) != "true":
		return refuse(`is in a Secret whose usage-bootstrap-authentication is not "true"`)
	}
	var expiry time.Time
	if given := stored.Data["expiration"]; len(given) > 0 {
		if expiry, err = time.Parse(time.RFC3339, string(given)); err != nil {
			return refuse("has an expiration that is not in the form of RFC 3339")
		}
		if !now.Before(expiry) {
			return refuse("has expired")
		}
	}
	groups := []string{bootstrappers}
	if extra := stored.Data["auth-extra-groups"]; len(extra) > 0 {
		groups = append(groups, strings.Split(string(extra), ",")...)
	}
	// Whoever may write such a Secret must not get to choose any group, such as system:masters.
	if slices.ContainsFunc(groups[1:], func(group string) bool { return !isBootstrapGroup(group) }) {
		return refuse("has auth-extra-groups other than " + bootstrappers + ":NAME, in lower case")
	}
	slices.Sort(groups)
	name := "system:bootstrap:" + id
	return Identity{User: &user.DefaultInfo{Name: name, Groups: withStanding(name, slices.Compact(groups))}, Until: expiry}, nil
}

func isBootstrapGroup(group string) bool {
	const longest = 256
	name, ok := strings.CutPrefix(group, bootstrappers+":")
	return ok && name != "" && len(name) <= longest && strings.Trim(name, alphanumeric+":-") == "" && strings.TrimRight(name, ":-") == name
}
