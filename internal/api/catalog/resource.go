package catalog

import "k8s.io/apimachinery/pkg/runtime/schema"

// Resource returns the main endpoint of some version that serves a resource, named as PLURAL.GROUP, or nil.
func (c *Catalog) Resource(name string) *Endpoint {
	if e := c.stored[name]; e != nil && !e.Kind.Hidden {
		return e
	}
	wanted := schema.ParseGroupResource(name)
	for _, e := range c.served {
		if e.Kind.GroupResource() == wanted {
			return e
		}
	}
	return nil
}
