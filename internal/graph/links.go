package graph

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/refs"
	"github.com/keelson-io/keelson/kind"
)

// place is where an object is, or would be.
type place struct {
	// resource is in the version to read. It is nil if the server has none, and unknown then has what was named.
	resource        *client.Resource
	unknown         refs.Target
	namespace, name string
	// flaw is why no object can be there, and doubt why it cannot be told.
	flaw, doubt string
}

func (p place) id() string {
	resource := p.unknown.Type()
	if p.resource != nil {
		resource = p.resource.String()
	}
	return resource + "/" + p.namespace + "/" + p.name
}

// link is an edge as one of its ends knows it.
type link struct {
	// far is the other end, and uid its uid if the link depends on that.
	far      place
	uid      string
	relation Relation
	field    string
	// idle is set if the near end has no use for the far one at present.
	optional, idle bool
}

// object is what the graph reads of any object, besides its references.
type object struct {
	Metadata struct {
		Namespace         string                  `json:"namespace"`
		Name              string                  `json:"name"`
		UID               string                  `json:"uid"`
		DeletionTimestamp string                  `json:"deletionTimestamp"`
		OwnerReferences   []metav1.OwnerReference `json:"ownerReferences"`
	} `json:"metadata"`
	Status json.RawMessage `json:"status"`

	owners, targets []link
}

// atlas knows the server's resources, and their references.
type atlas struct {
	catalog *client.Catalog
	// resources has each that can be read, once, in the version that its declarations are for.
	resources    []*client.Resource
	declarations map[*client.Resource][]kind.Reference
}

func newAtlas(catalog *client.Catalog, published []refs.Declared) *atlas {
	a := &atlas{
		catalog: catalog, resources: catalog.Readable(func(*client.Resource) bool { return true }),
		declarations: map[*client.Resource][]kind.Reference{},
	}
	for _, d := range published {
		same := func(r *client.Resource) bool { return r.Group == d.Group && r.Plural == d.Resource }
		if i := slices.IndexFunc(a.resources, same); i >= 0 {
			for _, r := range catalog.Readable(func(r *client.Resource) bool { return same(r) && r.Version == d.Version }) {
				a.resources[i] = r
			}
			a.declarations[a.resources[i]] = d.References
		}
	}
	return a
}

func groupResource(r *client.Resource) schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}
}

// locate returns the place that an object in a namespace names.
func (a *atlas) locate(t refs.Target, namespace string) place {
	p := place{namespace: cmp.Or(t.Namespace, namespace), name: t.Name}
	var meant []*client.Resource
	for _, r := range a.resources {
		if t.Means(groupResource(r), r.Kind) {
			meant = append(meant, r)
		}
	}
	// In the older references, a kind with no group is of the core group. That comes first in discovery.
	if len(meant) == 0 || len(meant) > 1 && meant[0].Group != "" {
		p.unknown = t
		switch {
		case len(meant) > 1:
			p.doubt = fmt.Sprintf("the kind could be any of %v", meant)
		case slices.ContainsFunc(a.catalog.Unknown, func(name string) bool { return schema.FromAPIVersionAndKind(name, "").Group == t.Group }):
			p.doubt = "the server of " + t.Group + " does not answer"
		default:
			p.flaw = "the server has no such resource"
		}
		return p
	}
	switch p.resource = meant[0]; {
	case !p.resource.Namespaced:
		p.namespace = ""
	case p.namespace == "":
		p.flaw = "it is named without its namespace"
	}
	if p.name == "" || len(content.IsPathSegmentName(p.name))+len(content.IsPathSegmentName(p.namespace)) > 0 {
		p.flaw = "no object can have that name"
	}
	return p
}

// decode reads an object of a resource, with the links that it states.
func (a *atlas) decode(r *client.Resource, text json.RawMessage) (*object, error) {
	o := &object{}
	if err := json.Unmarshal(text, o); err != nil {
		return nil, fmt.Errorf("read one of the %s: %w", r, err)
	}
	for _, owner := range o.Metadata.OwnerReferences {
		t := refs.Target{Group: schema.FromAPIVersionAndKind(owner.APIVersion, "").Group, HasGroup: true, Kind: owner.Kind, Name: owner.Name}
		o.owners = append(o.owners, link{far: a.locate(t, o.Metadata.Namespace), uid: string(owner.UID), relation: Owns})
	}
	declarations := a.declarations[r]
	if declarations == nil {
		return o, nil
	}
	var members map[string]any
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	for _, found := range refs.Find(declarations, members) {
		far := a.locate(found.Target, o.Metadata.Namespace)
		// A field may also hold what is no object, such as a user among a binding's subjects.
		if found.Kind != "" && len(found.Declaration.To) > 0 && (far.resource == nil || !found.Allows(groupResource(far.resource))) {
			continue
		}
		o.targets = append(o.targets, link{
			far: far, uid: found.UID, relation: Refers, field: found.Field, optional: found.Optional, idle: isIdle(members, found.Field),
		})
	}
	return o, nil
}

// isIdle keeps what is harmless from looking broken, such as the old ReplicaSets of a Deployment that has been mended.
func isIdle(members map[string]any, field string) bool {
	spec, _ := members["spec"].(map[string]any)
	status, _ := members["status"].(map[string]any)
	phase, _ := status["phase"].(string)
	replicas, scaled := spec["replicas"].(float64)
	// For a volume that has been made by hand, the name of a class is only a label.
	return scaled && replicas == 0 || phase == "Succeeded" || field == "spec.storageClassName" && (phase == "Bound" || phase == "Available")
}
