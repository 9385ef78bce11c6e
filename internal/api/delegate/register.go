package delegate

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/patch"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/refs"
	"github.com/keelson-io/keelson/kind"
)

const (
	// certificateLife is short, since a server that has lost its role must lose its name too.
	certificateLife = 7 * 24 * time.Hour
	// skew is how far a replica's clock may be behind.
	skew = time.Hour
	// maxVersions bounds the APIServices of one group.
	maxVersions = 32
)

// serviceOf returns the Service of a place. For a host it is one that register keeps.
func (g *group) serviceOf(p Place) (namespace, name string) {
	if p.Service != "" {
		return p.Namespace, p.Service
	}
	label, _, _ := strings.Cut(g.name, ".")
	return metav1.NamespaceSystem, fmt.Sprintf("server-%.32s-%.8x", label, sha256.Sum256([]byte(g.name)))
}

func (g *group) certify(_ context.Context, e *Enrollment) (*Trust, error) {
	request, err := x509.ParseCertificateRequest(e.Request)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the certificate request cannot be used: %v", err))
	}
	// The name may be anyone's: only the group's own APIServices and definitions trust this authority.
	namespace, name := g.serviceOf(e.Place)
	now := time.Now()
	certificate, err := g.authority.GroupServers(g.name).Sign(x509.Certificate{
		Subject: pkix.Name{CommonName: "keelson-group-server"}, DNSNames: []string{name + "." + namespace + ".svc"},
		PublicKey: request.PublicKey, NotBefore: now.Add(-skew), NotAfter: now.Add(certificateLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	})
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return &Trust{Certificate: certificate, FrontProxy: g.authority.FrontProxy().CertificatePEM()}, nil
}

type object = map[string]any

// wanted is an object as a merge patch, which makes it whether or not it exists.
type wanted struct {
	resource, apiVersion, kind string
	namespace, name            string
	labels, annotations        object
	spec                       any
}

// register makes the objects by which requests reach the group's server. It first tries them all, so that a refusal
// leaves the group served as it was.
func (g *group) register(ctx context.Context, r *Registration) (struct{}, error) {
	var done struct{}
	if len(r.Versions) == 0 || len(r.Versions) > maxVersions || len(r.Resources) > maxPlurals {
		return done, apierrors.NewBadRequest(fmt.Sprintf("a server has from 1 to %d versions, and at most %d resources", maxVersions, maxPlurals))
	}
	if err := g.checkNeighbours(r); err != nil {
		return done, err
	}
	all, err := g.objectsFor(r)
	for _, dryRun := range [][]string{{metav1.DryRunAll}, nil} {
		for i := 0; i < len(all) && err == nil; i++ {
			if err = g.make(ctx, all[i], dryRun); apierrors.IsAlreadyExists(err) {
				err = g.make(ctx, all[i], dryRun) // The controller of APIServices was first.
			}
		}
	}
	if err != nil {
		return done, err
	}
	existing, err := kind.List[*v1.APIService](g.service.Reader(g.workspace), apiregistration.Resource, "")
	for _, s := range existing {
		if s.Spec.Group == g.name && s.Labels[apiregistration.OwnServerLabel] != "" && !slices.Contains(r.Versions, s.Spec.Version) {
			if _, err := g.service.Do(ctx, g.request("delete", apiregistration.Resource, "", s.Name)); err != nil && !apierrors.IsNotFound(err) {
				return done, err
			}
		}
	}
	return done, err
}

// checkNeighbours refuses to hide a custom kind. An APIService takes a whole version, so the objects of such a kind would
// be out of sight for clients and for the deletion of their namespace.
func (g *group) checkNeighbours(r *Registration) error {
	cluster := g.service.Reader(g.workspace)
	for _, e := range cluster.Catalog.Served() {
		if e.Origin == nil || e.Kind.Group != g.name || !slices.Contains(r.Versions, e.Kind.Version) ||
			slices.ContainsFunc(r.Resources, func(own Resource) bool { return own.Names.Plural == e.Kind.Plural }) {
			continue
		}
		// One that an earlier or a later release of the server has registered is its own to leave out.
		if d := cluster.View.Get(e.Origin.Key); d != nil && !d.Labels().Has(apiregistration.OwnServerLabel) {
			return apierrors.NewBadRequest(fmt.Sprintf("a server takes all of %s, and would hide the objects of the "+
				"CustomResourceDefinition %s; add that kind to the server, or give the server another group", e.Kind.GroupVersion, d.Name))
		}
	}
	return nil
}

