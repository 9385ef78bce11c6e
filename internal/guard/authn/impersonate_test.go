package authn

import (
	"path"
	"reflect"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/guard/authz"
)

func TestImpersonationNeedsARightForEveryPart(t *testing.T) {
	caller := &user.DefaultInfo{Name: "ann", UID: "1", Groups: []string{"staff"}}
	for _, test := range []struct {
		headers, needs []string
		want           user.DefaultInfo
	}{
		{
			[]string{"Impersonate-User", "bob", "Impersonate-Group", "a", "Impersonate-Uid", "7", "Impersonate-Extra-A%2fb",
				"x"},
			[]string{"users/bob", "groups/a", "authentication.k8s.io/userextras/a/b/x", "authentication.k8s.io/uids/7"},
			user.DefaultInfo{Name: "bob", UID: "7", Groups: []string{"a", "system:authenticated"},
				Extra: map[string][]string{"a/b": {"x"}}},
		},
		{
			[]string{"Impersonate-User", "system:serviceaccount:n:robot"},
			[]string{"n/serviceaccounts/robot"},
			user.DefaultInfo{
				Name:   "system:serviceaccount:n:robot",
				Groups: []string{"system:serviceaccounts", "system:serviceaccounts:n", "system:authenticated"},
			},
		},
		{
			[]string{"Impersonate-User", "system:anonymous"},
			[]string{"users/system:anonymous"},
			user.DefaultInfo{Name: "system:anonymous", Groups: []string{"system:unauthenticated"}},
		},
	} {
		without := func(withheld string) (user.Info, error) {
			return Impersonate(request(nil, test.headers...), caller, func(a authorizer.Attributes) error {
				right := path.Join(a.GetAPIGroup(), a.GetNamespace(), a.GetResource(), a.GetSubresource(), a.GetName())
				if a.GetUser() == caller && a.GetVerb() == "impersonate" && right != withheld && slices.Contains(test.needs, right) {
					return nil
				}
				return authz.Answer{}.Refusal(a)
			})
		}
		if got, err := without(""); err != nil || !reflect.DeepEqual(got, &test.want) {
			t.Errorf("%v: got %v, %v", test.headers, got, err)
		}
		for _, right := range test.needs {
			if _, err := without(right); !apierrors.IsForbidden(err) {
				t.Errorf("%v without %s: got %v", test.headers, right, err)
			}
		}
	}
}

func TestImpersonationNeedsAUser(t *testing.T) {
	for _, header := range []string{"Impersonate-Group", "Impersonate-Uid", "Impersonate-Extra-Scopes"} {
		if _, err := Impersonate(request(nil, header, "x"), &user.DefaultInfo{}, nil); !apierrors.IsBadRequest(err) {
			t.Errorf("%s alone: got %v", header, err)
		}
	}
}
