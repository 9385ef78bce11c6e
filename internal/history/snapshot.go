package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
)

// object is an object of any kind. The zero object is an absent one.
type object struct {
	*unstructured.Unstructured
	resource *client.Resource
}

func parseObject(data []byte) (object, error) {
	o := object{Unstructured: &unstructured.Unstructured{}}
	return o, kjson.UnmarshalCaseSensitivePreserveInts(data, &o.Object)
}

func (o object) exists() bool { return o.Unstructured != nil }

func (o object) key() key { return key{o.resource.String(), o.GetNamespace(), o.GetName()} }

func (o object) path() string { return o.resource.Path(o.GetNamespace(), o.GetName()) }

func (o object) clone() object { return object{o.DeepCopy(), o.resource} }

// data returns the object's JSON, or nil.
func (o object) data() json.RawMessage {
	if !o.exists() {
		return nil
	}
	data, _ := json.Marshal(o.Object) // It came from JSON.
	return data
}

type key struct{ resource, namespace, name string }

func (k key) String() string { return describe(k.resource, k.namespace, k.name) }

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.namespace, other.namespace), cmp.Compare(k.resource, other.resource), cmp.Compare(k.name, other.name))
}

// differ returns how two versions of an object differ, or nil if they do not.
func differ(k key, before, after object) *change.Difference {
	d := &change.Difference{Resource: k.resource, Namespace: k.namespace, Name: k.name, Before: before.data(), After: after.data()}
	switch {
	case !before.exists() && !after.exists():
		return nil
	case !before.exists():
		d.Type = change.Created
	case !after.exists():
		d.Type = change.Deleted
	default:
		d.Type = change.Updated
		if d.Compare(d.Before, d.After); len(d.Fields) == 0 {
			return nil
		}
	}
	return d
}

// snapshot is some of a cluster's objects at one moment.
type snapshot struct {
	api     *client.Client
	served  *client.Catalog
	objects map[key]object
}

func (s *snapshot) get(ctx context.Context, r *client.Resource, namespace, name string) (object, error) {
	var data json.RawMessage
	if err := s.api.Get(ctx, r.Path(namespace, name), &data); apierrors.IsNotFound(err) {
		return object{}, nil
	} else if err != nil {
		return object{}, err
	}
	o, err := parseObject(data)
	o.resource = r
	return o, err
}

// read adds one object, or without a name all those of a resource. A list passes over the objects whose past has been
// purged, and returns those.
func (s *snapshot) read(ctx context.Context, r *client.Resource, namespace, name string) (purged []key, _ error) {
	if name != "" {
		o, err := s.get(ctx, r, namespace, name)
		if err == nil && o.exists() {
			s.objects[o.key()] = o
		}
		return nil, err
	}
	for others := fields.Everything(); ; {
		err := s.api.List(ctx, r.Path(namespace, "")+"?fieldSelector="+url.QueryEscape(others.String()), func(item json.RawMessage) error {
			o, err := parseObject(item)
			if o.resource = r; err == nil {
				o.SetGroupVersionKind(r.GroupVersionKind)
				s.objects[o.key()] = o
			}
			return err
		})
		cause, isPurged := apierrors.StatusCause(err, change.CausePurged)
		_, name, _ := strings.Cut(cause.Message, "/")
		k := key{resource: r.String(), name: name}
		if !isPurged || slices.Contains(purged, k) {
			return purged, err
		}
		purged, others = append(purged, k), fields.AndSelectors(others, fields.OneTermNotEqualSelector("metadata.name", name))
	}
}

// pair is the same selection at two moments, and what could be read at only one of them or at neither.
type pair struct {
	from, to *snapshot
	notes    []string
}

