package differential

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// resource is a stored kind in one version, as a server's discovery describes it.
type resource struct {
	metav1.APIResource
	apiVersion   string
	subresources []metav1.APIResource
}

// String returns a name such as "Deployment.apps/v1".
func (r *resource) String() string { return r.Kind + "." + r.apiVersion }

func (r *resource) has(subresource string) bool {
	return slices.ContainsFunc(r.subresources, func(s metav1.APIResource) bool { return s.Name == r.Name+"/"+subresource })
}

// namespace is where the kind's seeds live. Each kind has its own, so that no quota or limit range
// touches another kind's trials.
func (r *resource) namespace() string {
	return r.Name + "-" + strings.NewReplacer(".", "-", "/", "-").Replace(r.apiVersion)
}

// collection is the URL of the kind's seeds.
func (r *resource) collection() string {
	if r.Namespaced {
		return versionURL(r.apiVersion) + "/namespaces/" + r.namespace() + "/" + r.Name
	}
	return versionURL(r.apiVersion) + "/" + r.Name
}

func versionURL(apiVersion string) string {
	if apiVersion == "v1" {
		return "/api/v1"
	}
	return "/apis/" + apiVersion
}

// asker is a server, or a cache in front of one.
type asker interface {
	ask(context.Context, question) (answer, error)
}

func fetch(ctx context.Context, from asker, url string, into any) error {
	a, err := from.ask(ctx, question{url: url})
	if err != nil {
		return err
	}
	if a.Code != http.StatusOK {
		return fmt.Errorf("get %s: %d %s", url, a.Code, a.Body)
	}
	return json.Unmarshal(a.Body, into)
}

// discover lists the stable, stored kinds that a server has.
func discover(ctx context.Context, from asker) ([]*resource, error) {
	var groups metav1.APIGroupList
	if err := fetch(ctx, from, "/apis", &groups); err != nil {
		return nil, err
	}
	versions := []string{"v1"}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			if stable := !strings.Contains(version.Version, "alpha") && !strings.Contains(version.Version, "beta"); stable {
				versions = append(versions, version.GroupVersion)
			}
		}
	}
	var stored []*resource
	for _, version := range versions {
		var list metav1.APIResourceList
		if err := fetch(ctx, from, versionURL(version), &list); err != nil {
			return nil, err
		}
		for _, entry := range list.APIResources {
			if !slices.Contains(entry.Verbs, "watch") {
				continue
			}
			subresources := slices.DeleteFunc(slices.Clone(list.APIResources), func(s metav1.APIResource) bool {
				return !strings.HasPrefix(s.Name, entry.Name+"/")
			})
			stored = append(stored, &resource{APIResource: entry, apiVersion: version, subresources: subresources})
		}
	}
	return stored, nil
}

// rootField reads the kind's schema from a server.
func (r *resource) rootField(ctx context.Context, from asker) (*field, error) {
	var document json.RawMessage
	if err := fetch(ctx, from, "/openapi/v3"+versionURL(r.apiVersion), &document); err != nil {
		return nil, err
	}
	schemas, err := parseSchemas(document)
	if err != nil {
		return nil, err
	}
	for kind, s := range schemas {
		if kind.Kind == r.Kind && (metav1.GroupVersion{Group: kind.Group, Version: kind.Version}).String() == r.apiVersion {
			return &field{schema: s}, nil
		}
	}
	return nil, fmt.Errorf("the OpenAPI document of %s lacks %s", r.apiVersion, r.Kind)
}
