package flow

import (
	"cmp"
	"slices"
	"time"
)

// Report is what the flows are doing that have had a request lately, the busiest first.
type Report struct {
	Flows []Flow `json:"flows"`
}

// Flow is the requests of one workspace that one schema matches and does not tell apart.
type Flow struct {
	// Workspace is empty for the root.
	Workspace     string `json:"workspace,omitempty"`
	Level         string `json:"priorityLevel"`
	Schema        string `json:"flowSchema"`
	Distinguisher string `json:"distinguisher,omitempty"`
	// Cores is what it was charged over the last second.
	Cores    float64 `json:"cores"`
	UnderWay int     `json:"underWay"`
	Waiting  int     `json:"waiting"`
}

// Report returns the flows of the workspaces that show has a name for.
func (g *Gate) Report(show func(workspace int64) (name string, shown bool)) Report {
	byWorkspace := map[int64][]Flow{}
	g.mu.Lock()
	now := time.Since(g.epoch)
	for a, n := range g.scheduler.nodes {
		if a.depth == flowDepth {
			byWorkspace[a.workspace] = append(byWorkspace[a.workspace], Flow{
				Level: a.level, Schema: a.schema, Distinguisher: a.distinguisher, Cores: n.load.cores(now), UnderWay: n.underWay, Waiting: n.queued,
			})
		}
	}
	g.mu.Unlock()

	report := Report{Flows: []Flow{}}
	for workspace, flows := range byWorkspace {
		name, shown := show(workspace)
		for i := 0; shown && i < len(flows); i++ {
			flows[i].Workspace = name
			report.Flows = append(report.Flows, flows[i])
		}
	}
	slices.SortFunc(report.Flows, func(a, b Flow) int {
		return cmp.Or(cmp.Compare(b.Cores, a.Cores), cmp.Compare(a.Workspace, b.Workspace),
			cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Distinguisher, b.Distinguisher))
	})
	return report
}
