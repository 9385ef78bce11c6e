package state

// Labels have no index, which every write would pay for. Instead the tree has a sketch of each object's labels: two
// bits of one word for each. A list by label passes over most objects by that word alone.

// Labelled returns the collection for a reader that wants only the objects with a label. It yields few of the others,
// so the reader must still test each object.
func (c Collection) Labelled(key, value string) Collection {
	c.wanted |= sketchOf(key, value)
	return c
}

// sieve visits the objects whose sketch has the wanted bits. Now and then it lets another through, by which the reader sees
// that it has left its namespace. It then has gone too far by at most an eighth of the way, and leastStride objects.
func sieve(wanted uint64, visit func(*Object) bool) func(entry) bool {
	const leastStride = 128
	seen, due := 0, leastStride
	return func(e entry) bool {
		if seen++; e.sketch&wanted != wanted && seen < due {
			return true
		}
		due = seen + seen/8 + leastStride
		return visit(e.Object)
	}
}

func (p *Pairs) sketch() (sketch uint64) {
	for rest := string(*p); rest != ""; {
		var key, value string
		key, rest, _ = cutSized(rest)
		value, rest, _ = cutSized(rest)
		sketch |= sketchOf(key, value)
	}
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
