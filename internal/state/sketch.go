package state

// Labels have no index, which every write would pay for. Instead the first list by label leaves a sketch of the labels
// on each object: two bits of one word for each. Later lists pass over most objects by that word alone.

// sketched is set in every sketch, so that none is 0.
const sketched = 1 << 63

// mostPassed is how many objects in a row a sieve passes over. The next one lets the reader see that it has left its namespace.
const mostPassed = 127

// Labelled returns the collection for a reader that wants only the objects with a label. It yields few of the others,
// so the reader must still test each object.
func (c Collection) Labelled(key, value string) Collection {
	c.wanted |= sketchOf(key, value)
	return c
}

func (c Collection) sieve(visit func(*Object) bool) func(*Object) bool {
	wanted, passed := c.wanted, 0
	if wanted == 0 {
		return visit
	}
	return func(obj *Object) bool {
		sketch := obj.sketch.Load()
		if sketch == 0 {
			sketch = obj.drawSketch()
		}
		if sketch&wanted != wanted && passed < mostPassed {
			passed++
			return true
		}
		passed = 0
		return visit(obj)
	}
}

func (o *Object) drawSketch() uint64 {
	sketch := uint64(sketched)
	for rest := string(*o.Labels()); rest != ""; {
		var key, value string
		key, rest, _ = cutSized(rest)
		value, rest, _ = cutSized(rest)
		sketch |= sketchOf(key, value)
	}
	o.sketch.Store(sketch)
	return sketch
}

func sketchOf(key, value string) uint64 {
	const golden = 0x9e3779b97f4a7c15
	var hash uint64
	for _, text := range [...]string{key, value} {
		for i := range len(text) {
			hash = hash*131 + uint64(text[i])
		}
		hash *= golden
		hash ^= hash >> 32
	}
	hash *= golden
	return 1<<(hash>>58) | 1<<(hash>>52&63)
}
