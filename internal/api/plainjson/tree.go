package plainjson

import "strconv"

// Verbatim is JSON that has been checked for its syntax, and left as it is.
type Verbatim []byte

// Reading says how much of a text becomes a tree, and how.
type Reading struct {
	// Number gives a number its form.
	Number func(text []byte) (any, error)
	// Wants reports whether a member is decoded, in an object for which the guide has one too. Otherwise it is Verbatim.
	Wants func(guide map[string]any, name string) bool
}

// Tree returns a JSON value that shares its Verbatim parts with data. The guide is another, or nil.
func (how Reading) Tree(data []byte, guide any) (_ any, ok bool) {
	r := reader{data: data}
	tree := r.guided(how, guide)
	return tree, r.done()
}

// Native gives an int64 where that is exact, and otherwise a float64.
func Native(text []byte) (any, error) {
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n, nil
	}
	return strconv.ParseFloat(string(text), 64)
}

func (r *reader) tree() any { return r.guided(Reading{Number: Native}, nil) }

func (r *reader) guided(how Reading, guide any) any {
	switch r.peek() {
	case '{':
		wanted, _ := guide.(map[string]any)
		return readMap(r, func(name string) any {
			if wanted != nil && !how.Wants(wanted, name) {
				return Verbatim(r.raw())
			}
			return r.guided(how, wanted[name])
		})
	case '[':
		items := []any{}
		for more := r.enter('['); more; more = r.more(']') {
			items = append(items, r.guided(how, nil))
		}
		return items
	case '"':
		return string(r.text())
	case 't', 'f':
		return r.boolean()
	case 'n':
		r.word("null")
		return nil
	}
	number, err := how.Number(r.number())
	r.check(err)
	return number
}
