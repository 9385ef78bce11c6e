package etcdops

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Reset takes an instance out of its cluster and off the machine. Its snapshots and the cache stay.
func (m *Machine) Reset(name string) *Plan {
	i := m.instance(name)
	var c *cluster // nil if there is no cluster to leave
	return &Plan{
		instance: i,
		check: func(ctx context.Context, s Selection) (loss string, err error) {
			if !exists(i.configFile()) && !exists(i.state("")) {
				m.say("there is no instance %q under %s", name, m.Root)
				return "", errNothingToDo
			}
			if err := i.load(); err != nil {
				return "", err
			}
			if i.hasData() || exists(i.state("endpoints")) {
				if c, loss, err = i.checkLeave(ctx, s); err != nil {
					return "", err
				}
			}
			if name == DefaultName {
				loss = strings.TrimSpace("This removes the default instance. " + loss)
			}
			return loss, nil
		},
		Phases: []Phase{
			{"leave", "leave the cluster, unless this is its last member", func(ctx context.Context) error {
				if c == nil {
					return nil
				}
				return c.expel(ctx, i.peerURL())
			}},
			{"stop", "stop etcd", i.stop},
			{"remove", "remove the service, data, certificates, config and own binaries", func(ctx context.Context) error {
				if i.service().running(ctx) {
					return errors.New("etcd is running; run the phase stop first")
				}
				if err := i.service().uninstall(ctx); err != nil {
					return err
				}
				return i.erase()
			}},
		},
	}
}

func (i *instance) checkLeave(ctx context.Context, s Selection) (_ *cluster, loss string, _ error) {
	c, members, err := i.open(ctx)
	if err == nil {
		err = members.checkQuorum()
	}
	switch {
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case err != nil && s.has("leave"):
		return nil, "", fmt.Errorf("the member cannot leave: %w; start the cluster, or, if it is given up, add --skip-phases leave", err)
	case err != nil:
		//nolint:nilerr // With no leave to be made, this is a loss to agree to, and no failure.
		return nil, fmt.Sprintf("The cluster has no quorum, so this may be the last copy of the data of %q.", i.Name), nil
	}
	self, listed := members.find(i.peerURL())
	rest := members.without(i.peerURL())
	switch {
	case !listed || self.Learner:
		return c, "", nil
	case len(rest.voters()) == 0:
		return c, fmt.Sprintf("This member has the last copy of the data of %q.", i.Name), nil
	case !s.has("leave") && 2*len(rest.healthy()) <= len(members.voters()):
		return nil, "", errors.New("the cluster would have no quorum if this member went without leaving; run the phase leave too")
	}
	return c, "", members.checkCanLose(self)
}

// RemoveMember drops a dead member, or a learner, which is given by its name or id.
func (m *Machine) RemoveMember(name, member string) *Plan {
	i := m.instance(name)
	var c *cluster
	var dead Member
	return &Plan{
		instance: i,
		check: func(ctx context.Context, _ Selection) (_ string, err error) {
			var members roster
			if c, members, err = i.open(ctx); err != nil {
				return "", err
			}
			if err := members.checkQuorum(); err != nil {
				return "", fmt.Errorf("%w; bring members back, or use \"keelson etcd recover\"", err)
			}
			found := members.where(func(m Member) bool { return m.label() == member || m.ID == member })
			if len(found) != 1 {
				return "", fmt.Errorf("%q is not the name or id of one member; the members are %s", member, members.labels())
			}
			if dead = found[0]; dead.Healthy {
				return "", fmt.Errorf("%s is healthy; to take it out, run \"keelson etcd reset\" on its machine", member)
			}
			return "", members.checkCanLose(dead)
		},
		Phases: []Phase{{"remove", "drop the member from the cluster", func(ctx context.Context) error { return c.expel(ctx, dead.PeerURL) }}},
	}
}
