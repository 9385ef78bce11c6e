package rest

import (
	"strconv"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// The phases of a Workspace that decide how a request to it is answered.
const (
	WorkspaceReady   = "Ready"
	WorkspaceCopying = "Copying"
)

// Workspaces is the name under which they are stored, in the root.
const Workspaces = "workspaces.keelson.dev"

// FindWorkspace returns the id and the phase of a workspace, or 0 and "". It decodes nothing.
func FindWorkspace(view *state.View, name string) (id int64, phase string) {
	stored := view.Get(storage.Key{Scope: storage.Scope{Resource: Workspaces}, Name: name})
	if stored == nil {
		return 0, ""
	}
	id, _ = strconv.ParseInt(stored.Field("status.id"), 10, 64)
	return id, stored.Field("status.phase")
}
