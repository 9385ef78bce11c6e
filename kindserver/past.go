package kindserver

import (
	"context"
	"errors"
	"time"

	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/storage"
)

// A groupLog has as much of storage.History as it takes to resume a watch and to turn a page. Keelson answers
// the clients who ask about the past, in either time, and sees to its upkeep.

func (l *groupLog) recall(ctx context.Context, q delegate.Question) (answer delegate.Recollection, err error) {
	if err = l.keelson.call(ctx, "past", q, &answer); answer.Compacted {
		err = &storage.CompactedError{Horizon: storage.Moment{Revision: answer.Revision, Recorded: answer.Recorded}}
	}
	return answer, err
}

func (l *groupLog) Versions(ctx context.Context, q storage.Query) (versions []storage.Version, _ error) {
	switch {
	case !q.BackdatedTo.IsZero():
		return nil, errors.ErrUnsupported
	case q.After >= q.Through:
		return nil, nil
	}
	key := storage.Key{Scope: q.Scope, Namespace: q.Namespace, Name: q.Name}
	answer, err := l.recall(ctx, delegate.Question{Key: l.key(key, q.Through), After: q.After, Limit: q.Limit})
	for _, c := range answer.Changes {
		v := storage.Version{Change: l.change(&c)}
		if c.Previous != nil {
			v.Previous = new(l.change(c.Previous))
		}
		versions = append(versions, v)
	}
	return versions, err
}

func (l *groupLog) At(ctx context.Context, selection storage.Key, revision int64) (live []storage.Change, _ error) {
	answer, err := l.recall(ctx, delegate.Question{Key: l.key(selection, revision)})
	for _, c := range answer.Changes {
		live = append(live, l.change(&c))
	}
	return live, err
}

func (l *groupLog) When(ctx context.Context, moment storage.Moment) (storage.Moment, error) {
	if moment.Revision != 0 {
		return storage.Moment{}, errors.ErrUnsupported
	}
	answer, err := l.recall(ctx, delegate.Question{Time: moment.Recorded})
	return storage.Moment{Revision: answer.Revision, Recorded: answer.Recorded}, err
}

func (*groupLog) Shelves(context.Context, storage.ShelfQuery) ([]storage.Past, error) {
	return nil, nil
}
func (*groupLog) Compact(context.Context, map[storage.Shelf]storage.Retention) error { return nil }
func (*groupLog) Tidy(context.Context, int64, time.Time) error                       { return nil }
func (*groupLog) Purge(context.Context, storage.Key, int64) error                    { return errors.ErrUnsupported }
func (*groupLog) Scrub(context.Context) error                                        { return errors.ErrUnsupported }
func (*groupLog) Rebase(context.Context, int64) error                                { return errors.ErrUnsupported }
