package certificates

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

type (
	request   = v1.CertificateSigningRequest
	condition = v1.CertificateSigningRequestCondition
)

const (
	minExpirationSeconds = 600
	// legacySigner stood for "no signer" in a version of the API that is gone.
	legacySigner = "kubernetes.io/legacy-unknown"
)

func signingRequests() *kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "CertificateSigningRequest", Plural: "certificatesigningrequests",
		ShortNames: []string{"csr"},
	}
	return kind.Stored(names, kind.Rules[*request]{
		ValidName: isPathSegment,
		Prepare:   prepareRequest,
		Validate:  check.With(checkRequest),
		Parts: []kind.Part[*request]{
			{
				Name: "approval", Prepare: prepareApproval, Validate: check.With(checkApproval),
				Unowned: []string{"spec", "status.certificate"},
			},
			{Name: "status", Prepare: prepareStatus, Validate: check.With(checkStatus), Unowned: []string{"status.conditions"}},
		},
		Fields: map[string]func(*request) string{"spec.signerName": func(r *request) string { return r.Spec.SignerName }},
		Columns: []kind.Column[*request]{
			kind.NameColumn[*request](),
			kind.AgeColumn[*request](),
			{
				Name: "SignerName", Description: "Who is asked to sign.",
				Cell: func(r *request, _ time.Time) any { return r.Spec.SignerName },
			},
			{Name: "Requestor", Description: "Who asks.", Cell: func(r *request, _ time.Time) any { return r.Spec.Username }},
			{Name: "RequestedDuration", Description: "How long the certificate should last.", Cell: durationCell},
			{Name: "Condition", Description: "How far the request has come.", Cell: conditionCell},
		},
		Traits: quirk.Traits{Unowned: []string{"spec"}},
	})
}

// prepareRequest records who asks. Approvers rely on the spec, so changes to it are ignored.
func prepareRequest(c *kind.Call, r, old *request) error {
	if old != nil {
		r.Spec = old.Spec
		return nil
	}
	r.Spec.Username, r.Spec.UID, r.Spec.Groups = c.User.GetName(), c.User.GetUID(), slices.Clone(c.User.GetGroups())
	r.Spec.Extra = map[string]v1.ExtraValue{}
	for key, values := range c.User.GetExtra() {
		r.Spec.Extra[key] = slices.Clone(values)
	}
	return nil
}

func checkRequest(at check.At, r, old *request) {
	if old != nil {
		return
	}
	at, spec := at.Field("spec"), r.Spec
	if block, _ := pem.Decode(spec.Request); block == nil || block.Type != "CERTIFICATE REQUEST" {
		refuse(at.Field("request"), errors.New("must be a CERTIFICATE REQUEST in PEM form"))
	} else {
		_, err := parseRequest(block.Bytes)
		refuse(at.Field("request"), err)
	}
	at.Field("signerName").SignerName(spec.SignerName)
	if spec.SignerName == legacySigner {
		at.Field("signerName").Invalid(spec.SignerName, "is no longer served; name a signer")
	}
	if spec.ExpirationSeconds != nil {
		check.AtLeast(at.Field("expirationSeconds"), *spec.ExpirationSeconds, minExpirationSeconds)
	}
	at.Field("usages").Present(len(spec.Usages) > 0)
	seen := check.Unique[v1.KeyUsage]{}
	check.Each(at.Field("usages"), spec.Usages, func(at check.At, usage v1.KeyUsage) {
		seen.Check(at, usage)
		check.Enum(at, usage,
			v1.UsageAny, v1.UsageCertSign, v1.UsageClientAuth, v1.UsageCodeSigning, v1.UsageContentCommitment, v1.UsageCRLSign,
			v1.UsageDataEncipherment, v1.UsageDecipherOnly, v1.UsageDigitalSignature, v1.UsageEmailProtection,
			v1.UsageEncipherOnly, v1.UsageIPsecEndSystem, v1.UsageIPsecTunnel, v1.UsageIPsecUser, v1.UsageKeyAgreement,
			v1.UsageKeyEncipherment, v1.UsageMicrosoftSGC, v1.UsageNetscapeSGC, v1.UsageOCSPSigning, v1.UsageSMIME,
			v1.UsageServerAuth, v1.UsageSigning, v1.UsageTimestamping)
	})
}

