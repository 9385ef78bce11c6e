package httpapi

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/guard/flow"
)

// serveStream hands a request over to a kind.Stream.
func (h *Handler) serveStream(x *exchange) error {
	stream := x.request.Endpoint.Stream
	if err := x.checkOrigin(); err != nil {
		return err
	}
	if stream.Brief {
		x.ticket.Pause()
	} else {
		x.longRunning()
	}
	admitting, cancel := context.WithTimeout(x.r.Context(), requestTimeout)
	connection, err := h.service.Connect(admitting, &x.request, x.subpath())
	cancel()
	if err != nil {
		return err
	}
	connection.Until = x.until
	x.addWarnings()
	x.request.Warnings = nil
	x.noteCode()
	if stream.Brief {
		return stream.Serve(x.w, x.r, connection)
	}

	x.cluster = nil
	controller := http.NewResponseController(x.w)
	// A writer that has no deadlines has none to lift.
	_, _ = controller.SetReadDeadline(time.Time{}), controller.SetWriteDeadline(time.Time{})
	ctx, end := context.WithCancel(x.r.Context())
	defer end()
	defer context.AfterFunc(h.draining, end)()
	h.sockets.Add(1)
	defer h.sockets.Done()
	return stream.Serve(x.w, x.r.WithContext(ctx), connection)
}

// TicketOf lets a Brief stream have its work charged. It takes the ResponseWriter that Serve was given. The ticket is paused.
func TicketOf(w http.ResponseWriter) *flow.Ticket { return &w.(codeNoter).x.ticket }

// checkOrigin keeps a page of another site from opening a shell with a certificate that the browser holds.
func (x *exchange) checkOrigin() error {
	if origin := x.r.Header.Get("Origin"); x.r.Header.Get("Upgrade") != "" && isBrowser(x.r.UserAgent()) &&
		origin != "" && origin != "https://"+x.r.Host && len(x.r.TLS.PeerCertificates) > 0 {
		return apierrors.NewBadRequest("a page of another origin cannot open a stream with a client certificate; use a token")
	}
	return nil
}

// subpath returns what follows the subresource in the path.
func (rt *route) subpath() string {
	_, below, _ := strings.Cut(rt.Path, "/"+rt.Resource+"/"+rt.named+"/"+rt.Subresource)
	return below
}

// Hijack counts as an upgrade, since those who take a connection may write the status line themselves.
func (n codeNoter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	n.x.ticket.Detach()
	conn, buffered, err := http.NewResponseController(n.ResponseWriter).Hijack()
	if err == nil && n.x.code == 0 {
		n.x.code = http.StatusSwitchingProtocols
		n.x.auditStart(n.x.code)
	}
	return conn, buffered, err
}
