package presence

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-io/keelson/internal/agent/host"
)

// gauge is a node with one container, whose figures a test sets.
type gauge struct {
	host.Host
	figures  host.Figures
	unwell   error
	measured int
}

func (g *gauge) Health(context.Context) error { return g.unwell }

func (g *gauge) Usage(context.Context) (host.Usage, error) {
	g.measured++
	pod := host.PodUsage{Name: "p", UID: "1", Containers: []host.ContainerUsage{{Name: "c", Figures: g.figures}}}
	return host.Usage{Time: time.Now(), Node: g.figures, Pods: []host.PodUsage{pod}}, nil
}

// run lets ten seconds pass.
func (g *gauge) run(millicores, memory int64) {
	time.Sleep(10 * time.Second)
	g.figures = host.Figures{CPUTime: g.figures.CPUTime + time.Duration(millicores)*10*time.Millisecond, Memory: memory}
}

func TestNoiseMakesNoReportAndDriftIsNeverMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, random := &gauge{}, rand.New(rand.NewPCG(3, 4))
		r := &reports{host: g}
		r.refresh(t.Context(), significantFigures)
		g.run(500, 1000<<20)
		first := r.refresh(t.Context(), significantFigures)
		for range 100 {
			g.run(460+random.Int64N(80), (960+random.Int64N(80))<<20)
			if got := r.refresh(t.Context(), significantFigures); got != first {
				t.Fatalf("noise made the report %v", got.Usage)
			}
		}
		for step := range int64(1000) {
			g.run(500+step, (1000+step)<<20)
			said := r.refresh(t.Context(), significantFigures).Usage.Containers[0]
			if said.Nanocores*11/10 < (500+step)*1e6 || said.MemoryBytes*21/20 < (1000+step)<<20 {
				t.Fatalf("at step %d the report still says %v", step, said)
			}
		}
		if got := r.refresh(t.Context(), exactFigures).Usage; got.Nanocores != 1499e6 {
			t.Errorf("a poll got %v", got)
		}

		g.run(0, 0)
		g.figures.CPUTime = 0
		if got := r.refresh(t.Context(), significantFigures).Usage; len(got.Containers) > 0 || got.Nanocores != 0 {
			t.Errorf("a restart was measured as %v", got)
		}
	})
}

func TestScrapersShareOneMeasurement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gauge{}
		r := &reports{host: g}
		for range 1000 {
			_, _ = r.measure(t.Context())
			time.Sleep(2 * time.Millisecond)
		}
		if g.measured != 2 {
			t.Errorf("two seconds took %d measurements", g.measured)
		}
	})
}

func TestConditionsFollowTheRuntimeAndDoNotFlapWithMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gauge{}
		r := &reports{host: g, registered: corev1.NodeStatus{Capacity: corev1.ResourceList{"memory": resource.MustParse("1000Mi")}}}
		r.refresh(t.Context(), health)
		for _, step := range []struct {
			used int64
			want corev1.ConditionStatus
		}{{850, "False"}, {950, "True"}, {850, "True"}, {700, "False"}} {
			g.run(0, step.used<<20)
			if got := r.refresh(t.Context(), significantFigures).Status.Conditions[0]; got.Status != step.want {
				t.Errorf("at %d MiB: %v", step.used, got)
			}
		}
		g.unwell = errors.New("no socket")
		if got := r.refresh(t.Context(), health).Status.Conditions[1]; got.Status != "False" || got.Message != "no socket" {
			t.Errorf("without a runtime: %v", got)
		}
	})
}
