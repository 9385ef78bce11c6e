package apiservices

import (
	"context"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	v1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
)

const (
	// A server is asked again after one of these, as it is available or not.
	livePeriod, deadPeriod = 5 * time.Second, time.Second
	// rewordPeriod spaces out the writes that change only a message, which may well differ every time.
	rewordPeriod = 30 * time.Second
)

// prober keeps the Available condition of the APIServices that name a Service. Each has its own turn, so one whose
// server hangs delays no other.
type prober struct {
	controller.Env
	*controller.Queue[string]

	// By name, noticed has the spec that was last seen, and written when the condition was last written.
	noticed, written sync.Map
}

func newProber(env controller.Env) *prober {
	p := &prober{Env: env}
	p.Queue = controller.NewQueue(env, controller.Work[string]{Task: "probe an aggregated server", Do: p.probe, Workers: 64})
	return p
}

// notice has a server asked at once, unless it is only the prober's own write that has brought it up.
func (p *prober) notice(s *v1.APIService) {
	if before, known := p.noticed.Swap(s.Name, s.Spec); !known || !equality.Semantic.DeepEqual(before, s.Spec) ||
		len(s.Status.Conditions) == 0 {
		p.Add(s.Name)
	}
}

func (p *prober) probe(ctx context.Context, name string) error {
	var s v1.APIService
	path := collection + "/" + url.PathEscape(name)
	if err := p.Get(ctx, path, &s); err != nil || s.Spec.Service == nil {
		p.noticed.Delete(name)
		p.written.Delete(name)
		return controller.IgnoreNotFound(err)
	}
	var condition v1.APIServiceCondition
	if err := p.Get(ctx, apiregistration.ProbePath+url.PathEscape(name), &condition); err != nil {
		return err
	}
	if condition.Status == v1.ConditionTrue {
		p.AddAfter(name, livePeriod)
	} else {
		p.AddAfter(name, deadPeriod)
	}
	status, changed := apiregistration.WithCondition(&s, condition, time.Now())
	before := helper.GetAPIServiceConditionByType(&s, v1.Available)
	last, known := p.written.Load(name)
	reworded := before != nil && before.Status == condition.Status && before.Reason == condition.Reason
	if !changed || reworded && known && time.Since(last.(time.Time)) < rewordPeriod {
		return nil
	}
	p.written.Store(name, time.Now())
	return controller.IgnoreRace(p.SetStatus(ctx, path, s.ResourceVersion, status))
}
