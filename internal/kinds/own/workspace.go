package own

import (
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/validation"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// Workspace returns the kind Workspace. Package rest opens and closes a workspace as it stores such an object, and package
// bootstrap copies and erases its data.
func Workspace() *kind.Kind {
	type workspace = *keelsonv1.Workspace
	names := kind.Names{GroupVersion: keelsonv1.GroupVersion(), Kind: "Workspace", Plural: "workspaces", ShortNames: []string{"ws"}}
	keepStatus := func(_ *kind.Call, obj, old workspace) error {
		if obj == nil {
			return nil
		}
		if obj.Status = (keelsonv1.WorkspaceStatus{}); old != nil {
			obj.Status = old.Status
		}
		return nil
	}
	return kind.Stored(names, kind.Rules[workspace]{
		ValidName: validWorkspaceName,
		// Only Commit sees the object that an import replaces.
		Prepare: keepStatus, Commit: keepStatus,
		Validate:  check.With(checkWorkspace),
		Terminate: func(w workspace) { w.Status.Phase = keelsonv1.WorkspaceTerminating },
		Held:      func(w workspace) bool { return w.Status.ID != 0 },
		Fields: map[string]func(workspace) string{
			"status.phase": func(w workspace) string { return string(w.Status.Phase) },
			"status.id":    func(w workspace) string { return strconv.FormatInt(w.Status.ID, 10) },
		},
		Columns: []kind.Column[workspace]{
			kind.NameColumn[workspace](),
			{Name: "Phase", Description: "Only a workspace that is Ready answers.", Cell: func(w workspace, _ time.Time) any {
				return string(w.Status.Phase)
			}},
			{Name: "From", Description: "What the workspace has started as a copy of.", Cell: func(w workspace, _ time.Time) any {
				return w.Spec.From.String()
			}},
			kind.AgeColumn[workspace](),
		},
		RootOnly: true,
		Traits:   quirk.Traits{NoDeleteCollection: true, Unowned: []string{"status"}},
	})
}

func validWorkspaceName(name string, prefix bool) []string {
	if name == "root" && !prefix {
		return []string{"is what the workspace at the top of the server's paths is called; choose another"}
	}
	return validation.NameIsDNSLabel(name, prefix)
}

func checkWorkspace(at check.At, w, old *keelsonv1.Workspace) {
	at, from := at.Field("spec", "from"), w.Spec.From
	if old != nil {
		at.Immutable(from, old.Spec.From)
		return
	}
	if from == nil {
		return
	}
	if name := at.Field("name"); name.Present(from.Name != "") {
		for _, problem := range validWorkspaceName(from.Name, false) {
			name.Invalid(from.Name, problem)
		}
	}
	if _, err := time.Parse(time.RFC3339, from.At); err != nil && from.At != "" {
		if revision, err := strconv.ParseInt(from.At, 10, 64); err != nil || revision <= 0 {
			at.Field("at").Invalid(from.At, "must be a time such as 2026-03-01T12:00:00Z, or a revision")
		}
	}
}
