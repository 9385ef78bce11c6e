package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/aggregate"
	"github.com/keelson-io/keelson/internal/client"
)

func apisCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "apis",
		Short: "List every API with its rung and its health",
		Long:  "List every API with its health, and with the way it is served: built-in, CRD, script, Go kind, own server or aggregated.",
		Args:  cobra.NoArgs,
	}
	flags, out := addClientFlags(command), addOutputFlag(command, "json", "yaml")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			var list aggregate.APIList
			if err := api.call(ctx, http.MethodGet, aggregate.APIsPath, nil, &list); err != nil {
				return api.ExplainRoute(err)
			}
			if out.format != "" {
				return out.print(command.OutOrStdout(), list)
			}
			return printAPIs(command.OutOrStdout(), list.Items)
		})
	}
	return command
}

func printAPIs(to io.Writer, apis []aggregate.API) error {
	table := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tVERSIONS\tRUNG\tBY\tHEALTH")
	for _, api := range apis {
		name := schema.GroupResource{Group: api.Group, Resource: api.Resource}.String()
		cells := []string{name, strings.Join(api.Versions, ","), api.Rung, cmp.Or(api.By, "-"), cmp.Or(api.Problem, "ok")}
		for i, cell := range cells {
			// Another server has chosen some of these words.
			cells[i] = client.Printable(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
