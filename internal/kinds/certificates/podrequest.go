package certificates

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

type podRequest = v1.PodCertificateRequest

// The lifetimes of a pod's certificate, in seconds.
const (
	minLifetime     = 60 * 60
	defaultLifetime = 24 * minLifetime
	maxLifetime     = 91 * defaultLifetime
)

func podRequests() *kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "PodCertificateRequest", Plural: "podcertificaterequests", Namespaced: true,
	}
	pod := func(r *podRequest) string { return r.Spec.PodName }
	node := func(r *podRequest) string { return string(r.Spec.NodeName) }
	signer := func(r *podRequest) string { return r.Spec.SignerName }
	column := func(name, description string, cell func(*podRequest) string) kind.Column[*podRequest] {
		return kind.Column[*podRequest]{
			Name: name, Description: description,
			Cell: func(r *podRequest, _ time.Time) any { return cell(r) },
		}
	}
	return kind.Stored(names, kind.Rules[*podRequest]{
		Default: func(r *podRequest) {
			r.Spec.MaxExpirationSeconds = cmp.Or(r.Spec.MaxExpirationSeconds, new(int32(defaultLifetime)))
		},
		Validate: check.With(checkPodRequest),
		Parts:    []kind.Part[*podRequest]{check.StatusOnly(checkOutcome)},
		Fields:   map[string]func(*podRequest) string{"spec.podName": pod, "spec.nodeName": node, "spec.signerName": signer},
		Columns: []kind.Column[*podRequest]{
			kind.NameColumn[*podRequest](),
			column("PodName", "The pod that gets the certificate.", pod),
			column("ServiceAccountName", "The pod's account.", func(r *podRequest) string { return r.Spec.ServiceAccountName }),
			column("NodeName", "The pod's node.", node),
			column("SignerName", "Who is asked to sign.", signer),
			column("State", "What became of the request.", func(r *podRequest) string { return cmp.Or(outcome(r), "Pending") }),
		},
		Traits: quirk.Traits{UpdateNeedsVersion: true},
	})
}

func checkPodRequest(at check.At, r, old *podRequest) {
	at, spec := at.Field("spec"), r.Spec
	if old != nil {
		at.Immutable(spec, old.Spec)
		return
	}
	at.Field("signerName").SignerName(spec.SignerName)
	at.Field("podName").Is(spec.PodName, content.IsDNS1123Subdomain)
	at.Field("serviceAccountName").Is(spec.ServiceAccountName, content.IsDNS1123Subdomain)
	at.Field("nodeName").Is(string(spec.NodeName), content.IsDNS1123Subdomain)
	at.Field("podUID").Present(spec.PodUID != "")
	at.Field("serviceAccountUID").Present(spec.ServiceAccountUID != "")
	at.Field("nodeUID").Present(spec.NodeUID != "")

	longest := int32(maxLifetime)
	if domain, _, _ := strings.Cut(spec.SignerName, "/"); strings.HasSuffix("."+domain, ".kubernetes.io") {
		longest = defaultLifetime
	}
	check.Between(at.Field("maxExpirationSeconds"), ptr.Deref(spec.MaxExpirationSeconds, 0), minLifetime, longest)
	if at := at.Field("stubPKCS10Request"); at.Present(len(spec.StubPKCS10Request) > 0) {
		refuse(at, verifyStub(spec.StubPKCS10Request))
	}
	at = at.Field("unverifiedUserAnnotations")
	for key := range spec.UnverifiedUserAnnotations {
		at.Is(strings.ToLower(key), content.IsPrefixedLabelKey)
	}
	if validation.ValidateAnnotationsSize(spec.UnverifiedUserAnnotations) != nil {
		at.Add(field.TooLong(at.Path(), "", validation.TotalAnnotationSizeLimitB))
	}
}

func verifyStub(der []byte) error {
	stub, err := parseRequest(der)
	if err != nil {
		return err
	}
	supported := false
	switch key := stub.PublicKey.(type) {
	case ed25519.PublicKey:
		supported = true
	case *ecdsa.PublicKey:
		supported = key.Curve != elliptic.P224()
	case *rsa.PublicKey:
		supported = key.N.BitLen() == 3072 || key.N.BitLen() == 4096
	}
	if !supported {
		return errors.New("the key must be Ed25519, ECDSA on P-256, P-384 or P-521, or RSA of 3072 or 4096 bits")
	}
	return nil
}

func isOutcome(c metav1.Condition) bool {
	return c.Type == v1.PodCertificateRequestConditionTypeIssued ||
		c.Type == v1.PodCertificateRequestConditionTypeDenied || c.Type == v1.PodCertificateRequestConditionTypeFailed
}

// outcome returns the type of the condition that ended a request, if one did.
func outcome(r *podRequest) string {
	if i := slices.IndexFunc(r.Status.Conditions, isOutcome); i >= 0 {
		return r.Status.Conditions[i].Type
	}
	return ""
}

func checkOutcome(at check.At, r, old *podRequest) {
	if outcome(old) != "" {
		at.Immutable(r.Status, old.Status)
		return
	}
	status, ended := r.Status, outcome(r)
	at.Field("conditions").Conditions(status.Conditions)
	check.Each(at.Field("conditions"), status.Conditions, func(at check.At, c metav1.Condition) {
		if !isOutcome(c) {
			return
		}
		check.Enum(at.Field("status"), c.Status, metav1.ConditionTrue)
		if c.Type != ended {
			at.Field("type").Invalid(c.Type, "a request has only one of Issued, Denied and Failed")
		}
	})
	if ended == v1.PodCertificateRequestConditionTypeIssued {
		checkIssued(at, r)
	} else if status.CertificateChain != "" || cmp.Or(status.NotBefore, status.BeginRefreshAt, status.NotAfter) != nil {
		at.Invalid(field.OmitValueType{}, "a certificate and its times need the condition Issued")
	}
}

func checkIssued(at check.At, r *podRequest) {
	chain, err := parseCertificates([]byte(r.Status.CertificateChain))
	if err != nil {
		refuse(at.Field("certificateChain"), err)
		return
	}
	leaf := chain[0]
	stub, err := x509.ParseCertificateRequest(r.Spec.StubPKCS10Request)
	if err != nil || !bytes.Equal(stub.RawSubjectPublicKeyInfo, leaf.RawSubjectPublicKeyInfo) {
		refuse(at.Field("certificateChain"), errors.New("the first certificate must be for the key in the request"))
	}
	lifetime := int64(leaf.NotAfter.Sub(leaf.NotBefore) / time.Second)
	if lifetime < minLifetime || lifetime > int64(ptr.Deref(r.Spec.MaxExpirationSeconds, 0)) {
		refuse(at.Field("certificateChain"), errors.New("must last from an hour to spec.maxExpirationSeconds"))
	}
	checkTime(at.Field("notBefore"), r.Status.NotBefore, leaf.NotBefore, leaf.NotBefore)
	checkTime(at.Field("beginRefreshAt"), r.Status.BeginRefreshAt, leaf.NotBefore, leaf.NotAfter)
	checkTime(at.Field("notAfter"), r.Status.NotAfter, leaf.NotAfter, leaf.NotAfter)
}

func checkTime(at check.At, t *metav1.Time, earliest, latest time.Time) {
	if at.Present(t != nil) && (t.Time.Before(earliest) || t.After(latest)) {
		at.Invalid(t, "must agree with the validity of the first certificate")
	}
}
