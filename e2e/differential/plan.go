package differential

import (
	"crypto/sha256"
	"slices"
)

// The ways in which a change reaches a server, besides the names of subresources.
const viaCreate, viaUpdate = "create", "update"

// question is one request, stated so that it can be put to either server.
type question struct {
	resource *resource
	seed     *seed

	// A write is a dry run that puts value at a place: in the seed for viaCreate, and otherwise in the
	// seed as that server stored it.
	via   string
	at    place
	value any

	// A read is a GET of url. If it has a seed, that is stored first.
	url, accept string
}

type questionID [sha256.Size]byte

func (q question) id() questionID {
	return sha256.Sum256(append(encode([]any{q.via, q.at, q.url, q.accept}), q.given()...))
}

// given is the text of all values that come from the client.
func (q question) given() []byte {
	if q.seed == nil {
		return nil
	}
	return append(encode(q.value), q.seed.text...)
}

// trial is one change to one field.
type trial struct {
	question
	field    *field
	mutation string
}

// plan holds a kind's trials. None is there twice.
type plan struct {
	trials []trial
	// bases maps each field to the trials, by index, that send its valid values.
	bases map[*field][]int

	library  *library
	resource *resource
	index    map[questionID]int
}

// newPlan makes the trials for some fields of a kind. Each family of seeds tries each field that it has.
// A field that no seed has is grafted on the seed that comes closest.
func newPlan(l *library, r *resource, families [][]*seed, fields []*field) *plan {
	p := &plan{library: l, resource: r, bases: map[*field][]int{}, index: map[questionID]int{}}
	for _, f := range fields {
		best, at := closest(slices.Concat(families...), f)
		if len(at) < len(f.steps) {
			p.addGrafted(f, best, append(at, firstStep(f.ancestor(len(at)+1))))
			continue
		}
		for _, family := range families {
			switch s, found := closest(family, f); {
			case len(found) == len(f.steps):
				p.addSeeded(f, s, found)
			case len(f.steps) <= 2 && !f.within("metadata"):
				p.addBorrowed(f, s, at, valueAt(best.object, at))
			}
		}
	}
	return p
}

// closest returns the first seed of those that lead furthest towards a field, and how far that is.
func closest(seeds []*seed, f *field) (best *seed, at place) {
	for _, s := range seeds {
		if found := locate(s.object, f.steps); best == nil || len(found) > len(at) {
			best, at = s, found
		}
		if len(at) == len(f.steps) {
			break
		}
	}
	return best, at
}

func (p *plan) addSeeded(f *field, s *seed, at place) {
	valid := valueAt(s.object, at)
	entrance, others := p.resource.routes(f)
	p.bases[f] = append(p.bases[f], p.add(f, "unchanged", question{seed: s, via: entrance}))
	for _, m := range p.library.mutations(f, valid) {
		p.add(f, m.name, question{seed: s, via: entrance, at: at, value: m.value})
		// Where a status cannot change once set, only its first write meets the rules for its content.
		if entrance == "status" && s.fresh != nil {
			status := with(s.object["status"], at[1:], m.value)
			p.add(f, m.name+" at first", question{seed: s.fresh, via: entrance, at: at[:1], value: status})
		}
	}
	for _, via := range append(others, entrance) {
		if via == viaCreate {
			continue
		}
		for _, m := range p.library.updates(f, valid) {
			p.add(f, m.name, question{seed: s, via: via, at: at, value: m.value})
		}
	}
	if f.String() == "metadata.name" {
		nameless := with(valueAt(s.object, at[:1]), at[1:], removed{})
		metadata := with(nameless, place{"generateName"}, "made-")
		p.add(f, "generated", question{seed: s, via: viaCreate, at: at[:1], value: metadata})
	}
}

// addGrafted tries a field that s lacks. The made-up part of the object starts at joint.
func (p *plan) addGrafted(f *field, s *seed, joint place) {
	base := p.library.graft(s.object, f)
	at := locate(base, f.steps)
	entrance, others := p.resource.routes(f)
	for _, via := range append(others, entrance) {
		p.bases[f] = append(p.bases[f], p.add(f, "added", question{seed: s, via: via, at: joint, value: valueAt(base, joint)}))
	}
	for _, m := range p.library.mutations(f, valueAt(base, at)) {
		if value := with(valueAt(base, joint), at[len(joint):], m.value); value != (removed{}) {
			p.add(f, m.name, question{seed: s, via: entrance, at: joint, value: value})
		}
	}
}

// addBorrowed gives s another family's value, which finds the fields that exclude each other.
func (p *plan) addBorrowed(f *field, s *seed, at place, value any) {
	entrance, others := p.resource.routes(f)
	for _, via := range append(others, entrance) {
		p.add(f, "borrowed", question{seed: s, via: via, at: at, value: value})
	}
}

func (p *plan) add(f *field, mutation string, q question) int {
	q.resource = p.resource
	id := q.id()
	if _, known := p.index[id]; !known {
		p.index[id] = len(p.trials)
		p.trials = append(p.trials, trial{question: q, field: f, mutation: mutation})
	}
	return p.index[id]
}

// routes returns the way by which a field gets its first value, and the other ways to try to change it.
func (r *resource) routes(f *field) (entrance string, others []string) {
	// Near the top of an object, also try the way that must ignore the field.
	shallow := len(f.steps) <= 2
	switch {
	case r.has("ephemeralcontainers") && f.within("spec.ephemeralContainers"):
		entrance = "ephemeralcontainers"
	case r.has("status") && f.within("status"):
		entrance = "status"
	default:
		entrance, others = viaCreate, []string{viaUpdate}
	}
	if shallow && entrance != viaCreate {
		others = append(others, viaCreate, viaUpdate)
	}
	if shallow && entrance != "status" && r.has("status") {
		others = append(others, "status")
	}
	sizes := slices.ContainsFunc([]string{"spec.containers[]", "spec.initContainers[]"}, func(container string) bool {
		return f.within(container+".resources") || f.within(container+".resizePolicy")
	})
	switch {
	case r.has("resize") && (shallow || sizes):
		others = append(others, "resize")
	case r.has("approval") && (shallow || f.within("status")):
		others = append(others, "approval")
	case r.has("finalize") && (shallow || f.within("spec")):
		others = append(others, "finalize")
	}
	return entrance, others
}