// readPair reads a selection at two moments, of which an empty one is the present. A resource is read in the same
// version at both, if there is one that both served.
func readPair(ctx context.Context, api *client.Client, s Selection, from, to Moment) (*pair, error) {
	if strings.Contains(api.URL(), "/at/") {
		return nil, ErrPastKubeconfig
	}
	var sides [2]*snapshot
	for i, m := range [2]Moment{from, to} {
		side := &snapshot{api: api, objects: map[key]object{}}
		if m != "" {
			side.api = api.Under(m.Prefix())
		}
		var err error
		if side.served, err = side.api.Discover(ctx); err != nil {
			return nil, api.ExplainRoute(err)
		}
		sides[i] = side
	}
	p := &pair{from: sides[0], to: sides[1]}
	both := &client.Catalog{Resources: slices.Concat(p.to.served.Resources, p.from.served.Resources)}
	// What another server keeps is served today, and at no moment.
	latest, err := api.Under(Now.Prefix()).Discover(ctx)
	if err != nil {
		return nil, err
	}
	hasPast := func(r *client.Resource) bool {
		return latest.Versions(r.GroupKind()) != nil || p.from.served.Versions(r.GroupKind()) != nil || to != ""
	}
	if s.Resource != "" {
		r, err := both.Resolve(s.Resource)
		if err != nil {
			return nil, err
		}
		if !r.Keeps() || !hasPast(r) {
			return nil, fmt.Errorf("the server itself keeps no %s, so they have no past", r)
		}
		if r.Namespaced && s.Namespace == "" && s.Name != "" {
			return nil, errors.New("an object is in one namespace; name that with -n")
		}
		return p, p.read(ctx, r, s.Namespace, s.Name)
	}
	return p, p.readAll(ctx, both.Kept(), s.Namespace, hasPast)
}

// readAll reads the resources that the user may, and fails if there is none.
func (p *pair) readAll(ctx context.Context, resources []*client.Resource, namespace string, hasPast func(*client.Resource) bool) error {
	var forbidden []string
	var refusal error
	readable := false
	for _, r := range resources {
		if change.Fleeting(r.String()) || namespace != "" && !r.Namespaced {
			continue
		}
		if !hasPast(r) {
			p.notes = append(p.notes, "Left out, as another server keeps them: "+r.String())
		} else if err := p.read(ctx, r, namespace, ""); apierrors.IsForbidden(err) {
			forbidden, refusal = append(forbidden, r.String()), cmp.Or(refusal, err)
		} else if readable = true; err != nil {
			return err
		}
	}
	if !readable {
		return refusal
	}
	if len(forbidden) > 0 {
		p.notes = append(p.notes, "Left out, as you may not read them or their past: "+strings.Join(forbidden, ", "))
	}
	return nil
}

// read adds a resource to both sides, or to neither.
func (p *pair) read(ctx context.Context, r *client.Resource, namespace, name string) error {
	versions := [2][]*client.Resource{p.from.served.Versions(r.GroupKind()), p.to.served.Versions(r.GroupKind())}
	in := func(all []*client.Resource, version string) int {
		return slices.IndexFunc(all, func(r *client.Resource) bool { return r.Version == version })
	}
	version := r.Version
	for _, other := range versions[1] {
		if (in(versions[0], version) < 0 || in(versions[1], version) < 0) && in(versions[0], other.Version) >= 0 {
			version = other.Version
		}
	}
	var unknown []key
	var err error
	for i, side := range [2]*snapshot{p.from, p.to} {
		if len(versions[i]) > 0 && err == nil {
			var purged []key
			purged, err = side.read(ctx, versions[i][max(0, in(versions[i], version))], namespace, name)
			unknown = append(unknown, purged...)
		}
	}
	for _, side := range [2]*snapshot{p.from, p.to} {
		maps.DeleteFunc(side.objects, func(k key, _ object) bool {
			return k.resource == r.String() && (err != nil || slices.Contains(unknown, key{resource: k.resource, name: k.name}))
		})
	}
	for _, k := range slices.Compact(unknown) {
		p.notes = append(p.notes, "Left out, as its past has been purged: "+k.String())
	}
	return err
}

// keys returns those of both sides, in order.
func (p *pair) keys() []key {
	all := slices.AppendSeq(slices.Collect(maps.Keys(p.from.objects)), maps.Keys(p.to.objects))
	slices.SortFunc(all, key.compare)
	return slices.Compact(all)
}

// Diff returns how a selection differs between two moments, and remarks on what it could not compare. Without to, the
// second is the present.
func Diff(ctx context.Context, api *client.Client, s Selection, from, to Moment) (all []*change.Difference, notes []string, _ error) {
	p, err := readPair(ctx, api, s, from, to)
	if err != nil {
		return nil, nil, err
	}
	keys := p.keys()
	if s.Name != "" && len(keys) == 0 {
		return nil, nil, fmt.Errorf("%s/%s existed at neither moment; check its name and -n", s.Resource, s.Name)
	}
	all = []*change.Difference{}
	for _, k := range keys {
		if d := differ(k, p.from.objects[k], p.to.objects[k]); d != nil {
			all = append(all, d)
		}
	}
	return all, p.notes, nil
}
