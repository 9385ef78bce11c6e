package transfer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/client"
)

// listAttempts is how often a list starts again whose first page has become too old.
const listAttempts = 3

// Read returns all the objects of a cluster, and writes nothing to it. Each resource is as of one moment. If the
// objects are meant for a destination, they are read in versions that it serves.
func (c *Cluster) Read(ctx context.Context, destination *Cluster, progress Progress) (*Inventory, error) {
	v := &Inventory{whole: true}
	served, aggregated, err := c.discover(ctx)
	if err != nil {
		return nil, err
	}
	for _, version := range aggregated {
		v.Report.skip("APIs that another server stands behind, which keeps their data", version)
	}
	var wanted catalog
	if destination != nil {
		if wanted, _, err = destination.discover(ctx); err != nil {
			return nil, err
		}
	}
	if served[schema.GroupKind{Kind: "Event"}] != nil {
		delete(served, schema.GroupKind{Group: "events.k8s.io", Kind: "Event"}) // It shows the same objects.
	}

	// Reading a custom kind in its storage version spares the conversion webhook, on both sides.
	storedIn := map[schema.GroupKind]string{}
	for _, kind := range slices.SortedFunc(maps.Keys(served), definitionsFirst) {
		versions := served[kind]
		at := slices.IndexFunc(versions, func(r *client.Resource) bool { return r.Version == storedIn[kind] })
		if at < 0 {
			at = max(0, slices.IndexFunc(versions, func(r *client.Resource) bool { return wanted.find(r.GroupVersionKind) != nil }))
		}
		objects, err := c.list(ctx, versions[at], func(read int) { progress("Reading", int64(len(v.objects)+read), 0) })
		switch {
		case apierrors.IsNotFound(err): // Its definition has just gone.
		case client.IsRefusal(err):
			v.whole = v.whole && kind.String() != definitionKind
			v.Report.fail("it cannot be listed: "+err.Error(), versions[at].String())
		case err != nil:
			return nil, fmt.Errorf("list %s: %w", versions[at], err)
		}
		for _, o := range objects {
			if v.add(o); o.is(definitionKind) {
				defined, version := definedBy(o)
				storedIn[defined] = version
			}
		}
	}
	return v, nil
}

func definitionsFirst(a, b schema.GroupKind) int {
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
}

// definedBy returns the kind that a definition defines, and the version in which that is stored.
func definedBy(definition *object) (kind schema.GroupKind, version string) {
	spec := definition.hints().Spec
	for _, v := range spec.Versions {
		if v.Storage {
			version = v.Name
		}
	}
	return schema.GroupKind{Group: spec.Group, Kind: spec.Names.Kind}, version
}

func (c *Cluster) list(ctx context.Context, r *client.Resource, progress func(read int)) (objects []*object, err error) {
	for range listAttempts {
		if objects, err = c.listOnce(ctx, r, progress); !apierrors.IsResourceExpired(err) {
			break
		}
	}
	return objects, err
}

func (c *Cluster) listOnce(ctx context.Context, r *client.Resource, progress func(read int)) (objects []*object, err error) {
	listed := metav1.TypeMeta{APIVersion: r.GroupVersion().String(), Kind: r.Kind}
	err = c.api.List(ctx, r.Path("", ""), func(item json.RawMessage) error {
		o, err := parseObject(item, listed)
		objects = append(objects, o)
		progress(len(objects))
		return err
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}
