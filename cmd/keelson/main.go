// Command keelson is a Kubernetes-compatible control plane in one binary.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/agent/engine/process"
)

// The exit codes besides 0.
const (
	exitFailure = 1
	exitUsage   = 2
)

// failure is an error of a command that was called correctly.
type failure struct{ error }

func main() {
	if os.Args[0] == process.SupervisorName {
		os.Exit(process.Supervise())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	if code, named := runStandIn(ctx, os.Args); named {
		os.Exit(code)
	}

	root := &cobra.Command{
		Use:           "keelson",
		Short:         "A Kubernetes-compatible control plane in one binary",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serveCommand(serve), envtestCommand())
	root.AddCommand(kubeconfigCommand(), tokenCommand(), certsCommand(), encryptionKeyCommand())
	root.AddCommand(backupCommand(), restoreCommand(), migrateCommand(), importCommand(), exportCommand())
	root.AddCommand(workspaceCommand())
	root.AddCommand(agentCommand(), nodesCommand())
	root.AddCommand(proxyCommand(), etcdCommand())
	root.AddCommand(apisCommand(), describeCommand(), scriptCommand())
	root.AddCommand(historyCommand(), diffCommand(), revertCommand(), purgeCommand())
	asPlugin(root, os.Args)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "keelson:", err)
	if errors.As(err, new(failure)) {
		os.Exit(exitFailure)
	}
	fmt.Fprintf(os.Stderr, "See %q.\n", command.CommandPath()+" --help")
	os.Exit(exitUsage)
}
