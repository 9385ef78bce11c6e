package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/history"
)

func diffCommand() *cobra.Command {
	var from, to history.Moment
	command := &cobra.Command{
		Use:   "diff [RESOURCE[/NAME]] --from MOMENT [--to MOMENT]",
		Short: "Show how objects differ between two moments",
		Long:  "Show how an object, a resource or a whole namespace differs between two moments.\n\n" + momentHelp,
		Example: `  keelson diff deployment/web --from 2h
  keelson diff -n shop --from 03:00 --to 03:15`,
		Args: cobra.MaximumNArgs(2),
	}
	past := addPastFlags(command).withAllNamespaces()
	command.Flags().Var(momentFlag{&from}, "from", "the earlier side")
	command.Flags().Var(momentFlag{&to}, "to", "the later side; the default is the present")

	command.RunE = func(command *cobra.Command, args []string) error {
		target, err := client.ParseTarget(args)
		if err != nil {
			return err
		}
		if from == "" {
			return errors.New("--from is missing; give the moment to compare with, such as 2h")
		}
		return past.calling(command, func(ctx context.Context, api *caller) error {
			differences, notes, err := history.Diff(ctx, api.Client, past.selection(target), from, to)
			if err != nil {
				return err
			}
			text, remarks := past.printers()
			if remarks.Notes(notes); past.format != "" {
				return past.print(command.OutOrStdout(), map[string]any{"items": differences})
			}
			if len(differences) == 0 {
				remarks.Notes([]string{"No differences."})
			}
			for i := 0; i < len(differences) && err == nil; i++ {
				err = text.Diff(differences[i])
			}
			return err
		})
	}
	return command
}
