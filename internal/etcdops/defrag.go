package etcdops

import (
	"context"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Defragment gives the free space in each member's database back. A member serves nothing meanwhile.
func (m *Machine) Defragment(name string) *Plan {
	i := m.instance(name)
	var c *cluster
	done := map[uint64]bool{}
	// each looks again after every member, since the leader may have changed.
	each := func(leader bool) func(context.Context) error {
		return func(ctx context.Context) error {
			for {
				var due roster
				err := c.until(ctx, "every member to be healthy", func(_ context.Context, members roster) error {
					due = members.voters().where(func(m Member) bool { return m.Leader == leader && !done[m.id] })
					return members.checkAllHealthy()
				})
				if err != nil || len(due) == 0 {
					return err
				}
				if err := c.defragment(ctx, due[0]); err != nil {
					return err
				}
				done[due[0].id] = true
			}
		}
	}
	return &Plan{
		instance: i,
		check: func(ctx context.Context, _ Selection) (_ string, err error) {
			var members roster
			if c, members, err = i.open(ctx); err != nil {
				return "", err
			}
			return "", members.checkAllHealthy()
		},
		Phases: []Phase{
			{"followers", "defragment the followers, one at a time", each(false)},
			{"leader", "defragment the leader", each(true)},
			{"alarms", "disarm the alarms for lack of space", func(ctx context.Context) error { return c.disarm(ctx) }},
		},
	}
}

// checkAllHealthy is for work that takes a member away for a while.
func (r roster) checkAllHealthy() error {
	if down := r.down(); len(down) > 0 {
		return fmt.Errorf("%s is not healthy (%s), and a pause of another member could stop the cluster; bring it back or remove it",
			down[0].label(), down[0].Problem)
	}
	return nil
}

func (c *cluster) defragment(ctx context.Context, m Member) error {
	err := c.call(ctx, m.Endpoint, c.Timeout, func(ctx context.Context, a api) error {
		if _, err := a.Defragment(ctx, &pb.DefragmentRequest{}); err != nil {
			return err
		}
		s, err := a.Status(ctx, &pb.StatusRequest{})
		if err == nil {
			c.say("  %s: from %d to %d KiB", m.label(), m.Bytes>>10, s.DbSize>>10)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("defragment %s: %w", m.label(), err)
	}
	return nil
}

// disarm lets the cluster take writes again. etcd raises the alarm anew if there is still no room.
func (c *cluster) disarm(ctx context.Context) error {
	return c.until(ctx, "the alarms to be disarmed", func(ctx context.Context, members roster) error {
		return c.call(ctx, members.healthy()[0].Endpoint, answerLimit, func(ctx context.Context, a api) error {
			raised, err := a.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE})
			for _, alarm := range raised.GetAlarms() {
				if err == nil {
					_, err = a.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
				}
			}
			return err
		})
	})
}
