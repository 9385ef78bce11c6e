package keelson

import "github.com/keelson-io/keelson/internal/controller"

// controllers returns the names of the built-in controllers that are to run.
func (c *Config) controllers() ([]string, error) {
	return controller.Choose([]string{
		"garbagecollector", "namespace", "serviceaccount", "root-ca-cert-publisher", "clusterrole-aggregation",
		"resourcequota", "event-expiry",
	}, c.Controllers)
}
