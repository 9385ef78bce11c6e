package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/keelson-io/keelson/internal/etcdops"
)

// etcdFlags are the flags that the commands under "etcd" share.
type etcdFlags struct {
	name, root string
	timeout    time.Duration
	yes        bool
}

func etcdCommand() *cobra.Command {
	f := new(etcdFlags)
	command := etcdGroup("etcd", "Run etcd on this machine, for Keelson or anything else")
	flags := command.PersistentFlags()
	flags.StringVar(&f.name, "name", etcdops.DefaultName, "the `instance`; several can run side by side")
	flags.StringVar(&f.root, "root", "/", "the `folder` under which all files lie")
	flags.DurationVar(&f.timeout, "timeout", 2*time.Minute, "the limit on each wait for etcd")

	var ifDue bool
	renew := f.planned("renew", "Replace this member's certificates. Nothing needs a restart", cobra.NoArgs,
		func(m *etcdops.Machine, _ []string) *etcdops.Plan { return m.RenewCertificates(f.name, ifDue) })
	renew.Flags().BoolVar(&ifDue, "if-due", false, "only those in the last third of their life")
	save := f.planned("save [FILE]", "Save a verified snapshot, by default among the instance's", cobra.MaximumNArgs(1),
		func(m *etcdops.Machine, args []string) *etcdops.Plan { return m.SaveSnapshot(f.name, firstOf(args)) })
	restore := f.planned("restore FILE", "Make this the only member of a new cluster with a snapshot's data", cobra.ExactArgs(1),
		func(m *etcdops.Machine, args []string) *etcdops.Plan { return m.Restore(f.name, firstOf(args)) })
	remove := f.planned("remove NAME|ID", "Drop a dead member from the cluster", cobra.ExactArgs(1),
		func(m *etcdops.Machine, args []string) *etcdops.Plan { return m.RemoveMember(f.name, firstOf(args)) })
	plain := func(use, short string, plan func(*etcdops.Machine, string) *etcdops.Plan) *cobra.Command {
		return f.planned(use, short, cobra.NoArgs, func(m *etcdops.Machine, _ []string) *etcdops.Plan { return plan(m, f.name) })
	}
	command.AddCommand(
		f.initCommand(), f.joinCommand(), f.upgradeCommand(), f.listCommand(), f.statusCommand(), f.envCommand(),
		f.asking(plain("reset", "Leave the cluster, and remove the instance from this machine", (*etcdops.Machine).Reset)),
		f.asking(plain("recover", "After the loss of quorum, go on with this member's data alone", (*etcdops.Machine).Recover)),
		plain("defrag", "Defragment every member, one at a time and the leader last", (*etcdops.Machine).Defragment),
		plain("start", "Start an instance that is stopped", (*etcdops.Machine).Start),
		plain("stop", "Stop an instance, which stays a member", (*etcdops.Machine).Stop),
		etcdGroup("member", "Change the cluster's members", remove),
		etcdGroup("certs", "Check and renew this member's certificates", f.certsCheckCommand(), renew),
		etcdGroup("snapshot", "Save and restore snapshots", save, f.asking(restore)),
		&cobra.Command{
			Use: "supervise", Short: "Run a supervised instance in the foreground", Args: cobra.NoArgs,
			RunE: f.working(func(command *cobra.Command, m *etcdops.Machine) error { return m.Supervise(command.Context(), f.name) }),
		})
	return command
}

// etcdGroup has work of its own only so that a misspelt command under it is an error.
func etcdGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(c *cobra.Command, _ []string) error { return c.Help() }}
	group.AddCommand(commands...)
	return group
}

func firstOf(args []string) string { return append(args, "")[0] }

func (f *etcdFlags) machine(command *cobra.Command) (*etcdops.Machine, error) {
	if runtime.GOOS != "linux" {
		return nil, failure{errors.New("keelson etcd runs only on Linux")}
	}
	if f.timeout <= 0 || f.root == "" || f.name == "" {
		return nil, errors.New("--timeout must be positive, and --root and --name must not be empty")
	}
	root, rootErr := filepath.Abs(f.root)
	self, selfErr := os.Executable()
	m := &etcdops.Machine{Root: root, Keelson: self, Timeout: f.timeout, Out: command.ErrOrStderr(), Confirm: f.confirm}
	m.Packaged, _ = exec.LookPath("etcd")
	if !filepath.IsAbs(m.Packaged) {
		m.Packaged = ""
	}
	if _, err := os.Stat("/run/systemd/system"); err == nil && root == "/" {
		m.Systemctl = "systemctl"
	}
	return m, errors.Join(rootErr, selfErr)
}

// working returns a command's work, whose errors are failures and not mistakes in its use.
func (f *etcdFlags) working(work func(*cobra.Command, *etcdops.Machine) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, _ []string) error {
		m, err := f.machine(command)
		if err != nil {
			return err
		}
		if err := work(command, m); err != nil {
			return failure{err}
		}
		return nil
	}
}

// etcdPlanner makes a command's plan from its arguments, which may be missing if only the phases are to be listed.
type etcdPlanner func(m *etcdops.Machine, args []string) *etcdops.Plan

// planned returns a command that has phases.
func (f *etcdFlags) planned(use, short string, arity cobra.PositionalArgs, plan etcdPlanner) *cobra.Command {
	var selection etcdops.Selection
	var list bool
	command := &cobra.Command{Use: use, Short: short}
	command.Args = func(command *cobra.Command, args []string) error {
		if list {
			return nil
		}
		return arity(command, args)
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		m, err := f.machine(command)
		if err != nil {
			return err
		}
		p := plan(m, args)
		if list {
			table := newTable(command.OutOrStdout())
			for _, phase := range p.Phases {
				fmt.Fprintf(table, "%s\t%s\n", phase.Name, phase.Summary)
			}
			return table.Flush()
		}
		if err := p.Validate(selection); err != nil {
			return err
		}
		// No change is left half-way: a closed pipe costs only the output, and a lost terminal is an interrupt, which is undone.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGHUP)
		defer stop()
		m.Out = command.OutOrStdout()
		if err := p.Run(ctx, selection); err != nil {
			return failure{err}
		}
		return nil
	}
	flags := command.Flags()
	flags.BoolVar(&list, "list-phases", false, "name the command's phases, and do nothing")
	flags.StringSliceVar(&selection.Only, "only-phases", nil, "run only these `phases`")
	flags.StringSliceVar(&selection.Skip, "skip-phases", nil, "leave these `phases` out")
	flags.BoolVar(&selection.DryRun, "dry-run", false, "make the checks, say what would be done, and change nothing")
	return command
}

func (f *etcdFlags) asking(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask before data is lost")
	return command
}

func (f *etcdFlags) confirm(ctx context.Context, loss string) error {
	if f.yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fmt.Errorf("%s Add --yes to go on", loss)
	}
	fmt.Fprintf(os.Stderr, "%s Go on? [y/N] ", loss)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing was changed")
}
