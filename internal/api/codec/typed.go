package codec

import (
	"fmt"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// A Go type that is not generated can change between two runs of a server, and can inherit its objects from a
// definition. So like a custom object, each of its objects carries an edition, and one of another edition is
// decoded, defaulted and converted when it is read. Nothing is rewritten until it is next updated.

// editionOf returns the edition of a stored kind that has a Go type.
func editionOf(k *kind.Kind) string {
	return schema.Edition(k.New(), append(slices.Sorted(maps.Keys(k.Fields)), k.APIVersion())...)
}

// Outdated reports whether an object was stored by something other than the Go type that now has its resource.
func (c *Codec) Outdated(stored *state.Object) bool {
	return c.edition != nil && stored.Field(editionField) != c.edition()
}

// Unknown returns the fields of a stored object that its Go type has no place for, or why it cannot be read at all.
func (c *Codec) Unknown(stored *state.Object) ([]error, error) {
	_, flaws, err := c.decodeTyped(stored)
	return flaws, err
}

// decodeTyped returns an object as the stored kind's Go type.
func (c *Codec) decodeTyped(stored *state.Object) (obj kind.Object, flaws []error, err error) {
	k, outdated := c.kind.StoredAs(), c.Outdated(stored)
	from := k
	if outdated && stored.APIVersion() != k.APIVersion() {
		i := slices.IndexFunc(c.versions, func(v *kind.Kind) bool { return v.APIVersion() == stored.APIVersion() })
		if i < 0 {
			return nil, nil, c.unreadable(stored, fmt.Errorf("it is in the version %s, which is no longer defined", stored.APIVersion()))
		}
		from = c.versions[i]
	}
	obj = from.New()
	if outdated {
		// To a definition a quantity is any text.
		err = Input{Data: stored.JSON()}.CheckQuantities(obj)
	}
	if err == nil {
		flaws, err = decodeJSON(stored.JSON(), obj)
	}
	if err != nil {
		return nil, nil, c.unreadable(stored, err)
	}
	if from != k {
		if from.Default != nil {
			from.Default(obj)
		}
		obj = from.Conversion.ToStored(obj)
	}
	if outdated && k.Default != nil {
		k.Default(obj)
	}
	return obj, flaws, nil
}

// outdatedField returns a selectable field of an object whose index cannot be trusted to have it.
func (c *Codec) outdatedField(stored *state.Object, valueOf func(kind.Object) string) string {
	obj, err := c.Shared(stored)
	if err != nil {
		return ""
	}
	if c.kind.Conversion != nil {
		obj = c.kind.Conversion.ToStored(obj)
	}
	return valueOf(obj)
}
