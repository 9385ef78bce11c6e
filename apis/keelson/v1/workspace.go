package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/kind"
)

// Workspace is a whole control plane at /clusters/NAME/. Only the root has this kind.
type Workspace struct {
	metav1.TypeMeta   `json:",inline" doc:"A whole control plane at /clusters/NAME/."`
	metav1.ObjectMeta `json:"metadata"`

	Spec   WorkspaceSpec   `json:"spec,omitzero" doc:"How the workspace starts. It cannot be changed."`
	Status WorkspaceStatus `json:"status,omitzero" doc:"What the server says about the workspace. No client can write it."`
}

// DeepCopyObject implements runtime.Object.
func (w *Workspace) DeepCopyObject() runtime.Object { return kind.Copy(w) }

// WorkspaceSpec is how a workspace starts.
type WorkspaceSpec struct {
	From *WorkspaceSource `json:"from,omitempty" doc:"Another workspace to start as a copy of. It takes the verb admin on that one."`
}

// WorkspaceSource is another workspace at one moment.
type WorkspaceSource struct {
	Name string `json:"name" doc:"The workspace to copy."`
	At   string `json:"at,omitempty" doc:"A time in the form of RFC 3339, or a revision. The default is now."`
}

// String returns NAME or NAME@TIME, and for no source "<none>", as a table has it.
func (s *WorkspaceSource) String() string {
	switch {
	case s == nil:
		return "<none>"
	case s.At == "":
		return s.Name
	}
	return s.Name + "@" + s.At
}

// WorkspacePhase is where a workspace is in its life.
type WorkspacePhase string

// The phases. Only a workspace that is Ready answers requests.
const (
	WorkspaceCopying     WorkspacePhase = "Copying"
	WorkspaceReady       WorkspacePhase = "Ready"
	WorkspaceFailed      WorkspacePhase = "Failed"
	WorkspaceTerminating WorkspacePhase = "Terminating"
)

// WorkspaceStatus is what the server says about a workspace.
type WorkspaceStatus struct {
	Phase    WorkspacePhase `json:"phase,omitempty" doc:"Copying, Ready, Failed or Terminating."`
	Message  string         `json:"message,omitempty" doc:"Why the copy has failed."`
	ID       int64          `json:"id,omitempty" doc:"What the workspace's data and credentials go by. No other ever has it. It goes with the data."`
	SourceID int64          `json:"sourceID,omitempty" doc:"The id of the workspace that spec.from named when this one was created."`
}
