package etcdops

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
)

// answerLimit is how long a member may take over a small request before it counts as down.
const answerLimit = 5 * time.Second

// Member is one member of a cluster, as it answered just now.
type Member struct {
	ID string `json:"id"`
	// Name and Endpoint are empty for a member that has never started.
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	PeerURL  string `json:"peerURL"`
	Learner  bool   `json:"learner"`
	Leader   bool   `json:"leader"`
	// Healthy means that it votes, and has just served a read that needs a quorum.
	Healthy bool `json:"healthy"`
	// Version is empty if it does not answer.
	Version    string `json:"version"`
	Revision   int64  `json:"revision"`
	Bytes      int64  `json:"bytes"`
	BytesInUse int64  `json:"bytesInUse"`
	// Problem is why it is not healthy, or else its alarms.
	Problem string `json:"problem,omitempty"`

	id uint64
}

func (m Member) answers() bool { return m.Version != "" }
func (m Member) label() string { return cmp.Or(m.Name, m.ID) }

// roster is a cluster's members.
type roster []Member

func (r roster) where(keep func(Member) bool) roster {
	return slices.DeleteFunc(slices.Clone(r), func(m Member) bool { return !keep(m) })
}

func (r roster) voters() roster  { return r.where(func(m Member) bool { return !m.Learner }) }
func (r roster) healthy() roster { return r.where(func(m Member) bool { return m.Healthy }) }
func (r roster) down() roster    { return r.voters().where(func(m Member) bool { return !m.Healthy }) }
func (r roster) hasQuorum() bool { return len(r.healthy()) > 0 }

func (r roster) without(peerURL string) roster {
	return r.where(func(m Member) bool { return m.PeerURL != peerURL })
}

func (r roster) find(peerURL string) (Member, bool) {
	if at := slices.IndexFunc(r, func(m Member) bool { return m.PeerURL == peerURL }); at >= 0 {
		return r[at], true
	}
	return Member{}, false
}

func (r roster) labels() string {
	var labels []string
	for _, m := range r {
		labels = append(labels, m.label())
	}
	return strings.Join(labels, ", ")
}

// endpoints leaves out learners, which serve no client.
func (r roster) endpoints() (urls []string) {
	for _, m := range r.voters() {
		if m.Endpoint != "" {
			urls = append(urls, m.Endpoint)
		}
	}
	return urls
}

// checkQuorum gives the cause if there is no quorum.
func (r roster) checkQuorum() error {
	if !r.hasQuorum() {
		return fmt.Errorf("the cluster has no quorum: %s: %s", r[0].label(), r[0].Problem)
	}
	return nil
}

// cluster asks members one at a time, each over a connection of its own and with no retries, because which member
// answers, and whether it does, is what the commands need to know.
type cluster struct {
	*instance
	tls *tls.Config
	// seeds are the endpoints at which a survey begins.
	seeds []string
}

func (i *instance) connect() (*cluster, error) {
	a, err := i.authority()
	if err != nil {
		return nil, err
	}
	config, err := a.clientTLS()
	return &cluster{instance: i, tls: config, seeds: i.knownEndpoints()}, err
}

// open loads an instance and surveys its cluster.
func (i *instance) open(ctx context.Context) (*cluster, roster, error) {
	if err := i.load(); err != nil {
		return nil, nil, err
	}
	c, err := i.connect()
	if err != nil {
		return nil, nil, err
	}
	members, err := c.survey(ctx)
	return c, members, err
}

// api is one member's services.
type api struct {
	pb.ClusterClient
	pb.MaintenanceClient
}

// call has no limit of its own if that is 0.
func (c *cluster) call(ctx context.Context, endpoint string, limit time.Duration, do func(context.Context, api) error) error {
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(endpoint, "https://"),
		grpc.WithTransportCredentials(credentials.NewTLS(c.tls)), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	if err := do(ctx, api{pb.NewClusterClient(conn), pb.NewMaintenanceClient(conn)}); err != nil {
		// What gRPC puts before the cause tells an operator nothing.
		message := status.Convert(err).Message()
		if cause, ok := strings.CutPrefix(message, `connection error: desc = "transport: `); ok {
			message = strings.TrimPrefix(strings.ReplaceAll(strings.TrimSuffix(cause, `"`), `\"`, `"`), "Error while dialing: ")
		}
		return errors.New(message)
	}
	return nil
}

// listAt asks one member who the members are. A current answer needs a quorum.
func (c *cluster) listAt(ctx context.Context, endpoint string, current bool) (members []*pb.Member, _ error) {
	if current {
		ctx = clientv3.WithRequireLeader(ctx)
	}
	err := c.call(ctx, endpoint, answerLimit, func(ctx context.Context, a api) error {
		response, err := a.MemberList(ctx, &pb.MemberListRequest{Linearizable: current})
		members = response.GetMembers()
		return err
	})
	return members, err
}

