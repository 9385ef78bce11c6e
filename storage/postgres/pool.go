package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	maxConnections = 8
	// maxIdle is shorter than the patience of firewalls and poolers, so a write meets no connection that they ended.
	maxIdle = 30 * time.Second
)

// pool lends connections. Unlike pgxpool it never waits for a dead peer, to test a connection or to end one,
// so it is whole again as soon as the network is.
type pool struct {
	config *pgx.ConnConfig
	slots  chan struct{}

	mu     sync.Mutex
	idle   []idleConn // the most recently used last
	closed bool
}

type idleConn struct {
	conn  *pgx.Conn
	since time.Time
}

func newPool(config *pgx.ConnConfig) *pool {
	return &pool{config: config, slots: make(chan struct{}, maxConnections)}
}

func (p *pool) use(ctx context.Context, work func(*pgx.Conn) error) (err error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn := p.take()
	if conn == nil {
		if conn, err = pgx.ConnectConfig(ctx, p.config); err != nil {
			return err
		}
	}
	err = work(conn)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle = append(p.idle, idleConn{conn, time.Now()}); p.closed || conn.IsClosed() {
		// What ended one connection has most likely ended the others.
		p.discard(len(p.idle))
	}
	return err
}

func (p *pool) take() *pgx.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].since) > maxIdle {
		p.discard(1)
	}
	if len(p.idle) == 0 {
		return nil
	}
	last := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return last.conn
}

// discard ends the connections that have been idle longest.
func (p *pool) discard(n int) {
	for _, idle := range p.idle[:n] {
		hangUp(idle.conn.PgConn())
	}
	p.idle = p.idle[n:]
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.discard(len(p.idle))
}
