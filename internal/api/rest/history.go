package rest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// A page of changes ends at whichever of these it reaches first. The last two count changes that it passes over too.
const (
	usualChanges, mostChanges = 500, 5000
	mostVisited               = 10_000
	mostVisitedBytes          = 16 << 20
)

// subject is what a request to the history API is about. Empty parts stand for all.
type subject struct{ resource, namespace, name string }

func (sub subject) attributes(who user.Info, verb string) *authorizer.AttributesRecord {
	r := schema.ParseGroupResource(sub.resource)
	a := &authorizer.AttributesRecord{
		User: who, Verb: verb, ResourceRequest: true, APIGroup: r.Group, APIVersion: "*", Resource: r.Resource,
		Namespace: sub.namespace, Name: sub.name,
	}
	if sub.resource == "namespaces" {
		a.Namespace = sub.name
	}
	return a
}

// may returns the refusal of the first verb that a user lacks.
func (s *Service) may(ctx context.Context, now *catalog.Reader, who user.Info, sub subject, verbs ...string) error {
	for _, verb := range verbs {
		a := sub.attributes(who, verb)
		if err := s.Authorizer.Authorize(ctx, now, a).Refusal(a); err != nil {
			return err
		}
	}
	return nil
}

func (sub subject) readVerbs() []string {
	if sub.name != "" {
		return []string{"get", HistoryVerb}
	}
	return []string{"list", HistoryVerb}
}

func (s *Service) mayRecall(ctx context.Context, now *catalog.Reader, who user.Info, sub subject) error {
	return s.may(ctx, now, who, sub, sub.readVerbs()...)
}

// isPrivate holds for what the server keeps for itself, such as its keys.
func isPrivate(now *catalog.Reader, resource string) bool {
	return strings.HasSuffix(resource, "."+keelsonv1.GroupName) && now.Catalog.Resource(resource) == nil
}

// locate authorizes a request about one resource, and returns its subject as it is stored. Whether a kind once existed
// is told only after that.
func (s *Service) locate(ctx context.Context, now *catalog.Reader, who user.Info, sub subject, verbs ...string) (subject, error) {
	e := now.Catalog.Resource(sub.resource)
	if e == nil {
		err := s.may(ctx, now, who, sub, verbs...)
		if err == nil && !isPrivate(now, sub.resource) {
			e, err = s.lastServed(ctx, now, sub.resource)
		}
		if err != nil {
			return sub, err
		}
	}
	if e == nil || e.Kind.Do != nil {
		missing := apierrors.NewNotFound(schema.GroupResource{Resource: "resource"}, sub.resource)
		missing.ErrStatus.Message += "; name one that keeps objects, or once did, as PLURAL.GROUP"
		return sub, missing
	}
	if !e.Kind.Namespaced {
		sub.namespace = ""
	} else if sub.name != "" && sub.namespace == "" {
		return sub, badRequest("%s are in namespaces; name the object's", sub.resource)
	}
	err := s.may(ctx, now, who, sub, verbs...)
	sub.resource = e.Resource
	return sub, err
}

// History is a request to the history API, and how far it has got.
type History struct {
	// Follow is set if the client wants to go on from the last page.
	Follow bool

	asked                subject
	user, since, until   string
	recent               time.Duration
	limit                int
	objects, isContinued bool
	place                place
}

// place is the content of a continue token. It holds no right: each page is authorized anew.
type place struct {
	After   state.Cursor `json:"after"`
	Through state.Cursor `json:"through,omitempty"`
}

func readSubject(query url.Values, others ...string) (subject, error) {
	for name, values := range query {
		if !slices.Contains(append(others, "resource", "namespace", "name", "timeout"), name) || len(values) > 1 {
			return subject{}, badRequest("the parameter %.64q is unknown or repeated", name)
		}
	}
	sub := subject{query.Get("resource"), query.Get("namespace"), query.Get("name")}
	if sub.name != "" && sub.resource == "" {
		return sub, badRequest("a name needs a resource, such as resource=deployments.apps")
	}
	if sub.namespace == storage.Forgotten {
		return sub, badRequest("no namespace has that name")
	}
	return sub, nil
}

