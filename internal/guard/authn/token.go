package authn

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/kind"
)

const (
	maxTokenBytes = 16 << 10
	cachedTokens  = 8192
	// leeway is how much the clocks of replicas may differ. A token also outlives by that much the moment
	// at which an object that finalizers hold should have gone.
	leeway = time.Minute
	// centurySeconds tells the tokens that are kept in Secrets, which last longer, from those that clients ask for.
	centurySeconds = 100 * 365 * 24 * 60 * 60
)

// Reference names one incarnation of an object.
type Reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

// Subject is whom a token stands for, and the objects that it is bound to. In a token that is bound to a
// pod, Node only tells where the pod runs.
type Subject struct {
	// Workspace is the id of the one that has the objects.
	Workspace int64     `json:"workspace,omitzero,string"`
	Namespace string    `json:"namespace"`
	Account   Reference `json:"serviceaccount"`
	Pod       Reference `json:"pod,omitzero"`
	Secret    Reference `json:"secret,omitzero"`
	Node      Reference `json:"node,omitzero"`
}

// claims is the payload of a token, under the names that relying parties know.
type claims struct {
	Issuer    string   `json:"iss"`
	Username  string   `json:"sub"`
	Audiences []string `json:"aud"`
	IssuedAt  int64    `json:"iat"`
	NotBefore int64    `json:"nbf"`
	Expiry    int64    `json:"exp"`
	ID        string   `json:"jti"`
	Subject   Subject  `json:"kubernetes.io"`
}

type verifiedToken struct {
	*claims
	keyID string
	who   user.Info
}

// Issue returns a token that is good from now until expiry. Its errors are the client's answer.
func (a *Authenticator) Issue(subject Subject, audiences []string, expiry time.Time) (string, error) {
	now := a.now().Unix()
	token, err := signJWT(a.authority.Current().For(subject.Workspace).TokenKeys()[0], &claims{
		Issuer:    a.issuer.names[0],
		Username:  serviceaccount.MakeUsername(subject.Namespace, subject.Account.Name),
		Audiences: audiences,
		IssuedAt:  now,
		NotBefore: now,
		Expiry:    expiry.Unix(),
		ID:        string(uuid.NewUUID()),
		Subject:   subject,
	})
	if err != nil {
		return "", fmt.Errorf("sign a token: %w", err)
	}
	if len(token) > maxTokenBytes {
		return "", apierrors.NewBadRequest(fmt.Sprintf(
			"the token would have %d bytes, and the limit is %d; ask for fewer or shorter audiences", len(token), maxTokenBytes))
	}
	return token, nil
}

// accountToken is Review for the token of a service account.
func (a *Authenticator) accountToken(token string, audiences []string, cluster kind.Reader) (Identity, error) {
	verified, err := a.verifyToken(token, cluster.WorkspaceID())
	if err != nil {
		return Identity{}, err
	}
	// A watch is judged again when something that was read here changes, and a token rests on its key.
	keeper := cluster
	if nested, ok := cluster.(Nested); ok && cluster.WorkspaceID() != 0 {
		keeper = nested.Root()
	}
	keeper.Has(pki.Resource, "", pki.Name)
	now := a.now()
	if now.Unix() >= verified.Expiry {
		return Identity{}, errors.New("the token has expired")
	}
	if now.Add(leeway).Unix() < verified.NotBefore {
		return Identity{}, errors.New("the token is not valid yet")
	}
	if len(audiences) == 0 {
		audiences = a.issuer.audiences
	}
	shared := slices.DeleteFunc(slices.Clone(audiences), func(audience string) bool {
		return !slices.Contains(verified.Audiences, audience)
	})
	if len(shared) == 0 {
		return Identity{}, fmt.Errorf("the token is meant for %q, not for %q", verified.Audiences, audiences)
	}
	until := time.Unix(verified.Expiry, 0)
	if err := verified.Subject.alive(cluster, now, &until); err != nil {
		return Identity{}, err
	}
	if verified.leftItsSecret(token, cluster) {
		return Identity{}, errors.New("the token is no longer valid: it has been taken out of its Secret")
	}
	return Identity{User: verified.who, Audiences: shared, Until: until, Workspace: cluster.WorkspaceID()}, nil
}

