// Package flowcontrol keeps the standard FlowSchemas and PriorityLevelConfigurations, and the Dangling condition of
// every schema. Elsewhere the API server does this, so it cannot be switched off. No request waits for it: a standard
// object that is missing is in force all the same.
package flowcontrol

import (
	"context"
	"errors"
	"net/url"
	"time"

	v1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/guard/flow"
	rules "github.com/keelson-io/keelson/internal/kinds/flowcontrol"
	"github.com/keelson-io/keelson/kind"
)

const (
	schemaPath = "/apis/" + v1.GroupName + "/v1/flowschemas"
	levelPath  = "/apis/" + v1.GroupName + "/v1/prioritylevelconfigurations"
)

type keeper struct {
	controller.Env
	// The queue has one key: a pass over all costs two requests.
	*controller.Queue[struct{}]
}

// New returns the controller of flow control's objects.
func New(env controller.Env) controller.Controller {
	k := &keeper{Env: env}
	k.Queue = controller.NewQueue(env, controller.Work[struct{}]{Task: "keep the FlowSchemas", Do: k.keep, Workers: 1, Paced: true})
	return k
}

func (k *keeper) Watches(r *controller.Resource) bool { return r.Group == v1.GroupName }

func (k *keeper) Observe(e *controller.Event) {
	if e.Type != controller.Reset && e.Type != controller.Synced {
		k.Add(struct{}{})
	}
}

func (k *keeper) keep(ctx context.Context, _ struct{}) error {
	schemas, levels := map[string]*v1.FlowSchema{}, map[string]*v1.PriorityLevelConfiguration{}
	if err := errors.Join(
		controller.List(ctx, k.Client, schemaPath, func(s *v1.FlowSchema) { schemas[s.Name] = s }),
		controller.List(ctx, k.Client, levelPath, func(l *v1.PriorityLevelConfiguration) { levels[l.Name] = l }),
	); err != nil {
		return err
	}
	var failures []error
	for _, standard := range flow.Standard() {
		switch wanted := standard.(type) {
		case *v1.FlowSchema:
			failures = append(failures, restore(ctx, k.Client, schemaPath, wanted, schemas,
				func(s *v1.FlowSchema) *v1.FlowSchemaSpec { return &s.Spec }))
		case *v1.PriorityLevelConfiguration:
			if live := levels[wanted.Name]; live != nil && wanted.Spec.Exempt != nil {
				wanted.Spec.Exempt = live.Spec.Exempt // Its shares are the administrator's to set.
			}
			failures = append(failures, restore(ctx, k.Client, levelPath, wanted, levels,
				func(l *v1.PriorityLevelConfiguration) *v1.PriorityLevelConfigurationSpec { return &l.Spec }))
			levels[wanted.Name] = wanted
		}
	}
	for name, s := range schemas {
		if status, changed := rules.Status(s, levels[s.Spec.PriorityLevelConfiguration.Name] != nil, time.Now()); changed {
			failures = append(failures, controller.IgnoreRace(k.SetStatus(ctx, schemaPath+"/"+url.PathEscape(name), s.ResourceVersion, status)))
		}
	}
	return errors.Join(failures...)
}

// restore creates a standard object that is missing, and puts its spec back unless its annotation says not to.
func restore[T kind.Object, S any](ctx context.Context, c *controller.Client, path string, wanted T, all map[string]T, spec func(T) *S) error {
	live, exists := all[wanted.GetName()]
	switch {
	case !exists:
		return controller.IgnoreRace(c.Create(ctx, path, wanted))
	case live.GetAnnotations()[v1.AutoUpdateAnnotationKey] != "true", equality.Semantic.DeepEqual(spec(live), spec(wanted)):
		return nil
	}
	*spec(live) = *spec(wanted)
	return controller.IgnoreRace(c.Update(ctx, path+"/"+live.GetName(), live))
}
