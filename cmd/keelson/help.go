package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addGroup adds commands under a heading of the help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

type flagGroup struct {
	title string
	// prefixes are how the names of its flags begin. The first group that fits has a flag.
	prefixes []string
}

func serveFlagGroups() []flagGroup {
	return []flagGroup{
		{"Basics", []string{"config", "data-dir", "listen", "manifests", "tls-san", "help"}},
		{"Storage and history", []string{"storage", "abandon-storage", "encrypt", "history"}},
		{"Replicas", []string{"advertise-address", "shutdown-delay"}},
		{"Signing in", []string{"anonymous-auth", "authentication", "client-ca", "token-auth", "enable-bootstrap", "service-account", "api-audiences"}},
		{"Rights and audit", []string{"authorization", "audit", "cors"}},
		{"The API", []string{"controllers", "disable-admission", "service-", "workspace"}},
		{"Nodes", []string{"kubelet", "disable-node"}},
		{"Logs and traces", []string{"log-", "verbose", "tracing"}},
	}
}

func groupOf(flag string) string {
	for _, group := range serveFlagGroups() {
		if slices.ContainsFunc(group.prefixes, func(prefix string) bool { return strings.HasPrefix(flag, prefix) }) {
			return group.title
		}
	}
	return ""
}

// printGroupedUsage is cobra's usage for serve, whose flags are too many for one list.
func printGroupedUsage(command *cobra.Command) error {
	const width = 130
	text := fmt.Sprintf("Usage:\n  %s\n\nExamples:\n%s\n", command.UseLine(), command.Example)
	for _, group := range serveFlagGroups() {
		var flags pflag.FlagSet
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if groupOf(flag.Name) == group.title {
				flags.AddFlag(flag)
			}
		})
		text += fmt.Sprintf("\n%s:\n%s", group.title, flags.FlagUsagesWrapped(width))
	}
	_, err := fmt.Fprint(command.OutOrStderr(), text)
	return err
}