func (a *Authenticator) verifyToken(token string, workspace int64) (*verifiedToken, error) {
	if len(token) > maxTokenBytes {
		return nil, errNotOurs
	}
	// No two workspaces have a key, or the id of one, in common.
	keys, digest := a.authority.Current().For(workspace).TokenKeys(), sha256.Sum256([]byte(token))
	if cached, ok := a.verified.Get(digest); ok {
		verified := cached.(*verifiedToken)
		if !slices.ContainsFunc(keys, func(key pki.TokenKey) bool { return key.ID == verified.keyID }) {
			return nil, errNotOurs
		}
		return verified, nil
	}
	c, keyID, err := verifyJWT(keys, token)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(a.issuer.names, c.Issuer) {
		return nil, fmt.Errorf("the token names the issuer %q, which this server no longer goes by", c.Issuer)
	}
	verified := &verifiedToken{claims: c, keyID: keyID, who: c.user()}
	a.verified.Add(digest, verified)
	return verified, nil
}

func (c *claims) user() user.Info {
	s := &c.Subject
	account := serviceaccount.ServiceAccountInfo{
		Namespace: s.Namespace, Name: s.Account.Name, UID: string(s.Account.UID),
		PodName: s.Pod.Name, PodUID: string(s.Pod.UID),
		NodeName: s.Node.Name, NodeUID: string(s.Node.UID),
		CredentialID: "JTI=" + c.ID,
	}
	who := account.UserInfo()
	return &user.DefaultInfo{
		Name: who.GetName(), UID: who.GetUID(), Groups: withStanding(who.GetName(), who.GetGroups()), Extra: who.GetExtra(),
	}
}

// leftItsSecret reports whether a token is one that was made to be kept in a Secret, and is not there any more.
// Removing or replacing the value is how people rotate such a token, and time would never end it.
func (c *claims) leftItsSecret(token string, cluster kind.Reader) bool {
	if c.Subject.Secret.Name == "" || c.Expiry-c.IssuedAt < centurySeconds {
		return false
	}
	secret, err := kind.Get[*corev1.Secret](cluster, "secrets", c.Subject.Namespace, c.Subject.Secret.Name)
	return err != nil || secret.Type == corev1.SecretTypeServiceAccountToken &&
		subtle.ConstantTimeCompare(secret.Data[corev1.ServiceAccountTokenKey], []byte(token)) != 1
}

// alive checks that the account, and the object that the token is bound to, are still there. If one
// is being deleted, it brings until forward.
func (s *Subject) alive(cluster kind.Reader, now time.Time, until *time.Time) error {
	if err := s.Account.alive(cluster, "serviceaccounts", s.Namespace, now, until); err != nil {
		return err
	}
	switch {
	case s.Pod.Name != "":
		return s.Pod.alive(cluster, "pods", s.Namespace, now, until)
	case s.Secret.Name != "":
		return s.Secret.alive(cluster, "secrets", s.Namespace, now, until)
	case s.Node.Name != "":
		return s.Node.alive(cluster, "nodes", "", now, until)
	}
	return nil
}

func (r Reference) alive(cluster kind.Reader, resource, namespace string, now time.Time, until *time.Time) error {
	obj, err := cluster.Get(resource, namespace, r.Name)
	if err != nil {
		return fmt.Errorf("the token is no longer valid: %w", err)
	}
	deleted := obj.GetDeletionTimestamp()
	if obj.GetUID() != r.UID || deleted != nil && now.Sub(deleted.Time) > leeway {
		return fmt.Errorf("the token is no longer valid: %s %q has been deleted", resource, r.Name)
	}
	if deleted != nil && deleted.Add(leeway).Before(*until) {
		*until = deleted.Add(leeway)
	}
	return nil
}
