package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/change"
)

const (
	// followTime is how long a request with follow waits for a change.
	followTime = 25 * time.Second
	// It looks at the view so often, and at the log at most so often.
	followGlance, followRest = 50 * time.Millisecond, 500 * time.Millisecond
	// purgeTime bounds a purge, which may rewrite the store's files.
	purgeTime = time.Hour
)

func (h *Handler) historyPaths() []path {
	return []path{
		{pattern: change.HistoryPath, methods: []string{http.MethodGet}, serve: h.serveHistory},
		{pattern: change.PurgePath, methods: []string{http.MethodPost}, serve: h.servePurge},
	}
}

// guardsItself holds for the routes that ask for rights on the resources in question, and for none on their path.
func (x *exchange) guardsItself() bool {
	own := x.Path == change.HistoryPath && x.Verb == "get" || x.Path == change.PurgePath && x.Verb == "post" && x.query.Has("resource")
	return own && slices.Contains(x.User.GetGroups(), user.AllAuthenticated)
}

// audited returns what the audit policy judges. A rule for a resource also covers the history and the purge of that.
func (x *exchange) audited() authorizer.AttributesRecord {
	a := x.AttributesRecord
	if a.ResourceRequest || a.Path != change.HistoryPath && a.Path != change.PurgePath || x.query.Get("resource") == "" {
		return a
	}
	resource := schema.ParseGroupResource(x.query.Get("resource"))
	a.ResourceRequest, a.APIGroup, a.Resource = true, resource.Group, resource.Resource
	if a.Namespace, a.Name = x.query.Get("namespace"), x.query.Get("name"); a.Path == change.PurgePath {
		a.Verb = rest.PurgeVerb
	} else if a.Name == "" {
		a.Verb = "list"
	}
	return a
}

func (x *exchange) checkQuery() error {
	if x.queryErr != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the query cannot be read: %v; percent-encode its values", x.queryErr))
	}
	return nil
}

func (h *Handler) serveHistory(x *exchange, _ string) error {
	if err := x.checkQuery(); err != nil {
		return err
	}
	asked, err := rest.ParseHistory(x.query)
	if err != nil {
		return err
	}
	for end, pause := time.Now().Add(followTime), time.Duration(0); ; pause = followRest {
		seen := h.service.Store.Progress()
		list, err := h.service.Changes(x.r.Context(), x.cluster, x.User, asked)
		if err != nil {
			return err
		}
		if !asked.Follow || list.More || len(list.Items) > 0 || list.Horizon != nil || !h.awaitChange(x, seen, pause, end) {
			return x.answerJSON(list)
		}
		// What has happened meanwhile may have taken the caller's credential or right.
		x.cluster = h.service.Reader(x.workspace)
		if _, err := h.judge(x, x.cluster); err != nil {
			return err
		}
	}
}

// awaitChange waits at least for a pause, and reports whether any store has moved on before the end.
func (h *Handler) awaitChange(x *exchange, seen int64, pause time.Duration, end time.Time) (moved bool) {
	err := x.aside(func() error {
		for wait := max(pause, followGlance); !moved && time.Now().Before(end); wait = followGlance {
			select {
			case <-time.After(wait):
				moved = h.service.Store.Progress() != seen
			case <-x.r.Context().Done():
				return nil
			case <-h.draining.Done():
				return nil
			}
		}
		return nil
	})
	return moved && err == nil
}

func (h *Handler) servePurge(x *exchange, _ string) error {
	if err := x.checkQuery(); err != nil {
		return err
	}
	if err := http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(purgeTime + writeTimeout)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), purgeTime)
	defer cancel()
	x.longRunning()
	answer, err := h.service.Purge(ctx, x.cluster, x.User, x.query)
	if err != nil {
		return err
	}
	return x.answerJSON(answer)
}
