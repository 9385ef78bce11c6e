package delegate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

const (
	// maxBodyBytes has room for a full batch that ends with the largest object, in base64.
	maxBodyBytes   = 32 << 20
	requestTimeout = time.Minute
)

// group is one request of a group's server.
type group struct {
	name      string
	workspace int64
	caller    user.Info
	ticket    *flow.Ticket
	service   *rest.Service
	authority *pki.Authority
}

// Path returns the routes.
func Path(service *rest.Service, authority pki.Source) httpapi.Path {
	serve := func(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
		name, route, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, Prefix), "/")
		if err := CheckGroup(name); err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		g := &group{name, c.Workspace, c.User, c.Ticket, service, authority.Current().For(c.Workspace)}
		w.Header().Set("Content-Type", "application/json")
		switch route {
		case "certify":
			return call(ctx, w, r, g.certify)
		case "register":
			return call(ctx, w, r, g.register)
		case "snapshot":
			var q Query
			if err := read(w, r, &q); err != nil {
				return err
			}
			return g.snapshot(w, &q)
		case "changes":
			defer context.AfterFunc(c.Wait(), cancel)()
			return call(ctx, w, r, g.changes)
		case "past":
			return call(ctx, w, r, g.past)
		case "append":
			return call(ctx, w, r, g.append)
		case "mutate", "validate":
			c.Wait() // There may be webhooks.
			return call(ctx, w, r, func(ctx context.Context, asked *admissionv1.AdmissionRequest) (*Verdict, error) {
				return g.review(ctx, asked, route == "mutate")
			})
		}
		return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
	}
	return httpapi.Path{Pattern: Prefix, Methods: []string{http.MethodPost}, Serve: serve}
}

// CheckGroup refuses a group that this server's own resources are in, or may be one day.
func CheckGroup(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || !strings.Contains(name, ".") {
		return fmt.Errorf("the group %.100q is no domain, such as example.com", name)
	}
	for _, reserved := range []string{"k8s.io", "kubernetes.io", keelsonv1.GroupName} {
		if strings.HasSuffix("."+name, "."+reserved) {
			return fmt.Errorf("the groups under %s cannot have a server of their own; use a domain that is yours", reserved)
		}
	}
	return nil
}

func call[In, Out any](ctx context.Context, w http.ResponseWriter, r *http.Request, do func(context.Context, *In) (Out, error)) error {
	var in In
	if err := read(w, r, &in); err != nil {
		return err
	}
	out, err := do(ctx, &in)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(out)
}

func read(w http.ResponseWriter, r *http.Request, into any) error {
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(into)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d bytes", maxBodyBytes))
	} else if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the body cannot be read: %v", err))
	}
	return nil
}

// review fails only if admission could not be run. A refusal is part of the verdict, with the warnings so far.
func (g *group) review(ctx context.Context, asked *admissionv1.AdmissionRequest, mutating bool) (*Verdict, error) {
	resource := schema.GroupVersionResource{Group: g.name, Version: asked.Resource.Version, Resource: asked.Resource.Resource}
	e := g.service.Reader(g.workspace).Catalog.Find(resource, "")
	if e == nil || e.Origin == nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf(
			"%s have no CustomResourceDefinition that serves %s; restart their server, which registers them",
			resource.GroupResource(), resource.Version))
	}
	told := asked.UserInfo
	who := &user.DefaultInfo{Name: told.Username, UID: told.UID, Groups: told.Groups, Extra: map[string][]string{}}
	for key, values := range told.Extra {
		who.Extra[key] = values
	}
	r := &rest.Request{
		Workspace: g.workspace, Endpoint: e, Verb: strings.ToLower(string(asked.Operation)),
		Namespace: asked.Namespace, Name: asked.Name, User: who,
	}
	changed, err := g.service.Review(ctx, r, asked, mutating)
	verdict := &Verdict{Object: changed, Warnings: r.Warnings}
	if err != nil {
		verdict.Refusal = rest.StatusOf(err)
	}
	return verdict, nil
}
