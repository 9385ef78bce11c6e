package graph

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/client"
)

const (
	// maxSearched bounds the objects that are listed to find dependents and referrers.
	maxSearched = 100_000
	// parallel is how many requests are under way at once.
	parallel = 8

	asMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	asMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

var errTooMany = errors.New("too many objects")

// backlink is a link as seen from the object that it names. That object must have the uid, if there is one.
type backlink struct {
	link
	nearUID string
}

// listing is the links of one resource's objects, by the ID of what they name.
type listing struct {
	links map[string][]backlink
	err   error
}

// search lists what could name an object of the graph. No server keeps an index from an object to those.
func (b *builder) search(ctx context.Context, root place) error {
	namespace := root.namespace
	if b.options.AllNamespaces {
		namespace = ""
	}
	var resources []*client.Resource
	for _, r := range b.resources {
		// Only what has no namespace can own what has none.
		if r.Keeps() && r.Kind != "Event" && (r.Namespaced || b.declarations[r] != nil || !root.resource.Namespaced) {
			resources = append(resources, r)
		}
	}
	listings := make([]listing, len(resources))
	var searched atomic.Int64
	var lists errgroup.Group
	lists.SetLimit(parallel)
	for i, r := range resources {
		lists.Go(func() error {
			listings[i] = b.list(ctx, r, namespace, &searched)
			if r.Namespaced && namespace == "" && b.options.Namespace != "" && apierrors.IsForbidden(listings[i].err) {
				listings[i].links = b.list(ctx, r, b.options.Namespace, &searched).links
			}
			return nil
		})
	}
	_ = lists.Wait() // Each has its own error.
	return b.index(resources, listings)
}

func (b *builder) list(ctx context.Context, r *client.Resource, namespace string, searched *atomic.Int64) listing {
	api := b.api
	if b.declarations[r] == nil {
		api = api.Accepting(asMetadataList)
	}
	l := listing{links: map[string][]backlink{}}
	l.err = api.List(ctx, r.Path(namespace, ""), func(item json.RawMessage) error {
		if searched.Add(1) > maxSearched {
			return errTooMany
		}
		o, err := b.decode(r, item)
		if err != nil {
			return err
		}
		for _, out := range slices.Concat(o.owners, o.targets) {
			back := backlink{out, out.uid}
			back.far, back.uid = place{resource: r, namespace: o.Metadata.Namespace, name: o.Metadata.Name}, ""
			l.links[out.far.id()] = append(l.links[out.far.id()], back)
		}
		return nil
	})
	return l
}

// index joins the listings, and notes those that are not whole.
func (b *builder) index(resources []*client.Resource, listings []listing) error {
	var forbidden, tooMany []string
	for i, l := range listings {
		for id, links := range l.links {
			b.backlinks[id] = append(b.backlinks[id], links...)
		}
		switch {
		case l.err == nil, apierrors.IsNotFound(l.err):
		case apierrors.IsForbidden(l.err):
			forbidden = append(forbidden, resources[i].String())
		case errors.Is(l.err, errTooMany):
			tooMany = append(tooMany, resources[i].String())
		case client.IsRefusal(l.err):
			b.note("%s were not searched: %v", resources[i], l.err)
		default:
			return l.err
		}
	}
	if forbidden != nil {
		b.note("dependents and referrers may be left out: you may not list all %s", some(forbidden))
	}
	if tooMany != nil {
		b.note("the search ended after %d objects, before the last of the %s", maxSearched, some(tooMany))
	}
	if b.catalog.Unknown != nil {
		b.note("%s could not be searched: the server cannot tell what is there", some(b.catalog.Unknown))
	}
	return nil
}

// some words a list, of which a reader wants only the start.
func some(names []string) string {
	const most = 5
	if len(names) > most+1 {
		return fmt.Sprintf("%s and %d other resources", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
