package keelson

import (
	"maps"

	"github.com/keelson-io/keelson/internal/api/bulk"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/backup"
)

// bulkPaths returns the routes for backup and import. A backup reads the logs as they were given, below any seal.
func (c *Config) bulkPaths(service *rest.Service) []httpapi.Path {
	stores := backup.Stores{backup.Main: c.Storage}
	maps.Copy(stores, c.StorageFor)
	return bulk.Paths(service, stores, c.DataDir)
}
