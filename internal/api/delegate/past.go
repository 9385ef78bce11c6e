package delegate

import (
	"context"
	"errors"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const maxVersionsRead = 1000

// past answers the three questions that a watch which resumes, or a list of an earlier revision, puts to a log.
func (g *group) past(ctx context.Context, q *Question) (*Recollection, error) {
	var answer Recollection
	err := g.service.Store.ReadPast(ctx, func(ctx context.Context, log storage.History) (err error) {
		if !q.Time.IsZero() {
			found, err := log.When(ctx, storage.Moment{Recorded: q.Time})
			answer.Revision, answer.Recorded = found.Revision, found.Recorded
			return err
		}
		answer.Changes, err = g.recall(ctx, log, q)
		return err
	})
	if compacted, ok := errors.AsType[*storage.CompactedError](err); ok {
		return &Recollection{Compacted: true, Revision: compacted.Horizon.Revision, Recorded: compacted.Horizon.Recorded}, nil
	}
	return &answer, err
}

func (g *group) recall(ctx context.Context, log storage.History, q *Question) (changes []Change, _ error) {
	scope, err := g.scope(q.Plural)
	if err != nil {
		return nil, err
	}
	var versions []storage.Version
	if q.Limit > 0 {
		versions, err = log.Versions(ctx, storage.Query{
			Scope: scope, Namespace: q.Namespace, Name: q.Name, After: q.After, Through: q.Revision, Limit: min(q.Limit, maxVersionsRead),
		})
	} else {
		var live []storage.Change
		live, err = log.At(ctx, storage.Key{Scope: scope, Namespace: q.Namespace, Name: q.Name}, q.Revision)
		for _, c := range live {
			versions = append(versions, storage.Version{Change: c})
		}
	}
	for i := 0; i < len(versions) && err == nil; i++ {
		var c *Change
		if c, err = recorded(q.Plural, &versions[i].Change); err == nil && versions[i].Previous != nil {
			c.Previous, err = recorded(q.Plural, versions[i].Previous)
		}
		changes = append(changes, *c)
	}
	return changes, err
}

func recorded(plural string, c *storage.Change) (_ *Change, err error) {
	told := &Change{Key: Key{plural, c.Namespace, c.Name, c.Revision}, Recorded: c.Recorded, Erased: c.Erased}
	if !c.Erased {
		told.Content, err = state.ContentOf(c)
	}
	return told, err
}
