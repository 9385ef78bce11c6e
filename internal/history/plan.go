package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
)

// Plan is the writes that make objects what they were.
type Plan struct {
	Steps []*Step `json:"steps"`
	// Notes say what is left as it is, and why.
	Notes []string `json:"notes,omitempty"`

	present *snapshot
	// heirs gives, for the uid that an object had then, the uid that it has now. That is empty while it waits for its step.
	// An owner that is not in it is gone.
	heirs map[types.UID]types.UID
}

// Step is the write to one object. Its two sides show only what a revert sets.
type Step struct {
	change.Difference
	Notes []string `json:"notes,omitempty"`
	// Error is set by Apply if the step fails.
	Error string `json:"error,omitempty"`

	// then is what the object is to be, and now what it was last seen to be.
	then, now object
	// moved is set once someone else has changed the object, which is then left alone.
	moved bool
	// planned counts the Notes that the plan has shown.
	planned int
}

func (s *Step) String() string {
	verb := strings.ToLower(strings.TrimSuffix(string(s.Type), "d"))
	return verb + " " + describe(s.Resource, s.Namespace, s.Name)
}

// NewPlan compares an object, or without a Resource a namespace and all in it, with what it was. It writes nothing.
func NewPlan(ctx context.Context, api *client.Client, s Selection, to Moment) (*Plan, error) {
	if r, _ := namespaces().Resolve(s.Resource); r != nil {
		s = Selection{Namespace: s.Name}
	}
	sides, err := readPair(ctx, api, s, to, "")
	if err != nil {
		return nil, err
	}
	whole := s.Resource == ""
	if whole {
		err = sides.readNamespace(ctx, s.Namespace)
	} else if len(sides.keys()) == 0 {
		err = fmt.Errorf("%s/%s did not exist then and does not now; check its name and -n", s.Resource, s.Name)
	}
	if err != nil {
		return nil, err
	}
	p := &Plan{Steps: []*Step{}, Notes: sides.notes, present: sides.to, heirs: map[types.UID]types.UID{}}
	var steps []*Step
	left := map[string][]string{}
	for _, k := range sides.keys() {
		step := &Step{then: sides.from.objects[k], now: sides.to.objects[k]}
		if step.then.exists() && step.now.exists() && step.now.GetDeletionTimestamp() == nil {
			p.heirs[step.then.GetUID()] = step.now.GetUID()
		}
		reason := sides.obstacle(step)
		if reason != "" && !whole {
			return nil, fmt.Errorf("%s cannot be reverted: %s", k, reason)
		}
		if whole {
			reason = cmp.Or(reason, p.whyLeft(step))
		}
		if reason == "" {
			steps = append(steps, step)
		} else if p.differ(step) != nil && reason != notWorthMention {
			left[reason] = append(left[reason], k.resource+"/"+k.name)
		}
	}
	if err := p.findOwners(ctx, steps); err != nil {
		return nil, err
	}
	for _, step := range steps {
		if d := p.differ(step); d != nil {
			step.Difference, step.planned, p.Steps = *d, len(step.Notes), append(p.Steps, step)
		}
	}
	p.order()
	for reason, objects := range left {
		p.Notes = append(p.Notes, "Left as it is, since "+reason+": "+summary(&change.Difference{Fields: objects}))
	}
	slices.Sort(p.Notes)
	return p, nil
}

// namespaces is a catalog of that one resource.
func namespaces() *client.Catalog {
	return &client.Catalog{Resources: []*client.Resource{{
		GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, Plural: "namespaces", Aliases: []string{"ns"},
	}}}
}

// readNamespace adds the namespace itself, which one who administers its content need not be able to read.
func (p *pair) readNamespace(ctx context.Context, name string) error {
	r := namespaces().Resources[0]
	if err := p.read(ctx, r, "", name); apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	k := key{resource: r.String(), name: name}
	switch then, now := p.from.objects[k], p.to.objects[k]; {
	case !then.exists():
		return fmt.Errorf("the namespace %s did not exist then; keelson history namespace/%[1]s shows when it did", name)
	case then.GetDeletionTimestamp() != nil:
		return fmt.Errorf("the namespace %s was already being deleted then; keelson history namespace/%[1]s shows since when", name)
	case now.exists() && now.GetDeletionTimestamp() != nil:
		return errors.New("the namespace " + name + " is still being deleted; run the command again when it is gone")
	}
	return nil
}

