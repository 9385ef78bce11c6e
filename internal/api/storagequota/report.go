package storagequota

import (
	"cmp"
	"context"
	"slices"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// Report is what a workspace stores.
type Report struct {
	// Server and Workspaces are for the root only. The root is the workspace with no name.
	Server     *ServerUsage `json:"server,omitempty"`
	Workspaces []Row        `json:"workspaces,omitempty"`
	// Resources has a row for each resource in each namespace.
	Resources []Row `json:"resources"`
	// Quotas are those that hold in the workspace.
	Quotas []QuotaUsage `json:"quotas"`
}

// ServerUsage is what all workspaces store together, and the limit on their live objects.
type ServerUsage struct {
	v1.StorageUsage
	LimitBytes int64  `json:"limitBytes"`
	LimitCause string `json:"limitCause"`
}

// Row is the usage of a workspace, or of a resource in a namespace.
type Row struct {
	Workspace string `json:"workspace,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Resource  string `json:"resource,omitempty"`
	v1.StorageUsage
}

// QuotaUsage is a quota as the workspace that it limits may see it.
type QuotaUsage struct {
	Name string `json:"name"`
	// FromRoot is set for one that the workspace cannot change.
	FromRoot bool                  `json:"fromRoot,omitempty"`
	Spec     v1.StorageQuotaSpec   `json:"spec"`
	Status   v1.StorageQuotaStatus `json:"status"`
}

// Report measures a workspace now. For the root it visits every live object of the server.
func (k *Keeper) Report(ctx context.Context, workspace int64) (*Report, error) {
	s := &survey{keeper: k, workspace: workspace, quotas: k.quotasFor(nil, workspace, v1.Each)}
	if err := s.measure(ctx, false); err != nil {
		return nil, err
	}
	report := &Report{Resources: []Row{}, Quotas: []QuotaUsage{}}
	for _, shelves := range s.shelves {
		for _, u := range shelves {
			report.Resources = append(report.Resources, Row{Namespace: u.Namespace, Resource: u.Resource, StorageUsage: u.StorageUsage})
		}
	}
	SortRows(report.Resources)
	name, _ := k.store.View().Tenancy(workspace)
	for _, q := range s.quotas {
		report.Quotas = append(report.Quotas, QuotaUsage{q.name, q.home != workspace, q.spec, s.status(q, name)})
	}
	slices.SortStableFunc(report.Quotas, func(a, b QuotaUsage) int { return cmp.Compare(a.Name, b.Name) })
	if workspace != 0 {
		return report, nil
	}
	return report, k.reportServer(ctx, report)
}

func (k *Keeper) reportServer(ctx context.Context, report *Report) error {
	pasts, err := k.store.Trimmable(ctx, storage.AllWorkspaces)
	if err != nil {
		return err
	}
	history, whole := byWorkspace(pasts), &ServerUsage{StorageUsage: v1.StorageUsage{LiveBytes: k.store.LiveBytes(), HistoryBytes: sum(pasts)}}
	add := func(workspace int64, name string) {
		row := Row{Workspace: name, StorageUsage: v1.StorageUsage{HistoryBytes: sum(history[workspace])}}
		for _, u := range k.store.Measure(state.Region{Workspace: workspace}) {
			row.Objects, row.LiveBytes = row.Objects+u.Objects, row.LiveBytes+u.Bytes
		}
		report.Workspaces, whole.Objects = append(report.Workspaces, row), whole.Objects+row.Objects
	}
	add(0, "")
	for workspace, name := range k.store.View().Tenancies() {
		add(workspace, name)
	}
	SortRows(report.Workspaces)
	// A store that cannot say how much room it has still has the other limits.
	limits, _ := k.limits(ctx, whole.LiveBytes+whole.HistoryBytes)
	whole.LimitBytes, whole.LimitCause, report.Server = limits.live.bytes, limits.live.cause, whole
	return nil
}

// SortRows puts the largest first.
func SortRows(rows []Row) {
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.LiveBytes+b.HistoryBytes, a.LiveBytes+a.HistoryBytes),
			cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Resource, b.Resource))
	})
}
