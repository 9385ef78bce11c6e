package main

import (
	"fmt"
	"net/netip"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/agent"
	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/engine/cri"
	"github.com/keelson-io/keelson/internal/agent/engine/process"
	"github.com/keelson-io/keelson/internal/agent/inputs"
)

// runtimeFlags say what runs an agent's Pods.
type runtimeFlags struct {
	command    *cobra.Command
	name, user string
	cri        cri.Config
}

func addRuntimeFlags(command *cobra.Command) *runtimeFlags {
	f, flags := &runtimeFlags{command: command}, command.Flags()
	flags.StringVar(&f.name, "runtime", "cri", "what runs the Pods: cri for containers, or process for commands with no isolation")
	flags.StringVar(&f.user, "user", "nobody", "with the process runtime, the `user` as whom Pods run: a name, or UID:GID")
	flags.StringVar(&f.cri.Socket, "cri-socket", "/run/containerd/containerd.sock", "`path` of the container runtime's socket")
	flags.StringSliceVar(&f.cri.ClusterDNS, "cluster-dns", nil, "`addresses` of the cluster's name servers, for containers; the default is the host's")
	flags.StringVar(&f.cri.ClusterDomain, "cluster-domain", "cluster.local", "the `domain` that those serve")
	return f
}

func (f *runtimeFlags) choose(config *agent.Config) (err error) {
	for flag, runtime := range map[string]string{"user": "process", "cri-socket": "cri", "cluster-dns": "cri", "cluster-domain": "cri"} {
		if f.command.Flags().Changed(flag) && f.name != runtime {
			return fmt.Errorf("--%s is for --runtime %s", flag, runtime)
		}
	}
	switch config.Runtime = f.name; f.name {
	case "cri":
		for _, address := range f.cri.ClusterDNS {
			if _, err := netip.ParseAddr(address); err != nil {
				return fmt.Errorf("--cluster-dns %q is no IP address", address)
			}
		}
		f.cri.Socket = strings.TrimPrefix(f.cri.Socket, "unix://")
		config.Connect = func(string) (engine.Runtime, error) { return cri.New(f.command.Context(), f.cri) }
		return nil
	case "process":
		config.Owner, err = lookUpOwner(f.user)
		config.Connect = func(dir string) (engine.Runtime, error) {
			return process.New(process.Config{Dir: dir, Hidden: filepath.Dir(dir), UID: config.Owner.UID, GID: config.Owner.GID})
		}
		return err
	}
	return fmt.Errorf("--runtime is %q; give cri or process", f.name)
}

func lookUpOwner(text string) (*inputs.Owner, error) {
	uid, gid, numeric := strings.Cut(text, ":")
	if !numeric {
		account, err := user.Lookup(text)
		if err != nil {
			return nil, fmt.Errorf("--user: %w; name one that exists, or give UID:GID", err)
		}
		uid, gid = account.Uid, account.Gid
	}
	userID, userErr := strconv.ParseUint(uid, 10, 31)
	groupID, groupErr := strconv.ParseUint(gid, 10, 31)
	if userErr != nil || groupErr != nil {
		return nil, fmt.Errorf("--user is %q; give a name, or two numbers such as 65534:65534", text)
	}
	return &inputs.Owner{UID: int(userID), GID: int(groupID)}, nil
}