func prepareApproval(c *kind.Call, r, old *request) error {
	r.Spec, r.Status.Certificate = old.Spec, old.Status.Certificate
	stampConditions(r, old, c.Now)
	return nil
}

// prepareStatus keeps the approver's words: a signer that sends a stale copy of them changes nothing.
func prepareStatus(c *kind.Call, r, old *request) error {
	for i, sent := range r.Status.Conditions {
		if was := find(old, sent.Type); was != nil && isDecision(sent.Type) {
			r.Status.Conditions[i] = *was
		}
	}
	stampConditions(r, old, c.Now)
	return nil
}

func stampConditions(r, old *request, now time.Time) {
	for i := range r.Status.Conditions {
		c := &r.Status.Conditions[i]
		if c.LastUpdateTime.IsZero() {
			c.LastUpdateTime = metav1.NewTime(now)
		}
		if !c.LastTransitionTime.IsZero() {
			continue
		}
		c.LastTransitionTime = metav1.NewTime(now)
		if was := find(old, c.Type); was != nil && was.Status == c.Status {
			c.LastTransitionTime = was.LastTransitionTime
		}
	}
}

func checkApproval(at check.At, r, old *request) {
	at = at.Field("status", "conditions")
	seen := check.Unique[v1.RequestConditionType]{}
	check.Each(at, r.Status.Conditions, func(at check.At, c condition) {
		at.Field("type").Present(c.Type != "")
		seen.Check(at.Field("type"), c.Type)
		switch status := at.Field("status"); {
		case !status.Present(c.Status != ""):
		case isFinal(c.Type):
			check.Enum(status, c.Status, corev1.ConditionTrue)
		default:
			check.Enum(status, c.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
	})
	if seen[v1.CertificateApproved] && seen[v1.CertificateDenied] {
		at.Invalid(v1.CertificateDenied, "a request cannot be both approved and denied")
	}
	for _, was := range old.Status.Conditions {
		if isFinal(was.Type) && !seen[was.Type] {
			at.Forbidden(fmt.Sprintf("the condition %s is final, and cannot be removed", was.Type))
		}
	}
}

func checkStatus(at check.At, r, old *request) {
	checkApproval(at, r, old)
	at = at.Field("status")
	if decisions(r) > decisions(old) {
		at.Field("conditions").Forbidden("a request is approved or denied only through its approval subresource")
	}
	if bytes.Equal(r.Status.Certificate, old.Status.Certificate) {
		return
	}
	if len(old.Status.Certificate) > 0 {
		at.Field("certificate").Forbidden("cannot change once it is set")
	}
	if len(r.Status.Certificate) > 0 {
		_, err := parseCertificates(r.Status.Certificate)
		refuse(at.Field("certificate"), err)
	}
}

func isDecision(t v1.RequestConditionType) bool {
	return t == v1.CertificateApproved || t == v1.CertificateDenied
}

func isFinal(t v1.RequestConditionType) bool { return isDecision(t) || t == v1.CertificateFailed }

func decisions(r *request) int {
	n := 0
	for _, c := range r.Status.Conditions {
		if isDecision(c.Type) {
			n++
		}
	}
	return n
}

func find(r *request, t v1.RequestConditionType) *condition {
	if i := slices.IndexFunc(r.Status.Conditions, func(c condition) bool { return c.Type == t }); i >= 0 {
		return &r.Status.Conditions[i]
	}
	return nil
}

func durationCell(r *request, _ time.Time) any {
	if r.Spec.ExpirationSeconds == nil {
		return none
	}
	return duration.HumanDuration(time.Duration(*r.Spec.ExpirationSeconds) * time.Second)
}

func conditionCell(r *request, _ time.Time) any {
	words := []string{"Pending"}
	for _, c := range r.Status.Conditions {
		if isDecision(c.Type) {
			words[0] = string(c.Type)
		}
	}
	if find(r, v1.CertificateFailed) != nil {
		words = append(words, "Failed")
	}
	if len(r.Status.Certificate) > 0 {
		words = append(words, "Issued")
	}
	return strings.Join(words, ",")
}
