package catalog

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// ConvertThrough gives the source its way to conversion webhooks and scripts, whose Services and Scripts it looks up
// in the latest view. It must be called before an object of such a kind is read or written.
func (s *Source) ConvertThrough(hooks *webhook.Client, scripts *script.Pool, latest func() *state.View) {
	s.hooks, s.scripts, s.view = hooks, scripts, latest
}

func (s *Source) converters(workspace int64) crd.Converters {
	now := func() *Reader { return new(s.Reader(s.view(), workspace)) }
	return crd.Converters{
		Post: func(ctx context.Context, target webhook.Target, limits webhook.Limits, body []byte) ([]byte, error) {
			return s.hooks.Post(ctx, now(), target, limits, body)
		},
		RunScript: func(ctx context.Context, name string, object map[string]any, to schema.GroupVersion) (map[string]any, error) {
			found, err := kind.Get[*keelsonv1.Script](now(), script.Resource, "", name)
			if err != nil {
				return nil, errors.New("there is no such Script; create it, or take the annotation off the definition")
			}
			return script.Runner{Pool: s.scripts, Workspace: workspace, Script: found}.Convert(ctx, object, to)
		},
		ScriptRevision: func(name string) int64 {
			stored := s.view().Get(storage.Key{Scope: storage.Scope{Workspace: workspace, Resource: script.Resource}, Name: name})
			if stored == nil {
				return 0
			}
			return stored.Revision
		},
	}
}
