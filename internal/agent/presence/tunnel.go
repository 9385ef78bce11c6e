package presence

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/tunnel"
)

// keepTunnel opens the tunnel again whenever it ends, until ctx does.
func (p *presence) keepTunnel(ctx context.Context) {
	for failures := 1; ctx.Err() == nil; failures++ {
		began := time.Now()
		opened, err := p.carry(ctx)
		if opened && time.Since(began) > time.Minute {
			failures = 1
		}
		// The reports see to a Node that is missing, and tell of a server that is away.
		if status, refused := errors.AsType[*apierrors.StatusError](err); refused && !apierrors.IsNotFound(err) && failures == 1 {
			p.Logger.Warn("the server has refused the tunnel; trying again", "error", status)
		}
		if client.Refused(err) {
			p.afterRefusal(ctx, failures)
		} else {
			_ = p.Pace.Retry(ctx, failures)
		}
	}
}

// carry opens a tunnel and serves what comes through it. It is one request on the connection that the agent has
// anyway, whose two bodies never end.
func (p *presence) carry(ctx context.Context) (opened bool, err error) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	body, up := io.Pipe()
	defer up.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.Client.URL(p.path("tunnel")), body)
	if err != nil {
		return false, err
	}
	request.GetBody = func() (io.ReadCloser, error) { return nil, errors.New("a tunnel cannot be sent again") }
	request.Header = http.Header{"Content-Type": {tunnel.ContentType}, "User-Agent": {"keelson-agent"}}
	// The transport notices the end of the request only between two reads of its body.
	context.AfterFunc(ctx, func() { _ = body.Close() })
	patience := time.AfterFunc(time.Minute, end)
	response, err := p.Client.HTTP().Do(request)
	if patience.Stop(); err != nil {
		return false, err
	}
	defer response.Body.Close()
	defer end()
	p.Pace.Observe(response.Header)
	if response.StatusCode != http.StatusOK {
		return false, client.Refusal(response)
	}
	if p.mode() == keelsonv1.StatusPoll {
		defer p.askForReport()
	}
	listener, err := tunnel.Listen(duplex{response.Body, up, end})
	if err != nil {
		return true, err
	}
	return true, p.serve(ctx, listener, p.handler())
}

func (p *presence) askForReport() {
	select {
	case p.announce <- struct{}{}:
	default:
	}
}

type duplex struct {
	io.Reader
	io.Writer
	end func()
}

func (d duplex) Close() error {
	d.end()
	return nil
}
