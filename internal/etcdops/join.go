package etcdops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Join makes an instance a member of the cluster that has a member at an endpoint. The authority proves each side to the other.
func (m *Machine) Join(endpoint string, wanted Config, given *Authority) *Plan {
	s := m.newSetup(wanted, given)
	return s.plan(func(ctx context.Context) error { return s.checkJoin(ctx, endpoint) },
		Phase{"learner", "enter the cluster as a learner, which has no vote", s.enrol},
		Phase{"service", "set up the service", func(ctx context.Context) error { return s.service().install(ctx) }},
		Phase{"start", "start etcd, and wait until it follows the leader", s.start},
		Phase{"promote", "give it a vote once it has caught up", s.promote})
}

// parseEndpoint reads [https://]HOST[:PORT].
func parseEndpoint(text string) (string, error) {
	rest := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(text), "https://"), "/")
	host, portText, err := net.SplitHostPort(rest)
	if err != nil {
		host, portText = strings.Trim(rest, "[]"), "2379"
	}
	port, _ := strconv.Atoi(portText)
	if checkHost(host) != nil || checkPort(port) != nil {
		return "", errors.New("the endpoint must be one member's [https://]HOST[:CLIENT-PORT], such as 10.0.0.1:2379")
	}
	return httpsURL(host, port), nil
}

func (s *setup) checkJoin(ctx context.Context, endpoint string) error {
	seed, err := parseEndpoint(endpoint)
	if err != nil {
		return err
	}
	a := s.given
	if a == nil {
		if !exists(s.pki(authorityFile)) {
			return fmt.Errorf("a join needs the cluster's CA: copy %s from a member, and give it with --authority", s.pki(authorityFile))
		}
		if a, err = s.authority(); err != nil {
			return err
		}
	}
	// Until the checks have passed, this may be another cluster than the instance's, whose endpoints it must not remember.
	outsider := &instance{Machine: s.Machine, Config: s.Config, dryRun: true}
	s.cluster = &cluster{instance: outsider, seeds: []string{seed}}
	if s.cluster.tls, err = a.clientTLS(); err != nil {
		return err
	}
	members, err := s.cluster.survey(ctx)
	if err != nil {
		return fmt.Errorf("%w; check that this is a member's client port, and that --authority is its cluster's", err)
	}
	s.cluster.instance = s.instance
	if err := members.checkQuorum(); err != nil {
		return err
	}
	return s.checkRoom(members)
}

// checkRoom refuses a member that does not fit among the others.
func (s *setup) checkRoom(members roster) error {
	self, listed := members.find(s.peerURL())
	switch {
	case s.hadData && !listed:
		return fmt.Errorf("the instance %q has data, and is no member of that cluster; reset it first", s.Name)
	case s.hadData:
		return nil
	case listed && (self.Name != "" || !self.Learner):
		return fmt.Errorf("the member %s has the peer URL %s, and its data is not here; if it is dead, first run "+
			"\"keelson etcd member remove %[1]s --name %[3]s\" on another member", self.label(), self.PeerURL, s.Name)
	}
	s.enrolled = listed // by a run that was killed, or that had only some phases
	others := members.without(s.peerURL())
	for _, m := range others {
		if m.Name == s.Member || m.Endpoint == s.clientURL() {
			return fmt.Errorf("the cluster has a member %s at %s; pick another --member and port, or remove that one", m.Name, m.Endpoint)
		}
	}
	if !slices.ContainsFunc(others, func(m Member) bool { return minor(m.Version) == minor(s.Version) }) {
		return fmt.Errorf("the cluster runs etcd %s, and this member would run %s; give --version %[1]s",
			members.healthy()[0].Version, s.Version)
	}
	return nil
}

func (s *setup) enrol(ctx context.Context) error {
	if s.hadData {
		return nil
	}
	return s.cluster.until(ctx, "the cluster to accept a learner", func(ctx context.Context, members roster) error {
		if _, listed := members.find(s.peerURL()); listed {
			// The survey has made sure that every healthy member knows of this one, whichever etcd asks.
			var peers []string
			for _, m := range members.without(s.peerURL()) {
				peers = append(peers, m.label()+"="+m.PeerURL)
			}
			if err := s.writeOrigin(strings.Join(append(peers, s.alone()), ","), ""); err != nil {
				return final{err}
			}
			return nil
		}
		s.enrolled = true
		// An interrupt must not leave the request under way, to take effect after the undo has looked.
		err := s.cluster.call(context.WithoutCancel(ctx), members.healthy()[0].Endpoint, answerLimit, func(ctx context.Context, a api) error {
			_, err := a.MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{s.peerURL()}, IsLearner: true})
			return err
		})
		if inTheWay := members.where(func(m Member) bool { return !m.Healthy }); err != nil && len(inTheWay) > 0 {
			return fmt.Errorf("%w; if %s is dead, drop it with \"keelson etcd member remove\"", err, inTheWay.labels())
		}
		return cmp.Or(err, errNotSeenYet)
	})
}

// errNotSeenYet has a step repeated, so that it sees its own change.
var errNotSeenYet = errors.New("the change is accepted, and not yet seen")

func (s *setup) promote(ctx context.Context) error {
	return s.cluster.until(ctx, "the learner to catch up", func(ctx context.Context, members roster) error {
		self, listed := members.find(s.peerURL())
		switch {
		case !listed:
			return final{errors.New("the cluster does not have this member; run the phase learner first")}
		case self.Healthy:
			s.say("  %s serves at %s; the members are %s", s.Member, s.clientURL(), members.labels())
			if len(members.voters()) == 2 {
				s.say("  two members stop when either fails: add a third")
			}
			return nil
		case !self.Learner || !self.answers():
			return errors.New(self.Problem)
		}
		// etcd refuses until the learner has the leader's log.
		return cmp.Or(s.cluster.call(ctx, members.healthy()[0].Endpoint, answerLimit, func(ctx context.Context, a api) error {
			_, err := a.MemberPromote(ctx, &pb.MemberPromoteRequest{ID: self.id})
			return err
		}), errNotSeenYet)
	})
}