// ParseHistory reads the parameters of a request to the history API.
func ParseHistory(query url.Values) (h *History, err error) {
	h = &History{user: query.Get("user"), since: query.Get("since"), until: query.Get("until")}
	if h.asked, err = readSubject(query, "user", "since", "recent", "until", "objects", "follow", "limit", "continue"); err != nil {
		return nil, err
	}
	for name, into := range map[string]*bool{"objects": &h.objects, "follow": &h.Follow} {
		if *into, err = strconv.ParseBool(cmp.Or(query.Get(name), "false")); err != nil {
			return nil, badRequest("%s is true or false", name)
		}
	}
	h.limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(usualChanges)))
	if err != nil || h.limit < 1 || h.limit > mostChanges {
		return nil, badRequest("limit is a number from 1 to %d", mostChanges)
	}
	if h.recent, err = time.ParseDuration(cmp.Or(query.Get("recent"), "0")); err != nil || h.recent < 0 || h.recent > 0 && h.since != "" {
		return nil, badRequest("recent is a duration such as 1h, in place of since")
	}
	if h.Follow && h.until != "" {
		return nil, badRequest("follow has no end; leave out until")
	}
	if token := query.Get("continue"); token != "" {
		data, err := base64.RawURLEncoding.DecodeString(token)
		if h.isContinued = true; err != nil || json.Unmarshal(data, &h.place) != nil || h.place.After == nil {
			return nil, badRequest("the continue token is not one that this route returned; ask again without it")
		}
	}
	return h, nil
}

// Changes returns the next page of a history, and moves that on. With Follow it can be called again.
func (s *Service) Changes(ctx context.Context, now *catalog.Reader, who user.Info, h *History) (*change.List, error) {
	list, sub := change.NewList(), h.asked
	var readable func(resource string) bool
	var failure error
	judge := func() error {
		if sub.resource == "" {
			readable, list.Restricted = s.feedRights(ctx, now, who, sub.namespace, &failure)
		} else if sub, failure = s.locate(ctx, now, who, h.asked, h.asked.readVerbs()...); failure == nil {
			readable, failure = func(resource string) bool { return resource == sub.resource }, s.Store.SyncFor(ctx, sub.resource)
		}
		return failure
	}
	if err := judge(); err != nil {
		return nil, err
	}
	trail := &state.Trail{Workspace: now.Workspace, Resources: []string{sub.resource}, Namespace: sub.namespace, Name: sub.name}
	if h.user == "" {
		trail.Wanted = h.limit
	}
	err := s.span(ctx, h, trail, readable)
	// The page may end later than the view that it was judged in, and must show nothing from after a right was taken.
	if latest := s.Reader(now.Workspace); err == nil && latest.View.Revision != now.View.Revision {
		now = latest
		err = judge()
	}
	if err == nil && sub.resource == "" {
		trail.Resources, err = s.Store.Changed(ctx, trail)
		trail.Resources = slices.DeleteFunc(trail.Resources, func(resource string) bool { return !readable(resource) })
	}
	if err := cmp.Or(err, failure); err != nil {
		return nil, err
	}
	more, err := s.fill(ctx, now, h, trail, list)
	if err != nil {
		return nil, err
	}
	h.place, h.isContinued = place{After: trail.After}, true
	if !h.Follow {
		h.place.Through = trail.Through
	}
	if list.Metadata.ResourceVersion = strconv.FormatInt(trail.Through[""], 10); more || h.Follow {
		data, _ := json.Marshal(h.place) // Strings and integers always encode.
		list.Metadata.Continue = base64.RawURLEncoding.EncodeToString(data)
	}
	list.More = more
	return list, nil
}

// feedRights returns which resources a user's feed has, and whether it lacks any that are served. If it has none, or
// an authorizer fails then or later, that is left in failure.
func (s *Service) feedRights(
	ctx context.Context, now *catalog.Reader, who user.Info, namespace string, failure *error,
) (readable func(resource string) bool, restricted bool) {
	var refusal error
	known := map[string]bool{}
	readable = func(resource string) bool {
		allowed, asked := known[resource]
		if !asked && !change.Fleeting(resource) && !isPrivate(now, resource) {
			err := s.mayRecall(ctx, now, who, subject{resource: resource, namespace: namespace})
			if allowed = err == nil; apierrors.IsForbidden(err) {
				refusal = cmp.Or(refusal, err)
			} else {
				*failure = cmp.Or(*failure, err)
			}
			known[resource] = allowed
		}
		return allowed
	}
	some := false
	for _, e := range now.Catalog.Served() {
		if e.Kind.Do == nil && (namespace == "" || e.Kind.Namespaced) && readable(e.Resource) {
			some = true
			*failure = cmp.Or(*failure, s.Store.SyncFor(ctx, e.Resource))
		}
	}
	if !some {
		*failure = cmp.Or(*failure, refusal)
	}
	return readable, refusal != nil
}

