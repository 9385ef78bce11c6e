package launch

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// Proxy is a TCP proxy on loopback that can misbehave as a network does.
type Proxy struct {
	// Address is the HOST:PORT that clients use.
	Address string

	target   string
	listener net.Listener

	mu    sync.Mutex
	fault fault
	delay time.Duration
	links map[*link]bool
	// cue begins the loss of replies when a client sends it.
	cue []byte
}

type fault int

const (
	healthy fault = iota
	losingReplies
	blackhole
	cut
)

// link is one client's connection. One that has lost bytes stays at fault for good, as behind a router
// that has forgotten it.
type link struct {
	client, server net.Conn
	fault          fault
}

// NewProxy starts a proxy to a HOST:PORT.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), target: target, listener: listener, links: map[*link]bool{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Cut closes all connections, and new ones at once, until Heal.
func (p *Proxy) Cut() { p.set(cut) }

// Blackhole drops everything in both directions, and tells neither end, not even that the other has gone.
func (p *Proxy) Blackhole() { p.set(blackhole) }

// LoseReplies passes on what clients send, and drops what the target sends.
func (p *Proxy) LoseReplies() { p.set(losingReplies) }

// Delay holds back each piece of data, in both directions.
func (p *Proxy) Delay(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = delay
}

// LoseRepliesAfter begins LoseReplies with the request that has the text in it.
func (p *Proxy) LoseRepliesAfter(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cue = []byte(text)
}

// Heal ends a fault, except for the connections that have lost bytes to it.
func (p *Proxy) Heal() { p.set(healthy) }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}

func (p *Proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault, p.cue = f, nil; f == cut {
		for l := range p.links {
			p.drop(l)
		}
	}
}

func (p *Proxy) drop(l *link) {
	_, _ = l.client.Close(), l.server.Close()
	delete(p.links, l)
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[l] = true; p.fault == cut {
		p.drop(l)
		return
	}
	go p.carry(l, server, client, blackhole)
	go p.carry(l, client, server, losingReplies)
}

// carry copies one direction of a link, which a fault of the given degree or worse stops.
func (p *Proxy) carry(l *link, to, from net.Conn, stoppedBy fault) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		p.mu.Lock()
		if p.cue != nil && from == l.client && bytes.Contains(buffer[:n], p.cue) {
			p.fault, p.cue = losingReplies, nil
		}
		if p.fault >= stoppedBy {
			l.fault = max(l.fault, p.fault)
		}
		lost, delay := l.fault >= stoppedBy, p.delay
		if err != nil && !lost {
			p.drop(l)
		}
		p.mu.Unlock()
		if err != nil {
			return
		}
		if !lost {
			time.Sleep(delay)
			_, _ = to.Write(buffer[:n]) // The other direction notices a broken connection.
		}
	}
}