// obstacle returns why no write can make an object what it was, or "". It binds the earlier version to today's resource.
func (p *pair) obstacle(s *Step) string {
	if !s.then.exists() {
		if p.from.served.Versions(s.now.resource.GroupKind()) == nil {
			return "its kind was not served then, so the past cannot tell whether it existed"
		}
		return ""
	}
	if s.now.exists() && s.now.GetDeletionTimestamp() != nil {
		return "it is being deleted, and can be brought back once it is gone"
	}
	for _, r := range p.to.served.Versions(s.then.resource.GroupKind()) {
		if r.Version == s.then.resource.Version {
			s.then.resource = r
			return ""
		}
	}
	return fmt.Sprintf("%s is no longer served in %s; revert crd/%[1]s first", s.then.resource, s.then.resource.Version)
}

// ownerOf returns the present object with the kind and name in a reference, if it has been read.
func (p *Plan) ownerOf(o object, ref *metav1.OwnerReference) (*client.Resource, object) {
	versions := p.present.served.Versions(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	if len(versions) == 0 {
		return nil, object{}
	}
	k := key{resource: versions[0].String(), name: ref.Name}
	if versions[0].Namespaced {
		k.namespace = o.GetNamespace()
	}
	return versions[0], p.present.objects[k]
}

// findOwners settles what becomes of each owner reference. An owner that has been made again under its name inherits it.
func (p *Plan) findOwners(ctx context.Context, steps []*Step) error {
	for _, s := range steps {
		if s.then.exists() && !s.now.exists() {
			p.heirs[s.then.GetUID()] = ""
		}
	}
	for _, s := range steps {
		if !s.then.exists() {
			continue
		}
		for _, ref := range s.then.GetOwnerReferences() {
			if _, known := p.heirs[ref.UID]; known {
				continue
			}
			r, _ := p.ownerOf(s.then, &ref)
			if r == nil || r.Namespaced && s.then.GetNamespace() == "" {
				p.heirs[ref.UID] = ref.UID // The garbage collector leaves alone what it cannot look up.
				continue
			}
			switch owner, err := p.present.get(ctx, r, s.then.GetNamespace(), ref.Name); {
			case apierrors.IsForbidden(err):
				p.heirs[ref.UID] = ref.UID
				s.Notes = append(s.Notes,
					fmt.Sprintf("you may not read its owner, %s %s; if that is gone, this is collected again", ref.Kind, ref.Name))
			case err != nil:
				return fmt.Errorf("look for the owner of %s: %w", s.then.key(), err)
			case owner.exists() && owner.GetDeletionTimestamp() == nil && !slices.ContainsFunc(steps, func(other *Step) bool {
				return !other.then.exists() && other.now.GetUID() == owner.GetUID()
			}):
				p.heirs[ref.UID] = owner.GetUID()
			default:
				s.Notes = append(s.Notes, fmt.Sprintf("without its owner, %s %s, which is gone", ref.Kind, ref.Name))
			}
		}
	}
	return nil
}

// differ returns what a step would change, or nil.
func (p *Plan) differ(s *Step) *change.Difference {
	if !s.then.exists() {
		return differ(s.now.key(), settable(s.now), object{})
	}
	want, _ := p.wanted(s, true)
	return differ(s.then.key(), settable(s.now), want)
}

// order puts first what others need, owners before their dependents, and deletions last: by then an owner that goes has
// lost the dependents that are to stay.
func (p *Plan) order() {
	const deepest = 8 // No chain of owners is longer. The limit also ends a cycle.
	depth := map[types.UID]int{}
	for range deepest {
		for _, s := range p.Steps {
			if s.then.exists() {
				for _, ref := range s.then.GetOwnerReferences() {
					depth[s.then.GetUID()] = max(depth[s.then.GetUID()], min(depth[ref.UID]+1, deepest))
				}
			}
		}
	}
	place := func(s *Step) int {
		if !s.then.exists() {
			return (lastRank + 1) * (deepest + 1)
		}
		return rank(s.Resource)*(deepest+1) + depth[s.then.GetUID()]
	}
	slices.SortStableFunc(p.Steps, func(a, b *Step) int { return cmp.Compare(place(a), place(b)) })
}
