package archive

import (
	"math"
	"math/bits"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

// interval is [start, end), and belongs to the change at its end.
//
// Intervals are kept by level, which is the number of bits in their length, and within that by their end. Those of
// one level that contain a point end within 2^level of it. All that end there contain that point or one of two
// others, so a search reads what is in proportion to how many overlap, not to how many there have been.
type interval struct {
	kind       byte
	start, end int64
}

func (e *entry) intervals() (all []interval) {
	if e.deleted {
		all = append(all, interval{lives, e.born, e.revision})
	}
	if e.valid < e.recorded {
		all = append(all, interval{backdates, e.valid, e.recorded})
	}
	return all
}

func (i interval) level() int { return bits.Len64(uint64(i.end - i.start)) }

func (i interval) key(e *entry) key {
	return (kind(i.kind).scope(e.Scope) + kind(byte(i.level()))).number(i.end).number(e.revision)
}

func (s *scope) levels(k byte) *int64 {
	if k == lives {
		return &s.lifeLevels
	}
	return &s.backdateLevels
}

func (e *editor) putIntervals(s *scope, of *entry) {
	for _, i := range of.intervals() {
		*s.levels(i.kind) |= 1 << i.level()
		e.put(string(i.key(of)), record.AppendBytes(record.AppendInts(nil, i.start), of.Namespace, of.Name))
	}
}

// containing visits the filed changes of a selection whose interval of one kind contains a point.
func (r *reader) containing(s *scope, k byte, selection storage.Key, point int64, visit func(storage.Key, int64)) error {
	var spans []Span
	for levels := uint64(*s.levels(k)); levels != 0; levels &= levels - 1 {
		level := bits.TrailingZeros64(levels)
		at := kind(k).scope(s.Scope) + kind(byte(level))
		reach := point + 1<<min(level, 62)
		if reach < point {
			reach = math.MaxInt64
		}
		spans = append(spans, Span{From: at.after(point, 0).From, To: at.through(reach).To, Limit: pageSize})
	}
	got, err := r.get(spans...)
	if err != nil {
		return err
	}
	consider := func(pair Pair) error {
		d := record.Decode(pair.Value)
		start, found := d.Int(), storage.Key{Scope: s.Scope, Namespace: string(d.Bytes()), Name: string(d.Bytes())}
		if !d.Done() {
			return damaged("the record %q cannot be read", pair.Key)
		}
		if start <= point && selects(selection, found) {
			visit(found, lastNumber(pair.Key))
		}
		return nil
	}
	for i, pairs := range got {
		for _, pair := range pairs {
			if err := consider(pair); err != nil {
				return err
			}
		}
		if len(pairs) == pageSize {
			if err := r.scan(Span{From: pairs[pageSize-1].Key + "\x00", To: spans[i].To}, consider); err != nil {
				return err
			}
		}
	}
	return nil
}
