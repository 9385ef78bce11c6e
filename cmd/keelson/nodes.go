package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-io/keelson"
	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
)

func addNodeFlags(command *cobra.Command, config *keelson.Nodes) {
	flags := command.Flags()
	flags.StringVar(&config.KubeletCAFile, "kubelet-certificate-authority", "", "PEM `file` of further authorities that vouch for kubelets")
	flags.BoolVar(&config.TrustAnyKubelet, "kubelet-insecure-tls", false, "do not verify kubelets' certificates")
	flags.BoolVar(&config.DisablePacing, "disable-node-pacing", false, "let agents write and reconnect as soon as they can")
}

func nodesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "nodes [NAME...]",
		Short: "Show how each node reports, how old its report is, and its tunnel",
		Example: `  keelson nodes
  keelson nodes edge-1 --max-age 0s -o yaml`,
	}
	flags, out := addClientFlags(command), addOutputFlag(command, "json", "yaml")
	maxAge := command.Flags().Duration("max-age", 0, "ask the named nodes now, if their reports are as old as this")
	command.RunE = func(command *cobra.Command, names []string) error {
		query := ""
		if command.Flags().Changed("max-age") {
			if query = "?maxAge=" + url.QueryEscape(maxAge.String()); len(names) == 0 {
				return errors.New("--max-age needs the names of the nodes to ask")
			}
		}
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			list, err := nodeReports(ctx, api, names, query)
			switch {
			case err != nil:
				return err
			case out.format == "":
				return printNodes(command.OutOrStdout(), list.Items)
			case len(names) == 1:
				return out.print(command.OutOrStdout(), list.Items[0])
			}
			return out.print(command.OutOrStdout(), list)
		})
	}
	return command
}

func nodeReports(ctx context.Context, api *caller, names []string, query string) (list keelsonv1.NodeReportList, err error) {
	if len(names) == 0 {
		err = api.call(ctx, http.MethodGet, "/api/v1/nodes/-/report", nil, &list)
		return list, err
	}
	list.Kind, list.APIVersion = "NodeReportList", keelsonv1.GroupVersion().String()
	list.Items = make([]keelsonv1.NodeReport, len(names))
	for i, name := range names {
		if err := api.call(ctx, http.MethodGet, "/api/v1/nodes/"+url.PathEscape(name)+"/report"+query, nil, &list.Items[i]); err != nil {
			return list, fmt.Errorf("node %q: %w", name, err)
		}
	}
	return list, nil
}

func printNodes(to io.Writer, reports []keelsonv1.NodeReport) error {
	const none = "-"
	table := newTable(to)
	fmt.Fprintln(table, "NAME\tMODE\tREPORT AGE\tTUNNEL\tCPU\tMEMORY")
	for _, r := range reports {
		age, tunnel, cpu, memory := none, none, none, none
		if r.Age != nil {
			age = duration.HumanDuration(r.Age.Round(time.Second))
		}
		if r.Tunnel != nil {
			tunnel = fmt.Sprintf("%s at %s", duration.HumanDuration(r.Tunnel.Age.Duration), r.Tunnel.Replica)
		}
		if r.Usage != nil {
			cpu, memory = fmt.Sprintf("%dm", r.Usage.Nanocores/1e6), fmt.Sprintf("%dMi", r.Usage.MemoryBytes>>20)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.Name, cmp.Or(r.Mode, none), age, tunnel, cpu, memory)
	}
	return table.Flush()
}
