package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/etcdops"
)

// etcdView is what a command has found: as a value for JSON, and as text. Cells of the text end with tabs.
type etcdView struct {
	value any
	text  func(io.Writer)
}

// showing returns a command that changes nothing. It prints a view that comes with an error too.
func (f *etcdFlags) showing(use, short string, look func(context.Context, *etcdops.Machine) (*etcdView, error)) *cobra.Command {
	var output string
	command := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	command.Flags().StringVarP(&output, "output", "o", "", "`format` of the answer: json, or text if empty")
	command.PreRunE = func(*cobra.Command, []string) error {
		if output != "" && output != "json" {
			return fmt.Errorf("there is no output format %q; give json, or leave it out", output)
		}
		return nil
	}
	command.RunE = f.working(func(command *cobra.Command, m *etcdops.Machine) error {
		view, err := look(command.Context(), m)
		if view == nil {
			return err
		}
		if output == "json" {
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetEscapeHTML(false)
			return errors.Join(err, encoder.Encode(view.value))
		}
		table := newTable(command.OutOrStdout())
		view.text(table)
		return errors.Join(err, table.Flush())
	})
	return command
}

func (f *etcdFlags) listCommand() *cobra.Command {
	return f.showing("list", "List the instances on this machine", func(_ context.Context, m *etcdops.Machine) (*etcdView, error) {
		configs, err := m.List()
		return &etcdView{append([]etcdops.Config{}, configs...), func(out io.Writer) {
			fmt.Fprintln(out, "NAME\tMEMBER\tADDRESS\tCLIENT PORT\tPEER PORT\tSERVICE\tVERSION\tBINARY")
			for _, c := range configs {
				fmt.Fprintf(out, "%s\t%s\t%s\t%d\t%d\t%s\t%s\t%s\n",
					c.Name, c.Member, c.Address, c.ClientPort, c.PeerPort, c.Service, c.Version, cmp.Or(c.Binary, "its own"))
			}
		}}, err
	})
}

func (f *etcdFlags) statusCommand() *cobra.Command {
	const short = "Show each member of the cluster, and fail if one has a problem"
	return f.showing("status", short, func(ctx context.Context, m *etcdops.Machine) (*etcdView, error) {
		members, err := m.Status(ctx, f.name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(members, func(m etcdops.Member) bool { return m.Healthy }) {
			err = errors.New(`the cluster has no quorum; bring members back, or see "keelson etcd recover --help"`)
		} else if slices.ContainsFunc(members, func(m etcdops.Member) bool { return m.Problem != "" }) {
			err = errors.New("the cluster has a quorum, but not every member is well")
		}
		return &etcdView{members, func(out io.Writer) {
			fmt.Fprintln(out, "MEMBER\tID\tENDPOINT\tROLE\tVERSION\tREVISION\tSIZE\tIN USE\tSTATE")
			for _, m := range members {
				role := "follower"
				switch {
				case m.Leader:
					role = "leader"
				case m.Learner:
					role = "learner"
				case m.Version == "":
					role = "voter"
				}
				figures := "-\t-\t-\t-"
				if m.Version != "" {
					figures = fmt.Sprintf("%s\t%d\t%d KiB\t%d KiB", client.Printable(m.Version), m.Revision, m.Bytes>>10, m.BytesInUse>>10)
				}
				fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\t%s\n", client.Printable(cmp.Or(m.Name, "-")), m.ID, client.Printable(cmp.Or(m.Endpoint, "-")),
					role, figures, client.Printable(cmp.Or(m.Problem, "ok")))
			}
		}}, err
	})
}

func (f *etcdFlags) envCommand() *cobra.Command {
	const short = "Print what etcdctl, Keelson and kube-apiserver need to connect, for a shell's eval"
	return f.showing("env", short, func(ctx context.Context, m *etcdops.Machine) (*etcdView, error) {
		connection, err := m.Connection(ctx, f.name)
		if err != nil {
			return nil, err
		}
		return &etcdView{connection, func(out io.Writer) { fmt.Fprint(out, connection.Shell()) }}, nil
	})
}

func (f *etcdFlags) certsCheckCommand() *cobra.Command {
	const short = "Show when this member's certificates expire, and fail if one is bad or has under 30 days left"
	return f.showing("check", short, func(_ context.Context, m *etcdops.Machine) (*etcdView, error) {
		certificates, err := m.Certificates(f.name)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(certificates, func(c etcdops.Certificate) bool { return c.Problem != "" }) {
			err = fmt.Errorf(`not every certificate is good; run "keelson etcd certs renew --name %s"`, f.name)
		}
		return &etcdView{certificates, func(out io.Writer) {
			fmt.Fprintln(out, "FILE\tEXPIRES\tSTATE")
			for _, c := range certificates {
				expires := "-"
				if !c.Expires.IsZero() {
					expires = moment(c.Expires)
				}
				fmt.Fprintf(out, "%s\t%s\t%s\n", client.Printable(c.File), expires, client.Printable(cmp.Or(c.Problem, "ok")))
			}
		}}, err
	})
}
