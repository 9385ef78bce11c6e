package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/graph"
)

// maxDescribed is the highest --limit.
const maxDescribed = 2000

func describeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "describe RESOURCE/NAME",
		Short: "Show an object with what it owns and refers to, and what owns it and refers to it",
		Long: "Follow references and owners from an object, in both directions and with your own rights. Each object comes with\n" +
			"its conditions and recent warnings, and the last lines name the broken ones that the others rest on.",
		Example: "  keelson describe deployment/web\n  keelson describe secret/db -o dot | dot -Tsvg >db.svg",
		Args:    cobra.RangeArgs(1, 2),
	}
	server, out := addClientFlags(command).withNamespace(), addOutputFlag(command, "json", "dot")
	var options graph.Options
	flags := command.Flags()
	flags.BoolVarP(&options.AllNamespaces, "all-namespaces", "A", false, "look in all namespaces for dependents and referrers")
	flags.IntVar(&options.Depth, "depth", 10, "follow at most this many `steps` from the object")
	flags.IntVar(&options.Limit, "limit", 200, "show at most this many `objects`")
	since := flags.Duration("since", time.Hour, "show the warnings of this last `period`")

	command.RunE = func(_ *cobra.Command, args []string) error {
		target, err := client.ParseTarget(args)
		switch {
		case err != nil:
			return err
		case target.Name == "":
			return fmt.Errorf("name one object, as in %s/NAME", target.Resource)
		case options.Depth < 0 || *since < 0:
			return errors.New("--depth and --since cannot be negative")
		case options.Limit < 1 || options.Limit > maxDescribed:
			return fmt.Errorf("--limit must be from 1 to %d", maxDescribed)
		}
		return server.calling(command, func(ctx context.Context, api *caller) error {
			now := time.Now()
			options.Resource, options.Namespace, options.Name, options.Since = target.Resource, server.namespace, target.Name, now.Add(-*since)
			g, err := graph.Build(ctx, api.Client, options)
			if err != nil {
				return err
			}
			// What names a missing object is still worth showing.
			root := g.Nodes[0]
			if root.State == graph.Present || len(g.Edges) > 0 {
				err = printGraph(command, out, g, now)
			}
			if err == nil && root.State != graph.Present {
				err = fmt.Errorf("%s/%s%s: %s", target.Resource, target.Name, inNamespace(root.Namespace), root.Reason)
			}
			return err
		})
	}
	return command
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " in the namespace " + namespace
}

func printGraph(command *cobra.Command, out *output, g *graph.Graph, now time.Time) (err error) {
	switch to := command.OutOrStdout(); out.format {
	case "json":
		err = out.print(to, g)
	case "dot":
		_, err = to.Write(g.Dot())
	default:
		_, err = to.Write(g.Tree(now))
	}
	return err
}
