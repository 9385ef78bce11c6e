package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/history"
)

func revertCommand() *cobra.Command {
	var to history.Moment
	var yes, dryRun, diffs bool
	command := &cobra.Command{
		Use:   "revert (RESOURCE/NAME | namespace/NAME | -n NAMESPACE) --to MOMENT",
		Short: "Make an object or a whole namespace what it was",
		Long: "Make an object, or a namespace with all in it, what it was: deleted objects come back, and later ones go. The command shows\n" +
			"its plan, asks, and then writes as you, through the ordinary API. It is safe to interrupt and to run again.\n\n" + momentHelp,
		Example: `  keelson revert deployment/web --to 1234
  keelson revert namespace/shop --to 2h --dry-run -p`,
		Args: cobra.MaximumNArgs(2),
	}
	past, flags := addPastFlags(command), command.Flags()
	flags.Var(momentFlag{&to}, "to", "the moment to go back to")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&dryRun, "dry-run", false, "only show the plan")
	flags.BoolVarP(&diffs, "patch", "p", false, "show each step of the plan as a diff")

	command.RunE = func(command *cobra.Command, args []string) error {
		target, err := client.ParseTarget(args)
		switch {
		case err != nil:
			return err
		case to == "":
			return errors.New("--to is missing; keelson history shows the revisions to choose from")
		case target.Name == "" && (target.Resource != "" || past.namespace == ""):
			return errors.New("name one object, as RESOURCE/NAME, or a whole namespace, as namespace/NAME")
		}
		return past.calling(command, func(ctx context.Context, api *caller) error {
			plan, err := history.NewPlan(ctx, api.Client, past.selection(target), to)
			if err != nil {
				return err
			}
			text, _ := past.printers()
			err = text.Plan(plan, diffs)
			if len(plan.Steps) > 0 && !dryRun && err == nil {
				if err := confirm(command, yes, "Make these changes?"); err != nil {
					return err
				}
				err = plan.Apply(ctx, text.Outcome)
			}
			if past.format != "" {
				err = errors.Join(err, past.print(command.OutOrStdout(), plan))
			}
			return err
		})
	}
	return command
}

func purgeCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "purge RESOURCE/NAME",
		Short: "Erase an object's past for good",
		Long: "Erase every earlier version of an object, from the store's files too. Its present version stays, so first replace or delete\n" +
			"a Secret that has leaked. Who changed it when stays on record. Backups keep what they have.",
		Example: "  keelson purge secret/api-key -n shop",
		Args:    cobra.RangeArgs(1, 2),
	}
	flags, out := addClientFlags(command).withNamespace(), addOutputFlag(command, "json", "yaml")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")

	command.RunE = func(command *cobra.Command, args []string) error {
		target, err := client.ParseTarget(args)
		if err != nil {
			return err
		}
		if target.Name == "" {
			return errors.New("name one object, as RESOURCE/NAME")
		}
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			purged, err := history.Purge(ctx, api.Client, history.Selection{Target: target, Namespace: flags.namespace}, func(object string) error {
				return confirm(command, yes, "Erase the past of "+object+" for good?")
			})
			if err != nil {
				return err
			}
			if out.format != "" {
				return out.print(command.OutOrStdout(), purged)
			}
			(&history.Printer{To: command.OutOrStdout()}).Purged(purged)
			return nil
		})
	}
	return command
}

// confirm fails unless the user has said yes, or says so now.
func confirm(command *cobra.Command, yes bool, question string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(command.ErrOrStderr(), "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // No answer is no.
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-command.Context().Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(command.ErrOrStderr())
	}
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("nothing was changed; answer y, or pass --yes")
	}
	return nil
}
