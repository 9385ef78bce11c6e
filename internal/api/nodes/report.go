package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/kind"
)

const (
	// everyNode stands in the path for all Nodes. It is no valid name.
	everyNode = "-"
	// maxReportBytes has room for some 2,000 containers.
	maxReportBytes = 256 << 10
	pollTimeout    = 10 * time.Second
)

func answer(w http.ResponseWriter, value any) error {
	data, err := codec.AppendJSON(nil, value)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-cache, private")
		_, _ = w.Write(append(data, '\n')) // Only a client that has gone fails this.
	}
	return err
}

func typed(name string) metav1.TypeMeta {
	return metav1.TypeMeta{Kind: name, APIVersion: keelsonv1.GroupVersion().String()}
}

func (f *Fleet) serveReport(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	switch {
	case r.Method == http.MethodPost:
		return f.servePush(w, r, c)
	case c.Name == everyNode && r.URL.Query().Has("maxAge"):
		return badRequest("maxAge is for one node; name it")
	case c.Name == everyNode:
		return answer(w, f.listReports(r.Context(), c.Workspace))
	}
	maxAge := time.Duration(1<<63 - 1)
	if query := r.URL.Query(); query.Has("maxAge") {
		var err error
		if maxAge, err = time.ParseDuration(query.Get("maxAge")); err != nil || maxAge < 0 {
			return badRequest("maxAge is %.40q; give a duration such as 0s or 1m", query.Get("maxAge"))
		}
	}
	id := nodeID{c.Workspace, c.Name}
	stored := f.Service.Store.View().Get(id.key())
	switch {
	case stored == nil:
		return apierrors.NewNotFound(corev1.Resource("nodes"), id.name)
	case modeOf(stored) == "":
		return badRequest("node %q has no report, because no agent runs it", id.name)
	}
	report := f.gather(r.Context(), question{Workspace: id.workspace, Name: id.name, Containers: true})[id.name]
	if report.Age == nil || report.Age.Duration >= maxAge {
		fresh, err := f.poll(r.Context(), id)
		if err != nil {
			return err
		}
		tunnel := report.Tunnel
		report = *fresh
		report.Age, report.Tunnel = &metav1.Duration{}, tunnel
	}
	report.TypeMeta, report.Name = typed("NodeReport"), id.name
	return answer(w, report)
}

func (f *Fleet) listReports(ctx context.Context, workspace int64) keelsonv1.NodeReportList {
	known := f.gather(ctx, question{Workspace: workspace})
	list := keelsonv1.NodeReportList{TypeMeta: typed("NodeReportList"), Items: []keelsonv1.NodeReport{}}
	for stored := range f.Service.Store.View().Collection(nodeID{workspace: workspace}.key().Scope).From("", "") {
		report := known[stored.Name]
		report.Name, report.Mode = stored.Name, modeOf(stored)
		list.Items = append(list.Items, report)
	}
	return list
}

func (f *Fleet) servePush(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	w.Header().Set(pace.Header, f.advice().String())
	id, err := f.itself(c)
	if err != nil {
		return err
	}
	// The call is the sign of life, however long it then waits for its turn.
	f.with(id, func(n *node) { n.heard = time.Now() })
	report, err := readReport(r.Body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	ticket := httpapi.TicketOf(w)
	if err := ticket.Turn(ctx); err != nil {
		return err
	}
	current, err := f.accept(ctx, ticket, id, report)
	ticket.Pause()
	if err != nil {
		return err
	}
	receipt := keelsonv1.NodeReceipt{Resend: current == nil}
	if current != nil && current.Status.DaemonEndpoints.KubeletEndpoint.Port != 0 {
		receipt.ClientAuthorities = string(f.ClientCAs())
		if id.workspace != 0 {
			receipt.ClientAuthorities += string(f.issuer(id.workspace).CertificatePEM())
		}
	}
	return answer(w, receipt)
}

// readReport returns a whole report, or a heartbeat, which has no status. It keeps only what is the agent's to say.
func readReport(body io.Reader) (*keelsonv1.NodeReport, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxReportBytes+1))
	if len(data) > maxReportBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a report has at most %d bytes", maxReportBytes))
	}
	var r keelsonv1.NodeReport
	if err = errors.Join(err, json.Unmarshal(data, &r, jsonv1.DefaultOptionsV1())); err != nil {
		return nil, badRequest("the report cannot be read: %v", err)
	}
	modes := []keelsonv1.StatusMode{keelsonv1.StatusPush, keelsonv1.StatusPoll, keelsonv1.StatusBoth}
	if r.Edition == "" || r.Status != nil && !slices.Contains(modes, r.Mode) {
		return nil, badRequest("a report needs an edition, and with a status one of the modes %v", modes)
	}
	return &keelsonv1.NodeReport{Edition: r.Edition, Mode: r.Mode, Status: r.Status, Usage: r.Usage}, nil
}

// accept takes a report that was pushed or polled. It returns the whole report, unless it was given the heartbeat of one
// that this replica lacks. The ticket may be nil.
func (f *Fleet) accept(
	ctx context.Context, ticket *flow.Ticket, id nodeID, report *keelsonv1.NodeReport,
) (current *keelsonv1.NodeReport, err error) {
	var inStep int64
	f.with(id, func(n *node) {
		if n.heard = time.Now(); report.Status != nil {
			// Most new reports differ only in their figures, which the Node does not have.
			if n.report == nil || n.report.Mode != report.Mode || !reflect.DeepEqual(n.report.Status, report.Status) {
				n.inStep = 0
			}
			n.report = report
		}
		if n.report != nil && n.report.Edition == report.Edition {
			current, inStep, n.reported = n.report, n.inStep, n.heard
		}
	})
	// The Lease comes first: a node that is alive is not silent, whatever admission makes of its status.
	if err := f.renewLease(ctx, ticket, id); err != nil {
		return nil, err
	}
	// A Node that has changed since may have been marked Unknown, here or by the controller manager.
	if stored := f.Service.Store.View().Get(id.key()); current == nil || stored != nil && stored.Revision == inStep {
		return current, nil
	}
	if inStep, err = f.writeReport(ctx, ticket, id, current); err == nil {
		f.with(id, func(n *node) {
			if n.report == current {
				n.inStep = inStep
			}
		})
	}
	return current, err
}

// poll asks a node for its report, and accepts that.
func (f *Fleet) poll(ctx context.Context, id nodeID) (*keelsonv1.NodeReport, error) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	response, err := f.get(ctx, errand{nodeID: id, path: "/report"}, http.Header{pace.Header: {f.advice().String()}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	report, err := readReport(response.Body)
	if err != nil || report.Status == nil {
		return nil, unavailable("node %q has answered with no report that can be read: %v", id.name, err)
	}
	return f.accept(ctx, nil, id, report)
}
