package state

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Moment is a point of the past in both times: what had been recorded by then, and of that what was valid by Valid.
type Moment struct {
	// Revision is the main store's, and Time stands for it in the others.
	Revision int64
	Time     time.Time
	// Valid is zero if all that was recorded counts.
	Valid time.Time

	// latest is set for the present, which no clock is asked about.
	latest bool
}

// ErrNoMoment is matched by the error for a text that names no moment, or one that has yet to come.
var ErrNoMoment = errors.New("is no moment of the past")

// HorizonError refuses a question from before the horizon. It matches storage.ErrCompacted.
type HorizonError struct {
	// Resource is empty if nothing at all is kept from then.
	Resource string
	// Horizon is the earliest moment with an answer. A store apart gives it no Revision.
	Horizon storage.Moment
	// Start is set if nothing came before: the horizon is where the log or the workspace began.
	Start bool
}

func (e *HorizonError) Error() string {
	what, from := "the past", ""
	if e.Resource != "" {
		what += " of " + e.Resource
	}
	if !e.Horizon.Recorded.IsZero() {
		from = e.Horizon.Recorded.UTC().Format(time.RFC3339Nano)
	}
	if revision := fmt.Sprintf("revision %d", e.Horizon.Revision); from == "" {
		from = revision
	} else if e.Horizon.Revision != 0 {
		from += " (" + revision + ")"
	}
	return fmt.Sprintf("that is before the horizon: %s is kept from %s on; ask for that moment or a later one", what, from)
}

func (*HorizonError) Unwrap() error { return storage.ErrCompacted }

// asking makes a call to the log about its past, and words a refusal for users.
func asking[T any](ctx context.Context, s *Store, call func(context.Context) (T, error)) (answer T, err error) {
	if err = s.attached(); err != nil {
		return answer, err
	}
	err = s.bound(ctx, callLimit, func(ctx context.Context) (err error) {
		answer, err = call(ctx)
		return err
	})
	if compacted, ok := errors.AsType[*storage.CompactedError](err); ok {
		return answer, &beyond{s.horizonError(compacted.Resource, compacted.Horizon), compacted.Horizon}
	}
	return answer, err
}

// beyond is a HorizonError with the horizon as its own store has it.
type beyond struct {
	*HorizonError
	own storage.Moment
}

func (b *beyond) Unwrap() error { return b.HorizonError }

func (s *Store) horizonError(resource string, horizon storage.Moment) *HorizonError {
	if s.apart != nil {
		resource, horizon.Revision = s.apart.resource, 0
	}
	return &HorizonError{resource, horizon, horizon.Recorded.IsZero()}
}

func (s *Store) when(ctx context.Context, m storage.Moment) (storage.Moment, error) {
	return asking(ctx, s, func(ctx context.Context) (storage.Moment, error) { return s.log.When(ctx, m) })
}

// Moment reads a revision, a time in RFC 3339, or "now", for a workspace. The error is ErrNoMoment or a *HorizonError,
// unless the log fails.
func (s *Store) Moment(ctx context.Context, workspace int64, text string) (m Moment, err error) {
	if text == "now" {
		return Moment{Revision: s.revision(), Time: time.Now(), latest: true}, nil
	}
	var found storage.Moment
	if revision, unread := strconv.ParseUint(text, 10, 63); unread == nil && revision > 0 {
		if _, err = s.Reach(ctx, int64(revision)); errors.As(err, new(*FutureError)) {
			return m, fmt.Errorf("revision %d %w: the latest is %d", revision, ErrNoMoment, s.revision())
		} else if err == nil {
			found, err = s.when(ctx, storage.Moment{Revision: int64(revision)})
			m = Moment{Revision: int64(revision), Time: found.Recorded}
		}
	} else if m.Time, err = s.pastTime(ctx, text, "a revision, or "); err == nil {
		found, err = s.when(ctx, storage.Moment{Recorded: m.Time})
		m.Revision = found.Revision
	}
	if err == nil && found.Recorded.IsZero() {
		if found, err = s.when(ctx, storage.Moment{Revision: m.Revision + 1}); err == nil {
			err = &HorizonError{Horizon: found, Start: true}
		}
	}
	// What was there before a workspace is another's, even if it had the same name.
	if _, opened := s.View().Tenancy(workspace); m.Revision < opened && (err == nil || errors.Is(err, storage.ErrCompacted)) {
		if found, err = s.when(ctx, storage.Moment{Revision: opened}); err == nil {
			err = &HorizonError{Horizon: found, Start: true}
		}
	}
	return m, err
}

// ValidBy returns a moment with its valid time read from a text.
func (s *Store) ValidBy(ctx context.Context, m Moment, text string) (_ Moment, err error) {
	if text != "now" {
		m.Valid, err = s.pastTime(ctx, text, "")
	}
	return m, err
}

func (s *Store) pastTime(ctx context.Context, text, others string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339Nano, text)
	if err != nil || at.Unix() <= 0 {
		return at, fmt.Errorf("%.64q %w; give %sa time after 1970 in RFC 3339, such as 2030-01-31T03:10:00Z", text, ErrNoMoment, others)
	}
	if now := time.Now(); at.After(now) {
		// The clock of another replica may have been ahead.
		if head, err := s.when(ctx, storage.Moment{Revision: s.revision()}); err != nil {
			return at, err
		} else if at.After(head.Recorded) {
			return at, fmt.Errorf("%s %w: the server's time is %s", text, ErrNoMoment, now.UTC().Format(time.RFC3339Nano))
		}
	}
	return at, nil
}

// RevisionAt returns what a moment is in the store that holds a resource.
func (s *Store) RevisionAt(ctx context.Context, m Moment, resource string) (int64, error) {
	switch s = s.For(resource); {
	case s.apart == nil:
		return m.Revision, nil
	case m.latest:
		return s.revision(), s.attached()
	}
	found, err := s.when(ctx, storage.Moment{Recorded: m.Time})
	return found.Revision, err
}
