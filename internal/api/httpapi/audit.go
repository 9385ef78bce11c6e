package httpapi

import (
	"cmp"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/audit"
	"github.com/keelson-io/keelson/kind"
)

// trail is what an exchange holds while the server audits.
type trail struct {
	begun bool
	// record is nil if the policy wants none.
	record   *audit.Record
	panicked bool
}

// Audit makes a Handler that is not yet serving write to a log, unless that is nil.
func (h *Handler) Audit(log *audit.Log) { h.audit = log }

func (h *Handler) beginAudit(x *exchange, v verdict) {
	id, attributes := audit.ID(x.r), x.audited()
	x.w.Header().Set(auditv1.HeaderAuditID, id)
	attributes.User = v.caller
	record := h.audit.Begin(x.r, id, attributes, x.began)
	if x.trail.begun, x.trail.record = true, record; record == nil {
		return
	}
	x.noteCode()
	if x.past != nil {
		record.InPast(x.past.prefix)
	}
	if x.workspaceName != "" {
		record.InWorkspace(x.workspaceName, v.caller != nil && v.issuer == 0)
	}
	if v.acting != nil && v.acting != v.caller {
		record.Impersonated(v.acting)
	}
	if v.asked {
		record.Decided(v.answer.Allowed(), v.answer.Reason)
	}
}

// Concerns tells the logs which object a request for a Path is about. It takes the ResponseWriter that Serve was given.
func Concerns(w http.ResponseWriter, r *rest.Request) {
	x := w.(codeNoter).x
	x.request.Endpoint = r.Endpoint
	if record, k := x.trail.record, r.Endpoint.Kind; record != nil {
		record.Concerns(authorizer.AttributesRecord{
			APIGroup: k.Group, APIVersion: k.Version, Resource: k.Plural, Namespace: r.Namespace, Name: r.Name,
		})
	}
}

// auditStart is called as the status line is sent.
func (x *exchange) auditStart(code int) {
	e := x.request.Endpoint
	lasts := x.Verb == "watch" || e != nil && e.Stream != nil && !e.Stream.Brief
	if record := x.trail.record; record != nil && (lasts && code == http.StatusOK || code == http.StatusSwitchingProtocols) {
		record.Started(code)
	}
}

// auditAnswer takes the answer as whole objects in JSON, whichever form the client gets.
func (x *exchange) auditAnswer(a rest.Answer) {
	record := x.trail.record
	if status, ok := a.Value.(*metav1.Status); ok {
		record.AnsweredStatus(status)
		return
	}
	if created, ok := a.Value.(kind.Object); ok && x.Verb == "create" {
		record.Named(created.GetName())
	}
	if !record.WantsAnswer() {
		return
	}
	bounded := func(text, shared []byte) ([]byte, error) {
		if len(text)+len(shared) > audit.MaxObjectBytes {
			return nil, errors.New("too large")
		}
		return append(text, shared...), nil
	}
	var text []byte
	var err error
	if renderer := (render.Renderer{Endpoint: x.request.Endpoint}); a.List != nil {
		text, err = renderer.AppendList(nil, a.List, bounded)
	} else {
		text, err = renderer.AppendObject(nil, a.Item)
	}
	if err != nil {
		record.Truncated()
		return
	}
	record.Answered(text)
}

// endAudit also runs for an answer that is broken off, and for a request that never came before the guards.
func (h *Handler) endAudit(x *exchange) {
	if !x.trail.begun {
		h.beginAudit(x, verdict{})
	}
	record := x.trail.record
	if record == nil {
		return
	}
	record.Annotated(x.request.Annotations)
	if x.trail.panicked {
		record.Panicked()
		return
	}
	if body := x.request.BodyJSON(); body != nil {
		record.Received(body)
	}
	record.Completed(cmp.Or(x.code, http.StatusOK))
}
