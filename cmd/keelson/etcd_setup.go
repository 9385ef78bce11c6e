package main

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/configfile"
	"github.com/keelson-io/keelson/internal/etcdops"
)

// etcdSettings is what init and join are given.
type etcdSettings struct {
	config    etcdops.Config
	authority *etcdops.Authority
}

func (f *etcdFlags) initCommand() *cobra.Command {
	s := new(etcdSettings)
	return f.withSettings(s, f.planned("init", "Start a new cluster, with this machine as its first member", cobra.NoArgs,
		func(m *etcdops.Machine, _ []string) *etcdops.Plan { return m.Init(s.config, s.authority) }))
}

func (f *etcdFlags) joinCommand() *cobra.Command {
	s := new(etcdSettings)
	return f.withSettings(s, f.planned("join ENDPOINT", "Add this machine to the cluster that has a member at HOST:PORT", cobra.ExactArgs(1),
		func(m *etcdops.Machine, args []string) *etcdops.Plan {
			return m.Join(firstOf(args), s.config, s.authority)
		}))
}

func (f *etcdFlags) upgradeCommand() *cobra.Command {
	var target etcdops.Config
	command := f.planned("upgrade", "Restart this member with another version of etcd", cobra.NoArgs,
		func(m *etcdops.Machine, _ []string) *etcdops.Plan { return m.Upgrade(f.name, target) })
	addEtcdSource(command, &target)
	command.PreRunE = func(*cobra.Command, []string) error { return makeAbsolute(&target.Binary) }
	return command
}

func addEtcdSource(command *cobra.Command, c *etcdops.Config) {
	flags := command.Flags()
	flags.StringVar(&c.Version, "version", "", "take etcd from the release archive of this `version`, such as "+etcdops.DefaultVersion)
	flags.StringVar(&c.Binary, "binary", "", "use the etcd at this `path` in place")
	flags.StringVar(&c.ReleaseURL, "release-url", "", "the `URL` under which release archives are (default "+etcdops.DefaultReleaseURL+")")
}

// withSettings adds flags that have no defaults of their own, so that those not given leave a file's or an instance's settings alone.
func (f *etcdFlags) withSettings(s *etcdSettings, command *cobra.Command) *cobra.Command {
	var configFile, authorityFile string
	c, flags := &s.config, command.Flags()
	addEtcdSource(command, c)
	flags.StringVar(&configFile, "config", "", "a `file` with settings, such as an instance's config.yaml; flags win")
	flags.StringVar(&authorityFile, "authority", "", "the cluster's CA: a `file` like a member's pki/authority.pem, or - for standard input")
	flags.StringVar(&c.Member, "member", "", "this member's `name` in the cluster (default: the host's)")
	flags.StringVar(&c.Address, "address", "", "the `IP` at which to listen and be reached (default: the machine's, if it has only one)")
	flags.IntVar(&c.ClientPort, "client-port", 0, "the `port` for clients (default 2379)")
	flags.IntVar(&c.PeerPort, "peer-port", 0, "the `port` for other members (default 2380)")
	flags.StringSliceVar(&c.ExtraNames, "extra-name", nil, "a further `host` for the serving certificate; may be repeated")
	flags.StringVar(&c.Service, "service", "", "`systemd` or supervised (default: systemd, if it runs and there is no --root)")
	flags.StringVar(&c.SnapshotEvery, "snapshot-every", "", "save a snapshot at this `interval`, such as 6h (default off)")
	flags.IntVar(&c.SnapshotKeep, "snapshot-keep", 0, "the `number` of snapshots to keep (default 7)")
	flags.StringVar(&c.SnapshotDir, "snapshot-dir", "", "the `folder` for snapshots (default ROOT/var/backups/keelson/etcd/NAME)")
	flags.StringArrayVar(&c.EtcdArgs, "etcd-arg", nil, "a further `--flag=value` for etcd; may be repeated")

	command.PreRunE = func(*cobra.Command, []string) error {
		for name, value := range map[string]int{"client-port": c.ClientPort, "peer-port": c.PeerPort, "snapshot-keep": c.SnapshotKeep} {
			if flags.Changed(name) && value == 0 {
				return fmt.Errorf("--%s must be at least 1", name)
			}
		}
		if flags.Changed("name") {
			c.Name = f.name
		}
		if err := cmp.Or(makeAbsolute(&c.Binary), makeAbsolute(&c.SnapshotDir), s.read(configFile, authorityFile)); err != nil {
			return failure{err}
		}
		return nil
	}
	return command
}

func (s *etcdSettings) read(configFile, authorityFile string) error {
	if configFile != "" {
		base, err := etcdops.ReadConfig(configFile)
		if err != nil {
			return err
		}
		if s.config.Version != "" || s.config.Binary != "" {
			base.Version, base.Binary = "", "" // Together they are one setting: which etcd.
		}
		s.config = s.config.Over(base)
	}
	if authorityFile == "" {
		return nil
	}
	if authorityFile == "-" {
		authorityFile = "/dev/stdin"
	}
	text, err := configfile.Text(authorityFile)
	if err == nil {
		s.authority, err = etcdops.ParseAuthority(text)
	}
	if err != nil {
		return fmt.Errorf("--authority: %w", err)
	}
	return nil
}

func makeAbsolute(path *string) (err error) {
	if *path != "" {
		*path, err = filepath.Abs(*path)
	}
	return err
}
