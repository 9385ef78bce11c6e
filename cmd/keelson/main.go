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
	"github.com/keelson-io/keelson/internal/build"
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
		Use:   "keelson",
		Short: "A Kubernetes-compatible control plane in one binary",
		Example: `  keelson serve
  keelson history deployment/web -p
  source <(keelson completion bash)`,
		Version:       build.Read().String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("keelson {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	addGroup(root, "Running", configurable(serveCommand(serve), os.Environ()), agentCommand(), proxyCommand(), etcdCommand())
	addGroup(root, "Looking", consoleCommand(), describeCommand(), apisCommand(), nodesCommand(), usageCommand())
	addGroup(root, "The past", historyCommand(), diffCommand(), revertCommand(), purgeCommand())
	addGroup(root, "Access and tenants", kubeconfigCommand(), tokenCommand(), certsCommand(), encryptionKeyCommand(), workspaceCommand())
	addGroup(root, "Moving data", backupCommand(), restoreCommand(), migrateCommand(), importCommand(), exportCommand())
	addGroup(root, "Testing", envtestCommand(), scriptCommand())
	root.AddCommand(versionCommand())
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
