package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

func certsCommand() *cobra.Command {
	var output string
	var authority bool
	command := &cobra.Command{
		Use:   "certs",
		Short: "Show and renew the server's certificates and token keys",
		Long:  "Show when the server's certificates expire, and which keys verify service account tokens. No change needs a restart.",
		Args:  cobra.NoArgs,
	}
	server := addClientFlags(command)
	command.PersistentFlags().StringVarP(&output, "output", "o", "", "`format` of the answer: json, or a table if empty")
	// reporting returns a command's work: one request, which is answered with a report.
	reporting := func(method string, path func(args []string) string) func(*cobra.Command, []string) error {
		return func(command *cobra.Command, args []string) error {
			if output != "" && output != "json" {
				return fmt.Errorf("there is no output format %q; give json, or leave it out", output)
			}
			return server.calling(command, func(ctx context.Context, api *caller) error {
				var report pki.Report
				if err := api.call(ctx, method, path(args), nil, &report); err != nil {
					return err
				}
				if output == "json" {
					return json.NewEncoder(command.OutOrStdout()).Encode(report)
				}
				return printReport(command.OutOrStdout(), report, time.Now())
			})
		}
	}
	command.RunE = reporting(http.MethodGet, func([]string) string { return pki.ReportPath })

	renew := &cobra.Command{
		Use:   "renew",
		Short: "Replace the serving certificate and admin.kubeconfig of every replica",
		Args:  cobra.NoArgs,
		RunE:  reporting(http.MethodPost, func([]string) string { return pki.RenewalPath + "?authority=" + strconv.FormatBool(authority) }),
	}
	renew.Flags().BoolVar(&authority, "authority", false, "also renew the authority's certificate; it keeps its key, so no client breaks")
	command.AddCommand(renew, &cobra.Command{
		Use:   "rotate-token-key",
		Short: "Sign service account tokens with a new key. Earlier tokens stay good",
		Args:  cobra.NoArgs,
		RunE:  reporting(http.MethodPost, func([]string) string { return pki.TokenKeysPath }),
	}, &cobra.Command{
		Use:   "retire-token-key ID",
		Short: "Remove an earlier token key, which ends all its tokens at once",
		Args:  cobra.ExactArgs(1),
		RunE:  reporting(http.MethodDelete, func(args []string) string { return pki.TokenKeysPath + "/" + url.PathEscape(args[0]) }),
	})
	return command
}

func printReport(out io.Writer, report pki.Report, now time.Time) error {
	table := newTable(out)
	fmt.Fprintln(table, "CERTIFICATE\tEXPIRES\tLEFT\tRENEWS ITSELF\tSUBJECT")
	for _, c := range report.Certificates {
		left, renews := "expired", "no"
		if c.Expires.After(now) {
			left = duration.HumanDuration(c.Expires.Sub(now))
		}
		if !c.Renews.IsZero() {
			renews = moment(c.Renews)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", c.Name, moment(c.Expires), left, renews, client.Printable(c.Subject))
	}
	fmt.Fprintln(table, "\nTOKEN KEY\tCREATED\tUSE")
	for _, key := range report.TokenKeys {
		use := "verifies until it is retired"
		if key.Signs {
			use = "signs and verifies"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", key.ID, moment(key.Created), use)
	}
	return table.Flush()
}
