package keelson

import (
	"errors"
	"fmt"
	"time"

	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
)

// Retention says how much of its past a resource keeps in each workspace. The oldest goes first, once either limit is
// passed. A zero field takes its default; for no past at all, give 1.
type Retention struct {
	// Age is how long a version is kept after it was replaced. The default is 7 days, and 6 hours on etcd.
	Age time.Duration
	// Bytes bounds the size of those versions before compression. The default is 4 GiB, and 32 MiB on etcd and in memory.
	Bytes int64
}

func (r Retention) check() error {
	if r.Age < 0 || r.Bytes < 0 {
		return errors.New("its age and size cannot be negative")
	}
	return nil
}

// storeOptions returns the Config's retention as a store takes it.
func (c *Config) storeOptions() (state.Options, error) {
	if err := c.History.check(); err != nil {
		return state.Options{}, fmt.Errorf("the retention of history: %w", err)
	}
	options := state.Options{Retention: state.Retention(c.History), RetentionFor: map[string]state.Retention{}}
	for resource, retention := range c.HistoryFor {
		if err := errors.Join(kinds.CheckStoredName(resource), retention.check()); err != nil {
			return options, fmt.Errorf("--history-for %q: %w", resource, err)
		}
		options.RetentionFor[resource] = state.Retention(retention)
	}
	return options, nil
}
