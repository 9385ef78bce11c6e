package keelson

import (
	"encoding/json"
	"net/http"

	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/api/storagequota"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// limitStorage puts a service's writes under the storage quotas and the server's own limit.
func (s *Server) limitStorage(config Config, service *rest.Service) *storagequota.Keeper {
	options := storagequota.Options{Limit: config.StorageLimit}
	_, options.InMemory = config.Storage.(*memory.Log)
	if sized, ok := config.Storage.(storage.Sized); ok {
		options.Space = sized.Space
	}
	keeper := storagequota.New(service, config.Logger, options)
	service.Limiter = keeper
	s.life.run(keeper.Run)
	return keeper
}

// usagePaths are the routes behind `keelson usage`. Only the root sees beyond itself.
func usagePaths(service *rest.Service, keeper *storagequota.Keeper, gate *flow.Gate) []httpapi.Path {
	answer := func(w http.ResponseWriter, value any) error {
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(value)
	}
	return []httpapi.Path{
		{Pattern: "/keelson/v1/usage/storage", Serve: func(w http.ResponseWriter, r *http.Request, c httpapi.Caller) error {
			report, err := keeper.Report(r.Context(), c.Workspace)
			if err != nil {
				return err
			}
			return answer(w, report)
		}},
		{Pattern: "/keelson/v1/usage/requests", Serve: func(w http.ResponseWriter, _ *http.Request, c httpapi.Caller) error {
			view := service.Store.View()
			return answer(w, gate.Report(func(workspace int64) (string, bool) {
				name, _ := view.Tenancy(workspace)
				return name, workspace == c.Workspace || c.Workspace == 0 && name != ""
			}))
		}},
	}
}
