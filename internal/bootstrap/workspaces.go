package bootstrap

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

const (
	// parallelChores is how many workspaces are copied or erased at once.
	parallelChores = 8
	choreRetry     = time.Second
)

// Workspaces furnishes new workspaces, fills those that are copies, and erases those that are deleted. What is left to do
// is all in their phases, and each step may be repeated, so any replica may do it at any time, also after a crash.
type Workspaces struct {
	Service   *rest.Service
	Authority *Authority
	Cluster   Cluster
	// Furniture returns what controllers would add to a new cluster that has these namespaces and API groups.
	Furniture func(namespaces []string, groups []metav1.APIGroup) []kind.Object
	Logger    *slog.Logger

	basing sync.Mutex

	mu sync.Mutex
	// ctx is nil unless the chores are being done.
	ctx     context.Context
	busy    map[string]bool
	due     bool
	running sync.WaitGroup
}

// Base implements rest.Furnisher.
func (w *Workspaces) Base(ctx context.Context) error {
	w.basing.Lock()
	defer w.basing.Unlock()
	if err := standardObjects(ctx, w.Service, state.Base, w.Cluster, w.Logger); err != nil {
		return err
	}
	groups := w.Service.Reader(state.Base).Catalog.Groups()
	return createMissing(ctx, w.Service, state.Base, w.Furniture(standardNamespaces(), groups))
}

// Own implements rest.Furnisher. Other servers are to trust the workspace's certificates, and not the root's, whose
// names they would take for the workspace's.
func (w *Workspaces) Own(workspace int64) (string, kind.Object) {
	own := w.Authority.Current().For(workspace)
	return configMaps, trustMap(own.CertificatePEM(), own.FrontProxy().CertificatePEM())
}

const configMaps = "configmaps"

// Start has the chores done until stop is called. It takes no goroutine while there are none.
func (w *Workspaces) Start(ctx context.Context) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	w.ctx, w.busy = ctx, map[string]bool{}
	scope := rest.WorkspaceKey("").Scope
	var releases []func()
	for _, phase := range []keelsonv1.WorkspacePhase{keelsonv1.WorkspaceCopying, keelsonv1.WorkspaceTerminating} {
		releases = append(releases, w.Service.Store.OnChange(scope, state.Interest{Field: "status.phase", Value: string(phase)}, w.look))
	}
	if w.Service.Store.View().HasBase() {
		w.look()
	}
	return func() error {
		for _, release := range releases {
			release()
		}
		w.mu.Lock()
		w.ctx = nil
		w.mu.Unlock()
		cancel()
		w.running.Wait()
		return nil
	}
}

// look sees to it that assign runs after this call.
func (w *Workspaces) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx != nil && !w.due {
		w.due = true
		w.running.Go(w.assign)
	}
}

func (w *Workspaces) assign() {
	w.mu.Lock()
	w.due = false
	w.mu.Unlock()
	view := w.Service.Store.Shown()
	for stored := range view.Collection(rest.WorkspaceKey("").Scope).From("", "") {
		chore := w.erase
		switch keelsonv1.WorkspacePhase(stored.Field("status.phase")) {
		case keelsonv1.WorkspaceCopying:
			chore = w.fill
		case keelsonv1.WorkspaceTerminating:
		default:
			continue
		}
		if id, _ := rest.FindWorkspace(view, stored.Name); id != 0 && !w.hire(stored.Name, id, chore) {
			return
		}
	}
}

// hire starts a chore unless its workspace has one. It reports whether there is room for more.
func (w *Workspaces) hire(name string, id int64, chore func(ctx context.Context, name string, id int64) error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx := w.ctx
	if ctx == nil || len(w.busy) >= parallelChores {
		return false
	}
	if w.busy[name] {
		return true
	}
	w.busy[name] = true
	w.running.Go(func() {
		if err := chore(ctx, name, id); err != nil && ctx.Err() == nil && !errors.Is(err, state.ErrClosed) {
			w.Logger.Warn("a workspace could not be copied or erased, which will be tried again", "workspace", name, "error", err)
			select {
			case <-time.After(choreRetry):
			case <-ctx.Done():
			}
		}
		w.mu.Lock()
		delete(w.busy, name)
		w.mu.Unlock()
		w.look()
	})
	return true
}

// erase removes the data of a workspace that has been closed, and last its id, which lets the Workspace go.
func (w *Workspaces) erase(ctx context.Context, name string, id int64) error {
	if err := w.Service.Store.Empty(ctx, id); err != nil {
		return err
	}
	if err := w.Service.Store.Erase(ctx, id); err != nil {
		return err
	}
	return w.Service.SettleWorkspace(ctx, name, id, func(status *keelsonv1.WorkspaceStatus) { status.ID = 0 })
}
