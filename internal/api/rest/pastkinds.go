package rest

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// CatalogFor returns a catalog that has a resource as it was served at a moment, or lacks it if it was not.
func (s *Service) CatalogFor(
	ctx context.Context, now *catalog.Reader, m state.Moment, resource schema.GroupResource,
) (*catalog.Catalog, error) {
	name := resource.String()
	if e := now.Catalog.Resource(name); e != nil && (e.Origin == nil || e.Origin.Revision <= m.Revision) {
		return now.Catalog, nil
	}
	definitions, err := s.definitionsAt(ctx, now.Key(crd.Resource, "", name), m)
	if err != nil {
		return nil, err
	}
	if obj, found := definitions[name]; found && obj == nil {
		if now.Catalog.Resource(name) != nil {
			return now.Catalog, nil // The objects' past is there, though their definition's is not.
		}
		return nil, &state.PurgedError{Key: now.Key(crd.Resource, "", name)}
	}
	return s.catalogOf(now.Workspace, definitions), nil
}

// CatalogAt returns what was served at a moment. Anyone may read discovery, so a kind is shown as it was only to one
// who may read the past of its objects somewhere, or of its definition. To others it is as it is today.
func (s *Service) CatalogAt(ctx context.Context, now *catalog.Reader, m state.Moment, who user.Info) (*catalog.Catalog, error) {
	all := now.Key(crd.Resource, "", "")
	then, err := s.definitionsAt(ctx, all, m)
	if err != nil {
		return nil, err
	}
	shown := map[string]*state.Object{}
	for obj := range now.View.Collection(all.Scope).From("", "") {
		shown[obj.Name] = obj
	}
	same := true
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(then)), maps.Keys(shown)) {
		was, existed := then[name]
		if is := shown[name]; was == is || existed && was == nil || was != nil && is != nil && was.Revision == is.Revision {
			continue
		}
		r := schema.ParseGroupResource(name)
		objects := authorizer.AttributesRecord{User: who, Verb: HistoryVerb, ResourceRequest: true, APIGroup: r.Group, Resource: r.Resource}
		if s.Authorizer.AllowsSomewhere(ctx, now, objects) || s.mayRecall(ctx, now, who, subject{crd.Resource, "", name}) == nil {
			shown[name], same = was, false
		}
	}
	if same {
		return now.Catalog, nil
	}
	return s.catalogOf(now.Workspace, shown), nil
}

// definitionsAt returns definitions by their names, with nil for one that has been purged. Objects may be valid from before
// their definition was made, so those count that were recorded by the moment, and besides any that were there at its valid time.
func (s *Service) definitionsAt(ctx context.Context, selection storage.Key, m state.Moment) (map[string]*state.Object, error) {
	found := map[string]*state.Object{}
	asked := state.Recollection{Key: selection, Revision: m.Revision}
	rounds := []state.Recollection{asked}
	if asked.Valid = m.Valid; !m.Valid.IsZero() {
		rounds = []state.Recollection{asked, rounds[0]}
	}
	for _, asked := range rounds {
		recalled, err := s.recallDefinitions(ctx, asked)
		if err != nil {
			return nil, err
		}
		for obj := range recalled.From("", "") {
			found[obj.Name] = obj
		}
		for _, obj := range recalled.Purged {
			found[obj.Name] = nil
		}
	}
	return found, nil
}

// recallDefinitions takes its turn among the lists of the past if it reads them all, which anyone's discovery does.
func (s *Service) recallDefinitions(ctx context.Context, asked state.Recollection) (*state.Recalled, error) {
	recall := func() (*state.Recalled, error) {
		return s.Store.Recall(ctx, asked, func(rest, _ *state.Object) (*state.Object, error) { return rest, nil })
	}
	if asked.Name != "" {
		return recall()
	}
	held, release := context.WithCancel(ctx)
	defer release()
	list, err := s.pastLists.read(held, nil, recollection{}, recall)
	if err != nil {
		return nil, err
	}
	return list.Recalled, nil
}

// catalogOf keeps what it builds for a while, since a client's next request is most likely for the same moment.
func (s *Service) catalogOf(workspace int64, byName map[string]*state.Object) *catalog.Catalog {
	var definitions []*state.Object
	key := binary.AppendVarint(nil, workspace)
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if obj := byName[name]; obj != nil {
			definitions, key = append(definitions, obj), binary.AppendVarint(key, obj.Revision)
		}
	}
	c, ok := s.pastCatalogs.Get(string(key))
	if !ok {
		c = s.Catalogs.Of(workspace, slices.Values(definitions))
		s.pastCatalogs.Put(string(key), c)
	}
	return c
}

// lastServed returns what serves a resource, or else what last did as far as its definition is kept, or nil.
func (s *Service) lastServed(ctx context.Context, now *catalog.Reader, resource string) (*catalog.Endpoint, error) {
	if e := now.Catalog.Resource(resource); e != nil {
		return e, nil
	}
	last := now.View.Get(now.Key(crd.Resource, "", resource))
	trail := &state.Trail{
		Workspace: now.Workspace, Resources: []string{crd.Resource}, Name: resource,
		After: state.Cursor{}, Through: state.Cursor{"": now.View.Revision}, AsKept: true,
	}
	_, _, err := s.Store.Walk(ctx, trail, func(e *state.Edit) bool {
		if e.New != nil {
			last = e.New
		}
		return true
	})
	if err != nil || last == nil {
		return nil, err
	}
	return s.catalogOf(now.Workspace, map[string]*state.Object{resource: last}).Stored(resource), nil
}