// span gives a trail its two ends.
func (s *Service) span(ctx context.Context, h *History, t *state.Trail, want func(resource string) bool) (err error) {
	cursor := func(text string) (state.Cursor, state.Moment, error) {
		m, err := s.Store.Moment(ctx, t.Workspace, text)
		if err != nil {
			return nil, m, err
		}
		c, err := s.Store.CursorAt(ctx, m, want)
		return c, m, err
	}
	var end state.Moment
	if t.After, t.Through = h.place.After, h.place.Through; t.Through == nil {
		if t.Through, end, err = cursor(cmp.Or(h.until, "now")); err != nil {
			return err
		}
	}
	switch {
	case h.isContinued:
	case h.since != "":
		t.After, _, err = cursor(h.since)
		if e, ok := errors.AsType[*state.HorizonError](err); ok && e.Start {
			t.After, err = state.Cursor{}, nil // To ask from before the first change is no fault.
		}
	case h.recent > 0:
		if t.After, _, err = cursor(end.Time.Add(-h.recent).Format(time.RFC3339Nano)); errors.Is(err, storage.ErrCompacted) {
			t.After, err = state.Cursor{}, nil
		}
		t.AsKept = true
	default:
		t.After, t.AsKept = state.Cursor{}, true
	}
	return err
}

// fill adds a trail's next changes to a list, and reports whether more follow.
func (s *Service) fill(ctx context.Context, now *catalog.Reader, h *History, t *state.Trail, list *change.List) (bool, error) {
	kinds := map[string]string{}
	for i := 0; i < len(t.Resources) && h.objects; i++ {
		if e, err := s.lastServed(ctx, now, t.Resources[i]); err != nil {
			return false, err
		} else if e != nil {
			kinds[t.Resources[i]] = e.Kind.Kind
		}
	}
	visited, bytes := 0, 0
	more, horizon, err := s.Store.Walk(ctx, t, func(e *state.Edit) bool {
		visited, bytes = visited+1, bytes+len(e.Body)
		if h.user == "" || h.user == e.User {
			c := describeEdit(e)
			if s.Store.For(e.Resource).Apart() {
				c.Revision = 0
			}
			if h.objects {
				c.Before, c.After = codec.AsStored(kinds[e.Resource], e.Old), codec.AsStored(kinds[e.Resource], e.New)
				bytes += len(c.Before)
			}
			list.Items = append(list.Items, c)
		}
		return len(list.Items) < h.limit && visited < mostVisited && bytes < mostVisitedBytes
	})
	if horizon != nil {
		list.Horizon = &change.Moment{Revision: horizon.Revision, Time: horizon.Recorded.UTC()}
	}
	return more, err
}

func describeEdit(e *state.Edit) change.Change {
	c := change.Change{
		Revision: e.Revision, Recorded: e.Recorded.UTC(), Valid: e.Valid.UTC(), User: e.User, Verb: e.Verb, Subresource: e.Subresource,
		Purged:     e.Existed && e.Old == nil || e.Exists && e.New == nil,
		Difference: change.Difference{Type: change.Updated, Resource: e.Resource, Namespace: e.Namespace, Name: e.Name},
	}
	switch {
	case e.First && e.Verb != "create":
		c.Type = change.Earliest
	case !e.Exists:
		c.Type = change.Deleted
	case !e.Existed:
		c.Type = change.Created
	case !c.Purged:
		c.Compare(e.Old.JSON(), e.New.JSON())
	}
	return c
}

// PurgeVerb is the right to erase the past of a resource's objects.
const PurgeVerb = "purge"

// Purge erases the past of the object that a query names.
func (s *Service) Purge(ctx context.Context, now *catalog.Reader, who user.Info, query url.Values) (*change.Purged, error) {
	sub, err := readSubject(query, "dryRun")
	if err != nil {
		return nil, err
	}
	if sub.name == "" || query.Has("dryRun") && query.Get("dryRun") != "All" {
		return nil, badRequest("a purge takes the resource, namespace and name of one object, and perhaps dryRun=All")
	}
	if sub, err = s.locate(ctx, now, who, sub, PurgeVerb); err != nil {
		return nil, err
	}
	if err := s.Store.SyncFor(ctx, sub.resource); err != nil {
		return nil, err
	}
	key := now.Key(sub.resource, sub.namespace, sub.name)
	answer := &change.Purged{Resource: sub.resource, Namespace: sub.namespace, Name: sub.name, Exists: s.Store.View().Get(key) != nil}
	trail := &state.Trail{Workspace: now.Workspace, Resources: []string{sub.resource}, Namespace: sub.namespace, Name: sub.name}
	if err = s.span(ctx, &History{}, trail, func(resource string) bool { return resource == sub.resource }); err == nil {
		_, _, err = s.Store.Walk(ctx, trail, func(*state.Edit) bool { answer.Known = true; return false })
	}
	if err != nil || query.Has("dryRun") {
		return answer, err
	}
	// Even of an object whose past has run out, the files may have traces.
	if err = s.Store.Purge(ctx, key); errors.Is(err, errors.ErrUnsupported) {
		answer.Warning, err = err.Error(), nil
	}
	return answer, err
}
