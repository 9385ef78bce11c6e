package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

const (
	// hedgeDelay is how long a member has to answer a read before the next is asked too.
	hedgeDelay = 300 * time.Millisecond
	// A connection that has answered nothing for suspicion, by the time a caller gives up, is not used again.
	suspicion = time.Second
)

// cluster talks to the member that last answered a read. One client for all members would take them in turn,
// and so keep sending a share of the calls to one that is frozen or cut off.
//
// Every read is linearizable, so a member that has lost touch with the others fails it or stays silent.
type cluster struct {
	members []*member

	mu      sync.Mutex
	current int
	tenure  context.Context // ends when the current member fails or is replaced
	depose  context.CancelFunc
}

type member struct {
	config  clientv3.Config
	answers atomic.Int64

	lock   chan struct{}
	client *clientv3.Client
	closed bool
}

func newCluster(config clientv3.Config) *cluster {
	config.Logger = zap.NewNop()
	// The client would otherwise send a write again after some failures that leave its outcome open.
	config.MaxUnaryRetries = 1
	config.MaxCallSendMsgSize = math.MaxInt32 // The server knows its own limit.
	config.DialKeepAliveTime, config.DialKeepAliveTimeout = 30*time.Second, 10*time.Second
	config.DialOptions = []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(failFast),
		// With windows of a fixed size, gRPC does not follow each answer with a ping to measure the link.
		grpc.WithStaticStreamWindowSize(readBytes), grpc.WithStaticConnWindowSize(4 * readBytes),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: time.Second / 20, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second / 2},
			MinConnectTimeout: config.DialTimeout,
		}),
	}
	c := &cluster{}
	c.tenure, c.depose = context.WithCancel(context.Background())
	for _, endpoint := range config.Endpoints {
		m := &member{config: config, lock: make(chan struct{}, 1)}
		m.config.Endpoints = []string{endpoint}
		c.members = append(c.members, m)
	}
	return c
}

// failFast makes a call fail with the cause when there is no connection, instead of waiting for one.
func failFast(
	ctx context.Context, method string, in, out any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, o ...grpc.CallOption,
) error {
	return invoke(ctx, method, in, out, conn, append(o, grpc.WaitForReady(false))...)
}

func (c *cluster) preferred() (*member, context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.members[c.current], c.tenure
}

// replace ends a tenure, unless another call has already.
func (c *cluster) replace(tenure context.Context, next int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tenure.Err() == nil {
		c.depose()
		c.current = next
		c.tenure, c.depose = context.WithCancel(context.Background())
	}
}

// read runs gets in one transaction, on the first member that answers.
func (c *cluster) read(call *remote.Call, gets ...clientv3.Op) (*clientv3.TxnResponse, error) {
	type answer struct {
		member   int
		response *clientv3.TxnResponse
		err      error
	}
	c.mu.Lock()
	first, tenure := c.current, c.tenure
	c.mu.Unlock()
	ctx, cancel := context.WithCancel(call)
	defer cancel()
	answers := make(chan answer, len(c.members))
	ask := func(i int) {
		a := answer{member: (first + i) % len(c.members)}
		a.err = c.members[a.member].do(ctx, call, func(ctx context.Context, client *clientv3.Client) (err error) {
			a.response, err = client.Txn(ctx).Then(gets...).Commit()
			return err
		})
		answers <- a
	}

	hedge := time.NewTicker(hedgeDelay)
	defer hedge.Stop()
	var failures []error
	for asked := 0; len(failures) < len(c.members); asked++ {
		if asked < len(c.members) {
			go ask(asked)
		}
		select {
		case <-hedge.C:
		case a := <-answers:
			if a.err == nil && a.member != first {
				c.replace(tenure, a.member)
			}
			if a.err == nil || errors.Is(a.err, rpctypes.ErrCompacted) {
				return a.response, a.err
			}
			failures = append(failures, a.err)
		}
	}
	if call.Err() == nil || call.TimedOut() {
		c.replace(tenure, first)
	}
	return nil, failures[0]
}

// write sends a transaction, once.
func (c *cluster) write(
	call *remote.Call, condition clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op,
) (response *clientv3.TxnResponse, err error) {
	m, _ := c.preferred()
	err = m.do(call, call, func(ctx context.Context, client *clientv3.Client) (err error) {
		response, err = client.Txn(ctx).If(condition).Then(then...).Else(otherwise...).Commit()
		return err
	})
	if errors.Is(err, rpctypes.ErrNoSpace) {
		err = fmt.Errorf("%w; compact and defragment etcd or raise its --quota-backend-bytes, and then disarm its alarm", err)
	}
	return response, err
}

func (c *cluster) close() {
	for _, m := range c.members {
		m.lock <- struct{}{}
		m.closed = true
		client := m.client
		<-m.lock
		m.disconnect(client)
	}
}

// do makes one request within ctx, which is the call or a part of it.
func (m *member) do(ctx context.Context, call *remote.Call, request func(context.Context, *clientv3.Client) error) error {
	began, answers := time.Now(), m.answers.Load()
	client, err := m.connect(ctx)
	if err == nil {
		ctx = clientv3.WithRequireLeader(ctx)
		// A request with a token that has expired was not carried out, and the client has since got a new one.
		if err = request(ctx, client); errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) {
			err = request(ctx, client)
		}
	}
	if err == nil {
		m.answers.Add(1)
		return nil
	}
	if m.answers.Load() == answers && (call.TimedOut() || call.Err() != nil && time.Since(began) > suspicion) {
		m.disconnect(client) // The connection may lead nowhere, which TCP takes minutes to find out.
	}
	return fmt.Errorf("member %s: %w", m.config.Endpoints[0], err)
}

func (m *member) connect(ctx context.Context) (*clientv3.Client, error) {
	select {
	case m.lock <- struct{}{}:
		defer func() { <-m.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.closed {
		return nil, net.ErrClosed
	}
	if m.client == nil {
		// The client lives as long as its context, which ctx may end only while a user is logging in.
		life, end := context.WithCancel(context.Background())
		config := m.config
		config.Context = life
		spare := context.AfterFunc(ctx, end)
		client, err := clientv3.New(config)
		if !spare() && err == nil {
			_, err = client.Close(), ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		m.client = client
	}
	return m.client, nil
}

// disconnect closes a client, unless another call has already.
func (m *member) disconnect(client *clientv3.Client) {
	if client == nil {
		return
	}
	m.lock <- struct{}{}
	current := m.client == client
	if current {
		m.client = nil
	}
	if <-m.lock; current {
		go client.Close() // It waits for seconds to say goodbye to a peer that does not read.
	}
}

func rangeOf(response *clientv3.TxnResponse, i int) []*mvccpb.KeyValue {
	return response.Responses[i].GetResponseRange().Kvs
}
