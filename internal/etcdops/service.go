package etcdops

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// service keeps an instance's etcd and its jobs running. Every method may be repeated.
type service interface {
	// install makes the service match the instance's files. A running etcd is not restarted.
	install(context.Context) error
	start(context.Context) error
	// stop returns once etcd has ended.
	stop(context.Context) error
	uninstall(context.Context) error
	running(context.Context) bool
	// log returns the last lines that etcd wrote.
	log(context.Context) string
}

func (i *instance) service() service {
	if i.Service == serviceSystemd {
		return systemd{i}
	}
	return supervised{i}
}

// job is a command that runs by the clock.
type job struct {
	name  string
	every time.Duration
	// args and run are the same command, for systemd and for the supervisor.
	args []string
	run  func(context.Context) error
}

// firstRun is soon, or a machine that restarts more often than a job's interval would never run it.
func (j job) firstRun() time.Duration { return min(j.every, 10*time.Minute) }

// jobs includes those that are off, with an interval of 0.
func (i *instance) jobs() []job {
	return []job{
		{"certs", day, []string{"certs", "renew", "--if-due"}, func(ctx context.Context) error {
			return i.RenewCertificates(i.Name, true).Run(ctx, Selection{})
		}},
		{"snapshot", i.snapshotInterval(), []string{"snapshot", "save"}, func(ctx context.Context) error {
			return i.SaveSnapshot(i.Name, "").Run(ctx, Selection{})
		}},
		// This learns of members that joined elsewhere, which a command must be able to find when this one is down.
		{"status", time.Hour, []string{"status"}, func(ctx context.Context) error {
			_, err := i.Status(ctx, i.Name)
			return err
		}},
	}
}

// ownCommand returns a command line of "keelson etcd" for this instance.
func (i *instance) ownCommand(args ...string) []string {
	return append(append([]string{i.Keelson, "etcd"}, args...), "--name="+i.Name, "--root="+i.Root)
}

func (i *instance) stop(ctx context.Context) error { return i.service().stop(ctx) }

// launch starts the service without waiting for a quorum, which may need members that are started later.
func (i *instance) launch(ctx context.Context) error {
	if _, err := i.readOrigin(); err != nil {
		return err
	}
	if err := i.service().install(ctx); err != nil {
		return err
	}
	return i.service().start(ctx)
}

// awaitServing returns once the member serves reads, or, as a learner, follows a leader.
func (i *instance) awaitServing(ctx context.Context) error {
	c, err := i.connect()
	if err != nil {
		return err
	}
	err = i.await(ctx, "etcd to serve", func(ctx context.Context) error {
		if !i.service().running(ctx) && ctx.Err() == nil {
			return final{errors.New("etcd has ended")}
		}
		// etcd accepts connections long before it answers, so a short limit makes its end known sooner.
		return c.call(ctx, i.clientURL(), 2*time.Second, func(ctx context.Context, a api) error {
			s, err := a.Status(ctx, &pb.StatusRequest{})
			if err != nil {
				return err
			}
			if s.Leader == 0 || s.IsLearner {
				return unless(s.Leader != 0, "it has no leader")
			}
			_, err = a.MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
			return err
		})
	})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w; its log ends with:%s", err, lastLines(i.service().log(ctx)))
	}
	if err != nil {
		return err
	}
	return i.spendToken(ctx)
}

func (i *instance) start(ctx context.Context) error {
	if err := i.launch(ctx); err != nil {
		return err
	}
	return i.awaitServing(ctx)
}

// Start runs an instance that is stopped.
func (m *Machine) Start(name string) *Plan {
	i := m.instance(name)
	return i.simple(Phase{"start", "start etcd", i.launch}, Phase{"wait", "wait until it serves, which needs a quorum", i.awaitServing})
}

// Stop ends an instance's etcd. It stays a member.
func (m *Machine) Stop(name string) *Plan {
	i := m.instance(name)
	return i.simple(Phase{"stop", "stop etcd", func(ctx context.Context) error {
		// This is the last chance to learn of the other members, beside which a recovery must not make a second cluster.
		if c, err := i.connect(); err == nil && i.service().running(ctx) {
			_, _ = c.survey(ctx)
		}
		return i.stop(ctx)
	}})
}
