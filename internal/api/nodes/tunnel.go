package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/tunnel"
	"github.com/keelson-io/keelson/kind"
)

var errNoTunnel = errors.New("the node has no tunnel")

// itself returns the node that a request names, provided that it comes from that node. No right of any other will do.
// A credential of another workspace makes no one a node in this one.
func (f *Fleet) itself(c *kind.Connection) (nodeID, error) {
	id := nodeID{c.Workspace, c.Name}
	if name, isNode := authz.NodeName(c.User); !isNode || name != c.Name {
		return id, apierrors.NewForbidden(corev1.Resource("nodes"), c.Name, errors.New("only the node itself may speak for it"))
	}
	if f.Service.Store.View().Get(id.key()) == nil {
		return id, apierrors.NewNotFound(corev1.Resource("nodes"), c.Name)
	}
	return id, nil
}

// serveTunnel holds an agent's request open. Until someone dials, that costs its goroutine and nothing else.
func (f *Fleet) serveTunnel(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	id, err := f.itself(c)
	if err != nil {
		return err
	}
	if format := r.Header.Get("Content-Type"); r.ProtoMajor < 2 || format != tunnel.ContentType {
		return badRequest("a tunnel is %s over HTTP/2, not %.80q over %s; use an agent of the server's release, and no proxy that ends TLS",
			tunnel.ContentType, format, r.Proto)
	}
	w.Header().Set("Content-Type", tunnel.ContentType)
	w.Header().Set(pace.Header, f.advice().String())
	w.WriteHeader(http.StatusOK)
	controller := http.NewResponseController(w)
	if err := controller.Flush(); err != nil {
		return err
	}
	dialer := tunnel.NewDialer(&bodies{request: r.Body, answer: w, controller: controller})
	defer dialer.Close()
	var replaced *tunnel.Dialer
	f.with(id, func(n *node) { replaced, n.tunnel, n.opened = n.tunnel, dialer, time.Now() })
	defer f.with(id, func(n *node) {
		if n.tunnel == dialer {
			n.tunnel = nil
		}
	})
	if replaced != nil {
		replaced.Close()
	}
	if !c.Until.IsZero() {
		defer time.AfterFunc(time.Until(c.Until), dialer.Close).Stop()
	}
	select {
	case <-dialer.Done():
	case <-r.Context().Done():
	}
	return nil
}

// bodies is a request and its answer as one connection.
type bodies struct {
	request    io.ReadCloser
	answer     io.Writer
	controller *http.ResponseController
	// writing is held during a write.
	writing sync.Mutex
	closed  bool
}

func (b *bodies) Read(into []byte) (int, error) { return b.request.Read(into) }

func (b *bodies) Write(data []byte) (int, error) {
	b.writing.Lock()
	defer b.writing.Unlock()
	if b.closed {
		return 0, net.ErrClosed
	}
	n, err := b.answer.Write(data)
	if err == nil {
		err = b.controller.Flush()
	}
	return n, err
}

// Close ends the answer in good form, unless a write is stuck.
func (b *bodies) Close() error {
	if !b.writing.TryLock() {
		_ = b.controller.SetWriteDeadline(time.Unix(1, 0))
		b.writing.Lock()
	}
	b.closed = true
	b.writing.Unlock()
	return b.request.Close()
}

// dialTunnel takes the node's newest tunnel, whichever replica holds it. An older one may lead nowhere, since a link
// that is cut tells no one.
func (f *Fleet) dialTunnel(ctx context.Context, id nodeID) (net.Conn, error) {
	known := f.gather(ctx, question{Workspace: id.workspace, Name: id.name})[id.name]
	switch {
	case known.Tunnel == nil:
		return nil, errNoTunnel
	case known.Tunnel.Replica == f.Address.String():
		return f.dialOwnTunnel(id)
	}
	conn, err := f.dialThrough(ctx, known.Tunnel.Replica, id)
	if err != nil {
		return nil, fmt.Errorf("through the replica %s: %w", known.Tunnel.Replica, err)
	}
	return conn, nil
}

func (f *Fleet) dialOwnTunnel(id nodeID) (net.Conn, error) {
	var dialer *tunnel.Dialer
	f.mu.Lock()
	if n := f.nodes[id]; n != nil {
		dialer = n.tunnel
	}
	f.mu.Unlock()
	if dialer == nil {
		return nil, errNoTunnel
	}
	return dialer.Dial()
}
