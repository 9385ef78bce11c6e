package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/bytesize"
)

// serveCommand hands what its flags say to run, which is serve or wraps it.
func serveCommand(run func(context.Context, keelson.Config, opener, io.Writer) error) *cobra.Command {
	var config keelson.Config
	var store string
	var ranges []string
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the control plane",
		Long:  "Run the control plane until SIGINT or SIGTERM. It is ready once admin.kubeconfig is in the data directory.",
		Example: `  keelson serve
  keelson serve --storage memory --listen 127.0.0.1:0
  keelson serve --data-dir /var/lib/keelson --listen :6443 --tls-san api.example.com
  keelson serve --config /etc/keelson/keelson.yaml --manifests platform/`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&config.DataDir, "data-dir", "keelson-data", "`folder` for the database and admin.kubeconfig")
	flags.StringVar(&store, "storage", "sqlite", "where to keep the data: "+storeForms)
	apart := addStorageFor(command, "storage-for")
	flags.Var((*bytesize.Flag)(&config.StorageLimit), "storage-limit",
		"the most `bytes` for objects and history, such as 2Gi; the default goes by memory, disk and etcd's quota")
	addReplicaFlags(command, &config)
	addRetentionFlags(command, &config)
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:6443", "`HOST:PORT` to serve on; port 0 picks a free one")
	flags.StringSliceVar(&config.TLSNames, "tls-san", nil, "further DNS `names` and IP addresses for the serving certificate")
	flags.StringSliceVar(&ranges, "service-cluster-ip-range", []string{"10.96.0.0/12"},
		"`CIDRs` for Services' addresses, one for each IP family; fixed by the first start")
	flags.StringVar(&config.NodePorts, "service-node-port-range", "30000-32767", "`FIRST-LAST` for Services' node ports")
	flags.StringSliceVar(&config.WorkspaceEgress, "workspace-egress", nil,
		"IP `addresses` and ranges, perhaps with :PORT, that the webhooks, APIServices and proxies of workspaces may reach")
	flags.StringSliceVar(&config.DisabledAdmission, "disable-admission-plugins", nil, "`names` of standard admission rules to switch off")
	flags.StringSliceVar(&config.Controllers, "controllers", []string{"*"},
		"built-in controllers to run: none, their `names`, or *,-NAME for all but some")
	addIdentityFlags(command, &config)
	addKeyFlags(command, &config)
	addNodeFlags(command, &config.Nodes)
	flags.StringArrayVar(&config.Manifests, "manifests", nil, "`folder` or file of objects to apply before the server is ready; may be repeated")
	flags.StringSliceVar(&config.CORSOrigins, "cors-origin", nil, "`origins` of the sites whose pages may call the API with a token")
	observed := addObservationFlags(command)
	command.SetUsageFunc(printGroupedUsage)

	command.RunE = func(command *cobra.Command, _ []string) error {
		if config.DataDir == "" {
			return errors.New("--data-dir is empty; name a folder")
		}
		stop, err := observed.start(command.Context(), &config, command.ErrOrStderr())
		if err != nil {
			return err
		}
		defer stop()
		open, err := storeOpener("--storage", store, config.DataDir, config.Logger)
		if err != nil {
			return err
		}
		stores, err := apart.parse(store, config.DataDir, config.Logger)
		if err != nil {
			return err
		}
		config.StorageFor = openLater(stores)
		if config.ServiceRanges, err = parseRanges(ranges); err != nil {
			return err
		}
		err = run(command.Context(), config, open, command.OutOrStdout())
		if err != nil && !errors.As(err, new(*keelson.ConfigError)) {
			return failure{err}
		}
		return err
	}
	return command
}

func parseRanges(given []string) ([]netip.Prefix, error) {
	ranges := make([]netip.Prefix, len(given))
	for i, text := range given {
		var err error
		if ranges[i], err = netip.ParsePrefix(strings.TrimSpace(text)); err != nil {
			return nil, fmt.Errorf("--service-cluster-ip-range %q is no CIDR; give one such as 10.96.0.0/12", text)
		}
	}
	return ranges, nil
}

func serve(ctx context.Context, config keelson.Config, open opener, out io.Writer) (err error) {
	defer func() {
		// A signal during start-up is a request to stop, not a failure.
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = nil
		}
	}()
	if config.Storage, err = open(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, config.Storage.Close(), closeAll(config.StorageFor)) }()
	server, err := keelson.Start(ctx, config)
	if err != nil {
		return err
	}
	go tendMemory(ctx)
	if err := tellSystemd(); err != nil {
		config.Logger.Warn("cannot tell systemd that the server is ready", "error", err)
	}
	fmt.Fprintf(out, "Keelson is serving at %s\nexport KUBECONFIG=%s\n", server.URL(), shellQuote(server.KubeconfigPath()))
	return server.Wait()
}

// shellQuote returns a path as one word of a POSIX shell.
func shellQuote(path string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if strings.Trim(path, plain) == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
