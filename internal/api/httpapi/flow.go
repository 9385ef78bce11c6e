package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/guard/flow"
)

const (
	// Output that package rest does not pace waits for its turn once this much has gathered. Less is not worth it:
	// small events cost by their number, which their writers pay for.
	tollBytes = 8 << 10
	// gzipFactor is how much dearer a byte is to send if it has to be compressed first.
	gzipFactor = 5
)

// Limit puts flow control before the requests of a Handler that is not yet serving.
func (h *Handler) Limit(gate *flow.Gate) {
	h.gate = gate
	h.Collect(gate)
	gate.OnCrowd(func(ctx context.Context, gap time.Duration) {
		if conn, ok := ctx.Value(connKey{}).(*clientConn); ok {
			conn.gap.Store(int64(gap))
		}
	})
}

// admit holds a request whose user is known until it may run. A watch that is judged again has been admitted.
func (h *Handler) admit(x *exchange) error {
	if h.gate == nil || x.admitted {
		return nil
	}
	x.admitted = true
	return h.gate.Admit(x.r.Context(), &x.ticket, x.cluster.Workspace, x.cluster, &x.AttributesRecord, x.w.Header())
}

// longRunning comes before a request goes on elsewhere, or for as long as its client likes. Only the bytes of its
// answer are charged from then on.
func (x *exchange) longRunning() {
	x.ticket.Detach()
	x.countAs(nil)
	x.tolled = true
}

// aside waits for something without a seat, and then for a turn.
func (x *exchange) aside(wait func() error) error {
	x.ticket.Pause()
	if err := wait(); err != nil {
		return err
	}
	return x.ticket.Turn(x.r.Context())
}

// toll charges what a handler writes by itself.
func (x *exchange) toll(bytes int) error {
	if x.unpaid += bytes; x.unpaid < tollBytes {
		x.ticket.Pause()
		return nil
	}
	err := x.ticket.Turn(x.r.Context())
	x.ticket.Sending(x.unpaid)
	x.unpaid = 0
	return err
}

// FlushError takes a handler that flushes for one that streams.
func (n codeNoter) FlushError() error {
	if n.x.tolled {
		n.x.ticket.Detach()
	}
	return http.NewResponseController(n.ResponseWriter).Flush()
}

// watchToll charges what a watch sends. Its initial events are its request's own, like the items of a list. Later
// ones are deliveries, so that one large change does not set all its watchers to work at once.
type watchToll struct {
	gate *flow.Gate
	x    *exchange
	open bool
	// prepaid is how much of what is about to be sent has had its turn.
	prepaid int
}

// before comes before an event is rendered, so that the watchers who wait for a large one hold no copy of it.
func (t *watchToll) before(item render.Item) error {
	if !t.open {
		return t.x.ticket.Share(t.x.r.Context())
	}
	if item.Stored == nil || item.Stored.Size() < tollBytes || t.x.request.MetadataOnly {
		return nil
	}
	t.prepaid += item.Stored.Size()
	return t.deliver(item.Stored.Size())
}

// send charges bytes, and has write send them.
func (t *watchToll) send(bytes int, write func() error) error {
	if !t.open {
		t.x.ticket.Sending(bytes)
		return t.x.aside(write)
	}
	unpaid := bytes - t.prepaid
	if t.prepaid = 0; unpaid >= tollBytes {
		if err := t.deliver(unpaid); err != nil {
			return err
		}
	}
	return write()
}

func (t *watchToll) deliver(bytes int) error {
	if t.gate == nil {
		return nil
	}
	return t.gate.Deliver(t.x.r.Context(), t.x.request.Workspace, t.x.request.User.GetName(), bytes)
}

// opened comes at each flush. The first ends the initial events, of which so many bytes have yet to be sent.
func (t *watchToll) opened(unsent int) {
	if !t.open {
		t.x.ticket.Sending(unsent)
		t.x.ticket.Done()
		t.open, t.prepaid = true, unsent
	}
}
