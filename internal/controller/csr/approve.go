package csr

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/certificates/v1"

	"github.com/keelson-io/keelson/internal/controller"
)

// A request whose sender lacks the right is looked at again after as long as it has waited, within these bounds.
const (
	soonestRetry = time.Second
	latestRetry  = 5 * time.Minute
)

// Approver returns the controller that approves a node's client certificate, if whoever asks may create
// the subresource "nodeclient", or is that node and may create "selfnodeclient". It leaves all else to
// people. A serving certificate above all: nothing proves that the names in it are the node's.
func Approver(env controller.Env) controller.Controller {
	return newWorker(env, "approve a certificate", func(ctx context.Context, path string, r *request) (time.Duration, error) {
		if r.Spec.SignerName != v1.KubeAPIServerClientKubeletSignerName ||
			has(r, v1.CertificateApproved, v1.CertificateDenied, v1.CertificateFailed) {
			return 0, nil
		}
		asked, err := rulesOf(r.Spec.SignerName).check(r)
		if err != nil {
			return 0, nil //nolint:nilerr // A request that breaks the rules stays pending.
		}
		rights := []string{"nodeclient"}
		if r.Spec.Username == asked.Subject.CommonName {
			rights = []string{"selfnodeclient", "nodeclient"}
		}
		for _, right := range rights {
			review := accessReview(&r.Spec, right)
			if err := env.Ask(ctx, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review); err != nil {
				return 0, err
			}
			if review.Status.Allowed {
				addCondition(r, v1.CertificateApproved, "AutoApproved", "The requester may create certificatesigningrequests/"+right+".")
				return 0, env.Update(ctx, path+"/approval", r)
			}
		}
		return min(max(time.Since(r.CreationTimestamp.Time), soonestRetry), latestRetry), nil
	})
}

func accessReview(spec *v1.CertificateSigningRequestSpec, subresource string) *authorizationv1.SubjectAccessReview {
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range spec.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	return &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: spec.Username, UID: spec.UID, Groups: spec.Groups, Extra: extra,
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "create", Group: v1.GroupName, Version: "*", Resource: requests().Resource, Subresource: subresource,
		},
	}}
}
