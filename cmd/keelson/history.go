package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/history"
)

const momentHelp = `A MOMENT is a revision, an age such as 90m or 2d, a local time such as 03:10 or "2030-01-31 03:10", or RFC 3339.`

// momentFlag is the value of a flag that names a point in the past.
type momentFlag struct{ *history.Moment }

func (momentFlag) Type() string { return "moment" }

func (f momentFlag) String() string { return string(*f.Moment) }

func (f momentFlag) Set(text string) (err error) {
	*f.Moment, err = history.ParseMoment(text, time.Now())
	return err
}

// pastFlags are those that the commands on the past share.
type pastFlags struct {
	*clientFlags
	*output
	everywhere, reveal bool
	colour             output
}

func addPastFlags(command *cobra.Command) *pastFlags {
	p := &pastFlags{
		clientFlags: addClientFlags(command).withNamespace(), output: addOutputFlag(command, "json", "yaml"),
		colour: output{format: "auto", offered: []string{"auto", "always", "never"}},
	}
	command.Flags().BoolVar(&p.reveal, "show-secrets", false, "show the values of Secrets in diffs; json and yaml always have them")
	command.Flags().Var(&p.colour, "color", "`when` to colour diffs: auto, always or never")
	return p
}

func (p *pastFlags) withAllNamespaces() *pastFlags {
	p.command.Flags().BoolVarP(&p.everywhere, "all-namespaces", "A", false, "cover all namespaces, and what is in none")
	return p
}

// selection is good once the kubeconfig has been loaded.
func (p *pastFlags) selection(target client.Target) history.Selection {
	if p.everywhere {
		return history.Selection{Target: target}
	}
	return history.Selection{Target: target, Namespace: p.namespace}
}

// printers returns one for the answer, and one for remarks. An answer in JSON or YAML has standard output to itself.
func (p *pastFlags) printers() (answer, remarks *history.Printer) {
	stdout := p.command.OutOrStdout()
	colour := p.colour.format == "always" || p.colour.format == "auto" && isTerminal(stdout) && os.Getenv("NO_COLOR") == ""
	remarks = &history.Printer{To: p.command.ErrOrStderr(), Reveal: p.reveal, Zone: time.Local}
	if p.format != "" {
		return remarks, remarks
	}
	return &history.Printer{To: stdout, Colour: colour, Reveal: p.reveal, Zone: time.Local}, remarks
}

func historyCommand() *cobra.Command {
	var query history.Query
	command := &cobra.Command{
		Use:   "history [RESOURCE[/NAME]]",
		Short: "Show who changed what, and when",
		Long: "Show the changes to one object, oldest first. Without a name, show those to a resource or to a whole namespace, by default\n" +
			"of the last hour. Events and Leases are shown only if they are named.\n\n" + momentHelp,
		Example: `  keelson history deployment/web -p
  keelson history -n shop --since 2h --user ann
  keelson history -A -f`,
		Args: cobra.MaximumNArgs(2),
	}
	past, flags := addPastFlags(command).withAllNamespaces(), command.Flags()
	flags.Var(momentFlag{&query.Since}, "since", "show the changes after this")
	flags.Var(momentFlag{&query.Until}, "until", "show the changes up to this")
	flags.StringVar(&query.User, "user", "", "show the changes by the user of this `name`")
	flags.BoolVarP(&query.Objects, "patch", "p", false, "show each change as a diff; with -o, add the objects before and after")
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on to show changes as they happen")

	command.RunE = func(command *cobra.Command, args []string) error {
		target, err := client.ParseTarget(args)
		if err != nil {
			return err
		}
		if query.Follow && query.Until != "" {
			return errors.New("--follow has no end; leave out --until")
		}
		if target.Name == "" {
			query.Recent = time.Hour
		}
		return past.calling(command, func(ctx context.Context, api *caller) error {
			query.Selection = past.selection(target)
			if err := past.showChanges(ctx, api.Client, query); !query.Follow || ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	return command
}

func (p *pastFlags) showChanges(ctx context.Context, api *client.Client, query history.Query) error {
	text, remarks := p.printers()
	all, shown := change.NewList(), 0
	err := history.Changes(ctx, api, query, func(page *change.List) (err error) {
		if page.Horizon != nil {
			all.Horizon = page.Horizon
			remarks.Horizon(page.Horizon)
		}
		if page.Restricted && !all.Restricted {
			all.Restricted = true
			remarks.Notes([]string{"Resources whose past you may not read are left out."})
		}
		shown += len(page.Items)
		switch {
		case p.format != "" && !query.Follow:
			all.Items = append(all.Items, page.Items...)
		case p.format == "" && !query.Objects:
			text.Table(page.Items, query.Selection)
		default:
			for i := 0; i < len(page.Items) && err == nil; i++ {
				err = p.showChange(text, &page.Items[i])
			}
		}
		return err
	})
	switch {
	case err != nil || query.Follow:
		return err
	case p.format != "":
		return p.print(p.command.OutOrStdout(), all)
	case shown == 0 && query.Since == "" && query.Recent > 0:
		remarks.Notes([]string{"No changes found in one hour; --since looks further back."})
	case shown == 0:
		remarks.Notes([]string{"No changes found."})
	}
	return nil
}

func (p *pastFlags) showChange(text *history.Printer, c *change.Change) error {
	if p.format == "" {
		return text.Patch(c)
	}
	if p.format == "yaml" {
		fmt.Fprintln(p.command.OutOrStdout(), "---")
	}
	return p.print(p.command.OutOrStdout(), c)
}
