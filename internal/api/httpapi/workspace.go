package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/rest"
)

const (
	// workspacePrefix is followed by a workspace's name, and then by any path of the API.
	workspacePrefix = "/clusters/"
	// Everywhere is the name that stands for all workspaces below the root. A request for it is one to the root.
	Everywhere = "*"
)

// enter takes a workspace's prefix off the request's path. What follows sees a request to a server of its own.
func (x *exchange) enter() {
	below, found := strings.CutPrefix(x.r.URL.Path, workspacePrefix)
	name, _, _ := strings.Cut(below, "/")
	if !found || name == "" || name == Everywhere {
		return
	}
	inner, address := *x.r, *x.r.URL
	if address.Path = below[len(name):]; address.Path == "" {
		address.Path = "/"
	}
	// A raw path that does not fit the path is ignored.
	address.RawPath = strings.TrimPrefix(address.RawPath, workspacePrefix+name)
	inner.URL = &address
	x.r, x.workspaceName = &inner, name
}

// locate finds the workspace that a request names, as the view has it now.
func (h *Handler) locate(x *exchange) error {
	view := h.service.Store.View()
	if x.workspaceName != "" {
		var phase keelsonv1.WorkspacePhase
		if x.workspace, phase = rest.FindWorkspace(view, x.workspaceName); phase != keelsonv1.WorkspaceReady {
			return h.unserved(x, phase)
		}
	}
	x.cluster = new(h.service.Catalogs.Reader(view, x.workspace))
	return nil
}

// unserved is the answer for a workspace that is not ready, or has no phase since there is none. Its own credentials
// count no more, or not yet.
func (h *Handler) unserved(x *exchange, phase keelsonv1.WorkspacePhase) error {
	identity, err := h.authenticator.Authenticate(x.r, h.service.Reader(0))
	if h.audit != nil {
		h.beginAudit(x, verdict{caller: identity.User})
	}
	switch {
	case err != nil:
		return apierrors.NewUnauthorized("Unauthorized")
	case phase == keelsonv1.WorkspaceCopying:
		busy := apierrors.NewServiceUnavailable(fmt.Sprintf("the workspace %q is still being copied", x.workspaceName))
		busy.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		return busy
	case phase != "":
		return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound,
			fmt.Sprintf("the workspace %q is not served, as its phase is %s", x.workspaceName, phase))
	}
	return rest.Failure(http.StatusNotFound, metav1.StatusReasonNotFound,
		fmt.Sprintf(`there is no workspace %q; "keelson workspace list" shows those that there are`, x.workspaceName))
}

// mayLast reports whether a request may go on for as long as its client likes.
func (x *exchange) mayLast() bool {
	if !x.ResourceRequest {
		return x.topPath() == "keelson"
	}
	return x.Verb == "watch" || x.Subresource != "" && x.Subresource != "status"
}

// endWithWorkspace makes the request's context end when its workspace is deleted, until release is called.
func (h *Handler) endWithWorkspace(x *exchange) (release func()) {
	ctx, cancel := context.WithCancel(x.r.Context())
	x.r = x.r.WithContext(ctx)
	stop := h.service.Store.OnClose(x.workspace, cancel)
	return func() {
		stop()
		cancel()
	}
}
