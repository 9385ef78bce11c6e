package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/storagequota"
	"github.com/keelson-io/keelson/internal/bytesize"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/guard/flow"
)

const rootName, noNamespace = "(root)", "(none)"

func usageCommand() *cobra.Command {
	var by, namespace string
	var top int
	command := &cobra.Command{
		Use:   "usage",
		Short: "Show who uses what",
		Long: "Show what is stored, with the quotas on it, the largest first. With --by flow, show whose requests keep the server busy.\n" +
			"The default is by workspace for a root that has any, by resource with -n, and otherwise by namespace.",
		Example: "  keelson usage\n  keelson usage --by resource -n shop\n  keelson usage --by flow",
		Args:    cobra.NoArgs,
	}
	flags, out := addClientFlags(command), addOutputFlag(command, "json", "yaml")
	command.Flags().StringVar(&by, "by", "", "what to show a row for: `workspace`, namespace, resource or flow")
	command.Flags().StringVarP(&namespace, "namespace", "n", "", "show only this `namespace`; the default is all")
	command.Flags().IntVar(&top, "top", 20, "show only so many `rows`; 0 for all")
	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case !slices.Contains([]string{"", "workspace", "namespace", "resource", "flow"}, by):
			return fmt.Errorf("--by is %q; choose workspace, namespace, resource or flow", by)
		case namespace != "" && (by == "workspace" || by == "flow"):
			return fmt.Errorf("--by %s has no namespaces; leave out -n", by)
		case top < 0:
			return fmt.Errorf("--top is %d; give a number of rows, or 0 for all", top)
		}
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			table := &usageTable{tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 3, ' ', 0), top}
			if by == "flow" {
				var report flow.Report
				if err := api.Get(ctx, "/keelson/v1/usage/requests", &report); err != nil {
					return api.ExplainRoute(err)
				}
				if out.format != "" {
					return out.print(command.OutOrStdout(), report)
				}
				return table.printFlows(report)
			}
			var report storagequota.Report
			if err := api.Get(ctx, "/keelson/v1/usage/storage", &report); err != nil {
				return api.ExplainRoute(err)
			}
			if namespace != "" {
				narrowUsage(&report, namespace)
				by = cmp.Or(by, "resource")
			}
			if out.format != "" {
				return out.print(command.OutOrStdout(), report)
			}
			return table.printStorage(&report, by)
		})
	}
	return command
}

func narrowUsage(report *storagequota.Report, namespace string) {
	report.Server, report.Workspaces = nil, nil
	report.Resources = slices.DeleteFunc(report.Resources, func(r storagequota.Row) bool { return r.Namespace != namespace })
	report.Quotas = slices.DeleteFunc(report.Quotas, func(q storagequota.QuotaUsage) bool {
		return !slices.Contains([]string{"", v1.Each, namespace}, q.Spec.Namespace)
	})
}

// usageTable prints at most top rows of each table.
type usageTable struct {
	*tabwriter.Writer
	top int
}

func (t *usageTable) print(heading string, count int, row func(i int) []any) {
	fmt.Fprintln(t, strings.ReplaceAll(heading, " ", "\t"))
	shown := min(count, cmp.Or(t.top, count))
	for i := range shown {
		var cells []string
		for _, cell := range row(i) {
			// A user's name may hold anything.
			cells = append(cells, client.Printable(cmp.Or(fmt.Sprint(cell), "-")))
		}
		fmt.Fprintln(t, strings.Join(cells, "\t"))
	}
	if shown < count {
		fmt.Fprintf(t, "and %d more; --top 0 shows all\n", count-shown)
	}
}

func (t *usageTable) printStorage(report *storagequota.Report, by string) error {
	if by == "" {
		if by = "namespace"; len(report.Workspaces) > 1 {
			by = "workspace"
		}
	}
	rows, name := report.Workspaces, func(r storagequota.Row) string { return cmp.Or(r.Workspace, rootName) }
	switch {
	case by == "namespace":
		rows = sumRows(report.Resources, func(r storagequota.Row) storagequota.Row { return storagequota.Row{Namespace: r.Namespace} })
		name = func(r storagequota.Row) string { return cmp.Or(r.Namespace, noNamespace) }
	case by == "resource":
		rows = sumRows(report.Resources, func(r storagequota.Row) storagequota.Row { return storagequota.Row{Resource: r.Resource} })
		name = func(r storagequota.Row) string { return r.Resource }
	case report.Server == nil:
		return errors.New("only the root sees the usage of workspaces; use its kubeconfig, or --by namespace")
	}
	t.print(strings.ToUpper(by)+" OBJECTS LIVE HISTORY", len(rows), func(i int) []any {
		return []any{name(rows[i]), rows[i].Objects, bytesize.Format(rows[i].LiveBytes), bytesize.Format(rows[i].HistoryBytes)}
	})
	if len(report.Quotas) > 0 {
		fmt.Fprintln(t)
		t.print("QUOTA NAMESPACE RESOURCE OBJECTS LIVE HISTORY LIMIT RATE", len(report.Quotas), func(i int) []any {
			return quotaRow(report.Quotas[i])
		})
	}
	if s := report.Server; s != nil {
		fmt.Fprintf(t, "\nThe server holds %s of live objects and %s of history. Its limit is %s, %s.\n",
			bytesize.Format(s.LiveBytes), bytesize.Format(s.HistoryBytes), bytesize.Format(s.LimitBytes), s.LimitCause)
	}
	return t.Flush()
}

func sumRows(rows []storagequota.Row, group func(storagequota.Row) storagequota.Row) (sums []storagequota.Row) {
	places := map[storagequota.Row]int{}
	for _, r := range rows {
		key := group(r)
		if _, known := places[key]; !known {
			places[key], sums = len(sums), append(sums, key)
		}
		sum := &sums[places[key]]
		sum.Objects, sum.LiveBytes, sum.HistoryBytes = sum.Objects+r.Objects, sum.LiveBytes+r.LiveBytes, sum.HistoryBytes+r.HistoryBytes
	}
	storagequota.SortRows(sums)
	return sums
}

func quotaRow(q storagequota.QuotaUsage) []any {
	name, namespace, hard, used := q.Name, q.Spec.Namespace, q.Spec.Hard, cmp.Or(q.Status.Used, new(v1.StorageUsage))
	if q.FromRoot {
		name += " " + rootName
	}
	if q.Status.Namespace != "" {
		namespace += " (" + q.Status.Namespace + ")"
	}
	objects := fmt.Sprint(used.Objects)
	if hard.Objects != nil {
		objects += fmt.Sprint("/", *hard.Objects)
	}
	amount := func(limit *resource.Quantity) string {
		if limit == nil {
			return ""
		}
		return limit.String()
	}
	return []any{
		name, namespace, q.Spec.Resource, objects,
		bytesize.Format(used.LiveBytes), bytesize.Format(used.HistoryBytes), amount(hard.Bytes), amount(hard.WriteRate),
	}
}

func (t *usageTable) printFlows(report flow.Report) error {
	t.print("WORKSPACE LEVEL SCHEMA FLOW CORES UNDER-WAY WAITING", len(report.Flows), func(i int) []any {
		f := report.Flows[i]
		return []any{cmp.Or(f.Workspace, rootName), f.Level, f.Schema, f.Distinguisher, fmt.Sprintf("%.3f", f.Cores), f.UnderWay, f.Waiting}
	})
	return t.Flush()
}
