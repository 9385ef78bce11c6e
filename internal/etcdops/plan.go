package etcdops

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// Phase is one step of a command. It may be repeated, and finds what earlier phases did in files or in the cluster.
type Phase struct {
	Name, Summary string

	run func(context.Context) error
}

// Plan is a command that is ready to run once. Making one touches nothing.
type Plan struct {
	Phases []Phase

	instance *instance
	// check refuses what must not be done, and changes nothing. It is no phase, so that it cannot be skipped.
	// It may describe a loss, to which the operator must then agree.
	check func(context.Context, Selection) (loss string, err error)
	// undo, if there is one, follows a phase that failed.
	undo func(context.Context) error
	// concurrent plans do not wait for other commands.
	concurrent bool
}

// Selection says which of a plan's phases run.
type Selection struct {
	Only, Skip []string
	// DryRun makes the plan's checks, and only names its phases.
	DryRun bool
}

func (s Selection) has(phase string) bool {
	return (len(s.Only) == 0 || slices.Contains(s.Only, phase)) && !slices.Contains(s.Skip, phase)
}

// Validate refuses a selection that names a phase which the plan lacks.
func (p *Plan) Validate(s Selection) error {
	var names []string
	for _, phase := range p.Phases {
		names = append(names, phase.Name)
	}
	for _, name := range slices.Concat(s.Only, s.Skip) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no phase %q; the phases are %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// Run makes the plan's checks, and then runs the selected phases in the plan's order.
func (p *Plan) Run(ctx context.Context, s Selection) error {
	err := p.run(ctx, s)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run this as the user who owns the files, or give a folder of your own with --root", err)
	}
	return err
}

func (p *Plan) run(ctx context.Context, s Selection) error {
	m := p.instance.Machine
	if err := errors.Join(p.Validate(s), checkName(p.instance.Name)); err != nil {
		return err
	}
	if p.instance.dryRun = s.DryRun; !s.DryRun && !p.concurrent {
		lock, err := m.lock(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Release() }()
	}
	loss, err := p.check(ctx, s)
	switch {
	case errors.Is(err, errNothingToDo):
		return nil
	case err != nil:
		return err
	case loss != "" && s.DryRun:
		m.say("would ask first: %s", loss)
	case loss != "":
		if err := m.Confirm(ctx, loss); err != nil {
			return err
		}
	}
	for _, phase := range p.Phases {
		switch {
		case !s.has(phase.Name):
		case s.DryRun:
			m.say("[%s] would %s", phase.Name, phase.Summary)
		default:
			m.say("[%s] %s", phase.Name, phase.Summary)
			if err := phase.run(ctx); err != nil {
				return p.fail(ctx, fmt.Errorf("phase %s: %w", phase.Name, err))
			}
		}
	}
	return nil
}

// errNothingToDo, from a check, ends a plan in success.
var errNothingToDo = errors.New("nothing to do")

func (p *Plan) fail(ctx context.Context, cause error) error {
	if p.undo == nil {
		return cause
	}
	p.instance.say("[undo] take back what this run has changed")
	// An interrupt is one of the failures to be undone.
	if err := p.undo(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("%w\nIt could not be undone either: %w", cause, err)
	}
	return cause
}

// simple returns a plan whose only check is that the instance exists.
func (i *instance) simple(phases ...Phase) *Plan {
	return &Plan{instance: i, Phases: phases, check: func(context.Context, Selection) (string, error) { return "", i.load() }}
}
