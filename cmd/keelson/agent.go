package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent"
	agentclient "github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/join"
	"github.com/keelson-io/keelson/internal/configfile"
)

// agentFlags are those that need more than copying into an agent.Config.
type agentFlags struct {
	servers, taints                 []string
	token, tokenFile, authorityFile string
}

func agentCommand() *cobra.Command {
	var config agent.Config
	var given agentFlags
	var verbose bool
	command := &cobra.Command{
		Use:   "agent",
		Short: "Make this machine a node, and run its Pods",
		Long: "Join a cluster and run the Pods that are bound to this node, until SIGINT or SIGTERM. The Pods keep running\n" +
			"when the agent ends or loses the server. It needs outbound connections alone.",
		Example: `  keelson agent --server https://api.example.com:6443 --token TOKEN
  keelson agent --manifests /etc/keelson/pods --runtime process
  keelson agent --server https://127.0.0.1:6443 --token "$(keelson token create)" --simulate 100`,
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringSliceVar(&given.servers, "server", nil, "`URLs` of the cluster's servers, each https://HOST[:PORT][/clusters/NAME]")
	flags.StringVar(&given.token, "token", "", "the `token` from \"keelson token create\"; needed only to join")
	flags.StringVar(&given.tokenFile, "token-file", "", "`file` with that token, which keeps it out of the list of processes")
	flags.StringVar(&given.authorityFile, "certificate-authority", "", "PEM `file` to check the servers against, in place of the token's pin")
	flags.StringVar(&config.Manifests, "manifests", "", "`folder` of Pods, ConfigMaps and Secrets to run with no server")
	flags.StringVar(&config.DataDir, "data-dir", "/var/lib/keelson-agent", "`folder` for the node's key, and its Pods' state, volumes and logs")
	flags.StringVar(&config.Name, "name", "", "the node's `name`; the default is the host's, or \"simulated\"")
	flags.StringVar(&config.Address, "node-ip", "", "the node's `address`; the default is the one from which it reaches the server")
	flags.StringToStringVar(&config.Labels, "labels", nil, "`KEY=VALUE` pairs to label the Node with")
	flags.StringSliceVar(&given.taints, "taints", nil, "`KEY[=VALUE]:EFFECT` items to make the Node with")
	flags.StringVar(&config.Presence.Status, "status", "push", "how the node's status reaches the server: push, poll or both")
	flags.StringVar(&config.Presence.Listen, "listen", "", "`HOST:PORT` on which to serve status and metrics to scrapers; the default is none")
	flags.BoolVar(&config.Presence.NoTunnel, "no-tunnel", false, "open no tunnel; logs and exec then need --listen")
	flags.IntVar(&config.Simulate, "simulate", 0, "run so many `nodes` that run nothing; SIGUSR1 fails all their containers")
	flags.BoolVarP(&verbose, "verbose", "v", false, "also log the details, and what every simulated node has to say")
	runtime := addRuntimeFlags(command)
	command.MarkFlagsMutuallyExclusive("token", "token-file")
	for _, ofOneMachine := range []string{"runtime", "data-dir", "node-ip"} {
		command.MarkFlagsMutuallyExclusive("simulate", ofOneMachine)
	}

	command.RunE = func(command *cobra.Command, _ []string) error {
		config.Logger = newLogger(command.ErrOrStderr(), verbose)
		if flags.Changed("simulate") && config.Simulate == 0 {
			return errors.New("--simulate is 0; give at least 1")
		}
		if err := given.fill(&config); err != nil {
			return err
		}
		if err := config.Check(); err != nil {
			return err
		}
		if config.Simulate > 0 {
			config.Fail = failSignals()
			if os.Getenv("GOGC") == "" {
				// A simulation often shares its machine with what it tests, so it trades memory for less collecting.
				debug.SetGCPercent(300)
			}
		} else if err := runtime.choose(&config); err != nil {
			return err
		}
		if err := agent.Run(command.Context(), config); err != nil {
			return failure{err}
		}
		return nil
	}
	return command
}

func (f *agentFlags) fill(config *agent.Config) (err error) {
	if config.Servers, err = agentclient.ParseServers(f.servers); err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	if f.tokenFile != "" {
		text, err := configfile.Text(f.tokenFile)
		if err != nil {
			return err
		}
		f.token = string(text)
	}
	if f.token != "" || f.tokenFile != "" {
		if config.Token, err = join.ParseToken(f.token); err != nil {
			return err
		}
	}
	if f.authorityFile != "" {
		if config.Authority, err = configfile.Text(f.authorityFile); err != nil {
			return err
		}
	}
	if config.Address != "" {
		address, err := netip.ParseAddr(config.Address)
		if err != nil || address.IsUnspecified() || address.Zone() != "" {
			return fmt.Errorf("--node-ip %q is no IP address of a machine", config.Address)
		}
		config.Address = address.Unmap().String()
	}
	for _, text := range f.taints {
		pair, effect, found := strings.Cut(text, ":")
		if !found {
			return fmt.Errorf("the taint %q has no effect; give one such as dedicated=edge:NoSchedule", text)
		}
		key, value, _ := strings.Cut(pair, "=")
		config.Taints = append(config.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	if config.Name == "" && config.Simulate > 0 {
		config.Name = "simulated"
	} else if config.Name == "" {
		config.Name, err = os.Hostname()
		config.Name = strings.ToLower(config.Name)
	}
	return err
}
