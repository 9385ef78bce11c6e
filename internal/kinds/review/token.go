package review

import (
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const (
	tokenRequestKind = "TokenRequest"

	// The life of a token, in seconds.
	defaultLife  int64 = 3600
	shortestLife int64 = 600
	longestLife  int64 = 1 << 32
)

// TokenRequest returns the "token" action of a ServiceAccount, or nil if tokens is nil.
func TokenRequest(tokens *authn.Authenticator) *kind.Kind {
	if tokens == nil {
		return nil
	}
	action := kind.Names{
		GroupVersion: authenticationv1.SchemeGroupVersion, Kind: tokenRequestKind, Plural: "token", Namespaced: true,
	}
	request := kind.Acting(action, tokenActions{tokens}.issue)
	// Defaults come before ownership is tracked, so the client owns them.
	request.Default = func(obj kind.Object) {
		if spec := &obj.(*authenticationv1.TokenRequest).Spec; spec.ExpirationSeconds == nil {
			spec.ExpirationSeconds = new(defaultLife)
		}
	}
	return request
}

type tokenActions struct {
	tokens *authn.Authenticator
}

func (t tokenActions) review(c *kind.Call, in *authenticationv1.TokenReview) (runtime.Object, error) {
	if in.Spec.Token == "" {
		return nil, apierrors.NewBadRequest("a token review needs spec.token")
	}
	if identity, err := t.tokens.Review(c.Context, in.Spec.Token, in.Spec.Audiences, c); err != nil {
		in.Status = authenticationv1.TokenReviewStatus{Error: err.Error()}
	} else {
		in.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: describe(identity.User), Audiences: identity.Audiences}
	}
	return in, nil
}

func (t tokenActions) issue(c *kind.Call, in *authenticationv1.TokenRequest) (runtime.Object, error) {
	account, err := c.Get("serviceaccounts", c.Namespace, c.Name)
	if err != nil {
		return nil, err
	}
	if err := checkTokenRequest(in, account); err != nil {
		return nil, err
	}
	subject := authn.Subject{Workspace: c.WorkspaceID(), Namespace: c.Namespace, Account: referenceTo(account)}
	if in.Spec.BoundObjectRef != nil {
		if err := bind(c, &subject, in.Spec.BoundObjectRef); err != nil {
			return nil, err
		}
	}
	if len(in.Spec.Audiences) == 0 {
		in.Spec.Audiences = t.tokens.Audiences()
	}
	expiry := c.Now.Add(time.Duration(*in.Spec.ExpirationSeconds) * time.Second)
	token, err := t.tokens.Issue(subject, in.Spec.Audiences, expiry)
	if err != nil {
		return nil, err
	}
	in.Namespace, in.Name, in.UID, in.CreationTimestamp = c.Namespace, c.Name, account.GetUID(), metav1.NewTime(c.Now)
	in.Status = authenticationv1.TokenRequestStatus{Token: token, ExpirationTimestamp: metav1.NewTime(expiry)}
	return in, nil
}

func checkTokenRequest(in *authenticationv1.TokenRequest, account kind.Object) error {
	request := schema.GroupKind{Group: authenticationv1.GroupName, Kind: tokenRequestKind}
	if in.Name != "" && in.Name != account.GetName() {
		return apierrors.NewInvalid(request, account.GetName(), check.Run(func(at check.At) {
			at.Field("metadata", "name").Invalid(in.Name, "must be empty or the name of the service account")
		}))
	}
	errs := check.Run(func(at check.At) {
		check.Between(at.Field("spec", "expirationSeconds"), *in.Spec.ExpirationSeconds, shortestLife, longestLife)
		if len(in.Spec.Attestations) > 0 {
			at.Field("spec", "attestations").Forbidden("this server attests nothing")
		}
	})
	if len(errs) > 0 {
		return apierrors.NewInvalid(request, "", errs)
	}
	return checkUID(request, account, in.UID)
}

// bind makes the token depend on the object that ref names.
func bind(cluster kind.Reader, subject *authn.Subject, ref *authenticationv1.BoundObjectReference) error {
	slot := map[string]*authn.Reference{"Pod": &subject.Pod, "Secret": &subject.Secret, "Node": &subject.Node}[ref.Kind]
	if slot == nil || strings.Contains(ref.APIVersion, "/") || ref.Name == "" {
		return apierrors.NewBadRequest(fmt.Sprintf(
			"cannot bind a token to %s %s %q; name a v1 Pod, Secret or Node", ref.APIVersion, ref.Kind, ref.Name))
	}
	namespace := subject.Namespace
	if ref.Kind == "Node" {
		namespace = ""
	}
	obj, err := cluster.Get(strings.ToLower(ref.Kind)+"s", namespace, ref.Name)
	if err != nil {
		return err
	}
	*slot = referenceTo(obj)
	if pod, ok := obj.(*corev1.Pod); ok {
		if pod.Spec.ServiceAccountName != subject.Account.Name {
			return apierrors.NewBadRequest(fmt.Sprintf("cannot bind a token of service account %q to pod %q, which runs as %q",
				subject.Account.Name, pod.Name, pod.Spec.ServiceAccountName))
		}
		subject.Node.Name = pod.Spec.NodeName
		if node, err := cluster.Get("nodes", "", pod.Spec.NodeName); err == nil {
			subject.Node.UID = node.GetUID()
		}
	}
	return checkUID(schema.GroupKind{Kind: ref.Kind}, obj, ref.UID)
}

// checkUID refuses a request that meant an earlier object of the same name.
func checkUID(about schema.GroupKind, obj kind.Object, meant types.UID) error {
	if meant == "" || meant == obj.GetUID() {
		return nil
	}
	return apierrors.NewConflict(schema.GroupResource{Group: about.Group, Resource: about.Kind}, obj.GetName(),
		fmt.Errorf("the request names the uid %s, but the object has %s; it may have been made anew", meant, obj.GetUID()))
}

func referenceTo(obj kind.Object) authn.Reference {
	return authn.Reference{Name: obj.GetName(), UID: obj.GetUID()}
}
