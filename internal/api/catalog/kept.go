package catalog

import (
	"reflect"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// Keeping returns the main endpoint of the built-in resource, served or hidden, whose objects are stored as obj's Go
// type, or nil.
func (c *Catalog) Keeping(obj any) *Endpoint {
	t := reflect.TypeOf(obj)
	_, generated := obj.(codec.Message) // A program's own kind may borrow such a type, and is JSONOnly all the same.
	for _, e := range c.builtIn().stored {
		if e.Kind.Kind == t.Elem().Name() && e.Kind.JSONOnly != generated && reflect.TypeOf(e.Kind.New()) == t {
			return e
		}
	}
	return nil
}