// list returns the first answer of any seed.
func (c *cluster) list(ctx context.Context, current bool) (_ []*pb.Member, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		members []*pb.Member
		err     error
	}
	answers := make(chan answer, len(c.seeds))
	for _, seed := range c.seeds {
		go func() {
			members, err := c.listAt(ctx, seed, current)
			answers <- answer{members, err}
		}()
	}
	for range c.seeds {
		a := <-answers
		if err = a.err; len(a.members) > 0 {
			return a.members, nil
		}
	}
	return nil, fmt.Errorf("%w at %s: %w", errSilent, strings.Join(c.seeds, ", "), err)
}

var errSilent = errors.New("no member answers")

// survey asks every member how it is. It works without a quorum, as long as one seed answers.
func (c *cluster) survey(ctx context.Context) (roster, error) {
	listed, err := c.list(ctx, true)
	if err != nil {
		if listed, err = c.list(ctx, false); err != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
	}
	members := make(roster, len(listed))
	var asking sync.WaitGroup
	for n, m := range listed {
		asking.Go(func() { members[n] = c.examine(ctx, m) })
	}
	asking.Wait()
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.label(), b.label()) })
	if members.hasQuorum() {
		c.seeds = members.endpoints()
		c.rememberEndpoints(c.seeds)
	}
	return members, ctx.Err()
}

func (c *cluster) examine(ctx context.Context, listed *pb.Member) Member {
	m := Member{
		id: listed.ID, ID: strconv.FormatUint(listed.ID, 16), Name: listed.Name, Learner: listed.IsLearner,
		Endpoint: cmp.Or(listed.ClientURLs...), PeerURL: cmp.Or(listed.PeerURLs...), Problem: "has never started",
	}
	if m.Endpoint == "" {
		return m
	}
	err := c.call(ctx, m.Endpoint, answerLimit, func(ctx context.Context, a api) error {
		s, err := a.Status(ctx, &pb.StatusRequest{})
		if err != nil {
			return err
		}
		if s.Header.GetMemberId() != m.id {
			return errors.New("another member answers at its endpoint")
		}
		m.Version, m.Leader, m.Revision = s.Version, s.Leader == m.id, s.Header.GetRevision()
		m.Bytes, m.BytesInUse, m.Problem = s.DbSize, s.DbSizeInUse, strings.TrimSpace(strings.Join(s.Errors, "; "))
		return nil
	})
	if err == nil && !m.Learner {
		_, err = c.listAt(ctx, m.Endpoint, true)
		m.Healthy = err == nil
	}
	if err != nil {
		m.Problem = err.Error()
	}
	return m
}

// until repeats a step on a fresh survey of a cluster with a quorum. A step that changes the cluster may not learn
// whether it did, so each one first looks whether its work is done.
func (c *cluster) until(ctx context.Context, what string, step func(context.Context, roster) error) error {
	return c.await(ctx, what, func(ctx context.Context) error {
		members, err := c.survey(ctx)
		if err != nil {
			return err
		}
		if err := members.checkQuorum(); err != nil {
			return err
		}
		return step(ctx, members)
	})
}

// handOver moves the leadership away from a member that is about to go, which spares clients an election.
// If that fails, the election does the same.
func (c *cluster) handOver(ctx context.Context, members roster, from Member) {
	if heirs := members.without(from.PeerURL).healthy(); from.Leader && len(heirs) > 0 {
		_ = c.call(ctx, from.Endpoint, answerLimit, func(ctx context.Context, a api) error {
			_, err := a.MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: heirs[0].id})
			return err
		})
	}
}

// checkCanLose refuses to take a member out of a cluster whose other members have no quorum among themselves.
func (r roster) checkCanLose(m Member) error {
	if rest := r.without(m.PeerURL).voters(); !m.Learner && 2*len(rest.healthy()) <= len(rest) {
		return fmt.Errorf("without %s the cluster would have no quorum, since it lacks %s; bring that back, or first drop it "+
			"with \"keelson etcd member remove\"", m.label(), rest.down().labels())
	}
	return nil
}

// expel takes the member with a peer URL out of the cluster, if it is in it and is not its only voter.
func (c *cluster) expel(ctx context.Context, peerURL string) error {
	return c.until(ctx, "the cluster to let the member go", func(ctx context.Context, members roster) error {
		m, found := members.find(peerURL)
		if !found || len(members.without(peerURL).voters()) == 0 {
			return nil
		}
		if err := members.checkCanLose(m); err != nil {
			return err
		}
		c.handOver(ctx, members, m)
		return c.call(ctx, members.without(peerURL).healthy()[0].Endpoint, answerLimit, func(ctx context.Context, a api) error {
			_, err := a.MemberRemove(ctx, &pb.MemberRemoveRequest{ID: m.id})
			return err
		})
	})
}

// Status returns the members of an instance's cluster.
func (m *Machine) Status(ctx context.Context, name string) ([]Member, error) {
	_, members, err := m.instance(name).open(ctx)
	return members, err
}
