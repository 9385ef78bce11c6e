package archive

import (
	"context"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// The times of a batch are kept apart from its entries, since each shelf loses those at its own pace. They are the
// moment before the batch, and then how far each change is from the last.
func (e *editor) putTimes(batch []entry) {
	value := appendMoment(nil, e.mark.filed)
	revision, recorded := e.mark.filed.Revision, e.mark.filed.Recorded.UnixMicro()
	for i := range batch {
		value = record.AppendInts(value, batch[i].revision-revision, batch[i].recorded-recorded)
		revision, recorded = batch[i].revision, batch[i].recorded
	}
	e.put(string(kind(byRevision).number(revision)), value)
	e.put(string(kind(byTime).number(recorded).number(revision)), value)
	e.mark.filed = storage.Moment{Revision: revision, Recorded: stamp.Time(recorded)}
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
	d := record.Decode(pairs[0].Value)
	revision, recorded := d.Int(), d.Int()
	if beyond(revision, recorded) {
		return storage.Moment{Revision: -1}, nil
	}
	for d.More() {
		last = recorded
		if revision, recorded = revision+d.Int(), recorded+d.Int(); beyond(revision, recorded) {
			return before(revision, last, asked), nil
		}
	}
	return storage.Moment{}, damaged("the record %q cannot be read", pairs[0].Key)
}

// before returns the moment just before a revision. Only below the base are there gaps for the question to lie in.
func before(revision, recorded int64, asked storage.Moment) storage.Moment {
	if revision--; asked.Revision != 0 {
		revision = min(revision, asked.Revision)
	}
	return storage.Moment{Revision: revision, Recorded: stamp.Time(recorded)}
}
