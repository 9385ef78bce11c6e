package httpapi

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/h2"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

func (h *Handler) serveWatch(x *exchange) error {
	w, err := h.service.Watch(&x.request, func(cluster kind.Reader) (time.Time, error) {
		v, err := h.judge(x, cluster)
		return v.until, err
	})
	if err != nil {
		return err
	}
	// Holding on to its first view and catalog, each watch would keep alive all that has been replaced since.
	x.cluster = nil
	// A client that has stopped reading is cut off soon after its watch would have ended.
	deadline := time.Now().Add(w.Timeout + writeTimeout)
	controller := http.NewResponseController(x.w)
	if err := controller.SetWriteDeadline(deadline); err != nil {
		return err
	}
	x.countAs(h.metrics.lasting(x))
	if strings.EqualFold(x.r.Header.Get("Upgrade"), "websocket") {
		h.serveSocket(x, w, deadline)
		return nil
	}
	s := &stream{to: x.w, controller: controller, events: render.Events{Renderer: x.renderer, Framed: true}, unflushed: true}
	s.toll = watchToll{gate: h.gate, x: x}
	s.quick, _ = x.w.(h2.QuickWriter)
	x.begin(http.StatusOK, s.events.ContentType())
	w.Run(x.r.Context(), h.draining, s)
	return nil
}

// stream sends events in the body of an answer. It holds a buffer only between an event and its flush.
type stream struct {
	to         http.ResponseWriter
	controller *http.ResponseController
	events     render.Events
	buffer     *[]byte
	unflushed  bool
	toll       watchToll
	// quick is nil unless the answer goes over HTTP/2.
	quick h2.QuickWriter
}

func (s *stream) Send(what watch.EventType, item render.Item) error {
	if err := s.toll.before(item); err != nil {
		return err
	}
	if s.buffer == nil {
		s.buffer = buffers.Get().(*[]byte)
	}
	var err error
	s.unflushed = true
	if *s.buffer, err = s.events.Append(*s.buffer, what, item); err != nil || len(*s.buffer) < spillBytes {
		return err
	}
	return s.write()
}

func (s *stream) write() error {
	if s.buffer == nil {
		return nil
	}
	err := s.toll.send(len(*s.buffer), func() error { _, err := s.to.Write(*s.buffer); return err })
	recycle(s.buffer)
	s.buffer = nil
	return err
}

func (s *stream) Flush() error {
	if !s.unflushed {
		return nil
	}
	if s.unflushed = false; s.buffer != nil {
		s.toll.opened(len(*s.buffer))
	} else {
		s.toll.opened(0)
	}
	if err := s.write(); err != nil {
		return err
	}
	return s.controller.Flush()
}

// Offer declines an event that would have to take its turn, and tables, whose rows depend on what has been sent.
func (s *stream) Offer(what watch.EventType, stored *state.Object, last *render.LastEvent) bool {
	if s.quick == nil || stored.Size() >= tollBytes || s.events.As.Kind != "" && !s.events.MetadataOnly() {
		return false
	}
	event, err := s.events.Shared(last, what, stored)
	return err == nil && len(event) < tollBytes && s.quick.Offer(event)
}

func (s *stream) Push() {
	if s.quick != nil {
		s.quick.Push()
	}
}

func (h *Handler) serveSocket(x *exchange, w *rest.Watch, deadline time.Time) {
	h.sockets.Add(1)
	defer h.sockets.Done()
	x.addWarnings()
	x.ticket.Pause()
	conn, err := websocket.Accept(x.w, x.r, &websocket.AcceptOptions{
		Subprotocols: offeredProtocols(x.r),
		// A page of another site must not watch with a certificate that the browser holds. Other clients
		// send any Origin, or none.
		InsecureSkipVerify: !isBrowser(x.r.UserAgent()),
	})
	if err != nil {
		x.code = http.StatusBadRequest // Accept has answered.
		return
	}
	x.code = http.StatusSwitchingProtocols
	ctx, cancel := context.WithDeadline(x.r.Context(), deadline)
	defer cancel()
	// Closing waits for the client's farewell, but not past the end of the server.
	defer context.AfterFunc(ctx, func() { _ = conn.CloseNow() })()
	s := &socket{ctx: ctx, conn: conn, events: render.Events{Renderer: x.renderer}, toll: watchToll{gate: h.gate, x: x}}
	w.Run(conn.CloseRead(ctx), h.draining, s)
	_ = conn.Close(websocket.StatusNormalClosure, "")
}

// offeredProtocols returns the client's subprotocols but the one that carries its token. A browser
// insists that the server picks one, and none changes how a watch is sent.
func offeredProtocols(r *http.Request) (protocols []string) {
	for protocol := range strings.SplitSeq(strings.Join(r.Header["Sec-Websocket-Protocol"], ","), ",") {
		if protocol = strings.TrimSpace(protocol); protocol != "" && !strings.HasPrefix(protocol, "base64url.bearer.") {
			protocols = append(protocols, protocol)
		}
	}
	return protocols
}

// socket sends each event as one WebSocket message.
type socket struct {
	ctx    context.Context
	conn   *websocket.Conn
	events render.Events
	toll   watchToll
}

func (s *socket) Send(what watch.EventType, item render.Item) error {
	if err := s.toll.before(item); err != nil {
		return err
	}
	buffer := buffers.Get().(*[]byte)
	defer recycle(buffer)
	var err error
	if *buffer, err = s.events.Append(*buffer, what, item); err != nil {
		return err
	}
	form := websocket.MessageText
	if s.events.Encoding == codec.Protobuf {
		form = websocket.MessageBinary
	}
	return s.toll.send(len(*buffer), func() error { return s.conn.Write(s.ctx, form, *buffer) })
}

func (s *socket) Flush() error {
	s.toll.opened(0)
	return nil
}
