package keelson

import (
	"fmt"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/gokind"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/kind"
)

// adoptKinds replaces the Config's Kinds by checked and completed copies.
func (c *Config) adoptKinds() (err error) {
	if len(c.Kinds) > 0 {
		c.Kinds, err = gokind.Adopt(c.Kinds, kinds.All(kinds.Options{}))
	}
	return err
}

// checkStoredKinds refuses a store whose root has objects that the chosen kinds would misread, or leave out of reach.
// Those of other workspaces it reports.
func (c *Config) checkStoredKinds(service *rest.Service, served []*kind.Kind) error {
	view := service.Store.View()
	for _, k := range c.Kinds {
		if k.Do != nil || k.Conversion != nil {
			continue
		}
		if err := gokind.CheckInherited(service.Reader(0), k, c.Logger); err != nil {
			return err
		}
		for workspace := range view.Workspaces(k.GroupResource().String()) {
			if workspace == 0 {
				continue
			}
			// What a tenant has stored must not keep the server from the others.
			name, _ := view.Tenancy(workspace)
			logger := c.Logger.With("workspace", name)
			if err := gokind.CheckInherited(service.Reader(workspace), k, logger); err != nil {
				logger.Error("a workspace has objects that do not fit a kind in Go; they stay stored, but requests for them may fail", "error", err)
			}
		}
	}
	if !c.WithoutWorkloads {
		return nil
	}
	// No controller would see these, so they would outlive their namespaces and owners.
	for _, k := range served {
		if !kinds.IsWorkload(k) || !k.Namespaced {
			continue
		}
		for workspace := range view.Workspaces(k.GroupResource().String()) {
			if workspace == 0 {
				return fmt.Errorf("the store holds %s; delete them before you set WithoutWorkloads", k.GroupResource())
			}
			name, _ := view.Tenancy(workspace)
			c.Logger.Warn("a workspace has objects that WithoutWorkloads puts out of reach", "workspace", name, "resource", k.GroupResource().String())
		}
	}
	return nil
}
