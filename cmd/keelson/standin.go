package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Under these two names the program stands in for the two that controller-runtime's envtest starts. The stand-in for
// etcd only owns a folder, and tells whoever asks where that is. The one for kube-apiserver is "keelson serve", with
// its database in that folder. So the data lasts as long as envtest expects it to: as long as etcd's.
const (
	apiserverName = "kube-apiserver"
	etcdName      = "etcd"
)

// standIn is the program under one of those names.
type standIn struct {
	// help must list no flag at the start of a line: envtest would take that as a wish to be given it.
	help string
	// run serves until ctx ends, and tells the user of what it cannot do.
	run func(ctx context.Context, settings []setting, tell func(string)) error
}

// runStandIn runs the stand-in that the program is named after, if any, and returns its exit code.
func runStandIn(ctx context.Context, args []string) (code int, named bool) {
	name := strings.TrimSuffix(filepath.Base(args[0]), ".exe")
	program, named := map[string]standIn{apiserverName: {apiserverHelp, runAPIServer}, etcdName: {etcdHelp, runEtcd}}[name]
	if !named {
		return 0, false
	}
	tell := func(text string) { tellUser("keelson as " + name + ": " + text + "\n") }
	settings, err := parseSettings(args[1:])
	asked := func(names ...string) bool {
		return slices.ContainsFunc(settings, func(s setting) bool { return slices.Contains(names, s.name) })
	}
	switch {
	case err != nil:
		tell(err.Error())
		return exitUsage, true
	case asked("help", "h", "version"):
		fmt.Print(program.help)
		return 0, true
	}

	// Envtest stops its programs only if the test binary gets as far as its clean-up.
	ctx, orphaned := context.WithCancel(ctx)
	defer orphaned()
	go func() {
		awaitParentsEnd()
		orphaned()
	}()
	if err := program.run(ctx, settings, tell); err != nil && ctx.Err() == nil {
		tell(err.Error())
		return exitFailure, true
	}
	return 0, true
}

// tellUser writes to standard error. Unless a suite asks for it, envtest throws that away and reports any failure as
// a time-out. The text then goes where the test's own output goes.
func tellUser(text string) {
	own, err := os.Stderr.Stat()
	null, _ := os.Stat(os.DevNull)
	if err == nil && !os.SameFile(own, null) {
		_, _ = io.WriteString(os.Stderr, text)
	} else if out := parentsOutput(); out != nil {
		_, _ = io.WriteString(out, text)
		_ = out.Close()
	}
}

// setting is one flag of a command line. A flag without a value has "true".
type setting struct{ name, value string }

// parseSettings reads a command line whose flags are not all known. Neither program takes other arguments, so a word
// after a flag is its value.
func parseSettings(args []string) (settings []setting, err error) {
	awaitsValue := false
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg, "-") && strings.TrimLeft(arg, "-") != "":
			name, value, given := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			if awaitsValue = !given; awaitsValue {
				value = "true"
			}
			settings = append(settings, setting{strings.ReplaceAll(name, "_", "-"), value})
		case arg == "": // The templates of older suites leave these.
		case awaitsValue:
			settings[len(settings)-1].value, awaitsValue = arg, false
		default:
			return nil, fmt.Errorf("argument %d belongs to no flag; write each as --NAME=VALUE", i+1)
		}
	}
	return settings, nil
}

// items returns the parts of a value that is a list.
func (s setting) items() (items []string) {
	for item := range strings.SplitSeq(s.value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
