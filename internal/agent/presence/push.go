package presence

import (
	"context"
	"crypto/x509"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/pace"
)

const (
	// lookPeriod is how often the runtime's health is looked at. Changes within it make one report.
	lookPeriod = 2 * time.Second
	// reportTimeout leaves room for another try before the node counts as silent.
	reportTimeout = 15 * time.Second
)

// keepReporting pushes until ctx ends. A node that is polled only announces itself: at its start, and when its tunnel
// has been away.
func (p *presence) keepReporting(ctx context.Context) {
	// delivered is the report that the server is believed to have.
	var delivered *keelsonv1.NodeReport
	var due time.Time
	pushes := p.mode() != keelsonv1.StatusPoll
	for failures := 0; ctx.Err() == nil; {
		beat := pushes && !time.Now().Before(due)
		if !beat && delivered != nil && (!pushes || p.reports.refresh(ctx, health) == delivered) {
			wait := lookPeriod
			if pushes {
				wait = min(wait, time.Until(due))
			}
			select {
			case <-p.announce:
				delivered = nil
			case <-time.After(wait):
			case <-ctx.Done():
			}
			continue
		}
		// A heartbeat has its jitter already, and must not queue behind the writes about Pods.
		if !beat && delivered != nil {
			p.Pace.Spread(ctx)
		}
		report := p.reports.refresh(ctx, significantFigures)
		sent := time.Now()
		err := p.deliver(ctx, report, report == delivered)
		if err == nil {
			if failures > 0 {
				p.Logger.Info("the server has the node's report again")
			}
			delivered, due, failures = report, time.Now().Add(p.Pace.Heartbeat()), 0
			continue
		}
		if failures++; failures == 1 && ctx.Err() == nil {
			p.Logger.Warn("the node's report has not reached the server; trying again", "error", err)
		}
		if delivered = nil; client.Refused(err) {
			p.afterRefusal(ctx, failures)
		} else {
			p.Pace.RetryReport(ctx, failures, sent)
		}
	}
}

// afterRefusal waits by itself. A refusal says nothing of the server's health, and so holds up nothing else.
func (p *presence) afterRefusal(ctx context.Context, failures int) {
	select {
	case <-time.After(min(time.Duration(failures)*time.Second, p.Pace.Heartbeat())):
	case <-ctx.Done():
	}
}

// deliver sends a report, or only its edition if the server is believed to have it.
func (p *presence) deliver(ctx context.Context, report *keelsonv1.NodeReport, known bool) error {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	body := report
	if known {
		body = &keelsonv1.NodeReport{Edition: report.Edition}
	}
	var receipt keelsonv1.NodeReceipt
	err := p.Client.Post(ctx, p.path("report"), body, &receipt)
	if apierrors.IsNotFound(err) {
		if err = p.Register(ctx); err == nil {
			err = p.Client.Post(ctx, p.path("report"), report, &receipt)
		}
	} else if err == nil && receipt.Resend {
		err = p.Client.Post(ctx, p.path("report"), report, &receipt)
	}
	if receipt.ClientAuthorities != "" {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM([]byte(receipt.ClientAuthorities))
		p.scrapers.Store(pool)
	}
	return err
}

// polled answers the server or a scraper. Only the server's questions make a new edition, so that scrapers cause no pushes.
func (p *presence) polled(r *http.Request) *keelsonv1.NodeReport {
	if r.Header.Get(pace.Header) == "" {
		report := *p.reports.refresh(r.Context(), health)
		report.Usage = p.reports.exact(r.Context())
		return &report
	}
	p.Pace.Observe(r.Header)
	return p.reports.refresh(r.Context(), exactFigures)
}