// objectsFor has the APIServices before the definitions, so that no write is refused for want of either's rules.
func (g *group) objectsFor(r *Registration) (all []wanted, _ error) {
	namespace, name := g.serviceOf(r.Place)
	bundle := g.authority.GroupServers(g.name).CertificatePEM()
	labels := object{apiregistration.OwnServerLabel: "true", apiregistration.ManagedLabel: nil}
	if r.Place.Service == "" {
		all = append(all, wanted{
			resource: "services", apiVersion: "v1", kind: "Service", namespace: namespace, name: name, labels: labels,
			spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: r.Place.Host},
		})
	}
	// With other kinds the APIService must change, since that is what has discovery read again.
	described, _ := json.Marshal(r.Resources) // It came from JSON.
	for _, version := range r.Versions {
		priority, _ := apiregistration.LocalPriority(g.name, version)
		all = append(all, wanted{
			resource: apiregistration.Resource, apiVersion: v1.SchemeGroupVersion.String(), kind: "APIService", name: version + "." + g.name,
			labels: labels, annotations: object{"keelson.dev/resources-digest": fmt.Sprintf("%.8x", sha256.Sum256(described))},
			spec: object{
				"group": g.name, "version": version, "groupPriorityMinimum": priority.OfGroup, "versionPriority": priority.OfVersion,
				"service":  v1.ServiceReference{Namespace: namespace, Name: name, Port: &r.Place.Port},
				"caBundle": bundle, "insecureSkipTLSVerify": nil,
			},
		})
	}
	for _, resource := range r.Resources {
		scope, err := g.scope(resource.Names.Plural)
		if err != nil {
			return nil, err
		}
		conversion := object{"strategy": apiextensionsv1.NoneConverter, "webhook": nil}
		if len(resource.Versions) > 1 {
			conversion = object{"strategy": apiextensionsv1.WebhookConverter, "webhook": object{
				"conversionReviewVersions": []string{"v1"},
				"clientConfig": object{"url": nil, "caBundle": bundle, "service": apiextensionsv1.ServiceReference{
					Namespace: namespace, Name: name, Port: &r.Place.Port, Path: new(ConvertPath),
				}},
			}}
		}
		all = append(all, g.definition(scope.Resource, resource, labels, conversion))
	}
	return all, nil
}

func (g *group) definition(name string, r Resource, labels, conversion object) wanted {
	anything := &apiextensionsv1.CustomResourceValidation{
		OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
	}
	versions := make([]apiextensionsv1.CustomResourceDefinitionVersion, len(r.Versions))
	for i, version := range r.Versions {
		versions[i] = apiextensionsv1.CustomResourceDefinitionVersion{Name: version, Served: true, Storage: i == 0, Schema: anything}
	}
	scope, annotations := apiextensionsv1.ClusterScoped, object{keelsonv1.ConversionScriptAnnotation: nil, refs.Annotation: nil}
	if r.Namespaced {
		scope = apiextensionsv1.NamespaceScoped
	}
	if r.References != nil {
		annotations[refs.Annotation] = refs.Annotate(r.References)
	}
	return wanted{
		resource: crd.Resource, apiVersion: apiextensionsv1.SchemeGroupVersion.String(), kind: "CustomResourceDefinition",
		name: name, labels: labels, annotations: annotations,
		spec: object{"group": g.name, "names": r.Names, "scope": scope, "versions": versions, "conversion": conversion},
	}
}

// make writes in the caller's name, and through admission. The right to the route stands for those to these objects.
func (g *group) make(ctx context.Context, w wanted, dryRun []string) (err error) {
	r := g.request("patch", w.resource, w.namespace, w.name)
	metadata := object{"name": w.name, "labels": w.labels}
	if w.annotations != nil {
		metadata["annotations"] = w.annotations
	}
	if r.Body, err = json.Marshal(object{"apiVersion": w.apiVersion, "kind": w.kind, "metadata": metadata, "spec": w.spec}); err != nil {
		return err
	}
	r.ContentType, r.Query = string(types.MergePatchType), url.Values{"dryRun": dryRun}
	if !g.service.Reader(g.workspace).Has(w.resource, w.namespace, w.name) {
		r.Verb, r.Name, r.ContentType = "create", "", ""
		if r.Body, err = patch.Merge([]byte("{}"), r.Body); err != nil {
			return err
		}
	}
	_, err = g.service.Do(ctx, r)
	return err
}

func (g *group) request(verb, resource, namespace, name string) *rest.Request {
	return &rest.Request{
		Workspace: g.workspace, Endpoint: g.service.Reader(g.workspace).Catalog.Stored(resource), Verb: verb,
		Namespace: namespace, Name: name, User: g.caller, UserAgent: "keelson-server",
	}
}
