package backup

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Migrate restores a capture of stores that no server uses into empty ones, and returns the number of changes.
// It writes nothing to the source.
//
// Another process may be using a shared source. A server there writes at least once in every quiet period, so
// Migrate sees the source stand still for that long before it begins, and ever since before it finishes.
// Calling it again goes on where it stopped, or starts over if the source has changed.
func Migrate(ctx context.Context, from, to Stores, quiet time.Duration, options Options) (changes int64, _ error) {
	source, err := Capture(ctx, from, options.Scratch)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	switch {
	case source.unfinished:
		return 0, errors.New("the source holds an unfinished restore; finish that first")
	case source.Changes() == 0:
		return 0, errors.New("the source is empty; is it the right store?")
	}
	if err := source.checkTies(ctx); err != nil {
		return 0, err
	}
	stillness := func() error {
		for _, s := range source.sections {
			if head, err := from[s.store].Head(ctx); err != nil {
				return fmt.Errorf("look at the source again: %w", err)
			} else if head != s.head {
				return fmt.Errorf("%s of the source is still being written, and those writes would be lost; "+
					"stop every server that uses it, and run this command again", describeStore(s.store))
			}
		}
		return nil
	}
	if from[Main].Shared() {
		select {
		case <-time.After(quiet):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	if err := stillness(); err != nil {
		return 0, err
	}
	return source.Changes(), source.restore(ctx, to, options, stillness)
}
