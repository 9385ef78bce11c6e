package tokens

import (
	"bytes"
	"context"
	"encoding/base64"
	"maps"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/controller"
)

const (
	// life is the longest that a token can be asked for: 136 years, in seconds. The server honours such
	// a token only while its Secret holds it.
	life int64 = 1 << 32
	// grace is how long a new Secret waits for its account, which may come later in the same manifest.
	grace = 10 * time.Second
)

type filler struct {
	*secrets
	authorityPEM []byte

	mu sync.Mutex
	// accounts has the name of each Secret's account, by namespace and the Secret's name.
	accounts map[string]map[string]string
}

// Filler returns the controller that gives each Secret of the type kubernetes.io/service-account-token
// a token that is bound to it, and deletes it with its account.
func Filler(env controller.Env, authorityPEM []byte) controller.Controller {
	f := &filler{authorityPEM: authorityPEM, accounts: map[string]map[string]string{}}
	f.secrets = newSecrets(env, "fill a service account's Secret", corev1.SecretTypeServiceAccountToken, "", f.fill)
	return f
}

func (*filler) Watches(r *controller.Resource) bool { return r.Is("", "serviceaccounts") }

func (f *filler) Observe(e *controller.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e.Type {
	case controller.Added, controller.Deleted:
		for secret, account := range f.accounts[e.Namespace] {
			if account == e.Name {
				f.queue.Add(types.NamespacedName{Namespace: e.Namespace, Name: secret})
			}
		}
	case controller.Synced:
		for namespace, secrets := range f.accounts {
			for secret := range secrets {
				f.queue.Add(types.NamespacedName{Namespace: namespace, Name: secret})
			}
		}
	}
}

func (f *filler) track(name types.NamespacedName, secret *corev1.Secret) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if secret == nil {
		if delete(f.accounts[name.Namespace], name.Name); len(f.accounts[name.Namespace]) == 0 {
			delete(f.accounts, name.Namespace)
		}
		return
	}
	if f.accounts[name.Namespace] == nil {
		f.accounts[name.Namespace] = map[string]string{}
	}
	f.accounts[name.Namespace][name.Name] = secret.Annotations[corev1.ServiceAccountNameKey]
}

func (f *filler) fill(ctx context.Context, name types.NamespacedName, secret *corev1.Secret) error {
	if f.track(name, secret); secret == nil {
		return nil
	}
	accountPath := controller.Core("serviceaccounts").Path(name.Namespace, secret.Annotations[corev1.ServiceAccountNameKey])
	account, err := f.GetMeta(ctx, accountPath)
	uid := types.UID(secret.Annotations[corev1.ServiceAccountUIDKey])
	// A name that no account can have is refused as a bad request.
	missing := apierrors.IsNotFound(err) || apierrors.IsBadRequest(err)
	if wait := grace - time.Since(secret.CreationTimestamp.Time); missing && uid == "" && wait > 0 {
		f.queue.AddAfter(name, wait)
		return nil
	}
	if missing || err == nil && uid != "" && uid != account.UID {
		return f.remove(ctx, name, secret)
	}
	// The tokens of an account that is being deleted soon stop working, and new ones would fare no better.
	if err != nil || ptr.Deref(secret.Immutable, false) || account.Deletion != nil {
		return err
	}

	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	if needed, err := f.needsToken(ctx, secret); err != nil {
		return err
	} else if needed {
		if data[corev1.ServiceAccountTokenKey], err = f.issue(ctx, accountPath, account.UID, secret); err != nil {
			return err
		}
	}
	data[corev1.ServiceAccountNamespaceKey] = []byte(name.Namespace)
	// Another certificate is left alone: kube-controller-manager would write its own again after each correction.
	if len(data[corev1.ServiceAccountRootCAKey]) == 0 {
		data[corev1.ServiceAccountRootCAKey] = f.authorityPEM
	}
	if uid != "" && maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return nil
	}
	secret.Data, secret.Annotations[corev1.ServiceAccountUIDKey] = data, string(account.UID)
	return controller.IgnoreNotFound(f.Update(ctx, pathOf(name), secret))
}

// needsToken holds for a Secret with no token, or with one of this controller's whose key or issuer has
// been retired. Whatever else a user has put there is theirs.
func (f *filler) needsToken(ctx context.Context, secret *corev1.Secret) (bool, error) {
	token := secret.Data[corev1.ServiceAccountTokenKey]
	if len(token) == 0 || !boundTo(secret.UID, token) {
		return len(token) == 0, nil
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: string(token)}}
	err := f.Ask(ctx, "/apis/authentication.k8s.io/v1/tokenreviews", review)
	return !review.Status.Authenticated, err
}

// boundTo reports whether a token's claims name an object.
func boundTo(uid types.UID, token []byte) bool {
	_, rest, _ := bytes.Cut(token, []byte("."))
	payload, _, _ := bytes.Cut(rest, []byte("."))
	claims, err := base64.RawURLEncoding.AppendDecode(nil, payload)
	return err == nil && bytes.Contains(claims, []byte(`"uid":"`+uid+`"`))
}

func (f *filler) issue(ctx context.Context, accountPath string, account types.UID, secret *corev1.Secret) ([]byte, error) {
	request := &authenticationv1.TokenRequest{ObjectMeta: metav1.ObjectMeta{UID: account}, Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(life),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: secret.Name, UID: secret.UID},
	}}
	err := f.Ask(ctx, accountPath+"/token", request)
	return []byte(request.Status.Token), err
}
