package state

import "github.com/keelson-io/keelson/storage"

// PlacementResource is that of the records by which a main store and a store apart know each other.
const PlacementResource = placements

// Ties are those records of one log, for whoever moves logs that no server uses.
type Ties map[storage.Key]string

// Add takes note of the log's next change.
func (t Ties) Add(c *storage.Change) error {
	if c.Key != recordKey(c.Name) && c.Key != markerKey(c.Name) {
		return nil
	}
	obj, err := unpack(c)
	if err == nil {
		t[c.Key], err = idIn(obj)
	}
	return err
}

// Named returns the id of the store in which a main store says that a resource is kept, or "".
func (t Ties) Named(resource string) string { return t[recordKey(resource)] }

// Own returns the id of a resource's own store, or "" if the log is none.
func (t Ties) Own(resource string) string { return t[markerKey(resource)] }

// Tie returns the changes that a server's first start makes to a main store and to that of a resource.
func Tie(resource, id string) (inMain, inOwn storage.Change) {
	return placementOf(id).Change(recordKey(resource)), placementOf(id).Change(markerKey(resource))
}

// Untie returns the change by which a main store takes a resource back.
func Untie(resource string) storage.Change {
	return storage.Change{Key: recordKey(resource), Deleted: true}
}
