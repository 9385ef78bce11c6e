package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/history"
	"github.com/keelson-io/keelson/kind"
)

func workspaceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "workspace",
		Short: "Create, list and delete workspaces, each a whole control plane",
		Long:  "A workspace is a whole control plane at /clusters/NAME/. These commands take a kubeconfig for the root.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	flags := addClientFlags(command)
	command.AddCommand(workspaceCreateCommand(flags), workspaceListCommand(flags), workspaceDeleteCommand(flags),
		workspaceKubeconfigCommand(flags))
	return command
}

// oneWorkspace accepts a workspace's name as the only argument.
func oneWorkspace(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give the name of one workspace")
	}
	return client.CheckWorkspaceName(args[0])
}

func workspaceCreateCommand(flags *clientFlags) *cobra.Command {
	var from string
	command := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a workspace, empty or as a copy of another",
		Long:  "Create a workspace, and wait until it is ready. A copy has the objects of its source, and none of its credentials or past.",
		Example: `  keelson workspace create team-a
  keelson workspace create trial --from production@24h`,
		Args: oneWorkspace,
	}
	command.Flags().StringVar(&from, "from", "",
		"start as a copy of `NAME[@TIME]`, where TIME is a time, a revision, or how long ago")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		wanted := &keelsonv1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: args[0]}}
		if command.Flags().Changed("from") {
			if wanted.Spec.From, err = parseSource(from); err != nil {
				return fmt.Errorf("--from %q: %w", from, err)
			}
		}
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			if err := api.CreateWorkspace(ctx, wanted); err != nil {
				return err
			}
			_, err := fmt.Fprintf(command.OutOrStdout(), "The workspace %s is ready at %s\n", args[0], api.WorkspaceURL(args[0]))
			return err
		})
	}
	return command
}

func parseSource(text string) (*keelsonv1.WorkspaceSource, error) {
	name, at, timed := strings.Cut(text, "@")
	err := client.CheckWorkspaceName(name)
	if err == nil && timed {
		var moment history.Moment
		moment, err = history.ParseMoment(at, time.Now())
		at = string(moment)
	}
	if at == "now" {
		at = ""
	}
	return &keelsonv1.WorkspaceSource{Name: name, At: at}, err
}

func workspaceListCommand(flags *clientFlags) *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List the workspaces", Args: cobra.NoArgs}
	output := addOutputFlag(command, "name", "json", "yaml")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			all := []*keelsonv1.Workspace{}
			err := api.List(ctx, client.Workspaces, func(item json.RawMessage) error {
				w := &keelsonv1.Workspace{}
				w.SetGroupVersionKind(keelsonv1.GroupVersion().WithKind("Workspace"))
				all = append(all, w)
				return json.Unmarshal(item, w)
			})
			switch {
			case err != nil:
				return api.ExplainWorkspaces(err)
			case output.format == "json", output.format == "yaml":
				return output.print(command.OutOrStdout(), map[string]any{"apiVersion": "v1", "kind": "List", "items": all})
			case len(all) == 0:
				fmt.Fprintln(command.ErrOrStderr(), `There is no workspace; "keelson workspace create NAME" makes one.`)
				return nil
			}
			return showWorkspaces(command.OutOrStdout(), all, output.format == "name")
		})
	}
	return command
}

func showWorkspaces(to io.Writer, all []*keelsonv1.Workspace, onlyNames bool) error {
	table := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
	if !onlyNames {
		fmt.Fprintln(table, "NAME\tPHASE\tFROM\tAGE")
	}
	for _, w := range all {
		if onlyNames {
			fmt.Fprintln(table, w.Name)
		} else {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", w.Name, w.Status.Phase, w.Spec.From, kind.Age(w.CreationTimestamp.Time, time.Now()))
		}
	}
	return table.Flush()
}

func workspaceDeleteCommand(flags *clientFlags) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a workspace with all its objects and their past",
		Long:  "Delete a workspace with all its objects and their past, and wait until they are gone. It asks first.",
		Args:  oneWorkspace,
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	command.RunE = func(command *cobra.Command, args []string) error {
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			// What is deleted is the workspace that was asked about, not a later one of its name.
			doomed, err := api.Workspace(ctx, args[0])
			if err == nil && !yes {
				err = confirmDeletion(ctx, command, api.WorkspaceURL(doomed.Name))
			}
			if err == nil {
				err = api.DeleteWorkspace(ctx, doomed)
			}
			if err == nil {
				_, err = fmt.Fprintf(command.OutOrStdout(), "The workspace %s is deleted.\n", doomed.Name)
			}
			return err
		})
	}
	return command
}

func confirmDeletion(ctx context.Context, command *cobra.Command, address string) error {
	fmt.Fprintf(command.ErrOrStderr(), "Delete %s with all its objects and their past, for good? [y/N] ", address)
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // No answer is no.
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was deleted; answer yes, or pass --yes")
}

func workspaceKubeconfigCommand(flags *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "kubeconfig NAME",
		Short: "Print a kubeconfig for a workspace's administrator",
		Long: "Print a kubeconfig with a new certificate that has every right in the workspace, and none elsewhere.\n" +
			`It lasts a year, and cannot be revoked. For other users, run "keelson kubeconfig" with it.`,
		Example: "  keelson workspace kubeconfig team-a >team-a.kubeconfig",
		Args:    oneWorkspace,
		RunE: func(command *cobra.Command, args []string) error {
			return flags.calling(command, func(ctx context.Context, api *caller) error {
				issued, err := api.WorkspaceCredentials(ctx, args[0])
				if err != nil {
					return err
				}
				inside := rest.CopyConfig(api.config)
				inside.Host = api.WorkspaceURL(args[0])
				user := &clientcmdapi.AuthInfo{ClientCertificateData: issued.Certificate, ClientKeyData: issued.Key}
				return writeKubeconfig(command.OutOrStdout(), inside, issued.User, user)
			})
		},
	}
}
