package etcdops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// setup is one run of init or join.
type setup struct {
	*instance
	wanted Config
	// given is the CA that the operator brought, if any.
	given *Authority
	// cluster is the one to be joined.
	cluster *cluster

	// What was there before, and so is not this run's to undo.
	existed, hadData, wasRunning bool
	oldOrigin                    origin
	// absent has those of the paths that a start needs or makes which were not there before.
	absent []string
	// enrolled means that the cluster has been asked to add the member, whatever it answered, and that it had no data yet.
	enrolled bool
}

func (m *Machine) newSetup(wanted Config, given *Authority) *setup {
	wanted.Name = cmp.Or(wanted.Name, DefaultName)
	return &setup{instance: m.instance(wanted.Name), wanted: wanted, given: given}
}

// Init makes an instance the first member of a new cluster. Without an authority, it makes one.
func (m *Machine) Init(wanted Config, given *Authority) *Plan {
	s := m.newSetup(wanted, given)
	return s.plan(s.checkInit,
		Phase{"service", "set up the service for a new cluster", s.found},
		Phase{"start", "start etcd, and wait until it serves", s.startFounder})
}

func (s *setup) plan(check func(context.Context) error, last ...Phase) *Plan {
	return &Plan{
		instance: s.instance, undo: s.undo,
		check: func(ctx context.Context, selection Selection) (string, error) {
			if !exists(s.configFile()) && !selection.has("config") {
				return "", fmt.Errorf("there is no instance %q yet; run the phase config first", s.Name)
			}
			if err := s.check(ctx); err != nil {
				return "", err
			}
			if err := check(ctx); err != nil || !s.dryRun {
				return "", err
			}
			text, err := s.configText()
			s.say("# %s\n%s", s.configFile(), text)
			return "", err
		},
		Phases: append([]Phase{
			{"config", "write the instance's config file", func(context.Context) error { return s.save() }},
			{"binary", "get etcd, and run it to verify its version", s.install},
			{"certs", "write the CA and this member's certificates", s.certify},
		}, last...),
	}
}

// check works out the effective settings, and refuses any that collide.
func (s *setup) check(ctx context.Context) (err error) {
	if err := cmp.Or(checkPath(s.Root), s.wanted.check()); err != nil {
		return err
	}
	if s.existed = exists(s.configFile()); s.existed {
		err = s.checkAgain(ctx)
	} else {
		err = s.checkFirst(ctx)
	}
	if err := cmp.Or(err, s.Config.check(), s.checkOutside(s.SnapshotDir), s.checkOutside(s.Binary)); err != nil {
		return err
	}
	s.hadData = s.hasData()
	s.absent = slices.DeleteFunc([]string{filepath.Join(s.dataDir(), "member"), s.dataDir(), s.originFile()}, exists)
	if exists(s.originFile()) {
		if s.oldOrigin, err = s.readOrigin(); err != nil {
			return err
		}
	}
	if s.given != nil && exists(s.pki(authorityFile)) {
		own, err := s.authority()
		if err != nil {
			return err
		}
		if !own.pair.Leaf.Equal(s.given.pair.Leaf) {
			return fmt.Errorf("the instance %q exists, and has another CA; pick another --name, or reset it", s.Name)
		}
	}
	return s.checkPorts()
}

func (s *setup) checkFirst(ctx context.Context) (err error) {
	for _, path := range []string{s.state(""), s.pki(""), filepath.Join(s.unitDir(), systemd{s.instance}.unit("service"))} {
		if exists(path) {
			return fmt.Errorf("the name %q is taken: %s exists, though %s does not; pick another --name, or move that away",
				s.Name, path, s.configFile())
		}
	}
	if s.Config, err = s.withDefaults(s.wanted); err == nil && s.Binary != "" {
		s.Version, err = s.versionOf(ctx, s.Binary, s.Version)
	}
	return err
}

func (s *setup) checkAgain(ctx context.Context) error {
	if err := s.load(); err != nil {
		return err
	}
	stored := s.Config
	s.Config, s.wasRunning = s.wanted.Over(stored), s.service().running(ctx)
	if err := s.checkSameMember(stored); err != nil {
		return err
	}
	if s.wasRunning && !reflect.DeepEqual(s.Config, stored) {
		s.say("etcd's flags and the timer change when the instance is next stopped and started")
	}
	return nil
}

func (s *setup) checkPorts() error {
	others, err := s.List()
	if err != nil {
		return err
	}
	const advice = "pick others with --client-port and --peer-port, or another --address"
	for _, port := range []int{s.ClientPort, s.PeerPort} {
		// An instance that is stopped still has its ports.
		for _, other := range others {
			if other.Name != s.Name && net.ParseIP(other.Address).Equal(net.ParseIP(s.Address)) &&
				slices.Contains([]int{other.ClientPort, other.PeerPort}, port) {
				return fmt.Errorf("%s belongs to the instance %q; %s", hostPort(s.Address, port), other.Name, advice)
			}
		}
		if !s.wasRunning {
			listener, err := net.Listen("tcp", hostPort(s.Address, port))
			if err != nil {
				return fmt.Errorf("%w; %s", err, advice)
			}
			_ = listener.Close()
		}
	}
	return nil
}

func (s *setup) certify(context.Context) error {
	a, err := s.given, error(nil)
	switch {
	case exists(s.pki(authorityFile)):
		a, err = s.authority()
	case a != nil:
	case s.hadData:
		err = fmt.Errorf("%s is missing; give another member's copy with --authority", s.pki(authorityFile))
	default:
		a, err = newAuthority(s.Name)
	}
	if err != nil {
		return err
	}
	if err := s.writeAuthority(a); err != nil {
		return err
	}
	return s.issue(renewalWindow)
}

func (s *setup) checkInit(context.Context) error {
	if exists(s.originFile()) && !s.hadData && s.oldOrigin.Token == "" {
		return fmt.Errorf("the instance %q belongs to a cluster, and has no data; run its join again, restore a snapshot, or reset it", s.Name)
	}
	return nil
}

func (s *setup) found(ctx context.Context) error {
	if !exists(s.originFile()) {
		// The token gives the cluster an id that no other on these addresses has had.
		if err := s.writeOrigin(s.alone(), rand.Text()); err != nil {
			return err
		}
	}
	return s.service().install(ctx)
}

func (s *setup) startFounder(ctx context.Context) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	s.say("  %s serves at %s. To add a member, copy %s to its machine, and run there:\n"+
		"  keelson etcd join %s --name %s --authority %s",
		s.Member, s.clientURL(), s.pki(authorityFile), strings.TrimPrefix(s.clientURL(), "https://"), s.Name, authorityFile)
	return nil
}

// undo leaves the cluster before anything else. If that fails, the member may have a vote that the cluster needs, so it all stays.
func (s *setup) undo(ctx context.Context) error {
	if s.enrolled {
		if err := s.cluster.expel(ctx, s.peerURL()); err != nil {
			return fmt.Errorf("%w; run the join again, or \"keelson etcd reset --name %s\"", err, s.Name)
		}
	}
	if s.hadData || s.wasRunning {
		return nil
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	err := errors.Join(s.service().uninstall(ctx), removeAll(s.absent...))
	if s.oldOrigin.Peers != "" {
		err = errors.Join(err, s.writeOrigin(s.oldOrigin.Peers, s.oldOrigin.Token))
	}
	if err != nil || s.existed {
		return err
	}
	return s.erase()
}
