package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/console"
)

func consoleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "console",
		Short: "Look at objects, their past and their references in a browser",
		Long: "Serve a read-only page on loopback until SIGINT or SIGTERM, and open it. It shows what your kubeconfig may read.\n" +
			"Its link works once, for one browser.",
		Example: "  keelson console\n  keelson console --port 8443 --open=false",
		Args:    cobra.NoArgs,
	}
	flags := addClientFlags(command)
	port := command.Flags().Uint16("port", 0, "the `port` on 127.0.0.1; 0 picks a free one, and a fixed one keeps bookmarks good")
	open := command.Flags().Bool("open", true, "open the link in the default browser")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return flags.calling(command, func(ctx context.Context, api *caller) error {
			if err := api.call(ctx, http.MethodGet, "/api", nil, nil); err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", *port))
			if err != nil {
				return fmt.Errorf("%w; pick another with --port", err)
			}
			defer listener.Close()
			page, err := console.New(api.config, listener.Addr().(*net.TCPAddr).Port)
			if err != nil {
				return err
			}
			fmt.Fprintln(command.OutOrStdout(), "The console is at", page.Link())
			if *open {
				go openBrowser(page.Link())
			}
			server := &http.Server{Handler: page, ReadHeaderTimeout: 10 * time.Second}
			defer context.AfterFunc(ctx, func() { _ = server.Close() })()
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	return command
}

// openBrowser may fail, as on a machine with no desktop. The link has been printed for that.
func openBrowser(link string) {
	opener := exec.Command("xdg-open", link)
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", link)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	}
	_ = opener.Run()
}
