package differential

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// callers is how many questions are under way at once.
const callers = 6

// comparison is the work on one kind.
type comparison struct {
	library            *library
	reference, keelson asker
	resource           *resource
	// picks says whether a field is tried.
	picks  func(*field) bool
	report *report

	root  *field
	tally *tally
}

// run compares the servers on the kind. Served is the same kind in Keelson's discovery.
func (c *comparison) run(ctx context.Context, served *resource) error {
	families := c.library.seeds(c.resource)
	if len(families) == 0 {
		return fmt.Errorf("there is no seed of kind %s; add one to testdata/seeds", c.resource)
	}
	var err error
	if c.root, err = c.resource.rootField(ctx, c.reference); err != nil {
		return err
	}
	c.tally = c.report.begin(c.resource.String())
	fields := slices.DeleteFunc(c.root.descendants(), func(f *field) bool { return !c.picks(f) })
	p := newPlan(c.library, c.resource, families, fields)
	accepted := make([]bool, len(p.trials))
	// Creates go first: even a dry run fails once the seed is stored.
	for _, creates := range []bool{true, false} {
		err := inParallel(len(p.trials), func(i int) (err error) {
			if (p.trials[i].via == viaCreate) == creates {
				accepted[i], err = c.try(ctx, p.trials[i])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, f := range fields {
		c.report.addField(c.tally, f, slices.ContainsFunc(p.bases[f], func(i int) bool { return accepted[i] }))
	}
	return c.compareSurface(ctx, served, slices.Concat(families...))
}

func (c *comparison) askBoth(ctx context.Context, q question) (reference, keelson answer, err error) {
	if reference, err = c.reference.ask(ctx, q); err != nil {
		return reference, keelson, fmt.Errorf("ask the reference: %w", err)
	}
	if reference.Unstored {
		return reference, keelson, fmt.Errorf("the reference refuses the seed %s: %s", q.seed.text, reference.Body)
	}
	if keelson, err = c.keelson.ask(ctx, q); err != nil {
		err = fmt.Errorf("ask Keelson (%s, %v set to %s in %s): %w", q.via, q.at, encode(q.value), q.seed.text, err)
	}
	return reference, keelson, err
}

// try runs a trial and reports whether the reference accepted it.
func (c *comparison) try(ctx context.Context, t trial) (bool, error) {
	reference, keelson, err := c.askBoth(ctx, t.question)
	if err != nil {
		return false, err
	}
	c.report.addTrial(c.tally, t, reference, keelson, disagreement(reference, keelson, c.root.schema, t.given()))
	return reference.accepted(), nil
}

func (c *comparison) compareSurface(ctx context.Context, served *resource, seeds []*seed) error {
	c.report.addSurface(c.tally, "", differences("discovery", describe(c.resource), describe(served)))

	want, err := selectable(ctx, c.reference, c.resource, c.root)
	if err != nil {
		return err
	}
	got, err := selectable(ctx, c.keelson, c.resource, c.root)
	if err != nil {
		return err
	}
	c.report.addSurface(c.tally, "", differences("selectors", want, got))

	return inParallel(len(seeds), func(i int) error {
		reference, keelson, err := c.askBoth(ctx, tableQuestion(c.resource, seeds[i]))
		if err != nil {
			return err
		}
		given := seeds[i].text
		c.report.addSurface(c.tally, string(given), differences("table", tableOf(reference, given), tableOf(keelson, given)))
		return nil
	})
}

// inParallel calls do with each number below n, until one call fails.
func inParallel(n int, do func(int) error) error {
	var next atomic.Int64
	var failure atomic.Pointer[error]
	var workers sync.WaitGroup
	for range callers {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					failure.CompareAndSwap(nil, &err)
				}
			}
		})
	}
	workers.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}
