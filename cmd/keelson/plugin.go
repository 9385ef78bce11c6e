package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// asPlugin makes the program a plugin of kubectl if it is called as one. As kubectl-keelson it has all its commands,
// and as kubectl-history, say, it is that one.
func asPlugin(root *cobra.Command, args []string) {
	name, isPlugin := strings.CutPrefix(strings.TrimSuffix(filepath.Base(args[0]), ".exe"), "kubectl-")
	if !isPlugin {
		return
	}
	shown := "kubectl " + name
	if command, _, err := root.Find([]string{name}); err == nil && command != root {
		shown = "kubectl"
		root.SetArgs(append([]string{name}, args[1:]...))
	}
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: shown}
}
