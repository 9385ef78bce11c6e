package render

import (
	"bytes"
	"slices"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// style lays out a list one item at a time, given each piece as compact JSON at the end of a buffer.
type style struct {
	// open rewrites the list's other members, a JSON object, to end in the name of the member with the items.
	open func(dst []byte, start int, member string) ([]byte, error)
	// item, if set, rewrites one item.
	item func(dst []byte, start int) ([]byte, error)
	// What comes before the first item, before each later one, after the last, and in place of none.
	first, next, end, empty string
}

func (f Format) style() style {
	switch {
	case f.Encoding == codec.YAML:
		return style{open: openYAML, item: itemYAML, first: "\n", empty: " []\n"}
	case f.Pretty:
		return style{open: openPretty, item: itemPretty, first: " [\n    ", next: ",\n    ", end: "\n  ]\n}\n", empty: " []\n}\n"}
	}
	return style{open: openCompact, first: "[", next: ",", end: "]}\n", empty: "[]}\n"}
}

func openCompact(dst []byte, _ int, member string) ([]byte, error) {
	return append(bytes.TrimSuffix(dst, []byte("}")), `,"`+member+`":`...), nil
}

func openPretty(dst []byte, start int, member string) ([]byte, error) {
	dst, err := indent(dst, start, "")
	return append(bytes.TrimSuffix(dst, []byte("\n}")), ",\n  \""+member+`":`...), err
}

func itemPretty(dst []byte, start int) ([]byte, error) { return indent(dst, start, "    ") }

func openYAML(dst []byte, start int, member string) ([]byte, error) {
	text, err := codec.ToYAML(dst[start:])
	return append(append(dst[:start], text...), member+":"...), err
}

// itemYAML writes a sequence of one. Such sequences, one after the other, are the sequence of all.
func itemYAML(dst []byte, start int) ([]byte, error) {
	text, err := codec.ToYAML(slices.Concat([]byte("["), dst[start:], []byte("]")))
	return append(dst[:start], text...), err
}
