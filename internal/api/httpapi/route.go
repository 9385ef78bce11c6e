package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
)

// route is what a request's method and URL ask for. It is worked out without the catalog, so that
// authorization comes first and a stranger cannot tell what exists.
type route struct {
	authorizer.AttributesRecord
	// within and named are the namespace and the name in the path. For authorization a namespace is also
	// within itself, and a list that selects one name has that name.
	within, named string
	// malformed is set for a path that no endpoint can have.
	malformed bool
	// deep is set if the path goes on after the subresource.
	deep bool

	query    url.Values
	queryErr error
}

func parseRoute(r *http.Request) route {
	var rt route
	rt.Path = r.URL.Path
	if r.URL.RawQuery != "" {
		rt.query, rt.queryErr = url.ParseQuery(r.URL.RawQuery)
	}
	var array [10]string
	parts := array[:0]
	for part := range strings.SplitSeq(strings.Trim(rt.Path, "/"), "/") {
		if parts = append(parts, part); len(parts) == len(array) {
			break
		}
	}

	switch {
	case len(parts) >= 3 && parts[0] == "api":
		rt.APIVersion, parts = parts[1], parts[2:]
	case len(parts) >= 4 && parts[0] == "apis":
		rt.APIGroup, rt.APIVersion, rt.malformed, parts = parts[1], parts[2], parts[1] == "", parts[3:]
	default:
		if parts[0] == "keelson" {
			// An extra slash must not take a backup past an audit rule, or past a webhook that denies it.
			rt.Path = "/" + strings.Trim(rt.Path, "/")
		}
		rt.Verb = strings.ToLower(r.Method)
		return rt
	}
	rt.ResourceRequest = true
	watchPath := parts[0] == "watch" && len(parts) > 1
	if watchPath {
		parts = parts[1:]
	}
	rt.locate(parts)
	rt.Verb = rt.verb(r.Method, watchPath)
	if rt.Verb == "list" || rt.Verb == "watch" || rt.Verb == "deletecollection" {
		rt.narrow(rt.query.Get("fieldSelector"))
	}
	return rt
}

// locate reads [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func (rt *route) locate(parts []string) {
	whole := parts
	if parts[0] == "namespaces" && len(parts) > 1 {
		rt.Namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			rt.within, parts = parts[1], parts[2:]
		}
	}
	rt.Resource = parts[0]
	if len(parts) > 1 {
		rt.named, rt.Name = parts[1], parts[1]
	}
	if len(parts) > 2 {
		rt.Subresource = parts[2]
	}
	rt.deep = len(parts) > 3
	rt.malformed = rt.malformed || slices.Contains(whole[:len(whole)-max(len(parts)-3, 0)], "")
}

// verb returns "" for a method that has no meaning on a resource.
func (rt *route) verb(method string, watchPath bool) string {
	collection := rt.named == ""
	switch {
	case watchPath && method != http.MethodGet:
		return ""
	case watchPath, method == http.MethodGet && collection && isSet(rt.query["watch"]):
		return "watch"
	case method == http.MethodGet && collection:
		return "list"
	case method == http.MethodGet, rt.Subresource == "proxy" && (method == http.MethodHead || method == http.MethodOptions):
		return "get"
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodPatch:
		return "patch"
	case method == http.MethodDelete && collection:
		return "deletecollection"
	case method == http.MethodDelete:
		return "delete"
	}
	return ""
}

// isSet reads a boolean parameter, which is true for anything but absence, "0" and "false".
func isSet(values []string) bool {
	return len(values) > 0 && values[0] != "0" && !strings.EqualFold(values[0], "false")
}

// narrow tells authorization what a field selector limits the request to. One that cannot be read limits nothing.
func (rt *route) narrow(fieldSelector string) {
	if fieldSelector == "" {
		return
	}
	selector, err := fields.ParseSelector(fieldSelector)
	if err != nil {
		return
	}
	rt.FieldSelectorRequirements = selector.Requirements()
	if rt.named == "" && rt.Verb != "deletecollection" {
		rt.Name, _ = selector.RequiresExactMatch("metadata.name")
	}
}

// endpoint finds what serves the route.
func (rt *route) endpoint(c *catalog.Catalog) (*catalog.Endpoint, error) {
	resource := schema.GroupVersionResource{Group: rt.APIGroup, Version: rt.APIVersion, Resource: rt.Resource}
	e := c.Find(resource, rt.Subresource)
	malformed := rt.malformed || rt.deep && (e == nil || e.Stream == nil || !e.Stream.Subpaths)
	if e == nil || malformed {
		// A subresource that a custom kind lacks is reported as the object's absence, as clients are used to.
		if main := c.Find(resource, ""); main != nil && main.Origin != nil && !malformed {
			return nil, apierrors.NewNotFound(resource.GroupResource(), rt.named)
		}
		return nil, notFound()
	}
	acrossNamespaces := e.Kind.Namespaced && rt.within == ""
	if !e.Kind.Namespaced && rt.within != "" || acrossNamespaces && rt.named != "" {
		return nil, notFound()
	}
	reads := rt.Verb == "list" || rt.Verb == "watch"
	needsName := rt.Verb == "update" || rt.Verb == "patch"
	if !e.Serves(rt.Verb) || acrossNamespaces && !reads || needsName && rt.named == "" ||
		rt.Verb == "create" && rt.named != "" && rt.Subresource == "" {
		return nil, methodNotAllowed()
	}
	for _, name := range [...]string{rt.within, rt.named} {
		if problems := content.IsPathSegmentName(name); len(problems) > 0 {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("the name %q in the path %s", name, problems[0]))
		}
	}
	// Dropping a parameter, as net/url would, could turn a delete by selector into a delete of everything.
	if rt.queryErr != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the query cannot be read: %v; percent-encode its values", rt.queryErr))
	}
	return e, nil
}

// timeout returns how long a write may take.
func (rt *route) timeout() time.Duration {
	if given := rt.query.Get("timeout"); given != "" {
		if asked, err := time.ParseDuration(given); err == nil && asked > 0 {
			return min(asked, requestTimeout)
		}
	}
	return requestTimeout
}

// Clients know these two answers by their words.

func notFound() error {
	return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

func methodNotAllowed() error {
	return rest.Failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		"the server does not allow this method on the requested resource")
}
