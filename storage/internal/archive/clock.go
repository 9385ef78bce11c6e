package archive

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// grain is how exact the times of changes stay once Compact has dropped those.
const grain = int64(time.Second / time.Microsecond)

// tick is a revision and when it was recorded, in microseconds.
type tick struct{ revision, recorded int64 }

// The times of a batch are kept apart from its entries, since each shelf loses those at its own pace.
func (e *editor) fileTimes(batch []entry) {
	ticks := append(make([]tick, 0, len(batch)+1), tick{e.mark.filed.Revision, e.mark.filed.Recorded.UnixMicro()})
	for i := range batch {
		ticks = append(ticks, tick{batch[i].revision, batch[i].recorded})
	}
	e.putTimes(ticks)
	last := ticks[len(batch)]
	e.mark.filed = storage.Moment{Revision: last.revision, Recorded: stamp.Time(last.recorded)}
}

// putTimes stores the moment before a batch, and then how far each change is from the last.
func (e *editor) putTimes(ticks []tick) {
	var value []byte
	var last tick
	for _, t := range ticks {
		value, last = record.AppendInts(value, t.revision-last.revision, t.recorded-last.recorded), t
	}
	e.put(string(kind(byRevision).number(last.revision)), value)
	e.put(string(kind(byTime).number(last.recorded).number(last.revision)), value)
}

func decodeTimes(pair Pair) (ticks []tick, _ error) {
	d := record.Decode(pair.Value)
	for t := (tick{}); d.More(); {
		t = tick{t.revision + d.Int(), t.recorded + d.Int()}
		ticks = append(ticks, t)
	}
	if !d.Done() || len(ticks) < 2 {
		return nil, damaged("the record %q cannot be read", pair.Key)
	}
	return ticks, nil
}

// thinTimes forgets the times of dropped changes but for one in a grain, or they would outgrow a past that is at its cap on size.
// No horizon is among them, so a time still finds the right state of every shelf, or one below its horizon.
func (e *editor) thinTimes() error {
	slices.SortFunc(e.dropped, func(a, b tick) int { return cmp.Compare(a.revision, b.revision) })
	dropped := e.dropped
	for left := max(e.archive.limits.Changes/8, 1); left > 0; left-- {
		// Changes that are far apart are not worth a read.
		for len(dropped) > 1 && dropped[1].recorded-dropped[0].recorded >= grain {
			dropped = dropped[1:]
		}
		if len(dropped) < 2 {
			return nil
		}
		pairs, err := e.first(kind(byRevision).after(dropped[0].revision-1, 1))
		if err != nil || len(pairs) == 0 {
			return err
		}
		ticks, err := decodeTimes(pairs[0])
		if err != nil {
			return err
		}
		kept := ticks[:1]
		for i, t := range ticks[1:] {
			gone := false
			for ; len(dropped) > 0 && dropped[0].revision <= t.revision; dropped = dropped[1:] {
				gone = dropped[0].revision == t.revision
			}
			// A tick before a gap also stands for those that an earlier round took out of it.
			last, until := i == len(ticks)-2, t.recorded
			if !last && ticks[i+2].revision > t.revision+1 {
				until = ticks[i+2].recorded
			}
			if !gone || last || until-kept[len(kept)-1].recorded >= grain {
				kept = append(kept, t)
			}
		}
		if len(kept) < len(ticks) {
			e.putTimes(kept)
		}
	}
	return nil
}

// forgetTimes drops the first batches that ended before a time.
func (e *editor) forgetTimes(since time.Time) (more bool, _ error) {
	span := kind(byTime).through(since.UnixMicro() - 1)
	span.Limit = pageSize
	pairs, err := e.first(span)
	if err != nil || len(pairs) == 0 {
		return false, err
	}
	last := pairs[len(pairs)-1].Key
	e.mark.untimed = storage.Moment{Revision: lastNumber(last), Recorded: stamp.Time(lastNumber(last[:max(len(last)-8, 0)]))}
	e.delete(Span{From: span.From, To: last + "\x00"})
	e.delete(kind(byRevision).through(e.mark.untimed.Revision))
	return len(pairs) == pageSize, nil
}

// When implements storage.History.
func (a *Archive) When(ctx context.Context, asked storage.Moment) (moment storage.Moment, err error) {
	err = a.read(ctx, func(r *reader) (err error) {
		moment, err = r.when(asked)
		if start := later(r.mark.untimed, storage.Moment{Revision: r.state.Base}); err == nil && moment.Revision < start.Revision {
			return &storage.CompactedError{Horizon: start}
		}
		return err
	})
	return moment, err
}

// when goes along the changes until one lies beyond the moment. It returns revision -1 if it starts beyond.
func (r *reader) when(asked storage.Moment) (storage.Moment, error) {
	filed, limit := r.mark.filed, asked.Recorded.UnixMicro()
	span := kind(byTime).after(limit, 1)
	beyond := func(_, recorded int64) bool { return recorded > limit }
	if asked.Revision != 0 {
		span = kind(byRevision).after(asked.Revision, 1)
		beyond = func(revision, _ int64) bool { return revision > asked.Revision }
	}
	last := filed.Recorded.UnixMicro()
	if !beyond(filed.Revision, last) {
		pending, err := r.pending()
		for i := 0; i < len(pending) && pending[i].revision <= r.state.Head; i++ {
			if beyond(pending[i].revision, pending[i].recorded) {
				return before(pending[i].revision, last, asked), err
			}
			last = pending[i].recorded
		}
		return before(r.state.Head+1, last, asked), err
	}
	pairs, err := r.first(span)
	if err != nil || len(pairs) == 0 {
		return storage.Moment{Revision: -1}, err
	}
	ticks, err := decodeTimes(pairs[0])
	if err != nil {
		return storage.Moment{}, err
	}
	switch i := slices.IndexFunc(ticks, func(t tick) bool { return beyond(t.revision, t.recorded) }); i {
	case -1:
		return storage.Moment{}, damaged("the record %q ends too early", pairs[0].Key)
	case 0:
		return storage.Moment{Revision: -1}, nil
	default:
		return before(ticks[i].revision, ticks[i-1].recorded, asked), nil
	}
}

// before returns the moment just before a revision. The question may lie in a gap: below the base, or where times were thinned.
func before(revision, recorded int64, asked storage.Moment) storage.Moment {
	if revision--; asked.Revision != 0 {
		revision = min(revision, asked.Revision)
	}
	return storage.Moment{Revision: revision, Recorded: stamp.Time(recorded)}
}
